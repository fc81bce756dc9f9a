//! What admission alone must get right: retries, races, held values and one side of a fight.

use serde_json::{Value, json};

use super::admission::{Fate, ReviewedWrite};
use crate::config::Config;
use crate::detect::{Detector, Loop, Source, UidCheck, merge_loops};
use crate::model::Write;
use crate::testing::{Rig, START, config, merged, object, review};
use crate::util::{Span, Time};

struct Watcher {
    detector: Detector,
    config: Config,
    now: Time,
    stored: Value,
}

impl Watcher {
    fn new() -> Self {
        let stored = object("a.io/v1", "Widget", json!({"spec": {"replicas": 1}}));
        Watcher {
            detector: Detector::new(Source::Admission),
            config: config(""),
            now: START,
            stored,
        }
    }

    fn call(&self, old: &Value, new: &Value, manager: &str, subresource: &str) -> Option<UidCheck> {
        let review = review(
            old,
            new,
            &json!({"subResource": subresource, "options": {"fieldManager": manager}}),
        );
        let write = Write::from_review(review.root()).unwrap();
        self.observe(&write, self.now)
    }

    fn observe(&self, write: &Write, time: Time) -> Option<UidCheck> {
        let admitted = ReviewedWrite {
            write,
            fate: Fate::Admitted,
            object: write.id(),
            time,
        };
        admitted.observe(&self.config, |observation| {
            self.detector.observe(observation, &self.config)
        })
    }

    /// Stores a write that this pod does not see.
    fn store(&mut self, patch: Value) {
        let version = self.stored["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            + 1;
        let generation = self.stored["metadata"]["generation"].as_u64().unwrap()
            + u64::from(patch.get("spec").is_some());
        self.stored = merged(
            &merged(&self.stored, patch),
            json!({"metadata": {"resourceVersion": version.to_string(), "generation": generation}}),
        );
    }

    /// Waits, and then writes.
    fn write(&mut self, millis: u32, manager: &str, subresource: &str, patch: Value) {
        self.now = self.now + Span::millis(millis);
        self.call(
            &self.stored,
            &merged(&self.stored, patch.clone()),
            manager,
            subresource,
        );
        self.store(patch);
    }

    fn reports(&self) -> String {
        let line = |found: &Loop| {
            format!("{} {}", found.pattern.name(), found.fields.join(" "))
                .trim_end()
                .to_owned()
        };
        merge_loops(self.detector.active(&self.config, self.now))
            .iter()
            .map(line)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn create(&mut self, millis: u32, uid: u32) -> Option<UidCheck> {
        self.now = self.now + Span::millis(millis);
        self.call(
            &Value::Null,
            &merged(&self.stored, json!({"metadata": {"uid": uid.to_string()}})),
            "falco",
            "",
        )
    }
}

fn key(value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {"x.io/key": value.into()}}})
}

fn replicas(count: u32) -> Value {
    json!({"spec": {"replicas": count}})
}

const FIGHT: &str = "fight metadata.annotations[x.io/key]";

#[test]
fn reports_a_fast_fight_within_ten_seconds_and_ends_the_report() {
    for pause in [5, 100, 1000] {
        let mut watcher = Watcher::new();
        while watcher.now - START < Span::secs(8) {
            watcher.write(pause, "agent", "", key("v"));
            watcher.write(pause, "operator", "", key(Value::Null));
        }
        assert_eq!(watcher.reports(), FIGHT);
        let found = &watcher.detector.active(&watcher.config, watcher.now)[0];
        assert_eq!(
            found
                .writers
                .iter()
                .filter(
                    |writer| ["operator (agent)", "operator (operator)"].contains(&writer.as_str())
                )
                .count(),
            2
        );
        assert!(
            (found.writes_per_minute * f64::from(pause) / 60_000.0 - 1.0).abs() < 0.05,
            "{found:?}"
        );
        watcher.now = watcher.now + Span::secs(11);
        watcher.write(0, "agent", "", key("v"));
        assert_eq!(watcher.reports(), "");
    }
}

#[test]
fn reports_a_sixteen_minute_cycle_within_four_even_with_a_new_value_each_time() {
    for is_value_new in [false, true] {
        let mut watcher = Watcher::new();
        watcher.store(key("0"));
        for cycle in 1..=8 {
            watcher.now = watcher.now + Span::secs(16 * 60);
            assert_eq!(
                watcher.reports(),
                if cycle > 4 { FIGHT } else { "" },
                "cycle {cycle}"
            );
            watcher.write(0, "toolhive", "", key(Value::Null));
            watcher.write(
                50,
                "openshift",
                "",
                key(if is_value_new { cycle } else { 0 }.to_string()),
            );
        }
        watcher.now = watcher.now + Span::secs(21 * 60);
        assert_eq!(watcher.reports(), "");
    }
}

#[test]
fn reports_a_fight_over_scale_and_one_over_status() {
    let mut watcher = Watcher::new();
    for _ in 0..4 {
        watcher.write(15_000, "hpa", "scale", replicas(2));
        watcher.write(3_000, "argocd", "", replicas(1));
    }
    assert_eq!(watcher.reports(), "fight spec.replicas");
    let mut watcher = Watcher::new();
    for turn in 0..20 {
        watcher.write(
            500,
            "operator",
            "status",
            json!({"status": {"phase": turn % 2 == 0}}),
        );
    }
    assert_eq!(watcher.reports(), "fight status.phase");
}

#[test]
fn reports_a_fight_of_which_it_sees_one_side() {
    let mut watcher = Watcher::new();
    while watcher.now - START < Span::secs(9) {
        watcher.write(100, "agent", "", key("v"));
        watcher.store(key(Value::Null));
    }
    assert_eq!(watcher.reports(), FIGHT);
}

#[test]
fn reports_a_fight_over_a_trigger_that_is_held() {
    let (mut rig, watcher) = (
        Rig::new(
            "",
            object(
                "apps/v1",
                "Deployment",
                json!({"spec": {"template": {"a": 1}}}),
            ),
        ),
        Watcher::new(),
    );
    for turn in 0..12 {
        let before = rig.stored.clone();
        rig.patch(json!({"spec": {"template": {"metadata": {"annotations": {"wave.pusher.com/config-hash": (turn.min(2 + turn % 2)).to_string()}}}}}));
        rig.wait(1);
        let review = review(&before, &rig.stored, &json!({}));
        watcher.observe(&Write::from_review(review.root()).unwrap(), rig.now);
    }
    assert_eq!(
        watcher.reports(),
        "fight spec.template.metadata.annotations[wave.pusher.com/config-hash]"
    );
}

#[test]
fn reports_hot_writers_and_no_ops() {
    let (mut hot, mut idle) = (Watcher::new(), Watcher::new());
    for second in 0..40 {
        hot.write(
            1000,
            "operator",
            "status",
            json!({"status": {"lastSeen": second}}),
        );
        idle.write(200, "operator", "", json!({}));
    }
    assert_eq!(
        [hot.reports(), idle.reports()],
        ["hot-writer status.lastSeen", "no-op"]
    );
}

#[test]
fn reports_recreates_unless_the_creates_are_failing() {
    for (pause, creates) in [(100, 80), (2_000, 4)] {
        for (is_failing, expected) in [(false, "recreate"), (true, "")] {
            let mut watcher = Watcher::new();
            for uid in 0..creates {
                if let Some(question) = watcher.create(pause, uid) {
                    watcher.detector.found_stored_uid(
                        question,
                        &if is_failing { 999 } else { uid }.to_string(),
                    );
                }
            }
            assert_eq!(watcher.reports(), expected, "{pause}");
        }
    }
}

#[test]
fn healthy_traffic_is_no_loop() {
    type Traffic = fn(&mut Watcher, u32);
    let cases: [(&str, u32, Traffic); 8] = [
        ("KEDA and its HPA", 100, |watcher, step| {
            let (manager, count) =
                [("hpa", 3), ("hpa", 1), ("keda", 0), ("keda", 1)][step as usize % 4];
            watcher.write(60_000, manager, "scale", replicas(count));
        }),
        ("a rollout", 500, |watcher, step| {
            let status =
                json!({"replicas": 50 + step % 2, "updatedReplicas": step / 2, "updated": step});
            watcher.write(200, "controller", "status", json!({"status": status}));
        }),
        ("an HPA at its backoff", 200, |watcher, step| {
            watcher.write(15_000, "hpa", "scale", replicas(2 + step % 2))
        }),
        ("an HPA in a hurry", 200, |watcher, step| {
            watcher.write(
                300,
                "hpa",
                "scale",
                replicas([2, 3, 4, 3][step as usize % 4]),
            )
        }),
        ("a heartbeat", 500, |watcher, step| {
            watcher.write(
                10_000,
                "operator",
                "status",
                json!({"status": {"lastSeen": step}}),
            )
        }),
        ("a start-up", 30, |watcher, step| {
            watcher.write(
                100,
                "operator",
                "status",
                json!({"status": {"step": step, "ready": step % 2}}),
            )
        }),
        ("a resync", 500, |watcher, _| {
            watcher.write(10_000, "operator", "", json!({}))
        }),
        ("a status that follows deploys", 20, |watcher, step| {
            watcher.write(60_000, "ci", "", json!({"spec": {"image": step}}));
            watcher.write(
                1_000,
                "operator",
                "status",
                json!({"status": {"ready": false}}),
            );
            watcher.write(
                9_000,
                "operator",
                "status",
                json!({"status": {"ready": true}}),
            );
        }),
    ];
    for (name, steps, traffic) in cases {
        let mut watcher = Watcher::new();
        for step in 0..steps {
            traffic(&mut watcher, step);
            assert_eq!(watcher.reports(), "", "{name}, step {step}");
        }
    }
}

#[test]
fn retries_and_rivals_that_are_never_stored_do_not_count() {
    let mut watcher = Watcher::new();
    for winner in 0..20 {
        for loser in winner..20 {
            watcher.now = watcher.now + Span::millis(50);
            watcher.call(
                &watcher.stored,
                &merged(&watcher.stored, key(loser.to_string())),
                "client",
                "",
            );
        }
        watcher.store(key(winner.to_string()));
    }
    for beat in 0..100 {
        watcher.store(json!({"status": {"beat": beat}}));
        watcher.now = watcher.now + Span::secs(3);
        watcher.call(
            &watcher.stored,
            &merged(&watcher.stored, key("denied by another webhook")),
            "client",
            "",
        );
    }
    assert_eq!(watcher.reports(), "");
}

#[test]
fn writes_that_keep_losing_to_each_other_on_a_slow_server_do_not_count() {
    let label = |number: u32| json!({"metadata": {"labels": {format!("key-{number}"): "v"}}});
    let mut watcher = Watcher::new();
    for winner in 0..20 {
        watcher.now = watcher.now + Span::secs(3);
        for loser in winner..20 {
            let sent = merged(&watcher.stored, label(loser));
            watcher.call(&watcher.stored, &sent, "client", "");
            assert_eq!(watcher.reports(), "");
        }
        watcher.store(label(winner));
    }
}

#[test]
fn one_race_does_not_hide_a_fight() {
    let mut watcher = Watcher::new();
    for turn in 0..90 {
        if turn == 5 {
            let loser = merged(&watcher.stored, replicas(2));
            watcher.call(&watcher.stored, &loser, "client", "");
        }
        watcher.write(100, "agent", "", key("v"));
        watcher.store(key(Value::Null));
    }
    assert_eq!(watcher.reports(), FIGHT);
}

#[test]
fn a_hundred_thousand_objects_push_out_no_loop() {
    let mut watcher = Watcher::new();
    let (old, new) = (watcher.stored.clone(), merged(&watcher.stored, replicas(2)));
    let crowd = review(&old, &new, &json!({}));
    let mut other = Write::from_review(crowd.root()).unwrap();
    for cycle in 0..5 {
        watcher.write(16 * 60_000, "agent", "", key("v"));
        watcher.write(50, "operator", "", key(Value::Null));
        for number in 0..if cycle == 0 || cycle == 4 { 50_000 } else { 0 } {
            other.name = format!("other-{cycle}-{number}").into();
            watcher.observe(&other, watcher.now + Span::secs(1));
        }
        assert_eq!(watcher.reports(), if cycle >= 3 { FIGHT } else { "" });
    }
}

/// Recorded from the ClickHouse operator 0.25.5. Its status has a key named `replicasCount`.
#[test]
fn names_the_loop_of_the_real_keeper_operator() {
    let recorded = include_str!("../../tests/data/keeper-loop.jsonl");
    let versions: Vec<Value> = recorded.lines().map(|line| line.parse().unwrap()).collect();
    let mut watcher = Watcher::new();
    for pair in versions.windows(2) {
        let entries = pair[1]["metadata"]["managedFields"].as_array().unwrap();
        let written = entries
            .iter()
            .map(|entry| serde_json::from_value::<Time>(entry["time"].clone()).unwrap());
        watcher.now = written.max().unwrap();
        watcher.call(&pair[0], &pair[1], "chop5", "status");
    }
    assert!(
        watcher.reports().contains("status.status"),
        "{}",
        watcher.reports()
    );
}
