//! CPU per review against the baseline, and how it grows with the object.

use crate::bounds::at_most;
use crate::harness::*;
use crate::load::{Load, OBJECTS, Template, is_patched, is_quiet};
use crate::median;

/// One pair of processes can be 5% off from the next, in all of its rounds alike.
const LAUNCHES: usize = 7;
const ROUNDS: usize = 9;
const TURN: usize = 2_000;
type Check = fn(&str) -> bool;

/// The recorded review, with `before` merged into both objects and `change` into the new one.
fn update(before: Value, change: impl Fn(&mut Value), subresource: &str) -> String {
    let mut review = crate::recorded();
    let identity = json!({"metadata": {"name": "checkout-@OBJ@", "uid": "1c871c76-b91d-48f3-95a5-cc6084b@OBJ@", "resourceVersion": "1@OLD@"}});
    let old = merged(&merged(&review["request"]["oldObject"], identity), before);
    let mut new = old.clone();
    new["metadata"]["managedFields"][0]["time"] = "2026-12-25T05:14:49Z".into();
    change(&mut new);
    let request = json!({"name": "checkout-@OBJ@", "subResource": subresource, "options": {"fieldManager": null}});
    review["request"] = merged(&review["request"], request);
    (review["request"]["object"], review["request"]["oldObject"]) = (new, old);
    review.to_string()
}

fn merging(patch: Value) -> impl Fn(&mut Value) {
    move |object| *object = merged(object, patch.clone())
}

pub async fn cpu() {
    let plane = ControlPlane::start().await;
    let config = "rollouts: {minInterval: 1h, maxInterval: 1h}";
    let other_build = std::env::var_os("CHURNGUARD_COMPARE_WITH");
    let other_plane = ControlPlane::second().await;
    let sync = |value: &str| labels(json!({"example.com/sync": value}));
    let status = |value: &str| json!({"status": {"lastSeen": value}});
    let now = jiff::Timestamp::now();
    let state = json!({"v": 1, "uid": "1c871c76-b91d-48f3-95a5-cc6084b@OBJ@", "basis": "1", "restarted": now, "interval": "1h", "changed": now});

    let relabel = update(sync("@OLD@"), merging(sync("@NEW@")), "");
    let image = update(
        json!({}),
        |new| container(new)["image"] = "checkout:@NEW@".into(),
        "",
    );
    let strip = update(
        json!({}),
        merging(annotations(
            json!({"deployment.kubernetes.io/revision": null}),
        )),
        "",
    );
    let rehash = update(
        merged(
            &hash("@OLD@"),
            annotations(json!({STATE: state.to_string()})),
        ),
        merging(hash("@NEW@")),
        "",
    );
    let restatus = update(status("@OLD@"), merging(status("@NEW@")), "status");
    let cases: [(&str, &str, &String, Check); 7] = [
        ("metadata update", "/mutate", &relabel, is_quiet),
        ("metadata update", "/validate", &relabel, is_quiet),
        ("status update", "/validate", &restatus, is_quiet),
        ("image change", "/mutate", &image, is_quiet),
        ("image change", "/validate", &image, is_quiet),
        ("restored annotation", "/mutate", &strip, is_patched),
        ("held hash", "/mutate", &rehash, is_patched),
    ];

    let mut rows = cases.map(|case| {
        (
            case,
            [(); 2].map(|()| Template::new(case.2.clone(), OBJECTS)),
            Vec::new(),
        )
    });
    let (mut peak, mut baseline_peak) = (0.0f64, 0.0f64);
    for _ in 0..LAUNCHES {
        let baseline = match &other_build {
            Some(program) => crate::other_build(program, &other_plane, config).await,
            None => crate::baseline().await,
        };
        let guard = crate::guard(&plane, config).await;
        let mut plain = Load::on(&baseline, 32).await;
        let mut guarded = Load::on(&guard, 32).await;
        // Short turns in rotation, so that a slow spell of the machine falls on every row and both sides.
        for _ in 0..ROUNDS {
            for ((_, path, _, is_right), [theirs, ours], rounds) in &mut rows {
                let is_theirs = if other_build.is_some() {
                    *is_right
                } else {
                    is_quiet
                };
                rounds.push((
                    plain.run(path, theirs, TURN, is_theirs).await,
                    guarded.run(path, ours, TURN, *is_right).await,
                ));
            }
        }
        peak = peak.max(guard.process.mebibytes("VmHWM"));
        baseline_peak = baseline_peak.max(baseline.process.mebibytes("VmHWM"));
        drop((plain, guarded));
        // They give up their Leases, so the next ones lead at once.
        tokio::join!(baseline.stop(), guard.stop());
    }

    println!(
        "\nCPU per review, over TLS at 32 connections, {OBJECTS} objects; the median of {} turns of {TURN}",
        LAUNCHES * ROUNDS
    );
    println!(
        "{:22}{:11}{:>6}{:>13}{:>15}{:>7}",
        "", "path", "KiB", "baseline µs", "churnguard µs", "ratio"
    );
    for ((name, path, ..), [_, ours], rounds) in rows {
        let middle = |of: fn(&(f64, f64)) -> f64| median(rounds.iter().map(of).collect());
        let (base, cost, ratio) = (
            middle(|round| round.0),
            middle(|round| round.1),
            middle(|round| round.1 / round.0),
        );
        println!(
            "{name:22}{path:11}{:>6.1}{base:>13.1}{cost:>15.1}{ratio:>7.2}",
            ours.kibibytes()
        );
        let bound = match other_build {
            Some(_) => 1.1,
            None if name.ends_with("update") || name == "image change" => 1.5,
            None => 4.0,
        };
        at_most(
            &format!("the CPU ratio of a {name} at {path}"),
            ratio,
            bound,
        );
    }
    println!("Peak memory under that load: {peak:.1} MiB (baseline {baseline_peak:.1} MiB)");
    at_most("the ratio of peak memory", peak / baseline_peak, 2.0);
}

pub async fn detection() {
    const DISTINCT: u64 = 100_000;
    let guard = Guard::start("", &[]).await;
    let sync = |value: &str| labels(json!({"example.com/sync": value}));
    let text = update(sync("@OLD@"), merging(sync("@NEW@")), "");
    let mut load = Load::on(&guard, 32).await;
    load.run("/validate", &Template::new(text.clone(), 1), TURN, is_quiet)
        .await;
    let before = guard.process.mebibytes("VmHWM");
    load.run(
        "/validate",
        &Template::new(text, DISTINCT),
        DISTINCT as usize,
        is_quiet,
    )
    .await;
    let after = guard.process.mebibytes("VmHWM");
    println!(
        "\nAfter {DISTINCT} distinct objects have passed, peak memory is up by {:.1} MiB",
        after - before
    );
    at_most(
        "peak memory after detection, over that before",
        after / before,
        2.0,
    );
}

pub async fn growth() {
    let plane = ControlPlane::start().await;
    let guard = crate::guard(
        &plane,
        "resources: [{group: apps, kind: Deployment, metadata: {protect: [{annotation: 'a.io/*'}]}}]",
    )
    .await;
    fn env(count: usize) -> Value {
        let entries: Value = (0..count)
            .map(|index| json!({"name": format!("VARIABLE_{index}"), "value": "v"}))
            .collect();
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "env": entries}]}}}})
    }
    type Make = fn(usize) -> String;
    let shapes: [(&str, Make); 4] = [
        ("150 B entries in the spec", |count| {
            let filler: Value = (0..count)
                .map(|index| json!({"name": index.to_string(), "text": "x".repeat(125)}))
                .collect();
            update(
                json!({"spec": {"filler": filler}}),
                merging(labels(json!({"sync": "@NEW@"}))),
                "",
            )
        }),
        ("annotations, all restored", |count| {
            let keys: Value = (0..count)
                .map(|index| (format!("a.io/{index}"), "v"))
                .chain([(MARKER.to_owned(), "{}")])
                .collect();
            update(annotations(keys), merging(annotations(Value::Null)), "")
        }),
        ("env entries, reversed", |count| {
            update(
                env(count),
                |new| container(new)["env"].as_array_mut().unwrap().reverse(),
                "",
            )
        }),
        ("quantities, all respelled", |count| {
            let containers: Value = (0..count)
                .map(|index| json!({"name": index.to_string(), "resources": {"limits": {"memory": "2048Mi"}}}))
                .collect();
            let with = |containers| {
                merged(
                    &keeper("k-@OBJ@", ""),
                    json!({"spec": {"templates": {"podTemplates": [{"name": "p", "spec": {"containers": containers}}]}}}),
                )
            };
            let old: Value = containers
                .to_string()
                .replace("2048Mi", "2Gi")
                .parse()
                .unwrap();
            review(&with(old), &with(containers)).to_string()
        }),
    ];
    println!(
        "\nCPU in µs per item, both paths together, as an object grows; linear cost keeps it level"
    );
    println!(
        "{:28}{:>10}{:>10}{:>10}",
        "count of", "100", "1,000", "10,000"
    );
    let mut load = Load::on(&guard, 2).await;
    for (name, make) in shapes {
        print!("{name:28}");
        let mut per_item = Vec::new();
        for count in [100, 1_000, 10_000] {
            let (template, mut cost) = (Template::new(make(count), OBJECTS), 0.0);
            for path in ["/mutate", "/validate"] {
                cost += load.run(path, &template, 200_000 / count, |_| true).await;
            }
            print!("{:>10.2}", cost / count as f64);
            per_item.push(cost / count as f64);
        }
        println!();
        at_most(
            &format!("the growth of the cost per item of {name}"),
            per_item[2] / per_item[1],
            2.0,
        );
    }
}
