//! The report that says whether it is safe to enforce, and a mode for each rule.

use crate::harness::install::Install;
use crate::harness::*;

const SLOW: &str = "rollouts: {minInterval: 1h, maxInterval: 1h}";

/// Such as `denial vpa-duplicate-target 2`, in `top`'s order.
fn outline(view: &Value) -> Vec<String> {
    let entries = view["dryRun"].as_array().unwrap().iter();
    let line = |entry: &Value| format!("{} {} {}", entry["impact"], entry["rule"], entry["count"]);
    entries.map(|entry| line(entry).replace('"', "")).collect()
}

async fn until_top_has(plane: &ControlPlane, expected: &[&str]) -> Value {
    let mut view = Value::Null;
    until(&format!("top has {expected:?}"), async || {
        view = plane.churnguard("top -o json").ok().json();
        outline(&view) == expected && view["dryRunPeriod"].is_object()
    })
    .await;
    view
}

#[tokio::test]
async fn the_summary_has_the_worst_first_and_outlives_its_pods() {
    let plane = ControlPlane::start().await;
    let patched = "{group: clickhouse-keeper.altinity.com, kind: ClickHouseKeeperInstallation, quantities: {action: patch}}";
    let values = format!("config: {{mode: dry-run, {SLOW}, resources: [{patched}]}}");
    let install = Install::chart(&plane, &values).await;
    let guard = install.run(&plane).await;
    until_top_has(&plane, &[]).await;
    assert!(
        plane
            .churnguard("top")
            .ok()
            .out
            .contains("would have done nothing.\nThis covers the cluster since")
    );

    let argo = plane.user("agent", "argocd-controller");
    let wave = plane.user("operator", "wave");
    let web = plane.api.create(&deployment("web")).await.ok();
    let datum = merged(
        &workload_deployment("datum"),
        annotations(json!({DATUM_KEY: "secret-value"})),
    );
    plane
        .api
        .create_all([datum.clone(), vpa("first", "web")])
        .await;
    wave.patch(&datum, annotations(Value::Null))
        .await
        .warned("would restore");
    for value in 1..=3 {
        wave.patch(&web, hash(value)).await.ok();
    }
    argo.apply(&keeper("keeper", "2048Mi"), "argocd-controller")
        .await
        .warned("would respell");
    argo.create(&vpa("second", "web"))
        .await
        .warned("would deny");
    let mut expected = [
        "denial vpa-duplicate-target 1",
        "drift quantity-spelling 1",
        "hold restart-trigger 2",
        "repair protected-key 1",
    ];
    let before = until_top_has(&plane, &expected).await;

    guard.stop().await;
    let _guard = install.run(&plane).await;
    argo.create(&vpa("third", "web")).await.ok();
    expected[0] = "denial vpa-duplicate-target 2";
    let after = until_top_has(&plane, &expected).await;
    assert_eq!(after["dryRunPeriod"], before["dryRunPeriod"]);
    let denials = &after["dryRun"][0];
    assert_eq!(denials["objects"].as_array().unwrap().len(), 2);
    assert!(denials["effect"].as_str().unwrap().contains("403"));
    assert_eq!(
        after["dryRun"][2]["objects"][0]["writers"],
        json!(["operator (wave)"])
    );
    assert_eq!(
        outline(&plane.churnguard("top -o json --writer wave").json())[0],
        expected[2]
    );

    let text = plane.churnguard("top").ok().out;
    let words = [
        "Denied",
        "shop/second",
        "Drift in Argo CD",
        "OutOfSync",
        "shop/keeper",
        "Held",
        "Repaired",
    ];
    assert!(
        words
            .map(|words| text.find(words).expect(&text))
            .is_sorted(),
        "{text}"
    );
    assert!(!text.contains("secret-value"));
}

#[tokio::test]
async fn a_rule_in_dry_run_mode_only_warns_while_the_others_are_enforced() {
    let plane = ControlPlane::start().await;
    let rules = "{vpa-duplicate-target: {mode: dry-run}, quantity-spelling: {mode: dry-run}}";
    let guard = Guard::register(&plane, &format!("{SLOW}\nrules: {rules}"), &[]).await;
    let web = crate::harness::incidents::holding(&plane, "web").await;
    plane.api.create(&vpa("first", "web")).await.quiet();
    plane
        .api
        .create(&vpa("second", "web"))
        .await
        .warned("would deny");
    let stored = plane
        .api
        .create(&keeper("keeper", "2048Mi"))
        .await
        .warned("would respell");
    assert!(stored["spec"].to_string().contains("2048Mi"));
    let view = until_top_has(
        &plane,
        &[
            "denial vpa-duplicate-target 1",
            "repair quantity-spelling 1",
        ],
    )
    .await;
    assert_eq!(
        view["dryRunPeriod"]["covers"][1]["name"],
        "the rule vpa-duplicate-target"
    );

    guard
        .reconfigure(&format!(
            "{SLOW}\nrules: {{restart-trigger: {{mode: dry-run}}}}"
        ))
        .await;
    plane
        .api
        .create(&vpa("third", "web"))
        .await
        .refused(403, "[vpa-duplicate-target]");
    let wave = plane.user("operator", "wave");
    for value in ["3", "4"] {
        assert_eq!(hash_of(&wave.patch(&web, hash(value)).await.ok()), value);
    }
    let stored = wave.patch(&web, hash(5)).await.warned("would hold");
    assert_eq!(hash_of(&stored), "5");
    let labels = ["restart-trigger", r#""hold""#, "dry-run"];
    assert_eq!(guard.metric("actions_total", &labels).await, 1.0);
}
