//! `churnguard settle` against real kopf operators. As in envtest, there is no controller manager.

use std::time::Duration;

use crate::harness::process::{Process, Ran};
use crate::harness::*;

/// Returns once the operator has dealt with a first Widget.
async fn start_operator(plane: &ControlPlane, variables: &[(&str, &str)]) -> Process {
    let operator = kopf::start(plane, "sample_operator.py", variables);
    plane.api.create(&widget("first")).await;
    until("the operator runs", async || {
        plane.api.get(&widget("first")).await["status"]["phase"] == "Ready"
    })
    .await;
    operator
}

async fn settle(plane: &ControlPlane, flags: &str) -> Ran {
    let sample = plane.scratch.write("sample.json", widget("db").to_string());
    plane
        .shell(&format!(
            "churnguard settle {flags} -- kubectl apply -f {sample}"
        ))
        .await
}

fn unsettled(report: &Value, kind: &str) -> Value {
    let mut all = report["unsettled"].as_array().unwrap().iter();
    all.find(|one| one["kind"] == kind && one["name"] == "db")
        .unwrap_or_else(|| panic!("{report:#}"))
        .clone()
}

async fn has_a_nudge(plane: &ControlPlane) -> bool {
    let all = plane
        .shell("kubectl get widgets,deployments,replicasets,secrets -n shop -o json")
        .await
        .ok()
        .json();
    all["items"]
        .as_array()
        .unwrap()
        .iter()
        .any(|object| object["metadata"]["annotations"]["churnguard.dev/nudge"].is_string())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_operator_is_an_error_and_a_good_one_is_at_rest() {
    let plane = ControlPlane::start().await;
    let alone = settle(&plane, "--quiet 2s").await;
    assert!(
        alone.code == 2 && alone.err.contains("no controller has written") && alone.out.is_empty(),
        "{alone:?}"
    );
    assert!(
        alone.err.contains("widget.example.com/db created"),
        "{alone:?}"
    );
    plane.api.delete(&widget("db")).await.ok();

    let _operator = start_operator(&plane, &[]).await;
    let ran = settle(&plane, "--quiet 5s --nudge").await.ok();
    for words in [
        "At rest after",
        "Deployment by widget-operator",
        "A nudge of 1 object changed nothing",
        "of secrets stored nothing",
    ] {
        assert!(ran.out.contains(words), "{words}: {ran:?}");
    }
    assert!(!has_a_nudge(&plane).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_operator_that_wakes_itself_never_comes_to_rest() {
    let plane = ControlPlane::start().await;
    let _operator = kopf::start(&plane, "waking_operator.py", &[]);
    let first = plane.api.create(&widget("first")).await.ok();
    until("the operator runs", async || {
        plane.api.get(&first).await["status"].is_object()
    })
    .await;

    let ran = settle(
        &plane,
        "widgets --quiet 3s --timeout 8s --show-values -o json",
    )
    .await;
    let widget = unsettled(&ran.json(), "Widget");
    assert_eq!(
        (ran.code, &widget["fields"], &widget["writers"]),
        (1, &json!(["status.lastReconciled"]), &json!(["kopf"]))
    );
    assert!(
        widget["fix"].as_str().unwrap().contains("on a timer")
            && widget["changes"][0].as_str().unwrap().contains(" -> "),
        "{widget:#}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_child_that_is_restarted_at_each_requeue_fails_its_junit_case() {
    let plane = ControlPlane::start().await;
    let _operator = start_operator(&plane, &[("FAULT", "restart")]).await;
    let ran = settle(&plane, "-n shop --timeout 18s -o junit").await;
    assert_eq!(ran.code, 1, "{ran:?}");
    let file = plane.scratch.write("junit.xml", &ran.out);
    let failures = "import sys, xml.etree.ElementTree as x; [print(c.get('name'), c.findtext('failure')) for c in x.parse(sys.argv[1]).iter('testcase')]";
    let cases = plane
        .shell(&format!("python3 -c \"{failures}\" {file}"))
        .await
        .ok()
        .out;
    assert!(
        cases.starts_with("Deployment comes to rest Deployment shop/")
            && cases.contains("example.com/restartedAt"),
        "{cases}"
    );
    assert!(cases.contains("Secret comes to rest None"), "{cases}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_new_password_at_each_reconcile_shows_after_a_nudge_without_its_value() {
    let plane = ControlPlane::start().await;
    let _operator = start_operator(&plane, &[("FAULT", "password")]).await;
    let ran = settle(&plane, "--quiet 5s --nudge --show-values -o json").await;
    let report = ran.json();
    let secret = unsettled(&report, "Secret");
    assert_eq!(
        (ran.code, report["unsettled"].as_array().unwrap().len()),
        (1, 1),
        "{report:#}"
    );
    assert_eq!(
        [&secret["fields"], &secret["changes"]],
        [&json!(["data.password"]), &Value::Null]
    );
    assert!(secret["fix"].as_str().unwrap().contains("random value"));
    assert!(!has_a_nudge(&plane).await);

    let ran = plane
        .shell("churnguard settle -n shop --quiet 5s --then 'kubectl -n shop label widget db a=b'")
        .await;
    assert!(
        ran.code == 1 && ran.out.contains("data.password"),
        "{ran:?}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_operators_that_fight_are_both_named() {
    let plane = ControlPlane::start().await;
    let _one = start_operator(&plane, &[("FAULT", "fight")]).await;
    let _other = start_operator(
        &plane,
        &[
            ("FAULT", "fight"),
            ("MANAGER", "pinner"),
            ("IMAGE", "app:2"),
        ],
    )
    .await;
    let ran = settle(&plane, "deployments --quiet 6s --timeout 15s -o json").await;
    let child = unsettled(&ran.json(), "Deployment");
    assert_eq!(child["writers"], json!(["pinner", "widget-operator"]));
    assert_eq!(
        child["fields"],
        json!(["spec.template.spec.containers[name=app].image"])
    );
    assert!(child["fix"].as_str().unwrap().contains("one owner"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_timeout_and_ctrl_c_end_the_command_and_leave_no_nudge() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let failed = plane.shell("churnguard settle -- sh -c 'exit 3'").await;
    assert!(
        failed.code == 2 && failed.err.contains("exit status: 3"),
        "{failed:?}"
    );
    // The pipe of its output closes only once the grandchild is gone too.
    let slow =
        plane.shell("churnguard settle cm --quiet 1s --timeout 4s -- sh -c 'sleep 600 & wait'");
    let slow = tokio::time::timeout(Duration::from_secs(60), slow)
        .await
        .unwrap();
    assert!(
        slow.code == 2 && slow.err.contains("has not ended within 4s"),
        "{slow:?}"
    );

    let sample = plane
        .scratch
        .write("web.json", deployment("web").to_string());
    let mut command = plane.aim(guard::command());
    command.args([
        "settle",
        "deploy",
        "--quiet=3s",
        "--nudge",
        "--then=echo restarting; sleep 600",
        "--",
    ]);
    command
        .arg(programs::program("kubectl"))
        .args(["apply", "-f", &sample]);
    let mut process = Process::start(&mut command, plane.scratch.path("settle").into());
    until("it has nudged", async || {
        process.log().contains("restarting")
    })
    .await;
    assert!(has_a_nudge(&plane).await, "the ReplicaSet has a copy");
    process.signal("INT");
    until("it ends", async || process.exit_status().is_some()).await;
    assert_eq!(process.exit_status().unwrap().code(), Some(2));
    assert!(!has_a_nudge(&plane).await);
}
