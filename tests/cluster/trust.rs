//! Nothing that a stranger sends is believed, and no value gets out.

use crate::harness::breakers::*;
use crate::harness::https::Protocol;
use crate::harness::incidents::holding;
use crate::harness::storms::*;
use crate::harness::*;

/// As the API server would send it on to `/validate`.
fn with_patch(new: &Value, answer: &Reply) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut patched = new.clone();
    if let Some(patch) = answer.ok()["response"]["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut patched, &patch).unwrap();
    }
    patched
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_client_that_is_not_the_api_server_lands_no_value_and_opens_no_breaker() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "rollouts: {minInterval: 1h, maxInterval: 1h}", &[]).await;
    let web = holding(&plane, "web").await;
    let victim = plane.api.create(&workload_deployment("victim")).await.ok();
    let mut stranger = guard.caller(Protocol::Http1).await;

    // What the stranger has made of the workload so far, which was never stored.
    let mut imagined = web.clone();
    let mut ticks = every(50);
    // Twice as long as a real fight takes to be named.
    for turn in 0..200_u64 {
        ticks.tick().await;
        let forged = merged(&imagined, hash(format!("forged-{turn}")));
        let answer = stranger
            .post("/mutate", review(&imagined, &forged).to_string())
            .await;
        let admitted = with_patch(&forged, &answer);
        for old in [&imagined, &web] {
            stranger
                .post("/validate", review(old, &admitted).to_string())
                .await
                .ok();
        }
        imagined = merged(&admitted, json!({"metadata": {"selfLink": null}}));

        let [old, new] = [turn, turn + 1].map(|step| {
            let metadata = json!({"resourceVersion": turn.to_string(), "generation": step});
            merged(
                &victim,
                json!({"metadata": metadata, "spec": {"cityCode": (step % 2).to_string()}}),
            )
        });
        let answer = stranger
            .post("/validate", review(&old, &new).to_string())
            .await;
        assert_eq!(answer.ok()["response"]["warnings"], Value::Null);
    }
    assert_eq!(find_loop(&guard.status().await, "victim", "fight"), None);
    assert_eq!(guard.status().await["breakers"], json!([]));
    assert_eq!(own_webhook(&plane).await, None);
    assert_eq!(plane.api.get(&web).await, web);
    plane.churnguard("release").ok();
    assert_eq!(hash_of(&plane.api.get(&web).await), "2");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_key_that_is_a_value_shows_nowhere_and_its_loop_is_still_paced() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "", &[]).await;
    let spec = |weight: u32, status: &str| {
        json!({
            "subjects": [{"name": "someone@example.com", "weight": weight}],
            "targets": {"https://app:hunter2@db/": weight},
            "conditions": [{"type": "Ready", "status": status}],
        })
    };
    let private = plane
        .api
        .create(&merged(&widget("private"), json!({"spec": spec(0, "")})))
        .await
        .ok();
    let mut running = Vec::new();
    for (user, wanted) in [("operator", spec(1, "True")), ("agent", spec(2, "False"))] {
        let set = move |object: &mut Value| object["spec"] = wanted.clone();
        running.push(Reconciler::reacting(plane.user(user, user), &private, 100, set).await);
    }
    let watched = plane
        .churnguard_aside("watch widgets --for 8s -o json", "")
        .await
        .out;
    until_open(&guard, "private").await;
    until("it has its Event", async || {
        !plane.api.events("BreakerOpened").await.is_empty()
    })
    .await;
    let places = [
        watched,
        plane.churnguard("top -o json").ok().out,
        plane.churnguard("top -o html").ok().out,
        plane
            .api
            .read("/apis/coordination.k8s.io/v1/leases")
            .await
            .text,
        plane.api.read("/api/v1/events").await.text,
        guard.process.log(),
    ];
    for text in places {
        assert!(
            text.contains("conditions[type=Ready].status") && text.contains("subjects[name=#"),
            "{text}"
        );
        assert!(
            !text.contains("hunter2") && !text.contains("someone@"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn top_believes_only_the_leases_in_churnguards_own_namespace() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(&plane, "", &["--namespace", "elsewhere"]).await;
    let found = json!({"pattern": "fight", "kind": "Widget", "name": "invented", "fields": [], "writers": [], "writesPerMinute": 9, "since": now()});
    let metadata = json!({
        "labels": {"churnguard.dev/role": "replica"},
        "annotations": {"churnguard.dev/format": "1", "churnguard.dev/status": json!({"loops": [found]}).to_string()},
    });
    let forged = object(
        "coordination.k8s.io/v1",
        "Lease",
        "churnguard-replica-a",
        json!({"metadata": metadata}),
    );
    plane.api.create(&forged).await.ok();
    until("the pod has its Lease", async || {
        plane.churnguard("top").code == 0
    })
    .await;
    let shown = plane.churnguard("top -o json").ok().json();
    assert_eq!(
        (&shown["replicas"], &shown["loops"]),
        (&json!(1), &json!([]))
    );
    let asked_for = plane
        .churnguard("top -o json --churnguard-namespace shop")
        .ok()
        .json();
    assert_eq!(asked_for["loops"][0]["name"], "invented");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn block_changes_no_float_beside_the_kept_value() {
    let plane = ControlPlane::start().await;
    let ratios = Value::from_iter((1..=200).map(|number| f64::from(number).sqrt() / 7e3));
    let tuned = merged(&widget("tuned"), json!({"spec": {"ratios": ratios}}));
    let created = plane.api.create(&tuned).await.text;
    let floats_in = |text: &str| {
        text.split_once(r#""ratios":["#)
            .unwrap()
            .1
            .split_once(']')
            .unwrap()
            .0
            .to_owned()
    };
    // The side that is kept gives up, so that `block` has to write its value.
    let sides = [("operator", "a"), ("agent", "b")].map(|(user, registry)| {
        (
            plane.user(user, user),
            json!({"spec": {"registry": registry}}),
        )
    });
    let fight = async {
        let mut ticks = every(100);
        while policies_and_bindings(&plane).await.is_empty() {
            ticks.tick().await;
            for (api, patch) in &sides {
                api.patch(&tuned, patch.clone()).await;
            }
            ticks.tick().await;
        }
    };
    let (blocked, ()) = tokio::join!(
        plane.churnguard_aside("block widget/tuned -n shop --keep operator --yes", ""),
        fight
    );
    blocked.ok();
    let stored = plane.api.read(&api::path(&tuned)).await;
    assert_eq!(owners(&stored.ok(), "registry"), ["churnguard-block"]);
    assert_eq!(floats_in(&stored.text), floats_in(&created));
}

#[tokio::test]
async fn an_exempt_glob_keeps_writes_from_a_webhook_that_fails_closed() {
    let cases = [
        ("failurePolicy: Fail", "openshift-ingress", "openshift"),
        (
            "{failurePolicy: Fail, config: {exempt: {namespaces: [\"ci-?-*\"]}}}",
            "ci-1-build",
            "ci-12-build",
        ),
    ];
    let plane = ControlPlane::start().await;
    for (values, exempt, guarded) in cases {
        install::Install::chart(&plane, values).await;
        plane
            .api
            .create_all([namespace(exempt), namespace(guarded)])
            .await;
        until(
            "only the exempt namespace takes writes while no pod runs",
            async || {
                let mut codes = Vec::new();
                for name in [exempt, guarded] {
                    codes.push(
                        plane
                            .api
                            .create_dry_run(&within_namespace(name, &deployment("web")))
                            .await
                            .code,
                    );
                }
                codes == [201, 500]
            },
        )
        .await;
    }
}

#[tokio::test]
async fn openshifts_namespaces_make_no_call_under_a_registration_by_url() {
    let plane = ControlPlane::start().await;
    plane.api.create(&namespace("openshift-ingress")).await.ok();
    let guard = Guard::register(&plane, "", &[]).await;
    until("a write there makes no call", async || {
        let before = guard.metric("reviews_total", &[]).await;
        plane
            .api
            .create_dry_run(&within_namespace(
                "openshift-ingress",
                &deployment("router"),
            ))
            .await
            .ok();
        guard.metric("reviews_total", &[]).await == before
    })
    .await;
}
