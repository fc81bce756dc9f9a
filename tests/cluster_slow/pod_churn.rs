//! Pods that keep being evicted, with the real Eviction API and the real controllers.

use crate::harness::audit::AuditLog;
use crate::harness::install::Install;
use crate::harness::*;

const PODS: &str = "/api/v1/namespaces/shop/pods";

/// As the VPA's updater does: it evicts, and then records an Event on the Pod.
async fn evict_the_pod(updater: &Api, turn: u32) {
    let mut running = None;
    until("the Deployment has a Pod", async || {
        running = updater
            .list(PODS)
            .await
            .into_iter()
            .find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        running.is_some()
    })
    .await;
    let name = running.unwrap()["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let eviction = object("policy/v1", "Eviction", &name, json!({}));
    updater
        .send(
            "POST",
            &format!("{PODS}/{name}/eviction"),
            "application/json",
            &eviction,
        )
        .await
        .ok();
    let about = json!({"involvedObject": {"kind": "Pod", "namespace": "shop", "name": name}, "reason": "EvictedByVPA"});
    updater
        .create(&object("v1", "Event", &format!("{name}.{turn:x}"), about))
        .await
        .ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn evictions_are_named_with_their_evictor_and_their_vpas_by_all_three_commands() {
    let mut plane = ControlPlane::start().await;
    let log = AuditLog::start(
        &mut plane,
        json!([{"level": "RequestResponse", "namespaces": ["shop"]}]),
    )
    .await;
    let plane = plane.with_controllers().await;
    let on_a_node = json!({"spec": {"template": {"spec": {"nodeName": "node-a"}}}});
    plane
        .api
        .create_all([
            merged(&deployment("web"), on_a_node),
            vpa("one", "web"),
            vpa("two", "web"),
        ])
        .await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    until("the leader watches", async || {
        guard.status().await["watching"]["resources"].as_u64() > Some(50)
    })
    .await;
    let mut watch = RunningWatch::start(&plane, "-o json").await;

    let updater = plane.user("operator", "vpa-updater");
    let mut ticks = every(700);
    for turn in 0..10 {
        ticks.tick().await;
        evict_the_pod(&updater, turn).await;
    }
    watch
        .until_it_says("Found a pod-churn on Deployment shop/web")
        .await;
    assert_eq!(guard.metric("active_loops", &["pod-churn"]).await, 1.0);
    let top = plane.churnguard("top -o json").ok().json();
    let file = plane.scratch.write("copy.log", log.read(&plane).await);
    let replayed = plane.churnguard(&format!("replay {file} -o json")).json();

    for (report, evictor) in [
        (watch.result().await.1, "vpa-updater"),
        (top, "vpa-updater"),
        (replayed, "operator (vpa-updater)"),
    ] {
        let found = find_loop(&report, "web", "pod-churn").unwrap_or_else(|| panic!("{report:#}"));
        assert_eq!(
            [&found["evidence"], &found["writers"][0]],
            ["evicted", evictor],
            "{found:#}"
        );
        let fix = found["fix"].as_str().unwrap();
        assert!(
            fix.contains("the VPA one, two") && fix.contains("vpa-duplicate-target"),
            "{fix}"
        );
    }
    until("the Deployment has an Event", async || {
        let events = plane.api.events("LoopDetected").await;
        events.iter().any(|event| {
            event["involvedObject"]["name"] == "web" && event["involvedObject"]["uid"].is_string()
        })
    })
    .await;
}
