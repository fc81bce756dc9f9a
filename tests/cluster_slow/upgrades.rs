//! A change of the chart's config. No file is ever updated here, as none is for a minute in a pod.

use crate::harness::install::{Install, account};
use crate::harness::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_new_mode_is_in_force_at_once_and_a_bad_config_is_shown_and_stops_no_uninstall() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(&plane, "config: {mode: dry-run}").await;
    let (guards, _service) = install.run_several(&plane, 2, &[]).await;
    let own = within_namespace("churnguard", &deployment("churnguard"));
    let template = async || plane.api.get(&own).await["spec"]["template"].take();
    let first_template = template().await;
    let top = plane.churnguard("top").ok().out;
    assert!(
        top.matches("is in dry-run mode").count() == 2 && top.contains("Watching "),
        "{top}"
    );

    Install::chart(
        &plane,
        "config: {mode: enforce, rollouts: {minInterval: 5m}}",
    )
    .await;
    assert_ne!(template().await, first_template);
    until("top shows both pods in enforce mode", async || {
        plane
            .churnguard("top")
            .out
            .matches("is in enforce mode")
            .count()
            == 2
    })
    .await;
    let web = plane.api.create(&deployment("web")).await.ok();
    plane.api.patch(&web, hash(1)).await.quiet();
    plane.api.patch(&web, hash(2)).await.warned("holding");

    Install::chart(&plane, "config: {rollouts: {minInterval: 10m}}").await;
    until("top warns", async || {
        plane
            .churnguard("top")
            .out
            .contains("warning: the config is bad")
    })
    .await;
    assert_eq!(guards[0].status().await["pods"][0]["mode"], "enforce");

    let bad = plane
        .scratch
        .write("bad.yaml", "{version: 1, rollouts: {minInterval: 10m}}");
    let job = install::helm(&plane, &["get", "hooks", "churnguard"], "")
        .ok()
        .out;
    plane.kubectl("apply -f -", job).ok();
    let kubeconfig = account(&plane, "churnguard-uninstall");
    let ran = plane
        .churnguard_aside(
            &format!("uninstall --config {bad} --kubeconfig {kubeconfig}"),
            "",
        )
        .await
        .ok();
    assert!(ran.err.contains("minInterval"), "{ran:?}");
    assert_eq!(hash_of(&plane.api.get(&web).await), "2");
}
