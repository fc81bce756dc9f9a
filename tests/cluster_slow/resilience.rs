use std::time::{Duration, Instant};

use crate::harness::https::Protocol;
use crate::harness::incidents::holding;
use crate::harness::install::Install;
use crate::harness::*;

#[tokio::test]
async fn it_follows_crds_and_outlives_a_restart_of_the_api_server() {
    let mut plane = ControlPlane::bare().await;
    let guard = Guard::register(&plane, "rollouts: {minInterval: 2s, maxInterval: 2s}", &[]).await;
    plane
        .api
        .create_all([deployment("web"), deployment("api")])
        .await;
    let vpas = crd(&vpa("", ""), json!({}));
    for _ in 0..2 {
        plane.add_crds(std::slice::from_ref(&vpas)).await;
        plane.api.create(&vpa("first", "web")).await.quiet();
        plane
            .api
            .create(&vpa("second", "web"))
            .await
            .refused(403, "first");
        plane.api.delete(&vpas).await.ok();
        until("the CRD is gone", async || !plane.api.exists(&vpas).await).await;
    }
    plane.add_crds(&[vpas]).await;

    let held = holding(&plane, "held").await;
    // The new API server knows none of the old one's history, so every watch expires.
    plane.restart_apiserver(&[]).await;
    until("the held change lands", async || {
        hash_of(&plane.api.get(&held).await) == "2"
    })
    .await;
    plane.api.create(&vpa("third", "api")).await.quiet();
    plane
        .api
        .create(&vpa("fourth", "api"))
        .await
        .refused(403, "third");
    assert!(guard.is_ready().await && guard.logs("serving").len() == 2);
}

#[tokio::test]
async fn it_names_missing_rbac_and_recovers_when_that_is_granted() {
    let plane = ControlPlane::start().await;
    // The rights to watch every kind would stand in for the one that is taken away.
    let install = Install::chart(&plane, "config: {watch: {enabled: false}}").await;
    let role = global(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "churnguard",
        json!({}),
    );
    let rules = plane.api.get(&role).await["rules"].take();
    let fewer: Value = rules
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["resources"][0] != "verticalpodautoscalers")
        .cloned()
        .collect();
    plane.api.patch(&role, json!({"rules": fewer})).await.ok();
    let guard = install.run(&plane).await;

    let named = &guard.logged("RBAC is missing", 1).await[0];
    assert!(
        named["cause"]
            .as_str()
            .unwrap()
            .contains(r#"cannot list resource "verticalpodautoscalers""#),
        "{named}"
    );
    plane.api.create(&deployment("web")).await.quiet();
    plane
        .api
        .create(&vpa("first", "web"))
        .await
        .warned("could not be checked");
    assert_eq!(
        guard.metric("undecided_total", &["vpa", "forbidden"]).await,
        1.0
    );

    plane.api.patch(&role, json!({"rules": rules})).await.ok();
    until("it decides again", async || {
        plane
            .api
            .create_dry_run(&vpa("second", "web"))
            .await
            .warnings
            .is_empty()
    })
    .await;
    plane
        .api
        .create(&vpa("second", "web"))
        .await
        .refused(403, "first");
}

#[tokio::test]
async fn a_hung_or_dead_api_server_makes_no_answer_late() {
    let mut plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "", &[]).await;
    let mut caller = guard.caller(Protocol::Http2).await;
    let mut ask = async |object: Value, reason: &str| {
        let (before, started) = (
            guard.metric("undecided_total", &[reason]).await,
            Instant::now(),
        );
        let response = caller
            .post(
                "/validate?timeout=3s",
                review(&Value::Null, &object).to_string(),
            )
            .await
            .ok()["response"]
            .take();
        assert!(started.elapsed() < Duration::from_secs(3));
        assert!(
            response["allowed"] == true
                && response["warnings"]
                    .to_string()
                    .contains("could not be checked"),
            "{response}"
        );
        assert!(guard.metric("undecided_total", &[reason]).await > before);
    };
    plane.servers.apiserver.signal("STOP");
    ask(vpa("a", "web"), "timeout").await;
    ask(
        within_namespace("unknown", &keeper("k", "2048Mi")),
        "timeout",
    )
    .await;
    let starting = Guard::launch("", &["--kubeconfig", &plane.kubeconfig("churnguard")], None);
    until("a new replica is alive", async || {
        https::get(&starting.admin, "/healthz").await.code == 200
    })
    .await;
    assert!(!starting.is_ready().await);

    plane.servers.apiserver.kill();
    ask(vpa("b", "api"), "unavailable").await;
    assert!(guard.is_ready().await);
    plane.restart_apiserver(&[]).await;
    starting.ready().await;
}

#[tokio::test]
async fn a_forged_review_changes_no_object() {
    let plane = ControlPlane::start().await;
    plane.add_crds(&[crd(&project(""), json!({}))]).await;
    let config = incidents::reclaiming_config(&plane.kubeconfig("churnguard"), "0s")
        + "rollouts: {minInterval: 1s, maxInterval: 1s}";
    let guard = Guard::register(&plane, &config, &[]).await;
    plane.api.create(&project("acme")).await.ok();
    let victims = [
        plane.api.create(&deployment("web")).await.ok(),
        plane.api.create(&instance("vm", "acme")).await.ok(),
    ];

    let field = json!(["spec", "template", "metadata", "annotations", WAVE_HASH]);
    let held = json!({"since": "2020-01-01T00:00:00Z", "changes": [{"field": field, "from": null, "to": "forged"}]});
    let state = json!({"v": 1, "uid": victims[0]["metadata"]["uid"], "basis": "1", "interval": "0s", "changed": "2020-01-01T00:00:00Z", "held": held});
    let lies = [
        annotations(json!({STATE: state.to_string()})),
        hash(1),
        hash(2),
        labels(json!({PROJECT_LABEL: "cluster-gone"})),
    ];
    let mut caller = guard.caller(Protocol::Http1).await;
    for (victim, lie) in victims.iter().flat_map(|victim| {
        lies.iter()
            .map(move |lie| (victim, merged(victim, lie.clone())))
    }) {
        for (old, new) in [(&Value::Null, &lie), (victim, &lie), (&lie, victim)] {
            for path in ["/mutate", "/validate"] {
                caller.post(path, review(old, new).to_string()).await.ok();
            }
        }
    }

    // A real hold and a real orphan, made later, show that the releaser and the sweep have come by.
    let (real, orphan) = (
        holding(&plane, "real").await,
        merged(
            &instance("orphan", "gone"),
            labels(json!({"velero.io/restore-name": "r"})),
        ),
    );
    plane.api.create(&orphan).await.ok();
    until("both are dealt with", async || {
        hash_of(&plane.api.get(&real).await) == "2" && !plane.api.exists(&orphan).await
    })
    .await;
    for victim in victims {
        assert_eq!(plane.api.get(&victim).await, victim);
    }
}

#[tokio::test]
async fn a_deeply_nested_or_very_large_object_is_allowed() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(
        &plane,
        "resources: [{group: example.com, kind: Widget, failurePolicy: Fail}]",
        &[],
    )
    .await;
    for depth in [200, 2000] {
        let nested = |leaf| {
            format!(
                r#"{{"spec":{{"deep":{}{leaf}{}}}}}"#,
                "[".repeat(depth),
                "]".repeat(depth)
            )
        };
        plane
            .api
            .create(&widget(&format!("w{depth}")))
            .await
            .quiet();
        for leaf in [1, 2] {
            assert_eq!(
                plane
                    .kubectl(
                        &format!(
                            "patch widget w{depth} -n shop --type merge -p {}",
                            nested(leaf)
                        ),
                        ""
                    )
                    .ok()
                    .err,
                ""
            );
        }
    }
    plane
        .api
        .create(&merged(
            &widget("large"),
            json!({"spec": {"blob": "x".repeat(1_400_000)}}),
        ))
        .await
        .quiet();
    plane
        .api
        .patch(&widget("large"), labels(json!({"a": "b"})))
        .await
        .quiet();
    assert_eq!(guard.metric("undecided_total", &[]).await, 0.0);
}
