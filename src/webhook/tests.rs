use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::admission::Admission;
use super::response::Response;
use crate::config::Glob;
use crate::model::{MARKER, Phase, Write};
use crate::serve::LocalParts;
use crate::testing::{config, merged, object, review};

const KEY: &str = "compute.datumapis.com/expected-referenced-data";

fn admission(config_text: &str) -> Admission {
    let mut config = config(config_text);
    config
        .exempt
        .namespaces
        .push(Glob::from("guard".to_owned()));
    let live = tokio::sync::watch::channel(Arc::new(config)).1;
    LocalParts::new(live, false).0.admission(None, false)
}

/// The responses of `/mutate` and `/validate` to a blind overwrite, each asked alone.
async fn overwrite(
    admission: &Admission,
    old_extra: Value,
    new_extra: Value,
    request: Value,
) -> [Response; 2] {
    let bare = object(
        "compute.datumapis.com/v1alpha",
        "WorkloadDeployment",
        json!({}),
    );
    let old = merged(
        &merged(
            &bare,
            json!({"metadata": {"annotations": {KEY: "secret-value", MARKER: "{}"}}}),
        ),
        old_extra,
    );
    let review = review(&old, &merged(&bare, new_extra), &request);
    let write = Write::from_review(review.root()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(1);
    [
        admission.review(&write, Phase::Mutate, deadline).await,
        admission.review(&write, Phase::Validate, deadline).await,
    ]
}

#[tokio::test]
async fn applies_the_mode_the_exemptions_and_the_promise_never_to_wedge() {
    let reject = "resources: [{group: compute.datumapis.com, kind: WorkloadDeployment, metadata: {action: reject}}]";
    let metadata = |fields: Value| json!({"metadata": fields});
    let (none, passes) = (json!({}), ["allowed", "allowed"]);
    let cases = [
        (
            "",
            none.clone(),
            none.clone(),
            none.clone(),
            ["patched", "denied"],
        ),
        (
            "",
            none.clone(),
            none.clone(),
            json!({"dryRun": true}),
            ["patched", "denied"],
        ),
        (
            reject,
            none.clone(),
            none.clone(),
            none.clone(),
            ["denied", "denied"],
        ),
        (
            reject,
            none.clone(),
            metadata(json!({"resourceVersion": "0"})),
            none.clone(),
            ["allowed", "denied"],
        ),
        (
            reject,
            metadata(json!({"finalizers": ["a"]})),
            none.clone(),
            none.clone(),
            passes,
        ),
        (
            "mode: dry-run",
            none.clone(),
            none.clone(),
            none.clone(),
            passes,
        ),
        (
            "exempt: {users: ['oper*']}",
            none.clone(),
            none.clone(),
            none.clone(),
            passes,
        ),
        (
            "exempt: {namespaces: ['sh*']}",
            none.clone(),
            none.clone(),
            none.clone(),
            passes,
        ),
        (
            "",
            none.clone(),
            none.clone(),
            json!({"namespace": "guard"}),
            passes,
        ),
        (
            "",
            none.clone(),
            none.clone(),
            json!({"namespace": "kube-system"}),
            passes,
        ),
        (
            "",
            none.clone(),
            none.clone(),
            json!({"subResource": "status"}),
            passes,
        ),
        (
            "",
            none.clone(),
            none.clone(),
            json!({"operation": "DELETE"}),
            passes,
        ),
        (
            "",
            metadata(json!({"deletionTimestamp": "2027-01-01T00:00:00Z"})),
            none.clone(),
            none.clone(),
            passes,
        ),
    ];
    for (config, old, new, request, expected) in cases {
        let case = format!("{config} {old} {new} {request}");
        assert_eq!(
            overwrite(&admission(config), old, new, request)
                .await
                .map(|response| response.result()),
            expected,
            "{case}"
        );
    }
}

#[tokio::test]
async fn dry_run_reports_each_finding_once() {
    let admission = admission("mode: dry-run");
    let [mutated, validated] = overwrite(&admission, json!({}), json!({}), json!({})).await;
    assert_eq!(
        (&mutated.warnings, mutated.audit.len()),
        (&validated.warnings, 0)
    );
    assert!(validated.warnings[0].contains("would restore it"));
    assert_eq!(
        validated.audit["protected-key"],
        format!("would restore metadata.annotations[{KEY}]")
    );
    let series = r#"churnguard_actions_total{guard="metadata",rule="protected-key",action="restore",kind="WorkloadDeployment",namespace="shop",mode="dry-run"} 1"#;
    assert!(admission.recorder.metrics.encode().contains(series));
}

#[tokio::test]
async fn a_panic_costs_one_request_which_is_allowed_and_counted() {
    let admission = admission("");
    let response = admission
        .contain_panic(&Write::default(), async { panic!("a bug") })
        .await;
    assert!(response.denial.is_none() && response.warnings[0].contains("a guard failed"));
    assert!(
        admission
            .recorder
            .metrics
            .encode()
            .contains(r#"churnguard_undecided_total{guard="none",reason="panic"} 1"#)
    );
    assert_eq!(
        overwrite(&admission, json!({}), json!({}), json!({})).await[0].result(),
        "patched"
    );
}

#[tokio::test]
async fn the_milder_of_a_rules_mode_and_the_namespaces_wins() {
    for (config, results, would) in [
        (
            "rules: {protected-key: {mode: dry-run}}",
            ["allowed", "allowed"],
            true,
        ),
        (
            "rules: {learned-key: {mode: dry-run}}",
            ["patched", "denied"],
            false,
        ),
        (
            "rules: {protected-key: {mode: enforce}, orphan: }",
            ["patched", "denied"],
            false,
        ),
        (
            "mode: dry-run\nrules: {protected-key: {mode: enforce}}",
            ["allowed", "allowed"],
            true,
        ),
    ] {
        let none = json!({});
        let responses = overwrite(&admission(config), none.clone(), none.clone(), none).await;
        assert_eq!(
            responses.each_ref().map(Response::result),
            results,
            "{config}"
        );
        let says_would = |response: &Response| response.warnings.concat().contains("would restore");
        assert_eq!(responses.each_ref().map(says_would), [would; 2], "{config}");
    }
}
