//! A breaker skips noise, and nothing that is only like it.

use std::time::Instant;

use crate::harness::breakers::*;
use crate::harness::storms::*;
use crate::harness::*;

fn failure(message: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": message}]}})
}

/// Sends patches of `status` twenty times a second, until one of them is skipped.
async fn until_skipped(api: &Api, object: &Value, patch: impl Fn(u64) -> Value) {
    let mut turn = 0;
    until("a write is skipped", async || {
        turn += 1;
        let reply = api.patch_at(object, "/status", patch(turn)).await;
        reply.warnings.concat().contains("kept what is stored")
    })
    .await;
}

async fn the_error_that_ends_a_storm_is_stored(plane: &ControlPlane) {
    let operator = plane.user("operator", "widget-operator");
    let db = plane.api.create(&widget("message")).await.ok();
    until_skipped(&operator, &db, |turn| {
        failure(&format!("timeout, request f{turn:07}"))
    })
    .await;
    for message in [
        "password authentication failed",
        "disk is full",
        "disk is read-only",
    ] {
        let stored = operator
            .patch_at(&db, "/status", failure(message))
            .await
            .quiet();
        assert_eq!(stored["status"], failure(message)["status"]);
    }
}

async fn an_empty_map_is_stored_beside_a_timestamp(plane: &ControlPlane) {
    let operator = plane.user("operator", "widget-operator");
    let job = plane.api.create(&widget("state")).await.ok();
    until_skipped(
        &operator,
        &job,
        |_| json!({"status": {"seen": now(), "state": {"running": {}}}}),
    )
    .await;
    let failed = json!({"status": {"seen": now(), "state": {"running": null, "failed": {}}}});
    let stored = operator.patch_at(&job, "/status", failed).await.quiet();
    assert_eq!(stored["status"]["state"], json!({"failed": {}}));
}

/// A custom resource, so that no limit on template changes plays a part.
async fn a_mended_operator_lands_its_order(plane: &ControlPlane, name: &str, url: &str) {
    let operator = plane.user("operator", "widget-operator");
    let entries = [("HOST", "db"), ("PORT", "5432"), ("URL", url)];
    let with_env = |first: usize| {
        let rotated = entries.iter().cycle().skip(first).take(3);
        let env =
            Value::from_iter(rotated.map(|(name, value)| json!({"name": name, "value": value})));
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "env": env}]}}}})
    };
    let app = plane
        .api
        .create(&merged(&widget(name), with_env(1)))
        .await
        .ok();
    let mut turn = 0;
    let mut warning = String::new();
    until("a breaker acts on a wrong order", async || {
        turn += 1;
        warning = operator
            .patch(&app, with_env(turn % 3))
            .await
            .warnings
            .concat();
        !warning.is_empty() && turn % 3 > 0
    })
    .await;
    let depends_on_order = url.contains("$(");
    assert_eq!(
        warning.contains("made the write wait"),
        depends_on_order,
        "{warning}"
    );

    let stored = plane.api.get(&app).await;
    let right = (0..3)
        .map(with_env)
        .find(|order| order["spec"]["template"] != stored["spec"]["template"]);
    let right = right.unwrap();
    let mut stored = Value::Null;
    for _ in 0..if depends_on_order { 1 } else { 3 } {
        stored = operator.patch(&app, right.clone()).await.ok();
    }
    assert_eq!(stored["spec"]["template"], right["spec"]["template"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_real_change_is_lost_in_a_storm_of_noise() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(&plane, "", &[]).await;
    tokio::join!(
        the_error_that_ends_a_storm_is_stored(&plane),
        an_empty_map_is_stored_beside_a_timestamp(&plane),
        a_mended_operator_lands_its_order(&plane, "plain", "db:5432"),
        a_mended_operator_lands_its_order(&plane, "reference", "$(HOST)"),
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_heartbeat_loses_one_beat_and_a_writer_that_wakes_itself_ends() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "loops: {hotWrites: 8}", &[]).await;
    let objects = [widget("timer"), widget("woken")];
    plane.api.create_all(objects.clone()).await;
    let _woken = status_storm(&plane, &objects[1], 800).await;
    let operator = plane.user("operator", "widget-operator");
    let mut beats = every(800);
    let mut beat = async || {
        beats.tick().await;
        let status = json!({"status": {"lastSeen": now()}});
        let stored = operator
            .patch_at(&objects[0], "/status", status.clone())
            .await
            .ok();
        stored["status"] == status["status"]
    };
    until("one beat is skipped", async || !beat().await).await;
    until("the heartbeat is no longer reported", async || {
        assert!(beat().await);
        find_loop(&guard.status().await, "timer", "hot-writer").is_none()
    })
    .await;
    for _ in 0..5 {
        assert!(beat().await);
    }
    assert_eq!(breakers_in(&guard, "open").await, ["woken"]);
    assert_eq!(breakers_in(&guard, "observing").await, [""; 0]);
    assert_eq!(
        versions_during(&plane.api, &objects[1..], Instant::now(), 0..3).await,
        [0]
    );
}
