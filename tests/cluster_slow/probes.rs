//! Admission on demand, with the chart's own permissions.

use std::time::Duration;

use crate::harness::breakers::own_webhook;
use crate::harness::install::Install;
use crate::harness::storms::*;
use crate::harness::*;

#[tokio::test]
async fn a_healthy_write_to_status_or_scale_makes_no_call() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    let web = plane.api.create(&deployment("web")).await.ok();
    let before = guard.metric("reviews_total", &[]).await;
    for count in 2..6 {
        for (url, top) in [("/scale", "spec"), ("/status", "status")] {
            let patch = json!({top: {"replicas": count}});
            plane.api.patch_at(&web, url, patch).await.quiet();
        }
    }
    assert_eq!(guard.metric("reviews_total", &[]).await, before);
    plane.api.patch(&web, labels(json!({"a": "b"}))).await.ok();
    assert!(guard.metric("reviews_total", &[]).await > before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_op_and_conflict_storms_on_unlisted_kinds_get_their_objects_and_users() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    let idle = merged(&widget("idle"), json!({"status": {"ready": true}}));
    plane.api.create(&idle).await.ok();
    let map = object("v1", "ConfigMap", "stale", json!({"data": {"a": "1"}}));
    let stale = plane.api.create(&map).await.ok();
    plane
        .api
        .patch(&map, json!({"data": {"a": "2"}}))
        .await
        .ok();

    let [operator, agent] = ["operator", "agent"].map(|user| plane.user(user, user));
    let storms = keep_writing(100, move |_| {
        let (operator, agent) = (operator.clone(), agent.clone());
        let (idle, stale) = (idle.clone(), stale.clone());
        Box::pin(async move {
            let status = json!({"status": idle["status"]});
            operator.patch_at(&idle, "/status", status).await.ok();
            assert_eq!(agent.put(&stale).await.code, 409);
        })
    });
    let mut status = Value::Null;
    within(Duration::from_secs(120), "both are named", async || {
        status = guard.status().await;
        status["loops"].as_array().unwrap().len() == 2
    })
    .await;
    for (name, pattern, user) in [
        ("idle", "no-op", "operator"),
        ("stale", "conflict", "agent"),
    ] {
        let found = find_loop(&status, name, pattern).unwrap();
        assert!(
            found["writers"][0].as_str().unwrap().starts_with(user),
            "{found}"
        );
    }
    assert!(guard.metric("noop_writes_total", &["shop"]).await >= 35.0);

    drop(storms);
    until("no probe runs", async || {
        own_webhook(&plane).await.is_none()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dry_run_mode_counts_each_write_of_a_loop_on_an_unlisted_kind() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(&plane, "config: {mode: dry-run}").await;
    let guard = install.run(&plane).await;
    let hot = plane.api.create(&widget("hot")).await.ok();
    let storm = status_storm(&plane, &hot, 50).await;
    guard.logged("would open a breaker", 1).await;
    let times = async || {
        let view = plane.churnguard_aside("top -o json", "").await.ok().json();
        view["dryRun"][0]["count"].as_u64().unwrap_or(0) as usize
    };
    let opened = plane.api.get(&hot).await;
    until("the storm has gone on for long", async || {
        plane.api.versions_since(&opened).await > 300
    })
    .await;
    drop(storm);
    let stored = plane.api.versions_since(&opened).await;
    until("the summary has them all", async || {
        times().await * 10 >= stored * 9
    })
    .await;
    assert!(
        times().await * 10 <= stored * 11,
        "{} for {stored}",
        times().await
    );
}
