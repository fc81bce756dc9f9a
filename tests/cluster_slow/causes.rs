//! Slow rollouts, Helm revisions, and loops that only follow another, in all three commands.

use std::time::Duration;

use crate::harness::audit::AuditLog;
use crate::harness::install::Install;
use crate::harness::storms::{keep_patching, keep_writing};
use crate::harness::*;

const REVISIONS: &str = "sh.helm.release.v1.app.v*";

/// `top`, `watch` and an audit log, all on one cluster.
struct Witnesses {
    plane: ControlPlane,
    guard: Guard,
    watch: RunningWatch,
    log: AuditLog,
}

impl Witnesses {
    /// In dry-run mode, so that no loop is ended before all have seen it.
    async fn start(crds: &[Value], objects: &[Value]) -> Self {
        let mut plane = ControlPlane::start().await;
        let rules = json!([{"level": "RequestResponse", "namespaces": ["shop"]}]);
        let log = AuditLog::start(&mut plane, rules).await;
        plane.add_crds(crds).await;
        plane.api.create_all(objects.iter().cloned()).await;
        let values = "{config: {mode: dry-run}, watch: {allResources: true}}";
        let guard = Install::chart(&plane, values).await.run(&plane).await;
        until("the leader watches", async || {
            guard.status().await["watching"]["resources"].as_u64() > Some(50)
        })
        .await;
        let watch = RunningWatch::start(&plane, "-o json").await;
        Witnesses {
            plane,
            guard,
            watch,
            log,
        }
    }

    async fn top(&self) -> Value {
        self.plane.churnguard_aside("top -o json", "").await.json()
    }

    /// The leader is asked first, since that costs less. `top` learns of it a moment later.
    async fn until_top_shows(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        let is_shown = async || holds(&self.guard.status().await) && holds(&self.top().await);
        within(Duration::from_secs(90), what, is_shown).await;
    }

    async fn reports(&mut self) -> [Value; 3] {
        let top = self.top().await;
        let plane = &self.plane;
        let watched = self.watch.result().await.1;
        let file = plane.scratch.write("copy.log", self.log.read(plane).await);
        let replayed = plane.churnguard(&format!("replay {file} -o json")).json();
        [top, watched, replayed]
    }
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
    let mut witnesses = Witnesses::start(&[], &workloads).await;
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
    let mut witnesses = Witnesses::start(&[crd(store, json!({}))], &objects).await;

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
