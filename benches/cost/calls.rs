//! The calls that a rollout and a scaling make to churnguard, and the CPU that those take.

use std::time::Duration;

use crate::bounds::at_most;
use crate::harness::install::Install;
use crate::harness::*;
use crate::median;

const REPLICAS: u32 = 50;
const WRITES_PER_TURN: usize = 100;
const TURNS: usize = 15;
/// With no right to probe, the chart registers for every write to `status` and `scale`.
const STANDING: &str = "breakerWebhook: false";

pub async fn run() {
    let standing = calls_with(STANDING).await;
    let on_demand = calls_with("").await;
    let [per_object_call, per_status_call] = cpu_per_call().await;
    let [before, after] = [
        on_demand * per_object_call + (standing - on_demand) * per_status_call,
        on_demand * per_object_call,
    ];
    println!(
        "\nA rollout and a scaling of {REPLICAS} pods make {on_demand} calls, and {standing} with the standing entry: {:.3}\n\
         A call adds {per_object_call:.0} µs of CPU to the API server and churnguard, and one for status {per_status_call:.0} µs: {:.3}",
        on_demand / standing,
        after / before
    );
    at_most("the ratio of calls", on_demand / standing, 0.1);
    at_most("the ratio of the calls' CPU", after / before, 0.1);
}

async fn calls_with(values: &str) -> f64 {
    let plane = ControlPlane::start().await.with_controllers().await;
    let guard = Install::chart(&plane, values).await.run(&plane).await;
    let strategy = json!({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}});
    let spec = json!({"spec": {"replicas": REPLICAS, "strategy": strategy}});
    let web = plane
        .api
        .create(&merged(&deployment("web"), spec))
        .await
        .ok();
    let limit = Duration::from_secs(180);
    incidents::roll_out(&plane.api, &web, limit).await;

    let before = guard.metric("reviews_total", &[]).await;
    let new_image = |web: &mut Value| container(web)["image"] = "app:2".into();
    plane.api.update(&web, new_image).await.ok();
    incidents::roll_out(&plane.api, &web, limit).await;
    let scale = json!({"spec": {"replicas": 2 * REPLICAS}});
    plane.api.patch_at(&web, "/scale", scale).await.ok();
    incidents::roll_out(&plane.api, &web, limit).await;
    guard.metric("reviews_total", &[]).await - before
}

/// For a write of the object, and one of its `status`. A namespace that is exempt takes turns with one
/// that is not.
async fn cpu_per_call() -> [f64; 2] {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, STANDING).await.run(&plane).await;
    let web =
        |namespace, number| within_namespace(namespace, &crate::manifest(&format!("web-{number}")));
    let namespaces = ["kube-system", "shop"];
    for namespace in namespaces {
        let all = (0..WRITES_PER_TURN).map(|number| web(namespace, number));
        plane.api.create_all(all).await;
    }
    let controller = plane.user("person", "kube-controller-manager");
    let cpu = || plane.servers.apiserver.cpu_micros() + guard.process.cpu_micros();
    let mut costs = [0.0; 2];
    for (cost, url) in costs.iter_mut().zip(["", "/status"]) {
        let mut turns = Vec::new();
        for turn in 1..=TURNS {
            let patch = merged(
                &labels(json!({"turn": turn.to_string()})),
                json!({"status": {"collisionCount": turn}}),
            );
            let calls_before = guard.metric("reviews_total", &[]).await;
            let mut spent = [0.0; 2];
            for (spent, namespace) in spent.iter_mut().zip(namespaces) {
                let before = cpu();
                for number in 0..WRITES_PER_TURN {
                    controller
                        .patch_at(&web(namespace, number), url, patch.clone())
                        .await
                        .ok();
                }
                *spent = cpu() - before;
            }
            let calls = guard.metric("reviews_total", &[]).await - calls_before;
            turns.push((spent[1] - spent[0]) / calls);
        }
        *cost = median(turns);
    }
    costs
}
