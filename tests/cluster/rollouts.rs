use crate::harness::incidents::holding;
use crate::harness::*;

const SLOW: &str = "rollouts: {minInterval: 1h, maxInterval: 1h}";

#[tokio::test]
async fn the_state_survives_its_writers_and_release_applies_it() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let _guard = Guard::register(&plane, SLOW, &[]).await;
    let web = holding(&plane, "web").await;
    let state = &web["metadata"]["annotations"][STATE];
    let forged = state
        .as_str()
        .unwrap()
        .replace(r#""to":"2""#, r#""to":"666""#);
    for patch in [
        annotations(Value::Null),
        annotations(json!({STATE: forged})),
        annotations(json!({STATE: "junk"})),
    ] {
        assert_eq!(
            &plane.api.patch(&web, patch).await.ok()["metadata"]["annotations"][STATE],
            state
        );
    }
    assert_eq!(
        hash_of(
            &plane
                .api
                .patch_at(&web, "?dryRun=All", hash(3))
                .await
                .quiet()
        ),
        "3"
    );

    assert_eq!(
        plane.churnguard("release").ok().out,
        "released Deployment shop/web\n1 held rollout released\n"
    );
    let released = plane.api.get(&web).await;
    assert_eq!(
        (hash_of(&released), owners(&released, WAVE_HASH)),
        (&json!("2"), vec!["wave".to_owned()])
    );

    // The undo copies back the annotations of the first hash, with their old state.
    until("a ReplicaSet for each hash", async || {
        incidents::revisions(&plane.api, &web).await >= 2 && {
            let latest = plane.api.get(&web).await;
            latest["status"]["observedGeneration"] == latest["metadata"]["generation"]
        }
    })
    .await;
    assert!(
        plane
            .kubectl("rollout undo deployment/web -n shop", "")
            .ok()
            .err
            .contains("churnguard release")
    );
    assert_eq!(hash_of(&plane.api.get(&web).await), "2");
    plane.churnguard("release -n shop").ok();
    assert_ne!(hash_of(&plane.api.get(&web).await), "2");

    plane
        .api
        .patch(&web, json!({"spec": {"paused": true}}))
        .await
        .quiet();
    // A PATCH may first be tried on a cached version that is not paused yet, and keep that warning.
    let set_hash = |workload: &mut Value| incidents::set_hash(workload, 9);
    assert_eq!(
        hash_of(&plane.api.update(&web, set_hash).await.quiet()),
        "9"
    );
}

#[tokio::test]
async fn an_applier_that_resends_a_held_hash_stores_nothing_and_keeps_its_field() {
    let plane = ControlPlane::start().await;
    let config = format!(
        "{SLOW}\nresources: [{{group: example.com, kind: Widget, podTemplate: spec.template}}]"
    );
    let _guard = Guard::register(&plane, &config, &[]).await;
    for base in [
        deployment("web"),
        merged(
            &widget("w"),
            json!({"spec": {"template": {"spec": {"image": "1"}}}}),
        ),
    ] {
        let apply = async |value| plane.api.apply(&merged(&base, hash(value)), "flux").await;
        apply(0).await.quiet();
        apply(1).await.quiet();
        let held = apply(2).await.warned("holding");
        // The API server's times have whole seconds, so only a later one could show.
        let second = jiff::Timestamp::now().as_second();
        until("the next second", async || {
            jiff::Timestamp::now().as_second() > second
        })
        .await;
        assert_eq!(apply(2).await.warned("holding"), held);
        plane.churnguard("release").ok();
        assert_eq!(owners(&apply(2).await.quiet(), WAVE_HASH), ["flux"]);
        apply(3).await.warned("holding");
    }
}

#[tokio::test]
async fn other_churn_gets_429_and_a_person_can_still_write() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let guard = Guard::register(&plane, SLOW, &[]).await;
    let (web, operator) = (deployment("web"), plane.user("operator", "istio"));
    operator.create(&web).await.quiet();
    let reorder =
        |workload: &mut Value| container(workload)["env"].as_array_mut().unwrap().reverse();
    for _ in 0..5 {
        operator.update(&web, reorder).await.quiet();
    }
    let refused = operator.update(&web, reorder).await;
    refused.refused(
        429,
        "only the order of spec.template.spec.containers[name=app].env changed",
    );
    assert_eq!(refused.retry_after.as_deref(), Some("5"));
    // The deployment controller writes in between, so the API server retries some of these.
    for image in 2..7 {
        plane.api.patch(&web, json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": format!("app:{image}")}]}}}})).await.quiet();
    }

    guard
        .reconfigure(&SLOW.replace('{', "{action: reject, "))
        .await;
    operator.patch(&web, hash(1)).await.quiet();
    operator.patch(&web, hash(2)).await.refused(429, WAVE_HASH);
    operator
        .patch_at(&web, "?dryRun=All", hash(2))
        .await
        .quiet();
}

#[tokio::test]
async fn a_held_change_lands_in_any_mode_and_with_its_owner() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, SLOW, &[]).await;
    let web = holding(&plane, "web").await;
    plane
        .api
        .patch(
            &namespace("shop"),
            labels(json!({"churnguard.dev/mode": "off"})),
        )
        .await
        .ok();
    guard
        .reconfigure("mode: dry-run\nrollouts: {minInterval: 1s, maxInterval: 1s}")
        .await;
    until("it lands, and wave owns it", async || {
        let stored = plane.api.get(&web).await;
        hash_of(&stored) == "2"
            && owners(&stored, WAVE_HASH) == ["wave"]
            && owners(&stored, STATE).is_empty()
    })
    .await;
}
