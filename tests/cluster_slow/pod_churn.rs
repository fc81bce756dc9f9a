//! Pods that keep being evicted, with the real Eviction API and the real controllers.

use crate::harness::witnesses::Witnesses;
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
    let (plane, log) = Witnesses::logged_plane().await;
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
    let mut witnesses = Witnesses::start(plane, log, "").await;

    let updater = witnesses.plane.user("operator", "vpa-updater");
    let mut ticks = every(700);
    for turn in 0..10 {
        ticks.tick().await;
        evict_the_pod(&updater, turn).await;
    }
    let watch = &witnesses.watch;
    watch
        .until_it_says("Found a pod-churn on Deployment shop/web")
        .await;
    let active = witnesses.guard.metric("active_loops", &["pod-churn"]).await;
    assert_eq!(active, 1.0);

    let evictors = ["vpa-updater", "vpa-updater", "operator (vpa-updater)"];
    for (report, evictor) in witnesses.reports().await.into_iter().zip(evictors) {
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
        let events = witnesses.plane.api.events("LoopDetected").await;
        events.iter().any(|event| {
            event["involvedObject"]["name"] == "web" && event["involvedObject"]["uid"].is_string()
        })
    })
    .await;
}
