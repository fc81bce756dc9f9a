//! One cause on many objects: it is one loop with true figures, and one breaker ends or paces it.

use crate::harness::audit::AuditLog;
use crate::harness::breakers::breakers_in;
use crate::harness::install::Install;
use crate::harness::programs::program;
use crate::harness::storms::*;
use crate::harness::*;

const WIDGETS: &str = "/apis/example.com/v1/namespaces/shop/widgets";
const CONFIG_MAPS: &str = "/api/v1/namespaces/shop/configmaps";

async fn create_widgets(plane: &ControlPlane, count: usize) {
    let widgets = (0..count).map(|number| widget(&format!("w{number}")));
    plane.api.create_all(widgets).await;
}

fn config_map(number: u64) -> Value {
    let data = json!({"data": {"owner": "nobody"}});
    object("v1", "ConfigMap", &format!("ca-{number}"), data)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_worker_that_wakes_itself_over_200_objects_goes_quiet_and_loses_nothing() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    create_widgets(&plane, 200).await;
    let _operator = status_storm_over(&plane, WIDGETS).await;
    until_quiet(&plane.api, WIDGETS).await;

    let opened = guard.logs("opened a breaker");
    assert_eq!(opened.len(), 1, "{opened:?}");
    assert_eq!(guard.logs("found a loop").len(), 1);
    let top = plane.churnguard("top").ok().out;
    let rows = top
        .lines()
        .filter(|line| line.starts_with("200 Widget objects"));
    assert_eq!(rows.count(), 2, "one loop and one breaker:\n{top}");
    let events = plane.api.events("LoopDetected").await;
    let fix = guard.status().await["loops"][0]["fix"].take();
    assert_eq!(events.len(), 1);
    let message = events[0]["message"].as_str().unwrap();
    assert!(message.contains(fix.as_str().unwrap()), "{message}\n{fix}");

    let failed = json!({"status": {"phase": "Failed", "lastReconciled": now()}});
    let operator = plane.user("operator", "widget-operator");
    let stored = operator
        .patch_at(&widget("w7"), "/status", failed.clone())
        .await;
    assert_eq!(stored.quiet()["status"], failed["status"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_real_kopf_operator_that_wakes_itself_is_named_and_ended() {
    // Installing it takes a while, which the control plane need not wait through.
    program("kopf");
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    create_widgets(&plane, 40).await;
    let mut watch = RunningWatch::start(&plane, "widgets -o json").await;
    let mut operator = kopf::start(&plane, "waking_operator.py", &[]);

    guard.logged("opened a breaker", 1).await;
    until_quiet(&plane.api, WIDGETS).await;
    assert_eq!(operator.exit_status(), None, "{}", operator.log());
    let status = guard.status().await;
    let found = &status["loops"][0];
    assert_eq!(
        [&found["objects"], &found["fields"], &found["writers"]],
        [
            &json!(40),
            &json!(["status.lastReconciled"]),
            &json!(["operator (kopf)"])
        ]
    );
    let (code, report) = watch.result().await;
    assert_eq!((code, &report["loops"][0]["objects"]), (1, &json!(40)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_fight_over_30_config_maps_is_paced() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    plane.api.create_all((0..30).map(config_map)).await;
    let _sides = fight_over(&plane, CONFIG_MAPS, 1).await;
    let unpaced = versions_in(&plane.api, CONFIG_MAPS, 3).await;
    until("each object has a breaker", async || {
        breakers_in(&guard, "open").await.len() == 30
    })
    .await;
    until(
        "a tenth is stored, and both sides get through",
        async || (2..=unpaced / 10).contains(&versions_in(&plane.api, CONFIG_MAPS, 3).await),
    )
    .await;
    let status = guard.status().await;
    let found = find_loop(&status, "ca-0", "fight").unwrap();
    assert_eq!(
        [&found["objects"], &found["writers"], &found["actions"]],
        [
            &json!(30),
            &json!(["agent (agent)", "operator (operator)"]),
            &json!(["slow"])
        ]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_that_change_only_managed_fields_or_whole_seconds_are_ended() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "config: {loops: {hotWrites: 12}}")
        .await
        .run(&plane)
        .await;
    let refreshed = plane.api.create(&widget("refreshed")).await.ok();
    let operator = plane.user("operator", "widget-operator");
    // It takes a second, so that each reconcile has a new time to write.
    let _refresher = Reconciler::start(operator.clone(), &refreshed, 1000, |object| {
        object["status"]["refreshTime"] = format!("{:.0}", jiff::Timestamp::now()).into()
    })
    .await;
    let empty = merged(&widget("applied"), annotations(json!({})));
    let mut ticks = every(200);
    let mut last = Value::Null;
    until("an apply is skipped, and stores nothing", async || {
        ticks.tick().await;
        let reply = operator.apply(&empty, "applier").await;
        let former = std::mem::replace(&mut last, reply.ok());
        reply.warnings.concat().contains("kept what is stored") && former == last
    })
    .await;
    let found = find_loop(&guard.status().await, "applied", "hot-writer").unwrap();
    assert_eq!(found["evidence"], "managed-fields");
    until_quiet(&plane.api, WIDGETS).await;
}

#[track_caller]
fn assert_near(what: &str, shown: &Value, truth: f64) {
    let ratio = shown.as_f64().unwrap() / truth;
    assert!((0.9..=1.1).contains(&ratio), "{what}: {shown} for {truth}");
}

/// The stored patches of a resource in an audit log, and how many that is a minute.
fn patches_in(log: &str, resource: &str) -> [f64; 2] {
    let events = log.lines().map(|line| line.parse::<Value>().unwrap());
    let times: Vec<jiff::Timestamp> = events
        .filter(|event| event["stage"] == "ResponseComplete" && event["verb"] == "patch")
        .filter(|event| event["objectRef"]["resource"] == resource)
        .map(|event| event["stageTimestamp"].as_str().unwrap().parse().unwrap())
        .collect();
    let minutes = times[times.len() - 1]
        .duration_since(times[0])
        .as_secs_f64()
        / 60.0;
    [times.len() as f64, times.len() as f64 / minutes]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn top_watch_and_replay_give_the_figures_of_the_audit_log() {
    let mut plane = ControlPlane::start().await;
    let rules =
        json!([{"level": "RequestResponse", "namespaces": ["shop"], "verbs": ["create", "patch"]}]);
    let audit = AuditLog::start(&mut plane, rules).await;
    let guard = Guard::register(&plane, "breakers: {action: report}", &[]).await;
    create_widgets(&plane, 40).await;
    plane.api.create_all((0..10).map(config_map)).await;
    let mut watch = RunningWatch::start(&plane, "-o json").await;
    let sides = ["operator", "agent"].map(|user| plane.user(user, user));
    tokio::join!(
        repeat(800, 40, async |turn| {
            let stamp = json!({"status": {"lastReconciled": now()}});
            sides[0]
                .patch_at(&widget(&format!("w{}", turn % 40)), "/status", stamp)
                .await
        }),
        repeat(640, 50, async |turn| {
            let side = turn / 10 % 2;
            let claim = json!({"data": {"owner": side.to_string()}});
            sides[side as usize]
                .patch(&config_map(turn % 10), claim)
                .await
        }),
    );
    let top = guard.status().await;
    let (_, watched) = watch.result().await;
    let log = audit.read(&plane).await;
    let replayed = plane
        .churnguard(&format!("replay -o json {}", audit.path))
        .json();

    for (command, report) in [("top", top), ("watch", watched), ("replay", replayed)] {
        assert_eq!(report["loops"].as_array().unwrap().len(), 50, "{command}");
        for (name, pattern, resource, objects, writers) in [
            ("w0", "hot-writer", "widgets", 40, 1),
            ("ca-0", "fight", "configmaps", 10, 2),
        ] {
            let found = find_loop(&report, name, pattern).unwrap();
            let [writes, per_minute] = patches_in(&log, resource);
            let what = format!("{command} on {resource}");
            assert_eq!(found["objects"], objects, "{what}");
            assert_eq!(
                found["writers"].as_array().unwrap().len(),
                writers,
                "{what}"
            );
            assert_near(&what, &found["total"]["writes"], writes);
            assert_near(&what, &found["total"]["writesPerMinute"], per_minute);
        }
    }
}

#[tokio::test]
async fn the_first_undo_is_a_suspect_in_top_watch_and_replay() {
    let mut plane = ControlPlane::start().await;
    let rules = json!([{"level": "RequestResponse", "namespaces": ["shop"]}]);
    let audit = AuditLog::start(&mut plane, rules).await;
    let guard = Guard::register(&plane, "", &[]).await;
    until("it watches", async || {
        guard.status().await["watching"].is_object()
    })
    .await;
    let mut watch = RunningWatch::start(&plane, "-o json").await;
    let web = merged(&deployment("web"), json!({"spec": {"replicas": 1}}));
    let argo = plane.user("agent", "argocd-controller");
    argo.create(&web).await.ok();
    let autoscaler = plane.user("operator", "autoscaler");
    let replicas = |count: u32| json!({"spec": {"replicas": count}});
    autoscaler.patch_at(&web, "/scale", replicas(3)).await.ok();
    argo.patch(&web, replicas(1)).await.ok();

    let mut top = Value::Null;
    until("top has a suspect", async || {
        top = plane.churnguard("top -o json").ok().json();
        top["suspects"][0].is_object()
    })
    .await;
    let (code, watched) = watch.result().await;
    audit.read(&plane).await;
    let replayed = plane
        .churnguard(&format!("replay -o json {}", audit.path))
        .ok()
        .json();
    for report in [top, watched, replayed] {
        assert_eq!(report["loops"], json!([]));
        assert_eq!(
            report["suspects"][0]["fields"],
            json!(["spec.replicas"]),
            "{report}"
        );
    }
    assert_eq!(code, 0);
    assert_eq!(guard.metric("active_loops", &[]).await, 0.0);
}
