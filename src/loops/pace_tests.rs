//! One object at each pace: when its loop is named, what it is before that, and when it ends.

use serde_json::{Value, json};

use crate::testing::cast::*;
use crate::testing::{Rig, Simulation, Who, merged};
use crate::util::{Span, Time};

const FIGHT: &str = "fight metadata.annotations[x.io/key]";

fn key(value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {"x.io/key": value.into()}}})
}

fn replicas(count: u32) -> Value {
    json!({"spec": {"replicas": count}})
}

/// Makes so many writes of one object, and returns the rows after the last.
fn after(
    object: &Value,
    writes: u32,
    pause: u32,
    write: impl Fn(u32) -> (Who, Value),
) -> Simulation {
    let mut cluster = with(std::slice::from_ref(object));
    for turn in 0..writes {
        cluster.wait(pause);
        let (who, patch) = write(turn);
        cluster.patch(who, object, patch);
    }
    cluster
}

fn rival(turn: u32) -> Who {
    [OPERATOR, AGENT][turn as usize % 2]
}

#[test]
fn a_fast_fight_is_named_within_ten_seconds_with_its_rate_and_then_ends() {
    for pause in [5, 100, 1000] {
        let writes = 9_000 / pause;
        let mut cluster = after(&widget("w"), writes, pause, |turn| {
            (rival(turn), key((turn % 2 == 0).then_some("v")))
        });
        assert_eq!(cluster.rows()[1], format!("{FIGHT} by operator, unknown"));
        let found = cluster.loops().remove(0);
        let share = found.writes_per_minute * f64::from(pause) / 60_000.0;
        assert!(
            (0.95..1.05).contains(&share) && u64::from(writes) - found.writes <= 1,
            "{found:?}"
        );
        cluster.wait(11_000);
        assert_eq!(cluster.rows(), ["", ""]);
        assert_eq!(
            cluster.leader.detector.ledger.ended()[0].writes,
            found.writes
        );
    }
}

#[test]
fn a_sixteen_minute_cycle_is_named_within_four_even_with_a_new_value_each_time() {
    for is_value_new in [false, true] {
        let mut cluster = after(&widget("w"), 1, 0, |_| (AGENT, key("0")));
        for cycle in 1..=8 {
            cluster.wait(16 * 60_000);
            assert_eq!(
                cluster.rows()[1].starts_with(FIGHT),
                cycle > 4,
                "cycle {cycle}"
            );
            cluster.patch(OPERATOR, &widget("w"), key(Value::Null));
            cluster.wait(50);
            cluster.patch(
                AGENT,
                &widget("w"),
                key(if is_value_new { cycle } else { 0 }.to_string()),
            );
        }
        assert_eq!(cluster.rows()[0], format!("{FIGHT} by node (agent), ops"));
        cluster.wait(21 * 60_000);
        assert_eq!(cluster.rows(), ["", ""]);
    }
}

#[test]
fn argo_cd_against_an_autoscaler_is_a_suspect_at_its_first_undo() {
    let web = merged(&named("apps/v1", "Deployment", "web"), replicas(1));
    let mut cluster = Simulation::new("");
    cluster.create(ARGO, &web);
    cluster.wait(60_000);
    cluster.patch_at(KUBERNETES, "scale", &web, replicas(2));
    cluster.wait(2_000);
    assert_eq!(cluster.suspects(), "");
    cluster.patch(ARGO, &web, replicas(1));
    let suspect = "fight spec.replicas by argocd-controller, kube-controller-manager";
    cluster.wait(4 * 60_000);
    assert_eq!(
        (cluster.suspects(), cluster.rows()),
        (suspect.to_owned(), [""; 2].map(String::from))
    );
    cluster.wait(2 * 60_000);
    assert_eq!(cluster.suspects(), "");
}

#[test]
fn two_copies_of_one_program_are_a_suspect_until_their_users_are_known() {
    let ingress = named("networking.k8s.io/v1", "Ingress", "web");
    let field = "fight status.loadBalancer.ingress[0].ip";
    for (users, expected) in [
        (["a", "b"], format!("{field} by a (nginx), b (nginx)")),
        (["a", "a"], String::new()),
    ] {
        let mut cluster = after(&ingress, 30, 4_000, |turn| {
            let address = json!({"ingress": [{"ip": format!("10.0.0.{}", turn % 2)}]});
            (
                [users[turn as usize % 2], "nginx"],
                json!({"status": {"loadBalancer": address}}),
            )
        });
        assert_eq!(cluster.rows(), [expected, String::new()]);
        assert_eq!(cluster.suspects(), format!("{field} by nginx"));
        cluster.wait(20_000);
        assert_eq!(cluster.rows(), ["", ""]);
    }
}

#[test]
fn a_person_against_a_controller_is_a_suspect_and_a_script_a_fight() {
    for (pause, is_fight) in [(60_000, false), (1_000, true)] {
        let mut cluster = after(&widget("w"), 20, pause, |turn| {
            (
                [["ann", "kubectl-edit"], OPERATOR][turn as usize % 2],
                json!({"spec": {"size": turn % 2}}),
            )
        });
        let row = "fight spec.size by kubectl-edit, operator";
        let expected = if is_fight { [row, ""] } else { ["", row] };
        assert_eq!([cluster.rows()[1].clone(), cluster.suspects()], expected);
    }
}

#[test]
fn a_slow_counter_beside_a_timestamp_is_a_suspect() {
    let mut cluster = after(&widget("w"), 60, 1_000, |turn| {
        (
            OPERATOR,
            json!({"status": {"runs": turn, "lastRunTime": turn}}),
        )
    });
    assert_eq!(cluster.rows(), ["", ""]);
    assert_eq!(
        cluster.suspects(),
        "hot-writer status.lastRunTime, status.runs by operator"
    );
}

#[test]
fn versions_in_which_no_field_moves_are_a_hot_writer() {
    for pause in [200, 1_000] {
        let mut cluster = with(&[widget("w")]);
        for _ in 0..45 {
            cluster.wait(pause);
            cluster.renew(OPERATOR, &widget("w"));
        }
        let row = "hot-writer no field changes (only managedFields)";
        assert_eq!(cluster.rows(), by_both(row, "ops (operator)", "operator"));
    }
}

#[test]
fn each_sort_of_value_has_its_row_and_its_fix() {
    type Write = fn(u32) -> (Who, Value);
    let secret = named("v1", "Secret", "hash");
    let cases: [(&Value, u32, Write, &str, &str); 6] = [
        (
            &widget("w"),
            1_000,
            |turn| {
                (
                    OPERATOR,
                    json!({"status": {"conditions": Vec::from_iter((0..=turn).map(|_| json!({"type": "Synced"})))}}),
                )
            },
            "hot-writer status.conditions by operator",
            "new item",
        ),
        (
            &widget("w"),
            200,
            |turn| {
                (
                    OPERATOR,
                    json!({"spec": {"resourceRefs": [{"name": "kept"}, {"name": format!("x-{turn}")}]}}),
                )
            },
            "hot-writer spec.resourceRefs by operator",
            "new name",
        ),
        (
            &widget("w"),
            300,
            |turn| {
                (
                    OPERATOR,
                    json!({"metadata": {"ownerReferences": [{"name": format!("owner-{}", turn % 12)}]}}),
                )
            },
            "fight metadata.ownerReferences by operator",
            "undoes its own change",
        ),
        (
            &secret,
            10_000,
            |turn| (OPERATOR, json!({"data": {"hash": format!("{turn:08}")}})),
            "hot-writer data.hash by operator",
            "random value",
        ),
        (
            &widget("w"),
            8_000,
            |turn| {
                (
                    rival(turn),
                    json!({"spec": {"cpu": (["2000m", "2"][turn as usize % 2])}}),
                )
            },
            "fight spec.cpu by agent, operator",
            "two spellings",
        ),
        (
            &widget("w"),
            200,
            |turn| {
                let peer = [
                    json!({"podSelector": {}}),
                    json!({"podSelector": {}, "namespaceSelector": {}}),
                ];
                (
                    rival(turn),
                    json!({"spec": {"from": [peer[turn as usize % 2]]}}),
                )
            },
            "fight spec.from[0].namespaceSelector by agent, unknown",
            "one owner",
        ),
    ];
    for (object, pause, write, row, fix) in cases {
        let mut cluster = after(object, 60, pause, write);
        assert_eq!(cluster.rows()[1], row);
        let found = cluster.loops().remove(0);
        // The first lap of twelve owners undoes nothing.
        assert!(found.fix.contains(fix) && found.writes >= 48, "{found:?}");
    }
}

#[test]
fn a_fight_over_a_trigger_that_is_held_counts_what_is_sent_and_what_is_stored() {
    let mut rig = Rig::deployment("");
    let mut cluster = Simulation::new("");
    for turn in 0..12 {
        rig.patch(crate::testing::hash(turn.min(2 + turn % 2)));
        cluster.store("MODIFIED", rig.stored.clone());
        rig.wait(1);
        cluster.wait(1_000);
    }
    let found = cluster.loops().remove(0);
    assert_eq!(
        found.field_names(),
        ["spec.template.metadata.annotations[wave.pusher.com/config-hash]"]
    );
    assert!(
        found.stopped_writes > 0 && found.actions == ["hold"],
        "{found:?}"
    );
}

#[test]
fn slow_and_ordinary_writes_are_no_loop() {
    type Traffic = fn(u32) -> (u32, Who, &'static str, Value);
    let cases: [(&str, u32, Traffic); 6] = [
        ("KEDA and its HPA", 100, |step| {
            let (manager, count) =
                [("hpa", 3), ("hpa", 1), ("keda", 0), ("keda", 1)][step as usize % 4];
            (60_000, [manager; 2], "scale", replicas(count))
        }),
        ("a rollout", 500, |step| {
            let status =
                json!({"replicas": 50 + step % 2, "updatedReplicas": step / 2, "updated": step});
            (200, OPERATOR, "status", json!({"status": status}))
        }),
        ("an autoscaler at its backoff", 200, |step| {
            (15_000, OPERATOR, "scale", replicas(2 + step % 2))
        }),
        ("a start-up", 30, |step| {
            (
                100,
                OPERATOR,
                "status",
                json!({"status": {"step": step, "ready": step % 2 == 0}}),
            )
        }),
        ("a resync", 500, |_| (10_000, OPERATOR, "", json!({}))),
        ("a status that follows deploys", 60, |step| match step % 3 {
            0 => (60_000, AGENT, "", json!({"spec": {"image": step}})),
            turn => (
                5_000,
                OPERATOR,
                "status",
                json!({"status": {"ready": turn == 2}}),
            ),
        }),
    ];
    for (name, steps, traffic) in cases {
        let mut cluster = with(&[widget("w")]);
        for step in 0..steps {
            let (pause, who, subresource, patch) = traffic(step);
            cluster.wait(pause);
            cluster.patch_at(who, subresource, &widget("w"), patch);
            assert_eq!(
                cluster.rows().concat() + &cluster.suspects(),
                "",
                "{name}, step {step}"
            );
        }
    }
}

#[test]
fn thirty_thousand_other_objects_push_out_no_slow_fight() {
    let mut cluster = with(&[widget("w")]);
    for cycle in 0..5 {
        for turn in 0..2 {
            cluster.wait(60_000);
            cluster.patch(rival(turn), &widget("w"), json!({"spec": {"size": turn}}));
        }
        for number in 0..if cycle == 1 { 30_000 } else { 0 } {
            let other = widget(&format!("other-{number}"));
            for size in 0..2 {
                cluster.store("MODIFIED", merged(&other, json!({"spec": {"size": size}})));
            }
        }
    }
    assert_eq!(cluster.rows()[1], "fight spec.size by agent, operator");
}

/// Recorded from the ClickHouse operator 0.25.5. Its status has a key named `replicasCount`.
#[test]
fn names_the_loop_of_the_real_keeper_operator() {
    let mut cluster = Simulation::new("");
    let mut started = None;
    for line in include_str!("../../tests/data/keeper-loop.jsonl").lines() {
        let version: Value = line.parse().unwrap();
        let entries = version["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .iter();
        let written = entries
            .map(|entry| serde_json::from_value::<Time>(entry["time"].clone()).unwrap())
            .max()
            .unwrap();
        let elapsed: Span = written - *started.get_or_insert(written);
        cluster.wait_until(crate::testing::START + elapsed);
        cluster.store("MODIFIED", version);
    }
    assert!(
        cluster.rows()[1].contains("status.status"),
        "{:?}",
        cluster.rows()
    );
}

#[test]
fn a_fight_outlasts_a_persons_one_write() {
    let mut cluster = after(&widget("w"), 30, 10_000, |turn| {
        let who = if turn == 10 {
            ["person", "kubectl-patch"]
        } else {
            rival(turn)
        };
        (who, json!({"spec": {"size": turn % 2}}))
    });
    assert!(cluster.rows()[1].starts_with("fight spec.size"));
}

#[test]
fn bursts_of_no_ops_with_pauses_between_are_no_loop() {
    let mut cluster = with(&[widget("w")]);
    for _ in 0..20 {
        for _ in 0..6 {
            cluster.wait(50);
            cluster.patch(OPERATOR, &widget("w"), json!({}));
        }
        assert_eq!(cluster.rows(), ["", ""]);
        cluster.wait(15_000);
    }
}

#[test]
fn a_new_order_is_seen_though_the_control_plane_wrote_last() {
    let env = |names: [&str; 2]| {
        let container = json!({"name": "app", "env": names.map(|name| json!({"name": name}))});
        json!({"spec": {"template": {"spec": {"containers": [container]}}}})
    };
    let web = merged(&named("apps/v1", "Deployment", "web"), env(["A", "B"]));
    let mut cluster = with(std::slice::from_ref(&web));
    for turn in 0..30 {
        cluster.wait(1000);
        cluster.patch(
            KUBERNETES,
            &web,
            json!({"status": {"observedGeneration": turn}}),
        );
        cluster.patch(OPERATOR, &web, env([["B", "A"], ["A", "B"]][turn % 2]));
    }
    assert!(cluster.rows()[1].starts_with("fight spec.template.spec.containers"));
}
