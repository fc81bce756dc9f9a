//! The chart, with real Helm, where something else edits or cannot run what it installs.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::https::Pki;
use crate::harness::install::{Install, helm, registrations, webhooks};
use crate::harness::*;

async fn stored_webhooks(plane: &ControlPlane) -> Vec<Value> {
    webhooks(&registrations(plane).await).cloned().collect()
}

fn bundle_of(webhook: &Value) -> String {
    let base64 = webhook["clientConfig"]["caBundle"].as_str();
    String::from_utf8(BASE64_STANDARD.decode(base64.unwrap_or("")).unwrap()).unwrap()
}

async fn until_the_bundle_is(plane: &ControlPlane, ca: &str) {
    until("each webhook has the bundle", async || {
        let webhooks = stored_webhooks(plane).await;
        webhooks.iter().all(|webhook| bundle_of(webhook) == ca)
    })
    .await;
}

/// What AKS's admissions enforcer does to each registration that has not opted out.
async fn enforce_as_aks(plane: &ControlPlane) {
    let enforcer = plane.user("admin", "admissionsenforcer");
    let edit = |registration: &mut Value| {
        if registration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true" {
            return;
        }
        for webhook in registration["webhooks"].as_array_mut().unwrap() {
            let expressions = &mut webhook["namespaceSelector"]["matchExpressions"];
            expressions.as_array_mut().unwrap().extend([
                json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}),
                json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}),
            ]);
        }
    };
    for kind in ["Mutating", "Validating"] {
        let kind = format!("{kind}WebhookConfiguration");
        let named = global(
            "admissionregistration.k8s.io/v1",
            &kind,
            "churnguard",
            json!({}),
        );
        enforcer.update(&named, edit).await.ok();
    }
}

#[tokio::test]
async fn upgrades_and_a_rollback_survive_the_edits_of_aks() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "config: {mode: dry-run}")
        .await
        .run(&plane)
        .await;
    let installed = stored_webhooks(&plane).await.len();
    let is_called = async || {
        until_the_bundle_is(&plane, &guard.ca().await).await;
        guard::wait_for_calls(&plane.api, &[&guard], true).await;
    };

    enforce_as_aks(&plane).await;
    Install::chart(&plane, "config: {mode: enforce}").await;
    assert_eq!(stored_webhooks(&plane).await.len(), installed);

    enforce_as_aks(&plane).await;
    let fewer = "config: {exempt: {namespaces: [legacy]}, resources: [{group: apps, kind: DaemonSet, enabled: false}]}";
    Install::chart(&plane, fewer).await;
    let upgraded = stored_webhooks(&plane).await;
    assert_eq!(upgraded.len(), installed - 2);
    for webhook in &upgraded {
        assert!(webhook["namespaceSelector"].to_string().contains("legacy"));
    }
    is_called().await;

    enforce_as_aks(&plane).await;
    helm(&plane, &["rollback", "churnguard"], "").ok();
    assert_eq!(stored_webhooks(&plane).await.len(), installed);

    enforce_as_aks(&plane).await;
    let opted_out = "webhookAnnotations: {admissions.enforcer/disabled: 'true'}";
    Install::chart(&plane, opted_out).await;
    is_called().await;
    let settled = stored_webhooks(&plane).await;
    enforce_as_aks(&plane).await;
    Install::chart(&plane, opted_out).await;
    assert_eq!(stored_webhooks(&plane).await, settled);

    // No revision may hold a CA that churnguard has since replaced.
    let former_ca = guard.ca().await;
    drop(guard);
    plane
        .kubectl("delete secret churnguard-tls -n churnguard", "")
        .ok();
    let guard = Install::read(&plane).await.run(&plane).await;
    assert_ne!(guard.ca().await, former_ca);
    helm(&plane, &["rollback", "churnguard"], "").ok();
    until_the_bundle_is(&plane, &guard.ca().await).await;
}

#[tokio::test]
async fn an_upgrade_switches_to_your_own_certificate_and_back() {
    let plane = ControlPlane::start().await;
    let built_in = Install::chart(&plane, "").await.run(&plane).await;
    let installed = stored_webhooks(&plane).await.len();
    let mine = Pki::new();
    let values = json!({"certificate": {"secretName": "mine", "caBundle": mine.ca}}).to_string();
    let install = Install::chart(&plane, &values).await;
    // The old pod serves until the new one is ready.
    guard::wait_for_calls(&plane.api, &[&built_in], true).await;
    // It may no longer probe, so `status` and `scale` get a standing entry.
    assert_eq!(stored_webhooks(&plane).await.len(), installed + 1);
    drop(built_in);

    let pair = mine.issue(&["churnguard.churnguard.svc"]);
    let files = [
        ("tls.crt", pair.certificate.as_str()),
        ("tls.key", &pair.key),
    ];
    let own = install.launch(Some(install.service.clone()), &files, &[]);
    let own = own.ready().await;
    guard::wait_for_calls(&plane.api, &[&own], true).await;
    Install::chart(&plane, &values).await;
    until_the_bundle_is(&plane, &mine.ca).await;
    drop(own);

    // Given no values at all, Helm would keep the former ones.
    let install = Install::chart(&plane, "certificate: {secretName: ''}").await;
    let _built_in = install.run(&plane).await;
    helm(&plane, &["rollback", "churnguard"], "").ok();
    until_the_bundle_is(&plane, &mine.ca).await;
}

#[tokio::test]
async fn an_uninstall_whose_job_cannot_run_fails_in_time_and_the_advice_works() {
    // With no node, the Job's pod waits as one does for an image that cannot be pulled.
    let plane = ControlPlane::start().await.with_controllers().await;
    Install::chart(&plane, "uninstallTimeoutSeconds: 1").await;
    let advice = helm(&plane, &["get", "notes", "churnguard"], "").ok().out;
    assert!(
        advice
            .contains("churnguard uninstall && helm uninstall churnguard -n churnguard --no-hooks")
    );

    let failed = helm(&plane, &["uninstall", "churnguard", "--timeout", "2m"], "");
    assert!(
        failed.code != 0 && failed.err.contains("churnguard-uninstall"),
        "{failed:?}"
    );
    let job = plane.kubectl("get job churnguard-uninstall -n churnguard -o json", "");
    assert!(job.ok().out.contains("DeadlineExceeded"));

    plane.churnguard("uninstall").ok();
    helm(&plane, &["uninstall", "churnguard", "--no-hooks"], "").ok();
    assert!(registrations(&plane).await.is_empty());
    let roles = plane
        .kubectl("get clusterroles,clusterrolebindings", "")
        .ok();
    assert!(!roles.out.contains("churnguard"), "{}", roles.out);
}
