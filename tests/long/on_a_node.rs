//! The chart and the release's image, from install to uninstall, on a real kubelet.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::process::{Ran, Scratch};
use crate::harness::programs::program;
use crate::harness::storms::{Reconciler, versions_during};
use crate::harness::*;
use crate::node::{self, BUSYBOX, IMAGE, Node};

/// Set for the run of this test that is inside `isolate.sh`.
const IMAGES: &str = "CHURNGUARD_NODE_IMAGES";
const ORDINARY_LIFE: Duration = Duration::from_secs(5 * 60);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_chart_guards_real_pods_from_install_to_uninstall() {
    let Ok(images) = std::env::var(IMAGES) else {
        return run_isolated();
    };
    let node = Node::start(&images).await;
    helm_upgrade(&node, "--set config.mode=dry-run").await.ok();
    let first = node.shell("churnguard top").await.ok().out;
    assert!(
        first.matches("is in dry-run mode").count() == 2 && !first.contains("warning"),
        "{first}"
    );
    // `helm --wait` waits for the pods, and kube-proxy follows a moment later.
    until("the Service leads to a pod", async || {
        node.api.create_dry_run(&deployment("idle")).await.code == 201
    })
    .await;

    an_upgrade_fails_no_write_and_its_mode_is_in_force(&node).await;
    a_healthy_helm_install_settles(&node).await;
    ordinary_life_is_left_alone(&node).await;
    a_hash_storm_ends_on_the_last_config(&node).await;
    a_fight_is_paced(&node).await;
    rejected_pods_are_named(&node).await;
    a_bad_config_fails_its_upgrade_and_uninstall_leaves_nothing_held(&node).await;
}

fn run_isolated() {
    let missing = node::missing();
    assert!(
        missing.is_empty(),
        "this machine cannot run a Node. It needs {}",
        missing.join("; ")
    );
    let folder = Scratch::new();
    node::build_images(&folder.path("images"));
    // There is no network inside.
    for name in ["kubelet", "helm"] {
        program(name);
    }
    let status = Command::new(project_file("tests/long/isolate.sh"))
        .arg(folder.root())
        .arg(std::env::current_exe().unwrap())
        .args(["on_a_node::", "--nocapture"])
        .env(IMAGES, folder.path("images"))
        .status();
    assert!(status.unwrap().success());
}

/// A write that the webhook does not answer then fails, and so shows.
async fn helm_upgrade(node: &Node, flags: &str) -> Ran {
    let chart = project_file("manifests/chart");
    node.shell(&format!(
        "helm upgrade --install churnguard {chart} -n churnguard --create-namespace --wait --timeout 90s \
         --set image.repository={IMAGE},failurePolicy=Fail {flags}"
    )).await
}

fn running(name: &str, script: &str) -> Value {
    let app = json!({"name": "app", "image": BUSYBOX, "command": ["sh", "-c", script]});
    let pod = json!({"containers": [app], "terminationGracePeriodSeconds": 1});
    merged(
        &deployment(name),
        json!({"spec": {"template": {"spec": pod}}}),
    )
}

/// Of both pods together.
async fn actions(node: &Node, words: &str) -> f64 {
    let mut sum = 0.0;
    for pod in node.api.list("/api/v1/namespaces/churnguard/pods").await {
        let metrics = https::get(
            &format!("{}:8080", pod["status"]["podIP"].as_str().unwrap()),
            "/metrics",
        )
        .await
        .text;
        let series = metrics
            .lines()
            .filter(|line| line.starts_with("churnguard_actions_total{") && line.contains(words));
        sum += series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum::<f64>();
    }
    sum
}

async fn an_upgrade_fails_no_write_and_its_mode_is_in_force(node: &Node) {
    let idle = node
        .api
        .create(&merged(
            &deployment("idle"),
            json!({"spec": {"replicas": 0}}),
        ))
        .await
        .ok();
    let upgrade = async {
        helm_upgrade(node, "--set config.mode=enforce").await.ok();
        node.api.patch(&idle, hash(1)).await.ok();
        node.api.patch(&idle, hash(2)).await.warned("holding");
        let top = node.shell("churnguard top").await.ok().out;
        assert!(
            !top.contains("is in dry-run mode") && !top.contains("warning"),
            "{top}"
        );
        until("the old pods are gone", async || {
            node.api
                .list("/api/v1/namespaces/churnguard/pods")
                .await
                .len()
                == 2
        })
        .await;
    };
    let sent = std::cell::Cell::new(0);
    let writes = repeat(5_000, 50, async |turn| {
        let name = format!("probe-{turn}");
        let reply = node.api.create_dry_run(&deployment(&name)).await;
        reply.ok();
        sent.set(turn + 1);
        reply
    });
    tokio::select! { () = writes => panic!("the writes ran out"), () = upgrade => {} }
    println!(
        "None of {} writes failed during a rolling upgrade",
        sent.get()
    );
    node.shell("churnguard release").await.ok();
}

async fn a_healthy_helm_install_settles(node: &Node) {
    node.scratch.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: web\nversion: 1.0.0\n",
    );
    node.scratch.write(
        "chart/templates/web.yaml",
        running("web", "sleep inf").to_string(),
    );
    let install = format!(
        "helm install web {} -n shop --wait",
        node.scratch.path("chart")
    );
    let settled = node
        .shell(&format!("churnguard settle --nudge -- {install}"))
        .await
        .ok();
    println!("{}", settled.out);
}

async fn ordinary_life_is_left_alone(node: &Node) {
    let before = actions(node, "").await;
    let mut flapping = running(
        "flapping",
        "while :; do touch /ready; sleep 7; rm /ready; sleep 5; done",
    );
    container(&mut flapping)["readinessProbe"] = json!({"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 2, "failureThreshold": 1});
    let database = merged(
        &running("db", "sleep inf"),
        json!({"kind": "StatefulSet", "spec": {"serviceName": "db", "replicas": 2}}),
    );
    let quota = object(
        "v1",
        "ResourceQuota",
        "quota",
        json!({"spec": {"hard": {"pods": "100"}}}),
    );
    node.api
        .create_all([
            flapping,
            running("crashing", "sleep 3; exit 1"),
            database,
            quota,
        ])
        .await;

    let pod = merged(
        &running("", "sleep 1")["spec"]["template"]["spec"],
        json!({"restartPolicy": "Never"}),
    );
    let started = Instant::now();
    let mut ticks = every(20_000);
    let mut turn = 0;
    while started.elapsed() < ORDINARY_LIFE {
        ticks.tick().await;
        let job = json!({"spec": {"completions": 4, "parallelism": 2, "ttlSecondsAfterFinished": 5, "template": {"spec": pod}}});
        node.api
            .create(&generated("report-", &object("batch/v1", "Job", "", job)))
            .await
            .ok();
        let step = match turn % 4 {
            0 => format!("set env deploy/web RELEASE={turn}"),
            1 => "scale deploy/web --replicas 4".to_owned(),
            2 => "rollout restart statefulset/db".to_owned(),
            _ => "scale deploy/web --replicas 2".to_owned(),
        };
        assert_eq!(
            node.shell(&format!("kubectl -n shop {step}"))
                .await
                .ok()
                .err,
            ""
        );
        let top = node.shell("churnguard top -o json").await.ok().json();
        assert_eq!(
            [
                &top["loops"],
                &top["suspects"],
                &top["ended"],
                &top["breakers"]
            ],
            [&json!([]); 4],
            "{top:#}"
        );
        turn += 1;
    }
    assert_eq!(actions(node, "").await, before);
    node.shell("kubectl -n shop delete deploy/flapping deploy/crashing statefulset/db quota/quota")
        .await
        .ok();
}

/// As Wave does it: the config changes, and then its hash in the pod template.
async fn a_hash_storm_ends_on_the_last_config(node: &Node) {
    let mut reader = merged(
        &running("reader", "echo $a; sleep inf"),
        json!({"spec": {"replicas": 2}}),
    );
    container(&mut reader)["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    node.api
        .create_all([config_map("settings"), reader.clone()])
        .await;
    let wave = node.user("operator");
    for version in 1..=30 {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let config = json!({"data": {"a": format!("config-{version}")}});
        node.api.patch(&config_map("settings"), config).await.ok();
        wave.patch(&reader, hash(version)).await.ok();
    }
    within(
        Duration::from_secs(120),
        "each running pod has the last config",
        async || {
            node.shell("kubectl -n shop logs -l app=reader").await.out == "config-30\nconfig-30\n"
        },
    )
    .await;
    let revisions = incidents::revisions(&node.api, &reader).await;
    println!("30 hashes made {revisions} ReplicaSets");
    assert!(revisions <= 6);
}

async fn a_fight_is_paced(node: &Node) {
    let contested = node.api.create(&config_map("contested")).await.ok();
    let mut sides = Vec::new();
    for user in ["operator", "agent"] {
        sides.push(
            Reconciler::start(node.user(user), &contested, 50, move |map| {
                map["data"]["a"] = user.into()
            })
            .await,
        );
    }
    until("writes wait", async || {
        actions(node, "\"slow\"").await >= 3.0
    })
    .await;
    let stored = versions_during(&node.api, &[contested], Instant::now(), 0..10).await[0];
    println!("The paced fight stored {stored} versions in 10 s");
    assert!((1..=20).contains(&stored));
}

async fn rejected_pods_are_named(node: &Node) {
    let mut huge = merged(
        &running("huge", "sleep inf"),
        json!({"spec": {"template": {"spec": {"nodeName": "node"}}}}),
    );
    container(&mut huge)["resources"] = json!({"requests": {"cpu": "4000"}});
    node.api.create(&huge).await.ok();
    until(
        "top names the Deployment, and the kubelet's reason",
        async || {
            let top = node.shell("churnguard top -o json").await.ok().json();
            find_loop(&top, "huge", "pod-churn").is_some_and(|found| found["reason"] == "OutOfcpu")
        },
    )
    .await;
    node.api.delete(&huge).await.ok();
}

async fn a_bad_config_fails_its_upgrade_and_uninstall_leaves_nothing_held(node: &Node) {
    helm_upgrade(node, "--set config.rollouts.minInterval=5m")
        .await
        .ok();
    let web = deployment("web");
    node.api.patch(&web, hash(1)).await.ok();
    node.api.patch(&web, hash(2)).await.warned("holding");

    assert_ne!(
        helm_upgrade(node, "--set config.rollouts.minInterval=10m --timeout 20s")
            .await
            .code,
        0
    );
    let top = node.shell("churnguard top").await.ok().out;
    assert!(
        top.contains("warning: the config is bad")
            && top.matches("is in enforce mode").count() == 2,
        "{top}"
    );
    node.api.patch(&web, hash(3)).await.warned("holding");

    node.shell("helm uninstall churnguard -n churnguard --wait")
        .await
        .ok();
    let released = node.api.get(&web).await;
    assert_eq!(hash_of(&released), "3");
    assert!(
        !released["metadata"]["annotations"][STATE]
            .to_string()
            .contains("held")
    );
    assert_eq!(
        node.shell("kubectl get validatingwebhookconfiguration/churnguard")
            .await
            .code,
        1
    );
}
