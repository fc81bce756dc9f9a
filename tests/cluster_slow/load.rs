//! `churnguard watch` and `replay` lead from a load to its user and its Deployment.

use std::time::Duration;

use crate::harness::audit::AuditLog;
use crate::harness::storms::*;
use crate::harness::*;

const SECRETS: &str = "/api/v1/namespaces/shop/secrets";

/// Samples are a matter of chance, so on a busy machine it may take a second look.
async fn watch_until(
    plane: &ControlPlane,
    args: &str,
    what: &str,
    holds: impl Fn(&str) -> bool,
) -> String {
    let mut printed = String::new();
    within(Duration::from_secs(90), what, async || {
        printed = plane
            .churnguard_aside(format!("watch --for 15s {args}").trim_end(), "")
            .await
            .out;
        println!("{printed}");
        holds(&printed)
    })
    .await;
    printed
}

fn entry_with<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry[key] == value);
    found.unwrap_or(&Value::Null)
}

fn is_run_by(entry: &Value, names: &[&str]) -> bool {
    let workloads = names.iter().map(|name| format!("Deployment ops/{name}"));
    entry["workloads"] == json!(Vec::from_iter(workloads))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_storm_leads_to_its_deployment_though_all_share_a_field_manager() {
    let mut plane = ControlPlane::start().await;
    // Hardened clusters have that, and still serve the requests in flight.
    plane
        .restart_apiserver(&["--profiling=false".to_owned()])
        .await;
    let plane = plane.with_controllers().await;
    let names = ["gitops", "tuner", "stamper", "idler", "laggard"];
    let [gitops, tuner, stamper, idler, laggard] =
        futures::future::join_all(names.map(|name| plane.deployed_operator(name, "kopf")))
            .await
            .try_into()
            .ok()
            .unwrap();
    plane.api.create_all([widget("db"), widget("hot")]).await;
    let idle = plane.api.create(&config_map("idle")).await.ok();
    let stale = plane
        .api
        .create(&object("v1", "Secret", "stale", json!({})))
        .await
        .ok();
    plane
        .api
        .patch(&stale, labels(json!({"a": "b"})))
        .await
        .ok();
    let _storms = [
        keep_patching(
            &[gitops, tuner],
            &widget("db"),
            50,
            |turn| json!({"spec": {"size": turn % 2}}),
        ),
        keep_patching(
            &[stamper],
            &widget("hot"),
            50,
            |_| json!({"status": {"at": now()}}),
        ),
        keep_sending(idler, 30, "PUT", api::path(&idle), idle.clone()),
        keep_sending(laggard, 30, "PUT", api::path(&stale), stale.clone()),
    ];

    let printed = watch_until(
        &plane,
        "-o json",
        "each storm has its Deployment",
        |printed| {
            let report: Value = printed.parse().unwrap();
            is_run_by(
                entry_with(&report["loops"], "name", "db"),
                &["gitops", "tuner"],
            ) && is_run_by(entry_with(&report["loops"], "name", "hot"), &["stamper"])
                && is_run_by(
                    entry_with(&report["unstored"], "pattern", "no-op"),
                    &["idler"],
                )
                && is_run_by(
                    entry_with(&report["unstored"], "pattern", "conflict"),
                    &["laggard"],
                )
        },
    )
    .await;
    let report: Value = printed.parse().unwrap();
    assert_eq!(
        entry_with(&report["loops"], "name", "hot")["writers"],
        json!(["system:serviceaccount:ops:stamper (kopf)"])
    );
    assert_eq!(
        entry_with(&report["unstored"], "pattern", "no-op")["name"],
        "idle"
    );
    assert_eq!(
        entry_with(&report["unstored"], "pattern", "conflict")["name"],
        "stale"
    );
    assert_eq!(report["cluster"]["context"], "local");
    assert!(report["load"]["storageBytes"].as_u64() > Some(0));
}

fn warning_about(object: &Value, turn: u64) -> Value {
    let about = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": "shop", "name": object["metadata"]["name"]});
    let rest = json!({"involvedObject": about, "reason": "Sync\u{1b}[2JFailed", "source": {"component": "<syncer>"}, "type": "Warning"});
    objects::object("v1", "Event", &format!("db.{turn}"), rest)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lists_events_and_a_large_object_are_named_with_their_next_step() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let lister = plane.deployed_operator("lister", "kopf").await;
    let syncer = plane.deployed_operator("syncer", "kopf").await;
    let archiver = plane.deployed_operator("archiver", "kopf").await;
    let secret = |number| {
        object(
            "v1",
            "Secret",
            &format!("s{number}"),
            json!({"stringData": {"a": "b".repeat(10_000)}}),
        )
    };
    plane.api.create_all((0..50).map(secret)).await;
    let archive = merged(
        &config_map("archive"),
        json!({"data": {"text": "a".repeat(933_000)}}),
    );
    plane.api.create(&archive).await.ok();
    let _loads = [
        keep_sending(lister.clone(), 200, "GET", SECRETS.to_owned(), Value::Null),
        keep_patching(
            &[archiver],
            &archive,
            1_000,
            |turn| json!({"data": {"done": turn.to_string()}}),
        ),
        keep_writing(40, move |turn| {
            let api = syncer.clone();
            Box::pin(async move { drop(api.create(&warning_about(&widget("db"), turn)).await) })
        }),
    ];

    let printed = watch_until(&plane, "", "each load has its Deployment", |printed| {
        let leads_to = |title: &str, name: &str| {
            let mut paragraphs = printed.split("\n\n");
            paragraphs.any(|paragraph| {
                paragraph.starts_with(title)
                    && paragraph.contains(&format!("Deployment ops/{name}"))
            })
        };
        leads_to("secrets: ", "lister")
            && leads_to("events: ", "syncer")
            && leads_to("ConfigMap shop/archive: ", "archiver")
    })
    .await;
    assert!(printed.starts_with("No loops, but the API server is under load. Busiest: events"));
    assert!(printed.contains("about Widget shop/db") && !printed.contains('\u{1b}'));

    let flow_schema = printed
        .split_once("To limit the lists of secrets:\n")
        .unwrap()
        .1;
    plane
        .kubectl("apply -f -", flow_schema.split("\n\n").next().unwrap())
        .ok();
    until("the lists go by the printed FlowSchema", async || {
        let metrics = plane.api.read("/metrics").await.text;
        let mut dispatched = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_flowcontrol_dispatched_requests_total"));
        dispatched.any(|line| line.contains(r#"priority_level="slow-lists""#))
    })
    .await;
    lister.read(SECRETS).await.ok();

    let page = watch_until(&plane, "-o html", "the page has the Events", |page| {
        page.contains("&lt;syncer&gt;")
    })
    .await;
    assert!(!page.contains("<syncer>"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn says_why_it_cannot_sample_and_still_names_the_loop() {
    let mut plane = ControlPlane::start().await;
    let flags = ["--profiling=false", "--enable-priority-and-fairness=false"];
    plane.restart_apiserver(&flags.map(str::to_owned)).await;
    let rules =
        json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}]});
    let reader = global(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "reader",
        rules,
    );
    let nobody = json!({"kind": "User", "name": "nobody"});
    plane
        .api
        .create_all([reader, binding("reader", "reader", nobody), widget("hot")])
        .await;
    let _storm = status_storm(&plane, &widget("hot"), 100).await;

    for (user, cause) in [
        ("person", "does not serve that page"),
        ("nobody", "no permission to get /debug/"),
    ] {
        let args = format!("widgets --kubeconfig {}", plane.kubeconfig(user));
        let mut watch = RunningWatch::start(&plane, &args).await;
        watch
            .until_it_says("Found a hot-writer on Widget shop/hot")
            .await;
        let (code, printed) = watch.interrupt().await;
        assert!(code == 1 && printed.contains(cause), "{printed}");
    }
}

#[tokio::test]
async fn watches_more_resources_than_it_may_open_files() {
    let plane = ControlPlane::start().await;
    until("every resource is watched", async || {
        let report = plane
            .shell("ulimit -n 48; churnguard watch --for 4s -o json")
            .await
            .json();
        println!("{}", report["notWatched"]);
        report["watching"]["resources"].as_u64() > Some(48) && report["notWatched"] == json!([])
    })
    .await;
}

#[tokio::test]
async fn objects_are_counted_where_the_api_server_has_no_gauge() {
    let mut plane = ControlPlane::start().await;
    plane
        .restart_apiserver(&["--etcd-count-metric-poll-period=0".to_owned()])
        .await;
    let secret = |number| object("v1", "Secret", &format!("s{number}"), json!({}));
    plane.api.create_all((0..300).map(secret)).await;
    watch_until(&plane, "", "the Secrets are the largest", |printed| {
        printed.contains("Largest: secrets, with 300 objects.")
    })
    .await;
}

#[tokio::test]
async fn replay_counts_reads_and_writes_exactly() {
    let mut plane = ControlPlane::start().await;
    let log = AuditLog::start(
        &mut plane,
        json!([{"level": "RequestResponse", "namespaces": ["shop"]}]),
    )
    .await;
    let lister = plane.user("agent", "lister");
    let syncer = plane.user("operator", "syncer");
    repeat(120, 20, async |turn| {
        lister.read(SECRETS).await.ok();
        syncer.create(&warning_about(&widget("db"), turn)).await
    })
    .await;
    let file = plane.scratch.write("copy.log", log.read(&plane).await);

    let load = plane
        .churnguard(&format!("replay {file} -o json"))
        .ok()
        .json()["load"]
        .take();
    let caller = entry_with(&load["callers"], "user", "agent");
    assert_eq!(
        [&caller["verb"], &caller["resource"], &caller["requests"]],
        [&json!("list"), &json!("secrets"), &json!(120)]
    );
    let events = &load["events"][0];
    assert_eq!(
        [&events["name"], &events["writes"], &events["users"]],
        [&json!("db"), &json!(120), &json!(["operator"])]
    );
    let page = plane.churnguard(&format!("replay {file} -o html")).ok().out;
    assert!(
        page.contains("all writes") && page.contains("&lt;syncer&gt;"),
        "{page}"
    );
}
