//! Noise is skipped, and nothing that is only like it.

use super::*;

#[test]
fn noise_that_wakes_its_writer_ends() {
    let transition = |object: &mut Value, now, _| {
        object["status"]["conditions"] =
            json!([{"type": "Ready", "status": "True", "lastTransitionTime": stamp(now)}]);
    };
    let cases: [(Reconcile, u32); 5] = [
        (set_time, 10),
        (set_time, 1000),
        (set_request_id, 50),
        (shuffle_env, 700),
        (transition, 4000),
    ];
    for (position, (reconcile, millis)) in cases.into_iter().enumerate() {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::AtEachVersion(millis), reconcile);
        rig.run_for(60);
        assert!(rig.run_for(30).is_empty(), "case {position}");
        assert_eq!(rig.listed_breakers()[0].state, BreakerState::Open);
    }
}

#[test]
fn a_fast_timer_is_stored_about_once_a_second() {
    let mut rig = rig();
    rig.start(OPERATOR, Wakes::OnATimer(50), set_time);
    rig.run_for(10);
    assert!((25..=30).contains(&versions(rig.run_for(30))));
}

#[test]
fn a_heartbeat_loses_one_beat_and_is_no_longer_reported() {
    for millis in [600, 1000, 1400] {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::OnATimer(millis), set_time);
        let writes = rig.run_for(600);
        assert_eq!(writes.len() - versions(writes), 1, "every {millis} ms");
        assert_eq!((rig.loops(), rig.listed_breakers()), (vec![], vec![]));

        rig.stop_all();
        rig.start(OPERATOR, Wakes::AtEachVersion(20), set_time);
        rig.run_for(15);
        assert!(
            rig.run_for(10).is_empty(),
            "a later storm on the same field ends"
        );
    }
}

#[test]
fn a_real_change_in_a_noise_storm_is_stored() {
    let changes: [Edit; 4] = [
        |object| set_message(object, "password authentication failed"),
        |object| object["status"]["state"] = json!({"failed": {}}),
        |object| object["status"]["phase"] = "Done".into(),
        |object| object["status"]["conditions"][0]["status"] = "True".into(),
    ];
    for change in changes {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::OnATimer(50), set_request_id);
        assert!(!rig.run_for(10).last().unwrap().is_new_version);
        let write = rig.write_once(OPERATOR, move |object| {
            set_request_id(object, Time::EPOCH, 1);
            change(object);
        });
        assert_eq!(write.stored["status"], write.sent["status"]);
    }
}

#[test]
fn an_armed_breaker_touches_nothing_before_three_writes_in_a_row() {
    let mut rig = rig();
    rig.start(OPERATOR, Wakes::AtEachVersion(50), set_request_id);
    rig.run_for(60);
    rig.stop_all();
    rig.start(OPERATOR, Wakes::AtEachVersion(50), set_request_id);
    let stored: Vec<bool> = rig
        .run_for(5)
        .iter()
        .map(|write| write.is_new_version)
        .collect();
    assert_eq!(stored, [true, true, true, false]);
}

#[test]
fn a_mended_controller_lands_its_order() {
    let mut rig = rig();
    rig.start(OPERATOR, Wakes::OnATimer(400), shuffle_env);
    rig.run_for(15);
    assert_eq!(versions(rig.run_for(5)), 0);
    rig.stop_all();
    let mut wanted = rig.stored().clone();
    env_of(&mut wanted).swap(0, 1);
    let spec = wanted["spec"].clone();
    rig.start(OPERATOR, Wakes::OnATimer(400), move |object, _, _| {
        object["spec"] = spec.clone()
    });
    assert_eq!(rig.run_for(5).len(), 3);
    assert_eq!(rig.stored()["spec"], wanted["spec"]);
}

#[test]
fn an_order_lands_even_after_a_shuffle_has_passed_for_a_meant_one() {
    let mut rig = rig();
    rig.start(OPERATOR, Wakes::OnATimer(400), shuffle_env);
    rig.run_for(15);
    for sends in [3, 12] {
        rig.stop_all();
        let mut wanted = rig.stored().clone();
        env_of(&mut wanted).swap(0, 1);
        rig.start(OPERATOR, Wakes::OnATimer(400), move |object, _, _| {
            object["spec"] = wanted["spec"].clone()
        });
        let writes = rig.run_for(6);
        assert_eq!((writes.len(), versions(writes)), (sends, 1));
    }
}

#[test]
fn an_order_that_matters_is_paced_and_never_skipped() {
    let mut object = widget();
    env_of(&mut object)[0]["value"] = "$(B)".into();
    let mut rig = BreakerRig::new("", object);
    rig.start(OPERATOR, Wakes::AtEachVersion(50), shuffle_env);
    rig.run_for(10);
    let writes = rig.run_for(20);
    assert_eq!(versions(writes), writes.len());
    assert!((10..=21).contains(&writes.len()), "{}", writes.len());
}
