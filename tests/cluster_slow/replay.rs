//! `churnguard replay`, on logs that a real API server has written.

use std::collections::BTreeSet;
use std::io::Write as _;

use futures::future::join_all;

use crate::harness::audit::AuditLog;
use crate::harness::process::{Ran, Scratch, run};
use crate::harness::storms::*;
use crate::harness::*;

const LEVELS: [(&str, &str); 3] = [
    ("shop", "RequestResponse"),
    ("requests", "Request"),
    ("bodiless", "Metadata"),
];

fn replay(folder: &Scratch, args: &str, input: &str) -> Ran {
    let mut command = guard::command();
    command
        .arg("replay")
        .args(args.split(' '))
        .current_dir(folder.root());
    run(&mut command, input)
}

/// Such as `fight Widget mirror spec.registry`.
fn outline(report: &Value) -> BTreeSet<String> {
    let outline = |found: &Value| {
        let words = ["pattern", "kind", "name"]
            .map(|key| &found[key])
            .into_iter();
        let words = words.chain(found["fields"].as_array().unwrap());
        Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
    };
    report["loops"]
        .as_array()
        .unwrap()
        .iter()
        .map(outline)
        .collect()
}

/// Each pattern, beside healthy writes, for 50 turns.
async fn loop_in(plane: &ControlPlane, namespace: &str) {
    let here = |object: Value| within_namespace(namespace, &object);
    let [mirror, hot, idle, stale, pruned, beat] =
        ["mirror", "hot", "idle", "stale", "pruned", "beat"].map(|name| here(widget(name)));
    let web = here(deployment("web"));
    plane
        .api
        .create_all([&mirror, &hot, &idle, &beat, &web].map(Value::clone))
        .await;
    let stale = plane.api.create(&stale).await.ok();
    plane
        .api
        .patch(&stale, labels(json!({"a": "b"})))
        .await
        .ok();
    let run = here(object(
        "v1",
        "ConfigMap",
        "",
        json!({"metadata": {"generateName": "run-"}, "data": {"a": "b"}}),
    ));

    let operator = plane.user("operator", "widget-operator");
    let agent = plane.user("agent", "gitops");
    let _running = (
        spec_fight(plane, &mirror, 200).await,
        status_storm(plane, &hot, 200).await,
    );
    repeat(50, 300, async |turn| {
        let replicas = json!({"spec": {"replicas": 2 + turn % 2}});
        if turn % 2 == 0 {
            operator
                .patch_at(&web, "/scale", replicas.clone())
                .await
                .ok();
        } else {
            agent.patch(&web, replicas.clone()).await.ok();
        }
        if turn % 10 == 0 {
            let status = json!({"status": {"lastSeen": now()}});
            operator.patch_at(&beat, "/status", status).await.ok();
        }
        let replies = tokio::join!(
            operator.patch(&idle, labels(json!({"a": "b"}))),
            operator.put(&stale),
            operator.create(&run),
            operator.create(&pruned),
            agent.patch_at(&beat, "?dryRun=All", replicas),
        );
        assert_eq!(replies.1.code, 409);
        agent.delete(&pruned).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn names_the_loops_that_watch_names_at_each_level_and_from_untidy_files() {
    let mut plane = ControlPlane::start().await;
    let rules = LEVELS.map(|(namespace, level)| json!({"level": level, "namespaces": [namespace]}));
    let log = AuditLog::start(&mut plane, json!(rules)).await;
    plane
        .api
        .create_all([namespace("requests"), namespace("bodiless")])
        .await;
    let mut watch =
        RunningWatch::start(&plane, "widgets deployments configmaps -n shop -o json").await;
    join_all(LEVELS.map(|(namespace, _)| loop_in(&plane, namespace))).await;
    let (_, watched) = watch.result().await;
    let text = log.read(&plane).await;
    assert!(text.contains("RequestReceived"));

    let folder = Scratch::new();
    folder.write("audit.log", &text);
    let [whole, requests, bodiless] = LEVELS.map(|(namespace, _)| {
        let ran = replay(&folder, &format!("audit.log -n {namespace} -o json"), "");
        assert_eq!((ran.code, ran.err.as_str()), (1, ""));
        ran.json()
    });
    let stored = [
        "fight Widget mirror spec.registry",
        "fight Deployment web spec.replicas",
        "hot-writer Widget hot status.lastSyncTime",
        "flood ConfigMap run-*",
        "recreate Widget pruned",
    ];
    let unstored = ["no-op Widget idle", "conflict Widget stale"];
    let set = |loops: &[&str]| BTreeSet::from_iter(loops.iter().map(|words| (*words).to_owned()));
    assert_eq!(outline(&watched), set(&stored));
    assert_eq!(outline(&whole), set(&[&stored[..], &unstored].concat()));
    assert_eq!(outline(&requests), outline(&whole));
    let without_fields = [
        "fight Widget mirror",
        "fight Deployment web",
        "hot-writer Widget hot",
        "hot-writer Widget idle",
        "flood ConfigMap *",
        "recreate Widget pruned",
        "conflict Widget stale",
    ];
    assert_eq!(outline(&bodiless), set(&without_fields));
    for report in [&whole, &requests, &bodiless] {
        let fight = find_loop(report, "web", "fight").unwrap();
        assert_eq!(
            fight["writers"],
            json!(["agent (gitops)", "operator (widget-operator)"])
        );
        assert!(
            (48..=50).contains(&fight["writes"].as_u64().unwrap()),
            "{fight}"
        );
        assert!(fight["since"].as_str() < fight["until"].as_str());
    }
    assert_eq!(whole["auditRule"], Value::Null);
    let rule = &yaml_documents(bodiless["auditRule"].as_str().unwrap())[0][0];
    assert_eq!(
        rule["resources"][1],
        json!({"group": "example.com", "resources": ["widgets", "widgets/scale", "widgets/status"]})
    );

    untidy_files_give_the_same_loops(&folder, &text);
    let end = find_loop(&whole, "web", "fight").unwrap()["until"].take();
    let later = replay(
        &folder,
        &format!("audit.log -n shop --since {}", end.as_str().unwrap()),
        "",
    )
    .ok();
    assert!(later.out.starts_with("No loops."), "{later:?}");
    let told = replay(&folder, "audit.log -n shop", "").out;
    assert!(told.contains("Widget shop/mirror: fight") && !told.contains("registry.example.com"));
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn untidy_files_give_the_same_loops(folder: &Scratch, text: &str) {
    let clean = replay(folder, "audit.log -o json", "").json();
    let same = |args: &str, input: &str| {
        let mut report = replay(folder, &format!("{args} -o json"), input).json();
        assert_eq!(report["loops"], clean["loops"], "{args}");
        report["read"].take()
    };
    let lines: Vec<&str> = text.lines().collect();
    let thirds: Vec<String> = lines
        .chunks(lines.len() / 3 + 1)
        .map(|part| part.join("\n") + "\n")
        .collect();
    folder.write("rotated/c.log", &thirds[0]);
    folder.write("rotated/b.log.gz", gzip(&thirds[1]));
    folder.write("rotated/a.log", &thirds[2]);
    folder.write("rotated/empty.log", "");
    folder.write("rotated/README", "Kept for a week.\n");
    assert!(
        same("rotated", "")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("README")
    );
    same(
        "rotated/b.log.gz rotated/a.log - rotated/empty.log",
        &thirds[0],
    );
    assert!(same("audit.log rotated/a.log", "")["repeated"].as_u64() > Some(100));

    for server in 0..3 {
        let own: Vec<&str> = lines.iter().skip(server).step_by(3).copied().collect();
        folder.write(&format!("servers/{server}.log"), own.join("\n"));
    }
    same("servers", "");
    same("-", &Vec::from_iter(lines.iter().rev().copied()).join("\n"));
    let events: Vec<Value> = lines.iter().map(|line| line.parse().unwrap()).collect();
    let list = json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events});
    same("-", &list.to_string());
    same("-", &format!("{list:#}"));

    let too_long = "x".repeat(9 << 20);
    let windows = lines.join("\r\n\r\n");
    let read = same(
        "-",
        &format!("\u{feff}{windows}\r\n{too_long}\r\n{}", &lines[0][..100]),
    );
    let causes = json!([
        {"cause": "longer than 8 MiB", "count": 1, "first": format!("standard input:{}", lines.len() * 2)},
        {"cause": "cut off at the end of a file", "count": 1, "first": format!("standard input:{}", lines.len() * 2 + 1)},
    ]);
    assert_eq!(read["unused"], causes);
    let zipped = gzip(text);
    folder.write("cut.gz", &zipped[..zipped.len() - 6]);
    assert!(
        same("cut.gz", "")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("only the start")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn shows_when_churnguard_stepped_in() {
    let mut plane = ControlPlane::start().await;
    let rules = json!([{"level": "RequestResponse", "namespaces": ["shop"]}]);
    let log = AuditLog::start(&mut plane, rules).await;
    let guard = Guard::register(&plane, "", &[]).await;
    let mirror = plane.api.create(&widget("mirror")).await.ok();
    let mut watch = RunningWatch::start(&plane, "widgets -o html").await;
    let _running = spec_fight(&plane, &mirror, 100).await;
    until("a write has waited, and has been stored", async || {
        guard.metric_so_far("actions_total", &["slow"]).await >= 2.0
    })
    .await;
    watch.until_it_says("Found a fight").await;
    let (code, page) = watch.interrupt().await;
    assert!(code == 1 && page.contains("<h1>A reconcile loop on Widget shop/mirror"));

    let text = log.read(&plane).await;
    let report = replay(&plane.scratch, "- -o json", &text).json();
    let fight = find_loop(&report, "mirror", "fight").unwrap();
    assert_eq!(fight["actions"], json!(["slow"]));
    assert_eq!(fight["stoppedWrites"], 0);
    assert!(fight["actedAt"].as_str() > fight["since"].as_str());
    assert!(
        replay(&plane.scratch, "- -o html", &text)
            .out
            .contains("churnguard stepped in")
    );
}
