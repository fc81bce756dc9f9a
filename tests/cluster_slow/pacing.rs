//! A paced loop runs in slow motion, and what may be real work runs at full speed.

use std::time::{Duration, Instant};

use futures::StreamExt;

use crate::harness::breakers::*;
use crate::harness::install::Install;
use crate::harness::storms::*;
use crate::harness::*;

/// The percentage of so many seconds for which `holds` is true, and the versions that are stored.
async fn share_of_time(
    api: &Api,
    object: &Value,
    secs: u64,
    holds: fn(&Value) -> bool,
) -> (f64, usize) {
    let versions = api.watch(&api.get(object).await).await;
    let versions = versions.take_until(tokio::time::sleep(Duration::from_secs(secs)));
    let mut seen: Vec<_> = versions
        .map(|version| (Instant::now(), holds(&version)))
        .collect()
        .await;
    let count = seen.len();
    // Whole cycles only.
    let first = seen[0].1;
    seen.truncate(seen.iter().rposition(|(_, state)| *state == first).unwrap() + 1);
    let held = seen.windows(2).filter(|pair| pair[0].1);
    let held: Duration = held.map(|pair| pair[1].0 - pair[0].0).sum();
    (
        100.0 * held.div_duration_f64(seen[seen.len() - 1].0 - seen[0].0),
        count,
    )
}

async fn revoked_access_stays_mostly_revoked(plane: &ControlPlane, guard: &Guard) {
    let subjects = |names: &[&str]| {
        Value::from_iter(names.iter().map(
            |name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": name}),
        ))
    };
    let rest =
        json!({"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": subjects(&["ann"])});
    let binding = object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "access",
        rest,
    );
    plane.api.create(&binding).await.ok();
    let mut running = Vec::new();
    for (user, millis, wanted) in [
        ("operator", 10, subjects(&["ann"])),
        ("agent", 220, subjects(&["ann", "eve"])),
    ] {
        let set = move |binding: &mut Value| binding["subjects"] = wanted.clone();
        running.push(Reconciler::reacting(plane.user(user, user), &binding, millis, set).await);
    }
    let has_eve = |binding: &Value| binding["subjects"][1].is_object();
    let (before, _) = share_of_time(&plane.api, &binding, 4, has_eve).await;
    until_open(guard, "access").await;
    let (after, versions) = share_of_time(&plane.api, &binding, 12, has_eve).await;
    println!(
        "The access stood for {before:.0}% of the time, and then for {after:.0}%, in {versions} versions"
    );
    assert!(
        (before - after).abs() < 20.0 && versions <= 16,
        "{before} {after} {versions}"
    );
}

/// Sends the patches in turn for 15 s, and asserts that no breaker touches any.
async fn runs_untouched(object: &Value, suffix: &str, steps: &[(Api, Value)]) {
    repeat(90, 166, async |turn| {
        let (api, patch) = &steps[turn as usize % steps.len()];
        let reply = api.patch_at(object, suffix, patch.clone()).await;
        reply.quiet();
        reply
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_state_keeps_its_share_and_a_queue_and_a_lock_their_throughput() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "", &[]).await;
    let [queue, ready, lock] = [widget("queue"), widget("ready"), widget("lock")];
    plane
        .api
        .create_all([queue.clone(), ready.clone(), lock.clone()])
        .await;
    let operator = plane.user("operator", "worker");
    let agent = plane.user("agent", "worker");
    let phases =
        ["Busy", "Idle"].map(|phase| (operator.clone(), json!({"status": {"phase": phase}})));
    let conditions = ["Unknown", "True"].map(|status| {
        (
            operator.clone(),
            json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
        )
    });
    let holders = [
        (&operator, json!("a")),
        (&operator, Value::Null),
        (&agent, json!("b")),
        (&agent, Value::Null),
    ];
    let holders =
        holders.map(|(api, holder)| (api.clone(), annotations(json!({"holder": holder}))));
    tokio::join!(
        revoked_access_stays_mostly_revoked(&plane, &guard),
        runs_untouched(&queue, "/status", &phases),
        runs_untouched(&ready, "/status", &conditions),
        runs_untouched(&lock, "", &holders),
    );
    assert_eq!(breakers_in(&guard, "open").await, ["access"]);
    let queued = find_loop(&guard.status().await, "queue", "fight").unwrap();
    assert!(
        queued["note"]
            .as_str()
            .unwrap()
            .contains("may be real work"),
        "{queued}"
    );
}

async fn finalizer_fight(plane: &ControlPlane, object: &Value) -> Vec<Reconciler> {
    let mut running = Vec::new();
    for (user, wanted) in [
        ("operator", json!(["a.io/kept", "a.io/fought"])),
        ("agent", json!(["a.io/kept"])),
    ] {
        let set = move |object: &mut Value| object["metadata"]["finalizers"] = wanted.clone();
        running.push(Reconciler::reacting(plane.user(user, user), object, 50, set).await);
    }
    running
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn paces_finalizers_objects_that_are_deleted_or_made_again_and_beside_a_bystander() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    let kept = json!({"metadata": {"finalizers": ["a.io/kept"]}});
    let objects = [
        merged(&widget("finalizer"), kept.clone()),
        merged(&widget("deleting"), kept),
        widget("again"),
        widget("shared"),
    ];
    plane.api.create_all(objects.clone()).await;
    plane.api.delete(&objects[1]).await.ok();
    let mut running = finalizer_fight(&plane, &objects[0]).await;
    for object in &objects[1..] {
        running.extend(spec_fight(&plane, object, 50).await);
    }
    // Each of its writes fails the PUT that is waiting.
    let (monitor, shared) = (plane.user("person", "monitor"), objects[3].clone());
    let _bystander = keep_writing(700, move |turn| {
        let (monitor, shared) = (monitor.clone(), shared.clone());
        Box::pin(async move {
            drop(
                monitor
                    .patch_at(&shared, "/status", json!({"status": {"probes": turn}}))
                    .await
                    .quiet(),
            )
        })
    });
    for name in ["finalizer", "deleting", "again", "shared"] {
        until_open(&guard, name).await;
    }
    plane.api.delete(&objects[2]).await.ok();
    plane.api.create(&objects[2]).await.ok();
    let before = plane.api.get(&objects[3]).await["metadata"]["generation"]
        .as_u64()
        .unwrap();
    let stored = versions_during(&plane.api, &objects[..3], Instant::now(), 1..11).await;
    assert!(
        stored.iter().all(|versions| (4..=14).contains(versions)),
        "{stored:?}"
    );
    let after = plane.api.get(&objects[3]).await["metadata"]["generation"]
        .as_u64()
        .unwrap();
    assert!((3..=14).contains(&(after - before)), "{before} {after}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_counter_is_paced_to_the_ceiling_after_30_s_and_passes_at_once_at_shutdown() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(
        &plane,
        "breakers: {ceiling: 1}",
        &["--shutdown-delay", "60s"],
    )
    .await;
    let counter = [plane.api.create(&widget("counter")).await.ok()];
    let started = Instant::now();
    let count = |object: &mut Value| {
        object["status"]["done"] = (object["status"]["done"].as_u64().unwrap_or(0) + 1).into()
    };
    let _operator =
        Reconciler::start(plane.user("operator", "counter"), &counter[0], 150, count).await;
    until_open(&guard, "counter").await;
    assert!(started.elapsed() >= Duration::from_secs(30));
    let stored = versions_during(&plane.api, &counter, Instant::now(), 0..6).await[0];
    assert!((4..=7).contains(&stored), "{stored}");

    guard.process.signal("TERM");
    let reviews = guard.metric("reviews_total", &["validate"]).await;
    let stored = versions_during(&plane.api, &counter, Instant::now(), 0..4).await[0];
    let reviewed = guard.metric("reviews_total", &["validate"]).await - reviews;
    assert!(stored > 8 && reviewed > 8.0, "{stored} {reviewed}");
}
