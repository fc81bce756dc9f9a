//! The commands wait for an API server that sheds load, and say so.

use tokio::io::AsyncWriteExt;

use crate::harness::https::Protocol;
use crate::harness::process::Process;
use crate::harness::*;

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
const NOTE: &str = "The API server is busy (429)";

/// The API server waits for its body until it is dropped.
async fn unfinished_request(plane: &ControlPlane) -> impl Sized + use<> {
    let address = format!("127.0.0.1:{}", plane.servers.port);
    let stream = https::connect_tls(&address, &plane.servers.pki.ca, Protocol::Http1, None);
    let mut stream = stream.await.unwrap();
    let head = format!(
        "POST /api/v1/namespaces HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\nContent-Length: 9\r\n\r\n",
        plane.token("churnguard")
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_command_backs_off_from_429_and_then_does_its_job() {
    let plane = ControlPlane::start().await;
    let widget = plane.api.create(&widget("w")).await.ok();
    let _fight = storms::spec_fight(&plane, &widget, 150).await;
    let no_seats = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = global(
        FLOW_CONTROL,
        "PriorityLevelConfiguration",
        "full",
        json!({"spec": {"type": "Limited", "limited": no_seats}}),
    );
    let schema = global(
        FLOW_CONTROL,
        "FlowSchema",
        "full",
        json!({"spec": {
            "priorityLevelConfiguration": {"name": "full"},
            "matchingPrecedence": 2,
            "rules": [{
                "subjects": [{"kind": "User", "user": {"name": "churnguard"}}],
                "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
                "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
            }],
        }}),
    );
    plane.api.create(&level).await.ok();
    plane.api.create(&schema).await.ok();
    let throttled = plane.user("churnguard", "test");
    // Even a level with no share runs one request at a time.
    let mut unfinished = Vec::new();
    until("the API server sheds load", async || {
        unfinished.push(unfinished_request(&plane).await);
        throttled.read("/api").await.code == 429
    })
    .await;

    let kubeconfig = plane.kubeconfig("churnguard");
    let hasty = plane.churnguard(&format!(
        "unblock --all --kubeconfig {kubeconfig} --request-timeout 3s"
    ));
    assert!(
        hasty.code == 2 && hasty.err.contains(NOTE) && hasty.err.contains("answered 429"),
        "{hasty:?}"
    );

    let commands = [
        ("scan -n default", 0, ""),
        ("release", 0, ""),
        ("uninstall", 0, ""),
        ("top", 2, "nothing installed"),
        ("watch deployments --for 3s", 0, "No loops"),
        (
            "block widgets/w -n shop --keep gitops --yes",
            0,
            "has ended",
        ),
    ];
    let mut running = commands.map(|(args, ..)| {
        let mut command = guard::command();
        command
            .args(args.split(' '))
            .args(["--kubeconfig", &kubeconfig]);
        let log = plane.scratch.path(&args.replace('/', " "));
        Process::start(&mut command, log.into())
    });
    for process in &running {
        until("it says that it waits", async || {
            process.log().contains(NOTE)
        })
        .await;
    }
    plane.api.delete(&schema).await.ok();
    plane.api.delete(&level).await.ok();
    drop(unfinished);
    for (process, (args, code, words)) in running.iter_mut().zip(commands) {
        until(args, async || process.exit_status().is_some()).await;
        let log = process.log();
        assert_eq!(
            process.exit_status().unwrap().code(),
            Some(code),
            "{args}: {log}"
        );
        assert!(log.contains(words), "{args}: {log}");
    }
}
