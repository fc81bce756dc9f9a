//! One loop over many objects: how soon it is named and ended, and what that costs.

use std::time::{Duration, Instant};

use futures::StreamExt;

use crate::bounds::at_most;
use crate::harness::install::Install;
use crate::harness::storms::{status_storm_over, until_quiet};
use crate::harness::*;

const WIDGETS: &str = "/apis/example.com/v1/namespaces/shop/widgets";
/// Everything that churnguard writes about a loop.
const OWN_WRITES: [&str; 4] = [
    "/apis/coordination.k8s.io/v1/namespaces/churnguard/leases",
    "/api/v1/events",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
];

async fn with_widgets(count: usize) -> ControlPlane {
    let plane = ControlPlane::start().await;
    let widgets = (0..count).map(|number| widget(&format!("w{number}")));
    plane.api.create_all(widgets).await;
    plane
}

async fn until_watching(guard: &Guard) {
    until("it watches", async || {
        guard.status().await["watching"].is_object()
    })
    .await;
}

pub async fn time_to_end() {
    let plane = with_widgets(200).await;
    let guard = Install::chart(&plane, "").await.run(&plane).await;
    until_watching(&guard).await;
    let started = Instant::now();
    let _operator = status_storm_over(&plane, WIDGETS).await;
    until_quiet(&plane.api, WIDGETS).await;
    let seconds = started.elapsed().as_secs_f64();
    println!(
        "\nOne worker that wakes itself over 200 objects has been quiet for 3 s after {seconds:.1} s"
    );
    at_most("the seconds until 200 objects are quiet", seconds, 30.0);
}

/// The KiB that are stored in the next minute.
async fn own_writes(api: &Api) -> f64 {
    let mut versions = futures::stream::SelectAll::new();
    for collection in OWN_WRITES {
        let list = api.read(collection).await.ok();
        versions.push(api.watch_all(collection, "", &list).await);
    }
    let sizes = versions
        .take_until(tokio::time::sleep(Duration::from_secs(60)))
        .map(|version| version.to_string().len());
    sizes.collect::<Vec<_>>().await.iter().sum::<usize>() as f64 / 1024.0
}

/// The chart's two pods start beside the loop. Under `report` the loop goes on for the whole minute.
pub async fn two_thousand() {
    println!(
        "{:24}{:>16}{:>10}{:>22}",
        "2,000 objects", "named after, s", "peak MiB", "own writes, KiB/min"
    );
    for action in ["slow", "report"] {
        let plane = with_widgets(2_000).await;
        let _operator = status_storm_over(&plane, WIDGETS).await;
        // Its first round adds a field to each object, which is no loop yet.
        until("the operator has been round", async || {
            plane.api.get(&widget("w999")).await["status"].is_object()
        })
        .await;
        let values = format!("config: {{breakers: {{action: {action}}}}}");
        let install = Install::chart(&plane, &values).await;
        let (guards, _service) = install.run_several(&plane, 2, &[]).await;
        let kibibytes = own_writes(&plane.api).await;
        let time_of = |message: &str| -> jiff::Timestamp {
            let first = guards.iter().flat_map(|guard| guard.logs(message)).next();
            first.unwrap()["timestamp"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        };
        let seconds =
            (time_of("found a loop").duration_since(time_of("the leader changed"))).as_secs_f64();
        let peaks = guards.iter().map(|guard| guard.process.mebibytes("VmHWM"));
        let peak = peaks.fold(0.0, f64::max);
        println!("action: {action:16}{seconds:>16.1}{peak:>10.1}{kibibytes:>22.1}");
        at_most("the seconds until 2,000 objects are named", seconds, 15.0);
        at_most("the peak MiB beside 2,000 looping objects", peak, 64.0);
        at_most("the KiB a minute that churnguard writes", kibibytes, 100.0);
    }
}
