//! Slow rollouts, Helm revisions, and loops that only follow another, in all three commands.

use crate::harness::storms::{keep_patching, keep_writing};
use crate::harness::witnesses::Witnesses;
use crate::harness::*;

/// No loop is ended before all have seen it.
const DRY_RUN: &str = "{config: {mode: dry-run}, watch: {allResources: true}}";
const REVISIONS: &str = "sh.helm.release.v1.app.v*";

async fn start(crds: &[Value], objects: &[Value]) -> Witnesses {
    let (plane, log) = Witnesses::logged_plane().await;
    plane.add_crds(crds).await;
    plane.api.create_all(objects.iter().cloned()).await;
    Witnesses::start(plane, log, DRY_RUN).await
}

fn field_of(report: &Value, name: &str, pattern: &str, key: &str) -> Value {
    find_loop(report, name, pattern).map_or(Value::Null, |mut found| found[key].take())
}

fn cause_of(report: &Value, name: &str) -> Value {
    field_of(report, name, "hot-writer", "causedBy")["name"].take()
}

fn restart(turn: u64) -> Value {
    let restarted = annotations(json!({"example.com/restart": turn.to_string()}));
    json!({"spec": {"template": restarted}})
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn slow_rollouts_and_helm_revisions_are_named_and_new_images_are_not() {
    let workloads = [deployment("web"), deployment("shipped")];
    let mut witnesses = start(&[], &workloads).await;
    let [web, shipped] = &workloads;
    let operator = [witnesses.plane.user("operator", "widget-operator")];
    let helm_controller = witnesses.plane.user("agent", "helm-controller");
    // Far below the pace of a storm.
    let _writers = [
        keep_patching(&operator, web, 3_000, restart),
        keep_patching(&operator, shipped, 3_000, |turn| {
            let containers = json!([{"name": "app", "image": format!("app:{turn}")}]);
            json!({"spec": {"template": {"spec": {"containers": containers}}}})
        }),
        keep_writing(2_000, move |turn| {
            let api = helm_controller.clone();
            let name = REVISIONS.replace('*', &(turn + 1).to_string());
            let revision = object("v1", "Secret", &name, json!({}));
            Box::pin(async move { drop(api.create(&revision).await.ok()) })
        }),
    ];
    let watch = &witnesses.watch;
    watch.until_it_says("Found a flood").await;
    watch.until_it_says("on Deployment shop/web").await;
    witnesses
        .until_top_shows("both loops", |status| {
            find_loop(status, "web", "hot-writer").is_some()
                && find_loop(status, REVISIONS, "flood").is_some()
        })
        .await;

    for report in witnesses.reports().await {
        let rollout = field_of(&report, "web", "hot-writer", "evidence");
        let revisions = field_of(&report, REVISIONS, "flood", "evidence");
        assert_eq!([rollout, revisions], ["rollout", "revisions"], "{report:#}");
        assert_eq!(report["loops"].as_array().unwrap().len(), 2, "{report:#}");
    }
    for pattern in ["hot-writer", "flood"] {
        let active = witnesses.guard.metric("active_loops", &[pattern]).await;
        assert_eq!(active, 1.0, "{pattern}");
    }
    until("the Deployment has an Event", async || {
        let events = witnesses.plane.api.events("LoopDetected").await;
        let mut objects = events.iter().map(|event| &event["involvedObject"]);
        objects.any(|object| object["name"] == "web")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn restarts_a_child_and_an_application_each_name_the_loop_that_they_follow() {
    let token = object("v1", "Secret", "token", json!({}));
    let mut web = deployment("web");
    container(&mut web)["envFrom"] = json!([{"secretRef": {"name": "token"}}]);
    let tracking = json!({"argocd.argoproj.io/tracking-id": "store:example.com/Widget:shop/db"});
    let db = merged(&widget("db"), annotations(tracking));
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "db", "uid": "1"});
    let child = merged(
        &config_map("child"),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    let store = object("argoproj.io/v1alpha1", "Application", "store", json!({}));
    let objects = [token, web, db, child, store];
    let [token, web, db, child, store] = &objects;
    let mut witnesses = start(&[crd(store, json!({}))], &objects).await;

    let writer = |manager| [witnesses.plane.user("operator", manager)];
    let _writers = [
        keep_patching(
            &writer("rotator"),
            token,
            1_000,
            |turn| json!({"stringData": {"key": "a".repeat(turn as usize + 1)}}),
        ),
        keep_patching(&writer("Reloader"), web, 1_000, restart),
        keep_patching(
            &writer("widget-operator"),
            db,
            200,
            |turn| json!({"status": {"count": turn}}),
        ),
        keep_patching(
            &writer("widget-operator"),
            child,
            200,
            |turn| json!({"data": {"count": turn.to_string()}}),
        ),
        keep_patching(
            &writer("argocd-application-controller"),
            store,
            200,
            |turn| json!({"status": {"refreshes": turn}}),
        ),
    ];
    let causes = |report: &Value| ["web", "child", "store"].map(|name| cause_of(report, name));
    witnesses.watch.until_it_says("on Secret shop/token").await;
    witnesses
        .until_top_shows("each cause", |status| {
            causes(status) == ["token", "db", "db"]
        })
        .await;

    for report in witnesses.reports().await {
        assert_eq!(causes(&report), ["token", "db", "db"], "{report:#}");
        assert_eq!(cause_of(&report, "db"), Value::Null);
    }
}
