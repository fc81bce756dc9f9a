//! What paced writes cost those who have no part in the loop.

use std::time::Instant;

use crate::bounds::at_most;
use crate::harness::breakers::{breakers_in, until_open};
use crate::harness::storms::{Reconciler, fight_over, versions_during};
use crate::harness::workers::Workers;
use crate::harness::*;

const FIGHTS: usize = 200;
const WORKERS: usize = 4;
const REPORT_ONLY: &str = "breakers: {action: report}";

fn config_map(namespace: &str, name: &str) -> Value {
    let map = object(
        "v1",
        "ConfigMap",
        name,
        json!({"data": {"owner": "nobody"}}),
    );
    within_namespace(namespace, &map)
}

/// One worker fights over one object, and copies a field of another.
pub async fn one_worker() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, REPORT_ONLY, &[]).await;
    let [looping, other] = ["looping", "other"].map(|name| config_map("shop", name));
    plane.api.create_all([looping.clone(), other.clone()]).await;
    let reconcile = |map: &mut Value| match map["data"].get("asked").cloned() {
        Some(asked) => map["data"]["done"] = asked,
        None => map["data"]["owner"] = "operator".into(),
    };
    let operator = plane.user("operator", "operator");
    let _worker = Workers::start(operator, &api::collection(&looping), 1, reconcile).await;
    let take_over = |map: &mut Value| map["data"]["owner"] = "agent".into();
    let _rival = Reconciler::reacting(plane.user("agent", "agent"), &looping, 0, take_over).await;

    let without = slowest_answer(&plane.api, &other, "unpaced").await;
    guard.reconfigure("breakers: {action: slow}").await;
    until_open(&guard, "looping").await;
    let with = slowest_answer(&plane.api, &other, "paced").await;
    let stored = versions_during(&plane.api, &[looping], Instant::now(), 0..10).await[0];
    println!(
        "\nBeside a fight, one worker gets to another object within {without:.2} s, and within {with:.2} s \
         once that is paced to {:.1} versions a second",
        stored as f64 / 10.0
    );
    at_most("the delay of other work, in seconds", with - without, 2.0);
}

/// In seconds, of 40 requests that come at uneven times.
async fn slowest_answer(api: &Api, map: &Value, round: &str) -> f64 {
    let mut slowest = 0.0_f64;
    for request in 0..40 {
        tokio::time::sleep(std::time::Duration::from_millis(request * 37 % 500)).await;
        let asked = format!("{round}-{request}");
        let started = Instant::now();
        api.patch(map, json!({"data": {"asked": asked}})).await.ok();
        until("the work is done", async || {
            api.get(map).await["data"]["done"] == asked
        })
        .await;
        slowest = slowest.max(started.elapsed().as_secs_f64());
    }
    slowest
}

/// Two controllers fight over ConfigMaps, while someone else writes an object of another kind.
pub async fn many_fights() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "", &[]).await;
    let unrelated = plane.api.create(&widget("unrelated")).await.ok();
    let maps = (0..FIGHTS).map(|number| config_map("shop", &format!("ca-{number}")));
    plane.api.create_all(maps).await;
    let fight = fight_over(&plane, "/api/v1/configmaps", WORKERS).await;
    guard.logged("opened a breaker", 1).await;
    drop(fight);

    let idle = median_write(&plane.api, &unrelated).await;
    let _fight = fight_over(&plane, "/api/v1/configmaps", WORKERS).await;
    let waits_before = guard.metric("actions_total", &["slow"]).await;
    let paced = median_write(&plane.api, &unrelated).await;
    let waits = guard.metric("actions_total", &["slow"]).await - waits_before;
    assert!(waits > FIGHTS as f64, "only {waits} writes waited");
    guard.reconfigure(REPORT_ONLY).await;
    until("no breaker acts", async || {
        breakers_in(&guard, "open").await.is_empty()
    })
    .await;
    let unpaced = median_write(&plane.api, &unrelated).await;
    println!(
        "An unrelated PATCH takes {idle:.2} ms with no fight, {unpaced:.2} ms beside {FIGHTS} fights, and {paced:.2} ms if they are paced: {:.2}",
        paced / unpaced
    );
    at_most(
        "a write beside paced fights, over one beside unpaced ones",
        paced / unpaced,
        1.05,
    );
}

/// In milliseconds, over the last 20 of 30 s.
async fn median_write(api: &Api, object: &Value) -> f64 {
    let mut samples = Vec::new();
    let mut ticks = every(50);
    for _ in 0..600 {
        ticks.tick().await;
        let patch = json!({"spec": {"other": samples.len()}});
        let started = Instant::now();
        api.patch_at(object, "?fieldManager=kubectl", patch)
            .await
            .quiet();
        samples.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    crate::median(samples.split_off(200))
}
