//! Replays of the incidents. They only measure, so the same code runs with and without churnguard.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::objects::*;
use super::{Api, ControlPlane, Reply, every, until};

/// Runs until it is dropped.
pub struct Controller(AbortOnDropHandle<()>);

impl Controller {
    /// Reconciles once, and again on each stored version. It writes if `reconcile` edits the object.
    pub async fn start(
        api: Api,
        object: &Value,
        reconcile: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        let first = api.get(object).await;
        let mut versions = futures::stream::iter([first.clone()]).chain(api.watch(&first).await);
        Controller(AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(seen) = versions.next().await {
                let mut desired = seen.clone();
                reconcile(&mut desired);
                if desired != seen {
                    api.put(&desired).await;
                }
            }
        })))
    }
}

/// One controller merges `key` into the annotations, and another assigns the whole map. With one
/// manager they also share a user.
pub async fn fight(
    plane: &ControlPlane,
    object: &Value,
    key: &'static str,
    managers: [&str; 2],
) -> [Controller; 2] {
    let adder = plane.user(
        if managers[0] == managers[1] {
            "operator"
        } else {
            "agent"
        },
        managers[0],
    );
    let stripper = plane.user("operator", managers[1]);
    [
        Controller::start(adder, object, move |object| {
            object["metadata"]["annotations"][key] = "configmap/settings".into()
        })
        .await,
        Controller::start(stripper, object, |object| {
            drop(
                object["metadata"]
                    .as_object_mut()
                    .unwrap()
                    .remove("annotations"),
            )
        })
        .await,
    ]
}

/// The versions that are stored in 3 s of such a fight.
pub async fn versions_in_a_fight(
    plane: &ControlPlane,
    object: &Value,
    key: &'static str,
    managers: [&str; 2],
) -> usize {
    let created = plane.api.create(object).await.ok();
    let controllers = fight(plane, &created, key, managers).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    drop(controllers);
    plane.api.versions_since(&created).await
}

/// The ClickHouse operator keeps a copy of the spec in the status, where quantities come out
/// canonical. It compares the two as text, reconciles if they differ, and writes only the status.
pub async fn keeper_operator(
    plane: &ControlPlane,
    keeper: &Value,
    pace_millis: u64,
) -> (Controller, Arc<AtomicUsize>) {
    let operator = plane.user("operator", "clickhouse-operator");
    let reconciles = Arc::new(AtomicUsize::new(0));
    let counted = reconciles.clone();
    let keeper = keeper.clone();
    let operate = async move {
        let mut ticks = every(pace_millis);
        loop {
            ticks.tick().await;
            let stored = operator.get(&keeper).await;
            if stored["spec"] == stored["status"]["normalizedCompleted"]["spec"] {
                continue;
            }
            counted.fetch_add(1, Relaxed);
            operator
                .patch_at(
                    &keeper,
                    "/status",
                    json!({"status": {"status": "InProgress"}}),
                )
                .await
                .ok();
            ticks.tick().await;
            let normalized: Value = stored["spec"]
                .to_string()
                .replace("2048Mi", "2Gi")
                .parse()
                .unwrap();
            let status =
                json!({"status": "Completed", "normalizedCompleted": {"spec": normalized}});
            operator
                .patch_at(&keeper, "/status", json!({"status": status}))
                .await
                .ok();
        }
    };
    (
        Controller(AbortOnDropHandle::new(tokio::spawn(operate))),
        reconciles,
    )
}

/// How often that operator reconciles a new keeper in 3 s, and the keeper's memory as it is stored.
pub async fn reconciles_of_a_keeper(plane: &ControlPlane, name: &str) -> (usize, Value) {
    let keeper = plane.api.create(&keeper(name, "2048Mi")).await.ok();
    let (_operator, reconciles) = keeper_operator(plane, &keeper, 10).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    (
        reconciles.load(Relaxed),
        keeper.pointer(KEEPER_MEMORY).unwrap().clone(),
    )
}

/// Sends 50 trigger values in 10 s, each once, and waits for the last to be live.
pub async fn storm(api: &Api, workload: &Value, set: fn(&mut Value, usize)) -> Vec<Reply> {
    let (mut ticks, mut replies) = (every(200), Vec::new());
    for value in 1..=50 {
        ticks.tick().await;
        replies.push(api.update(workload, |workload| set(workload, value)).await);
    }
    until("the last trigger value is live", async || {
        let live = api.get(workload).await;
        let mut wanted = live.clone();
        set(&mut wanted, 50);
        // Reloader's last value lands with a suffix.
        let plain = live.to_string().replace("50-held", "50");
        let is_live = wanted == plain.parse::<Value>().unwrap();
        is_live && live["status"]["observedGeneration"] == live["metadata"]["generation"]
    })
    .await;
    replies
}

pub fn set_hash(workload: &mut Value, value: usize) {
    *workload = merged(workload, hash(value));
}

pub fn set_reloader_env(workload: &mut Value, value: usize) {
    let env = container(workload)["env"].as_array_mut().unwrap();
    env.retain(|entry| entry["name"] != "STAKATER_TLS_SECRET");
    env.push(json!({"name": "STAKATER_TLS_SECRET", "value": value.to_string()}));
}

/// The ReplicaSets of a Deployment, or the ControllerRevisions of a StatefulSet.
pub async fn revisions(api: &Api, workload: &Value) -> usize {
    let plural = if workload["kind"] == "Deployment" {
        "replicasets"
    } else {
        "controllerrevisions"
    };
    api.list(&format!(
        "/apis/apps/v1/namespaces/shop/{plural}?labelSelector=app={}",
        workload["metadata"]["name"].as_str().unwrap()
    ))
    .await
    .len()
}

/// Creates this many VPAs for one target at once.
pub async fn race_for_a_target(api: &Api, target: &str, count: usize) -> Vec<Reply> {
    futures::future::join_all((0..count).map(async |number| {
        api.create(&vpa(&format!("{target}-{number}"), target))
            .await
    }))
    .await
}

/// The shipped Datum config, set to delete at a test's pace.
pub fn reclaiming_config(projects_kubeconfig: &str, grace: &str) -> String {
    include_str!("../../manifests/examples/datum-orphans.yaml")
        .replace(
            "action: report",
            &format!("action: delete\n      gracePeriod: {grace}\n      sweepInterval: 200ms"),
        )
        .replace("/etc/churnguard/projects", projects_kubeconfig)
}

/// Waits until a Deployment in `shop` has all its new pods. There is no kubelet, so this marks them ready.
pub async fn roll_out(api: &Api, deployment: &Value, limit: std::time::Duration) {
    let pending = "/api/v1/namespaces/shop/pods?fieldSelector=status.phase=Pending";
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    super::within(limit, "the rollout ends", async || {
        for pod in api.list(pending).await {
            let pod = merged(&pod, json!({"apiVersion": "v1", "kind": "Pod"}));
            api.patch_at(&pod, "/status", ready.clone()).await;
        }
        let stored = api.get(deployment).await;
        let status = &stored["status"];
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        status["observedGeneration"] == stored["metadata"]["generation"]
            && counts
                .iter()
                .all(|count| status[count] == stored["spec"]["replicas"])
    })
    .await;
}

/// A Deployment whose live hash is 1, with 2 held.
pub async fn holding(plane: &ControlPlane, name: &str) -> Value {
    let (web, wave) = (deployment(name), plane.user("operator", "wave"));
    plane.api.create(&web).await.quiet();
    wave.patch(&web, hash(1)).await.quiet();
    let held = wave.patch(&web, hash(2)).await.warned("holding");
    assert_eq!(hash_of(&held), "1");
    held
}
