//! Storms are paced, and every writer gets through.

use super::*;

#[test]
fn a_fight_of_100_a_second_falls_to_about_one_wherever_its_calls_go() {
    for routing in [
        Routing::ByPath,
        Routing::ByWriter,
        Routing::Mixed(0x9e37_79b9_7f4a_7c15),
    ] {
        let mut rig = rig();
        rig.routing = routing;
        start_fight(&mut rig, 10);
        assert!(versions(rig.run_for(4)) > 370);
        rig.run_for(6);
        let stored = versions(rig.run_for(60));
        assert!((25..=75).contains(&stored), "{routing:?}: {stored}");
    }
}

#[test]
fn each_state_keeps_its_share_of_the_time() {
    let paces = [
        (Wakes::AtEachVersion(20), Wakes::AtEachVersion(140)),
        (Wakes::AtEachVersion(300), Wakes::AtEachVersion(10)),
        (Wakes::AtEachVersion(40), Wakes::OnATimer(300)),
    ];
    for (revoker, granter) in paces {
        for routing in [Routing::ByPath, Routing::ByWriter] {
            let mut rig = rig();
            rig.routing = routing;
            rig.start(OPERATOR, revoker, set_size(1));
            rig.start(AGENT, granter, set_size(2));
            let before = share(rig.run_for(4), "/spec/size", json!(2));
            rig.run_for(10);
            let writes = rig.run_for(60);
            let after = share(writes, "/spec/size", json!(2));
            let case = format!(
                "{revoker:?} {granter:?} {routing:?}: {before} to {after}, {} versions",
                writes.len()
            );
            assert!(
                (before - after).abs() < 20.0 && writes.len() < 130,
                "{case}"
            );
        }
    }
}

#[test]
fn every_writer_gets_through_beside_a_bystander_that_makes_each_wait_a_conflict() {
    let mut rig = rig();
    start_fight(&mut rig, 30);
    rig.start(
        ["monitor", "monitor"],
        Wakes::OnATimer(700),
        |object, _, turn| object["status"]["probes"] = turn.into(),
    );
    rig.run_for(10);
    let writes = rig.run_for(40);
    for who in [OPERATOR, AGENT] {
        let own: Vec<_> = writes.iter().filter(|write| write.who == who).collect();
        assert!((8..=25).contains(&own.len()), "{}", own.len());
        assert!(own.iter().all(|write| write.waited <= Span::secs(2)));
    }
}

#[test]
fn a_writer_gets_through_while_a_bystander_edits_another_item_of_its_list() {
    let mut object = widget();
    object["spec"]["rules"] = json!([{"name": "other", "weight": 0}]);
    let mut rig = BreakerRig::new("", object);
    rig.start(OPERATOR, Wakes::AtEachVersion(30), |object, _, _| {
        let rules = object["spec"]["rules"].as_array_mut().unwrap();
        if rules.len() == 1 {
            rules.push(json!({"name": "own"}));
        } else {
            rules.pop();
        }
    });
    rig.run_for(10);
    rig.start(AGENT, Wakes::OnATimer(400), |object, _, turn| {
        object["spec"]["rules"][0]["weight"] = (turn + 1).into()
    });
    let writes = rig.run_for(20);
    let own: Vec<_> = writes.iter().filter(|one| one.who == OPERATOR).collect();
    assert!((8..=25).contains(&own.len()), "{}", own.len());
    assert!(own.iter().all(|write| write.waited <= Span::secs(2)));
}

#[test]
fn three_rivals_all_get_through() {
    let mut rig = rig();
    let third = ["mesh", "mesh"];
    for (size, who, millis) in [(1, OPERATOR, 30), (2, AGENT, 50), (3, third, 70)] {
        rig.start(who, Wakes::AtEachVersion(millis), set_size(size));
    }
    rig.run_for(10);
    let writes = rig.run_for(60);
    assert!(writes.len() <= 100, "{}", writes.len());
    for who in [OPERATOR, AGENT, third] {
        assert!(writes.iter().filter(|write| write.who == who).count() >= 10);
    }
}

#[test]
fn paces_one_writer_that_undoes_itself_outside_status_and_two_users_with_one_manager() {
    let mut alone = rig();
    alone.start(OPERATOR, Wakes::AtEachVersion(50), |object, _, turn| {
        object["spec"]["size"] = (1 + turn % 2).into()
    });
    let mut copies = rig();
    for user in ["blue", "green"] {
        copies.start(
            [user, "ingress"],
            Wakes::AtEachVersion(200),
            move |object, _, _| object["status"]["phase"] = user.into(),
        );
    }
    for mut rig in [alone, copies] {
        rig.run_for(12);
        assert!((15..=21).contains(&rig.run_for(20).len()));
    }
}

#[test]
fn a_queue_and_a_lock_lose_no_throughput() {
    let mut queue = rig();
    queue.start(OPERATOR, Wakes::AtEachVersion(200), flip_phase);
    let mut rigs = vec![queue];
    for workers in [
        [OPERATOR, AGENT],
        [["a", "worker"], ["b", "worker"]],
        [["ci", "a"], ["ci", "b"]],
    ] {
        let mut lock = rig();
        for (turn, who) in workers.into_iter().enumerate() {
            // Each takes the lock when it is free and its turn, and gives it back.
            lock.start(who, Wakes::AtEachVersion(150), move |object, _, _| {
                let spec = &mut object["spec"];
                if spec["holder"] == turn {
                    spec.as_object_mut().unwrap().remove("holder");
                } else if spec["holder"].is_null() && spec["size"] == turn {
                    spec["holder"] = turn.into();
                    spec["size"] = (1 - turn).into();
                }
            });
        }
        rigs.push(lock);
    }
    for (position, mut rig) in rigs.into_iter().enumerate() {
        assert!(is_untouched(rig.run_for(90)), "case {position}");
        assert_eq!(rig.listed_breakers(), [], "case {position}");
        assert!(
            note_of(&rig).contains("may be real work"),
            "case {position}: {}",
            note_of(&rig)
        );
    }
}

#[test]
fn what_may_be_work_is_paced_to_the_ceiling_after_30_s_above_it() {
    let cases: [Reconcile; 4] = [
        flip_phase,
        |object, _, turn| object["status"]["done"] = turn.into(),
        |object, now, _| object["spec"]["syncedAt"] = stamp(now),
        |object, _, turn| object["status"]["refs"] = json!([{"name": format!("ref-{turn}")}]),
    ];
    for (position, reconcile) in cases.into_iter().enumerate() {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::AtEachVersion(25), reconcile);
        assert!(is_untouched(rig.run_for(29)), "case {position}");
        rig.run_for(6);
        let stored = versions(rig.run_for(20));
        assert!((170..=210).contains(&stored), "case {position}: {stored}");
    }
}

#[test]
fn each_burst_gets_its_own_time_above_the_ceiling() {
    let mut rig = rig();
    for _ in 0..2 {
        rig.start(OPERATOR, Wakes::AtEachVersion(25), flip_phase);
        assert!(is_untouched(rig.run_for(25)));
        rig.run_for(20);
        assert!(versions(rig.run_for(10)) <= 105);
        rig.stop_all();
        rig.run_for(600);
    }
}

#[test]
fn a_counter_is_paced_only_while_it_is_fast_wherever_its_calls_go() {
    let count: Reconcile = |object, _, _| {
        object["status"]["done"] = (object["status"]["done"].as_u64().unwrap_or(0) + 1).into();
    };
    let mut rig = rig();
    rig.routing = Routing::Mixed(0x9e37_79b9_7f4a_7c15);
    rig.start(OPERATOR, Wakes::AtEachVersion(10), count);
    rig.run_for(40);
    let stored = versions(rig.run_for(20));
    assert!((100..=300).contains(&stored), "{stored}");
    rig.stop_all();
    rig.start(OPERATOR, Wakes::OnATimer(1000), count);
    assert!(is_untouched(rig.run_for(20)));
}

#[test]
fn ignoring_a_field_by_its_private_key_ends_its_pacing() {
    let mut rig = rig();
    for (who, weight) in [(OPERATOR, 1), (AGENT, 2)] {
        rig.start(who, Wakes::AtEachVersion(50), move |object, _, _| {
            object["spec"]["targets"] = json!([{"name": "me@example.com", "weight": weight}]);
        });
    }
    rig.run_for(10);
    assert!(versions(rig.run_for(5)) <= 6);
    rig.reconfigure(
        "loops: {ignore: [{field: 'spec.targets[name=me@example.com]', reason: Meant}]}",
    );
    rig.run_for(2);
    assert!(is_untouched(rig.run_for(5)));
}

#[test]
fn passes_at_once_what_is_no_part_of_the_fight() {
    let cases: [(Who, Edit); 4] = [
        (OPERATOR, |object| object["spec"]["size"] = 7.into()),
        (OPERATOR, |object| object["spec"]["other"] = 1.into()),
        (["newcomer", "newcomer"], flip_size),
        (OPERATOR, |object| {
            flip_size(object);
            object["spec"]["other"] = json!({});
        }),
    ];
    for (who, edit) in cases {
        let mut rig = paced_fight();
        rig.stop_all();
        assert!(rig.write_once(who, edit).is_new_version);
    }
}

fn flip_size(object: &mut Value) {
    object["spec"]["size"] = (3 - object["spec"]["size"].as_u64().unwrap()).into();
}

#[test]
fn a_fight_over_other_values_is_measured_anew() {
    let mut rig = paced_fight();
    rig.stop_all();
    rig.start(OPERATOR, Wakes::AtEachVersion(200), set_size(1));
    rig.start(AGENT, Wakes::AtEachVersion(20), set_size(5));
    rig.run_for(45);
    let writes = rig.run_for(30);
    assert!(writes.len() <= 32, "{}", writes.len());
    assert!(share(writes, "/spec/size", json!(5)) > 80.0);
}

#[test]
fn a_fight_with_a_persons_tool_is_only_reported() {
    for manager in [
        "kubectl-edit",
        "Helm",
        "kapp",
        "pulumi-kubernetes-31df3088",
        "Terraform",
    ] {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::AtEachVersion(100), set_size(1));
        rig.start(["person", manager], Wakes::AtEachVersion(100), set_size(2));
        assert!(is_untouched(rig.run_for(40)), "{manager}");
        assert!(note_of(&rig).contains("a person's tool"), "{manager}");
    }
}

#[test]
fn a_side_that_is_never_slowed_gains_and_the_row_says_so() {
    for user in [
        "system:serviceaccount:kyverno:admission",
        "system:vpa-recommender",
        "aksService",
    ] {
        let mut rig = rig();
        rig.start(OPERATOR, Wakes::AtEachVersion(20), set_size(1));
        rig.start([user, "engine"], Wakes::AtEachVersion(100), set_size(2));
        rig.run_for(10);
        let writes = rig.run_for(20);
        assert!(writes.len() <= 22, "{user}: {}", writes.len());
        assert!(
            writes
                .iter()
                .all(|write| (write.who[0] == user) == (write.waited == Span::ZERO))
        );
        assert!(note_of(&rig).contains("is never slowed"), "{user}");
    }
}

#[test]
fn with_validate_alone_noise_is_paced() {
    let mut rig = rig();
    rig.is_validating_only = true;
    rig.start(OPERATOR, Wakes::AtEachVersion(20), set_time);
    rig.run_for(10);
    let writes = rig.run_for(20);
    assert!((15..=21).contains(&versions(writes)) && versions(writes) == writes.len());
}

#[test]
fn obeys_the_action_report_and_the_label_off() {
    let mut labelled = widget();
    labelled["metadata"]["labels"] = json!({"churnguard.dev/mode": "off"});
    let cases = [
        (
            BreakerRig::new("breakers: {action: report}", widget()),
            "their action is report",
        ),
        (BreakerRig::new("", labelled), "labelled off"),
    ];
    for (mut rig, reason) in cases {
        start_fight(&mut rig, 100);
        assert!(is_untouched(rig.run_for(20)));
        assert!(note_of(&rig).contains(reason), "{}", note_of(&rig));
    }
}

#[test]
fn reports_the_rate_that_is_stored() {
    let mut rig = paced_fight();
    let stored = versions(rig.run_for(60)) as f64;
    let found = &rig.loops()[0];
    assert!(
        (found.stored_per_minute.unwrap() / stored - 1.0).abs() < 0.1,
        "{found:?}"
    );
    assert_eq!(
        (found.actions.concat(), found.stopped_writes, &found.note),
        ("slow".to_owned(), 0, &None)
    );
}

#[test]
fn no_write_waits_for_longer_than_the_interval() {
    let mut rig = BreakerRig::new("breakers: {interval: 300ms}", widget());
    start_fight(&mut rig, 50);
    let longest = rig.run_for(20).iter().map(|write| write.waited).max();
    assert_eq!(longest, Some(Span::millis(300)));
}
