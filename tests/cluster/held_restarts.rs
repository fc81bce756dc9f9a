//! A held restart lands, whatever its writer, other webhooks and the API server do.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crate::harness::incidents::holding;
use crate::harness::incidents::{set_hash, set_reloader_env};
use crate::harness::install::Install;
use crate::harness::other_webhook::OtherWebhook;
use crate::harness::storms::{Reconciler, versions_during};
use crate::harness::*;

const SLOW: &str = "rollouts: {minInterval: 1h, maxInterval: 1h}";

async fn is_held(plane: &ControlPlane, workload: &Value) -> bool {
    let stored = plane.api.get(workload).await;
    stored["metadata"]["annotations"][STATE]
        .as_str()
        .is_some_and(|state| state.contains(r#""held""#))
}

#[tokio::test]
async fn a_value_that_returns_neither_loses_a_restart_nor_lands_a_stale_one() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(&plane, SLOW, &[]).await;

    // Reloader sends a hash only if it differs from the live one.
    let web = plane.api.create(&deployment("reloaded")).await.ok();
    let reloader = plane.user("operator", "Reloader");
    reloader
        .update(&web, |web| set_reloader_env(web, 1))
        .await
        .quiet();
    reloader
        .update(&web, |web| set_reloader_env(web, 2))
        .await
        .warned("holding");
    plane.churnguard("release").ok();
    assert_eq!(
        container(&mut plane.api.get(&web).await)["env"][2]["value"],
        "2-held"
    );
    reloader
        .update(&web, |web| set_reloader_env(web, 2))
        .await
        .warned("holding");
    plane.churnguard("release").ok();
    assert_eq!(
        container(&mut plane.api.get(&web).await)["env"][2]["value"],
        "2"
    );

    let apply = async |value| {
        plane
            .api
            .apply(&merged(&deployment("applied"), hash(value)), "flux")
            .await
    };
    apply(0).await.quiet();
    apply(1).await.quiet();
    let held = apply(2).await.warned("holding");
    apply(1).await.ok();
    assert!(!is_held(&plane, &held).await);
    assert_eq!(
        plane.churnguard("release").ok().out,
        "0 held rollouts released\n"
    );
    assert_eq!(hash_of(&plane.api.get(&held).await), "1");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_hold_ends_when_waves_own_webhook_resets_the_release() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(&plane, SLOW, &[]).await;
    // The API server calls webhooks in the order of their configurations' names.
    for name in ["a-wave", "wave"] {
        let web = holding(&plane, name).await;
        let path = format!(
            "/spec/template/metadata/annotations/{}",
            WAVE_HASH.replace('/', "~1")
        );
        let _webhook = OtherWebhook::patching(
            &plane,
            &web,
            json!([{"op": "add", "path": path, "value": "1"}]),
        )
        .await;
        plane.churnguard("release").ok();
        assert!(!is_held(&plane, &web).await, "{name}");
        assert_eq!(hash_of(&plane.api.get(&web).await), "1");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_writer_that_each_hold_wakes_stops_and_any_other_lands_its_last_value() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let _guard = Guard::register(&plane, SLOW, &[]).await;
    let woken = [plane.api.create(&deployment("woken")).await.ok()];
    let sent = AtomicUsize::new(0);
    let wave = plane.user("operator", "wave");
    let new_hash = move |web: &mut Value| set_hash(web, sent.fetch_add(1, Relaxed));
    let _looping = Reconciler::start(wave.clone(), &woken[0], 10, new_hash).await;
    until("it has come to rest", async || {
        versions_during(&plane.api, &woken, Instant::now(), 0..2).await == [0]
    })
    .await;
    let generation = plane.api.get(&woken[0]).await["metadata"]["generation"].as_u64();
    assert!(
        is_held(&plane, &woken[0]).await && generation < Some(30),
        "{generation:?}"
    );

    let web = plane.api.create(&deployment("web")).await.ok();
    for value in 1000..1100 {
        wave.patch(&web, hash(value)).await.ok();
    }
    plane.churnguard("release").ok();
    assert_eq!(hash_of(&plane.api.get(&web).await), "1099");
}

#[tokio::test]
async fn a_change_after_45_s_of_quiet_is_not_held_however_long_the_interval_has_grown() {
    let plane = ControlPlane::start().await;
    let ago = |secs| jiff::Timestamp::now() - jiff::SignedDuration::from_secs(secs);
    let mut workloads = Vec::new();
    for (name, quiet_for) in [("storm", 15), ("every-minute", 60)] {
        let web = plane.api.create(&deployment(name)).await.ok();
        let state = json!({
            "v": 1, "uid": web["metadata"]["uid"], "basis": "1", "interval": "4m",
            "restarted": ago(quiet_for), "changed": ago(quiet_for),
        });
        workloads.push(
            plane
                .api
                .patch(&web, annotations(json!({STATE: state.to_string()})))
                .await
                .ok(),
        );
    }
    let _guard = Guard::register(&plane, "", &[]).await;
    let wave = plane.user("operator", "wave");
    wave.patch(&workloads[0], hash(1)).await.warned("holding");
    assert_eq!(
        hash_of(&wave.patch(&workloads[1], hash(1)).await.quiet()),
        "1"
    );
}

#[tokio::test]
async fn the_last_of_eight_quick_restarts_by_annotation_lands() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let _guard = Guard::register(&plane, "rollouts: {minInterval: 5s}", &[]).await;
    let key = "vso.secrets.hashicorp.com/restartedAt";
    let restart =
        |turn: u32| json!({"spec": {"template": annotations(json!({key: turn.to_string()}))}});
    let web = plane.api.create(&deployment("web")).await.ok();
    let synced = plane.api.create(&deployment("synced")).await.ok();
    let mut codes = Vec::new();
    for turn in 1..=8 {
        plane
            .user("operator", "vault-secrets-operator")
            .patch(&web, restart(turn))
            .await
            .ok();
        codes.push(
            plane
                .user("agent", "argocd-controller")
                .patch(&synced, restart(turn))
                .await
                .code,
        );
    }
    assert_eq!(codes, [200, 200, 200, 200, 200, 429, 429, 429]);
    until("the last restart lands", async || {
        plane.api.get(&web).await["spec"]["template"]["metadata"]["annotations"][key] == "8"
    })
    .await;
    assert!(incidents::revisions(&plane.api, &web).await <= 7);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn top_gives_all_the_versions_that_a_held_storm_stores() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let guard = Guard::register(&plane, &format!("{SLOW}\nloops: {{hotWrites: 8}}"), &[]).await;
    let web = holding(&plane, "web").await;
    let started = Instant::now();
    let wave = plane.user("operator", "wave");
    repeat(15, 1000, async |turn| {
        wave.patch(&web, hash(turn + 3)).await
    })
    .await;
    let found = find_loop(&guard.status().await, "web", "hot-writer").unwrap();
    // The last write has its second too.
    let minutes = (started.elapsed().as_secs_f64() + 1.0) / 60.0;
    let stored = plane.api.versions_since(&web).await as f64 / minutes;
    let shown = found["storedPerMinute"].as_f64().unwrap();
    assert!(
        (shown / stored - 1.0).abs() < 0.1,
        "{shown} against {stored}"
    );
}

#[tokio::test]
async fn a_held_change_lands_after_its_kind_has_left_the_config_and_the_pod_has_gone() {
    let plane = ControlPlane::start().await;
    let kind = "resources: [{group: example.com, kind: Widget, podTemplate: spec.template}]";
    let guard = Install::chart(&plane, &format!("config: {{{SLOW}, {kind}}}"))
        .await
        .run(&plane)
        .await;
    let sample = merged(
        &widget("w"),
        json!({"spec": {"template": {"spec": {"image": "1"}}}}),
    );
    let wave = plane.user("operator", "wave");
    wave.create(&sample).await.ok();
    wave.patch(&sample, hash(1)).await.quiet();
    wave.patch(&sample, hash(2)).await.warned("holding");
    let noted = async || {
        let lease =
            "/apis/coordination.k8s.io/v1/namespaces/churnguard/leases/churnguard-held-kinds";
        plane.api.read(lease).await.text.contains("widgets")
    };
    until("the kind is noted", noted).await;
    guard.stop().await;

    let install = Install::chart(
        &plane,
        "config: {rollouts: {minInterval: 1s, maxInterval: 1s}}",
    )
    .await;
    let _guard = install.run(&plane).await;
    until("it lands", async || {
        hash_of(&plane.api.get(&sample).await) == "2"
    })
    .await;
    until("the kind is forgotten", async || !noted().await).await;
    Install::chart(&plane, "replicas: 2").await;
    let role = plane
        .api
        .read("/apis/rbac.authorization.k8s.io/v1/clusterroles/churnguard")
        .await;
    assert!(!role.ok()["rules"].to_string().contains("widgets"));
}

#[tokio::test]
async fn a_release_that_hangs_delays_no_other() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, SLOW, &[]).await;
    let mut stuck = Vec::new();
    for name in ["a", "b", "c"] {
        let web = holding(&plane, name).await;
        stuck.push(OtherWebhook::hanging(&plane, &web).await);
    }
    let free = holding(&plane, "free").await;
    let calls_before: Vec<usize> = stuck.iter().map(OtherWebhook::calls).collect();
    guard
        .reconfigure("rollouts: {minInterval: 1s, maxInterval: 1s}")
        .await;
    until("the free one lands", async || {
        hash_of(&plane.api.get(&free).await) == "2"
    })
    .await;
    let calls_since: usize = stuck
        .iter()
        .zip(calls_before)
        .map(|(webhook, before)| webhook.calls() - before)
        .sum();
    assert!(calls_since <= 3, "it waited for a retry of the others");

    let unrelated = plane.api.create(&deployment("unrelated")).await.ok();
    assert_eq!(
        hash_of(
            &plane
                .user("operator", "wave")
                .patch(&unrelated, hash(1))
                .await
                .quiet()
        ),
        "1"
    );
}

#[tokio::test]
async fn a_kind_that_cannot_be_listed_restarts_at_once_and_is_an_error_to_release() {
    let plane = ControlPlane::start().await;
    let sample = merged(
        &widget("w"),
        json!({"spec": {"template": {"spec": {"image": "1"}}}}),
    );
    let stranded = plane
        .api
        .create(&merged(&sample, json!({"metadata": {"name": "stranded"}})))
        .await
        .ok();
    // Its storage version moves on, and the webhook that would convert the old object is down.
    let mut definition = crd(&sample, json!({}));
    let first = definition["spec"]["versions"][0].clone();
    definition["spec"]["versions"] = json!([
        merged(&first, json!({"storage": false})),
        merged(&first, json!({"name": "v2"}))
    ]);
    let down = json!({"url": format!("https://127.0.0.1:{}", process::free_port())});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": down}});
    plane
        .api
        .patch(&definition, json!({"spec": definition["spec"]}))
        .await
        .ok();
    let in_v2 = |object: &Value| merged(object, json!({"apiVersion": "example.com/v2"}));
    until("conversion fails", async || {
        plane.api.read(&api::path(&in_v2(&stranded))).await.code == 500
    })
    .await;

    let config = format!(
        "{SLOW}\nresources: [{{group: example.com, kind: Widget, podTemplate: spec.template}}]"
    );
    let guard = Guard::register(&plane, &config, &[]).await;
    until("the kind is known to be unwatched", async || {
        guard.metric("unwatched_kinds", &[]).await == 1.0
    })
    .await;
    let wave = plane.user("operator", "wave");
    let fresh = wave.create(&in_v2(&sample)).await.ok();
    wave.patch(&fresh, hash(1)).await.ok();
    assert_eq!(
        hash_of(&wave.patch(&fresh, hash(2)).await.warned("cannot be held")),
        "2"
    );
    until("top names it", async || {
        plane.churnguard("top").out.contains("widgets.example.com")
    })
    .await;
    let released = plane.churnguard("release");
    assert!(
        released.code == 2 && released.err.contains("cannot list widgets.example.com"),
        "{}",
        released.err
    );
}

#[tokio::test]
async fn dry_run_mode_spends_no_budget_and_no_write_drops_a_hold() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(
        &plane,
        "rollouts: {minInterval: 1h, maxInterval: 1h, burst: 2, rate: 0.001}",
        &[],
    )
    .await;
    plane
        .api
        .create(&merged(
            &namespace("staging"),
            labels(json!({"churnguard.dev/mode": "dry-run"})),
        ))
        .await
        .ok();
    let wave = plane.user("operator", "wave");
    let mut would_hold = 0;
    for number in 0..6 {
        let trial = wave
            .create(&within_namespace(
                "staging",
                &deployment(&format!("trial-{number}")),
            ))
            .await
            .ok();
        would_hold += wave.patch(&trial, hash(1)).await.warnings.len();
    }
    assert!(would_hold > 0, "dry-run mode has used up a budget");
    let web = holding(&plane, "web").await;

    wave.patch_at(
        &web,
        "/status",
        merged(
            &annotations(Value::Null),
            json!({"status": {"replicas": 1}}),
        ),
    )
    .await
    .ok();
    assert!(is_held(&plane, &web).await);

    let stripped = plane
        .user("person", "HashiCorp")
        .patch_at(&web, "?fieldManager=HashiCorp", annotations(Value::Null))
        .await
        .quiet();
    assert_eq!(stripped["metadata"]["annotations"], Value::Null);
    until("the hold that Terraform removed is back", async || {
        is_held(&plane, &web).await
    })
    .await;
}
