use std::process::Command;

use crate::harness::incidents::holding;
use crate::harness::install::{Install, account, helm, registrations, webhooks};
use crate::harness::process::run;
use crate::harness::*;

const CONFIG: &str =
    "{exempt: {namespaces: [legacy, 'sandbox-*']}, rollouts: {minInterval: 1h, maxInterval: 1h}, resources: [
  {group: example.com, kind: Widget, podTemplate: spec.template, failurePolicy: Fail},
  {group: networking.k8s.io, kind: NetworkPolicy}, {kind: Pod}, {group: keda.sh, kind: ScaledObject, enabled: false}]}";

fn may(plane: &ControlPlane, what: &str) -> bool {
    plane
        .kubectl(
            &format!("auth can-i {what} --as=system:serviceaccount:churnguard:churnguard"),
            "",
        )
        .code
        == 0
}

#[tokio::test]
async fn the_production_overlay_fails_closed_for_vpas_alone_and_a_sync_does_not_fight() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let guard = Install::overlay(&plane, "production")
        .await
        .run(&plane)
        .await;
    until("its pods pass the restricted standard", async || {
        plane
            .api
            .list("/api/v1/namespaces/churnguard/pods")
            .await
            .len()
            == 2
    })
    .await;
    assert!(
        plane
            .api
            .create(&keeper("k", "2048Mi"))
            .await
            .warned("respelled")
            .to_string()
            .contains("2Gi")
    );

    let overlay = project_file("manifests/kustomize/production");
    let sync = |flags: &[&str]| {
        run(
            plane
                .aim(Command::new(programs::program("kubectl")))
                .args(flags)
                .args(["-k", &overlay]),
            "",
        )
        .ok()
    };
    sync(&["apply", "--server-side"]);
    let synced = registrations(&plane).await;
    assert!(webhooks(&synced).all(|webhook| webhook["clientConfig"]["caBundle"].is_string()));
    sync(&["apply", "--server-side"]);
    assert_eq!(registrations(&plane).await, synced);
    sync(&["replace"]);
    until("the bundle is back", async || {
        webhooks(&registrations(&plane).await)
            .all(|webhook| webhook["clientConfig"]["caBundle"].is_string())
    })
    .await;

    for denied in [
        "get secrets -n shop",
        "get secret/other -n churnguard",
        "delete deployments -A",
        "create leases -n shop",
        "patch mutatingwebhookconfigurations/other",
    ] {
        assert!(!may(&plane, denied), "{denied}");
    }
    drop(guard);
    plane.api.create(&deployment("web")).await.ok();
    plane
        .api
        .create(&vpa("web", "web"))
        .await
        .refused(500, "failed calling webhook");
}

#[tokio::test]
async fn one_edit_adds_a_kind_and_register_url_matches_the_chart() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, &format!("config: {CONFIG}"))
        .await
        .run(&plane)
        .await;
    let workload = plane
        .api
        .create(&merged(&widget("w"), hash(0)))
        .await
        .quiet();
    plane.api.patch(&workload, hash(1)).await.quiet();
    plane.api.patch(&workload, hash(2)).await.warned("holding");
    assert!(may(&plane, "patch widgets -A") && !may(&plane, "get scaledobjects -A"));
    assert_eq!(guard.metric("unregistered_kinds", &[]).await, 0.0);
    guard.reconfigure("resources: [{kind: ConfigMap}]").await;
    until("kinds that are not registered are counted", async || {
        guard.metric("unregistered_kinds", &[]).await == 2.0
    })
    .await;
    let names_it = |line: &Value| line["kinds"].as_str().unwrap().contains("configmaps");
    until("they are logged", async || {
        guard.logs("not registered").iter().any(names_it)
    })
    .await;

    let comparable = async || {
        webhooks(&registrations(&plane).await)
            .map(|webhook| merged(webhook, json!({"clientConfig": null})))
            .collect::<Vec<_>>()
    };
    let from_chart = comparable().await;
    assert!(!from_chart.iter().any(|webhook| {
        webhook["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["resources"].to_string().contains('*'))
    }));
    drop(guard);
    plane.churnguard("uninstall").ok();
    assert_eq!(hash_of(&plane.api.get(&workload).await), "2");
    let guard = Guard::register(&plane, CONFIG, &[]).await;
    assert_eq!(comparable().await, from_chart);

    guard.reconfigure("resources: [{kind: ConfigMap}]").await;
    until("the registration follows the config", async || {
        json!(comparable().await)
            .to_string()
            .contains("configmaps.core")
    })
    .await;
}

#[tokio::test]
async fn uninstalling_releases_every_held_rollout_and_leaves_no_registration() {
    let plane = ControlPlane::start().await;
    let values = format!("config: {CONFIG}");
    let guard = Install::chart(&plane, &values).await.run(&plane).await;
    let web = holding(&plane, "web").await;

    // With no kubelet to run the hook's Job, the test does, with the Job's own account and arguments.
    let chart = project_file("manifests/chart");
    let hook = helm(
        &plane,
        &[
            "template",
            "churnguard",
            &chart,
            "--values",
            "-",
            "--show-only",
            "templates/uninstall.yaml",
        ],
        &values,
    )
    .ok()
    .out;
    plane.kubectl("apply -f -", &hook).ok();
    let pod = yaml_documents(&hook)
        .into_iter()
        .find(|object| object["kind"] == "Job")
        .unwrap()["spec"]["template"]["spec"]
        .take();
    let args = pod["containers"][0]["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arg| {
            arg.as_str()
                .unwrap()
                .replace("/etc/churnguard/", &guard.scratch.path(""))
        });
    run(
        guard::command().args(args).env(
            "KUBECONFIG",
            account(&plane, pod["serviceAccountName"].as_str().unwrap()),
        ),
        "",
    )
    .ok();

    let released = plane.api.get(&web).await;
    assert_eq!(
        (hash_of(&released), owners(&released, WAVE_HASH)),
        (&json!("2"), vec!["wave".to_owned()])
    );
    assert!(registrations(&plane).await.is_empty());
    helm(&plane, &["uninstall", "churnguard", "--no-hooks"], "").ok();
}
