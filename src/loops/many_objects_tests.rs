//! One cause on many objects: it is one loop, with true figures.

use serde_json::{Value, json};

use super::Loop;
use crate::testing::cast::*;
use crate::testing::{Simulation, merged};
use crate::util::Span;

fn widgets(count: u32, padding: usize) -> Vec<Value> {
    let rest = json!({"spec": {"padding": "x".repeat(padding)}});
    (0..count)
        .map(|number| merged(&widget(&format!("w{number}")), rest.clone()))
        .collect()
}

fn stamp(cluster: &mut Simulation, object: &Value) {
    cluster.patch(
        OPERATOR,
        object,
        json!({"status": {"lastReconciled": cluster.now}}),
    );
}

/// Goes round the objects at so many writes a second. Returns when the loop was first named.
fn go_round(
    cluster: &mut Simulation,
    objects: &[Value],
    per_second: u32,
    secs: u32,
    write: impl Fn(&mut Simulation, &Value, usize),
) -> Option<Span> {
    let started = cluster.now;
    let mut named = None;
    for (turn, object) in objects
        .iter()
        .cycle()
        .take((per_second * secs) as usize)
        .enumerate()
    {
        cluster.wait_until(started + Span::from_secs_f64(turn as f64 / f64::from(per_second)));
        write(cluster, object, turn / objects.len());
        if turn % per_second as usize == 0 {
            let loops = cluster.command.detector.ledger.loops().len();
            assert!(
                named.is_none() || loops > 0,
                "it flaps at {}",
                cluster.now - started
            );
            let mut all = cluster.command.detector.ledger.loops().into_iter();
            assert!(!all.any(|found| found.may_have_more_in("another")));
            named = named.or((loops > 0).then(|| cluster.now - started));
        }
    }
    named
}

#[track_caller]
fn assert_figures(found: &Loop, objects: u32, per_second: u32, writes: u32) {
    let figures = [
        (found.object_count as f64, objects),
        (found.writes_per_minute, per_second * 60),
        (found.writes as f64, writes),
    ];
    for (shown, truth) in figures {
        assert!(
            (shown / f64::from(truth) - 1.0).abs() <= 0.1,
            "{shown} for {truth}"
        );
    }
}

#[test]
fn a_writer_that_wakes_itself_is_one_loop_however_many_objects_share_it() {
    // The last has more bytes than are kept, and than are watched whole.
    for (count, padding, per_second) in [
        (4, 0, 5),
        (40, 0, 20),
        (200, 0, 100),
        (2_000, 0, 100),
        (400, 50_000, 100),
    ] {
        let objects = widgets(count, padding);
        let mut cluster = with(&[]);
        for object in &objects {
            cluster.wait(1000 / per_second);
            cluster.create(
                OPERATOR,
                &merged(object, json!({"status": {"lastReconciled": cluster.now}})),
            );
        }
        let named = go_round(
            &mut cluster,
            &objects,
            per_second,
            100,
            |cluster, object, _| stamp(cluster, object),
        );
        assert!(
            named.is_some_and(|after| after <= Span::secs(15)),
            "{count}: {named:?}"
        );
        let loops = cluster.loops();
        assert_eq!(loops.len(), 1, "{count}: {:?}", cluster.rows());
        assert_eq!(loops[0].writer_names(), ["ops (operator)"]);
        assert!(loops[0].is_storm());
        assert_figures(&loops[0], count, per_second, per_second * 100);
        cluster.wait(16_000);
        assert_eq!(cluster.rows(), ["", ""], "{count}");
        assert_eq!(cluster.leader.detector.ledger.ended().len(), 1);
    }
}

#[test]
fn applies_that_move_only_managed_fields_are_one_loop() {
    let objects = widgets(36, 0);
    let mut cluster = with(&objects);
    go_round(&mut cluster, &objects, 33, 30, |cluster, object, _| {
        cluster.renew(OPERATOR, object)
    });
    assert_eq!(
        cluster.rows()[1],
        "36 of hot-writer no field changes (only managedFields) by operator"
    );
    assert_figures(&cluster.loops()[0], 36, 33, 990);
}

#[test]
fn slower_stamps_are_a_suspect() {
    let objects = widgets(100, 0);
    let mut cluster = with(&objects);
    assert_eq!(
        go_round(&mut cluster, &objects, 10, 60, |cluster, object, _| stamp(
            cluster, object
        )),
        None
    );
    assert_eq!(
        cluster.suspects(),
        "100 of hot-writer status.lastReconciled by operator"
    );
}

#[test]
fn one_fight_on_many_objects_is_one_storm_with_each_sides_share() {
    for (count, padding, per_second) in [(3, 0, 3), (30, 0, 40), (120, 0, 240), (14, 1_000_000, 7)]
    {
        let objects = widgets(count, padding);
        let mut cluster = with(&objects);
        go_round(
            &mut cluster,
            &objects,
            per_second,
            70,
            |cluster, object, round| {
                let value = format!("{} {}", object["metadata"]["name"], round % 2);
                cluster.patch(
                    [OPERATOR, AGENT][round % 2],
                    object,
                    json!({"data": {"ca": value}}),
                );
            },
        );
        let loops = cluster.loops();
        assert_eq!(loops.len(), 1, "{count}: {:?}", cluster.rows());
        let found = &loops[0];
        assert_eq!(found.writer_names(), ["node (agent)", "ops (operator)"]);
        assert!(found.is_storm());
        assert_figures(found, count, per_second, per_second * 70);
        for lane in &found.timeline.lanes {
            assert!(
                (lane.total() as f64 / found.writes as f64 - 0.5).abs() < 0.05,
                "{count}: {lane:?}"
            );
        }
    }
}

#[test]
fn another_cause_and_a_healthy_object_of_the_kind_stay_apart() {
    let objects = widgets(40, 0);
    let (counter, healthy) = (widget("counter"), widget("healthy"));
    let mut cluster = with(&[&objects[..], &[counter.clone(), healthy.clone()]].concat());
    go_round(&mut cluster, &objects, 20, 40, |cluster, object, round| {
        stamp(cluster, object);
        cluster.patch(
            AGENT,
            &counter,
            json!({"status": {"count": cluster.elapsed().as_secs_f64()}}),
        );
        if object == &objects[0] && round % 5 == 0 {
            stamp(cluster, &healthy);
        }
    });
    let rows =
        "hot-writer status.count by agent\n40 of hot-writer status.lastReconciled by operator";
    let mut shown: Vec<String> = cluster.rows()[1].lines().map(str::to_owned).collect();
    shown.sort_by_key(String::len);
    assert_eq!(shown.join("\n"), rows);
}

#[test]
fn no_ops_over_many_objects_are_one_loop() {
    let objects = widgets(100, 0);
    let mut cluster = with(&objects);
    go_round(&mut cluster, &objects, 50, 30, |cluster, object, _| {
        cluster.patch(OPERATOR, object, json!({}))
    });
    assert_eq!(cluster.rows(), ["100 of no-op by ops", ""]);
    assert_figures(&cluster.loops()[0], 100, 50, 1_500);
}

#[test]
fn a_timer_that_turns_into_a_loop_is_named_as_soon() {
    let objects = widgets(40, 0);
    let mut cluster = with(&objects);
    for _ in 0..10 {
        objects
            .iter()
            .for_each(|object| stamp(&mut cluster, object));
        cluster.wait(300_000);
    }
    let named = go_round(&mut cluster, &objects, 20, 20, |cluster, object, _| {
        stamp(cluster, object)
    });
    assert!(
        named.is_some_and(|after| after <= Span::secs(15)),
        "{named:?}"
    );
}

#[test]
fn a_loop_that_shrinks_to_one_object_says_so() {
    let objects = widgets(40, 0);
    let mut cluster = with(&objects);
    for (looping, per_second) in [(40, 20), (1, 5)] {
        go_round(
            &mut cluster,
            &objects[..looping],
            per_second,
            30,
            |cluster, object, _| stamp(cluster, object),
        );
        assert_eq!(cluster.loops()[0].object_count, looping);
    }
}

#[test]
fn ignoring_a_user_on_one_object_hides_no_other() {
    let objects = widgets(6, 0);
    let mut cluster = Simulation::new("loops: {ignore: [{writer: ops, name: w0, reason: Known}]}");
    objects
        .iter()
        .for_each(|object| cluster.create(AGENT, object));
    go_round(&mut cluster, &objects, 30, 20, |cluster, object, _| {
        stamp(cluster, object)
    });
    assert_eq!(cluster.loops().len(), 1);
}
