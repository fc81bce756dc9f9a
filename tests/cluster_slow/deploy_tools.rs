//! The real kubectl, Helm and OpenTofu do with churnguard what they do without it.

use std::process::Command;

use crate::harness::process::{Ran, Scratch, run};
use crate::harness::programs::program;
use crate::harness::*;

const SLOW: &str = "rollouts: {minInterval: 1h, maxInterval: 1h}";

struct Tofu<'a> {
    plane: &'a ControlPlane,
    folder: Scratch,
}

impl<'a> Tofu<'a> {
    fn init(plane: &'a ControlPlane) -> Self {
        let tofu = Tofu {
            plane,
            folder: Scratch::new(),
        };
        let settings = json!({
            "terraform": {"required_providers": {"kubernetes": {"source": "registry.terraform.io/hashicorp/kubernetes"}}},
            "provider": {"kubernetes": {"config_path": plane.kubeconfig("person")}},
        });
        tofu.folder.write("provider.tf.json", settings.to_string());
        let plugins = program("tofu").ancestors().nth(2).unwrap().join("plugins");
        tofu.run(&["init", "-plugin-dir", plugins.to_str().unwrap()])
            .ok();
        tofu
    }

    fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.plane.aim(Command::new(program("tofu")));
        run(
            command
                .args(args)
                .arg("-no-color")
                .env("CHECKPOINT_DISABLE", "1")
                .current_dir(self.folder.root()),
            "",
        )
    }

    fn apply(&self, resources: Value) {
        self.folder
            .write("main.tf.json", json!({"resource": resources}).to_string());
        self.run(&["apply", "-auto-approve"]).ok();
    }
}

#[tokio::test]
async fn opentofu_applies_cleanly_and_then_plans_nothing() {
    let plane = ControlPlane::start().await;
    let _guard = Guard::register(&plane, SLOW, &[]).await;
    let tofu = Tofu::init(&plane);
    let database = keeper("database", "2048Mi");
    let resources = |trigger: u32| {
        let pod = json!({"container": {"name": "app", "image": "app:1"}});
        let template = json!({"metadata": {"labels": {"app": "typed"}, "annotations": {WAVE_HASH: trigger.to_string()}}, "spec": pod});
        let typed = json!({
            "metadata": {"name": "typed", "namespace": "shop"},
            "spec": {"selector": {"match_labels": {"app": "typed"}}, "template": template},
            "wait_for_rollout": false,
        });
        json!({
            "kubernetes_manifest": {"database": {"manifest": database}, "web": {"manifest": merged(&deployment("web"), hash(trigger))}},
            "kubernetes_deployment_v1": {"typed": typed},
        })
    };
    tofu.apply(resources(0));
    let created = plane.api.get(&database).await;
    assert_eq!(created.pointer(KEEPER_MEMORY).unwrap(), "2048Mi");
    for trigger in 1..=2 {
        tofu.apply(resources(trigger));
    }
    for name in ["web", "typed"] {
        let stored = plane.api.get(&deployment(name)).await;
        assert_eq!(hash_of(&stored), "2");
        assert!(!stored.to_string().contains("churnguard"), "{stored}");
    }
    tofu.run(&["plan", "-detailed-exitcode"]).ok();
    assert_eq!(plane.api.get(&database).await, created);
}

fn helm(plane: &ControlPlane, args: &str) -> Ran {
    run(
        plane
            .aim(Command::new(program("helm")))
            .args(args.split(' '))
            .args(["--namespace", "shop"]),
        "",
    )
}

fn helm_upgrade(plane: &ControlPlane, object: &Value) {
    let chart = Scratch::new();
    chart.write("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    std::fs::create_dir_all(chart.path("templates")).unwrap();
    chart.write(
        "templates/object.yaml",
        serde_json::to_string_pretty(object).unwrap(),
    );
    let release = object["kind"].as_str().unwrap().to_lowercase();
    helm(
        plane,
        &format!("upgrade --install {release} {}", chart.root().display()),
    )
    .ok();
}

fn with_image(image: u32) -> Value {
    let mut web = merged(&deployment("web"), hash(image));
    container(&mut web)["image"] = format!("app:{image}").into();
    web
}

#[tokio::test]
async fn helm_rolls_back_at_once_and_across_a_vpa_rename() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, SLOW, &[]).await;
    for image in 1..=7 {
        helm_upgrade(&plane, &with_image(image));
    }
    helm(&plane, "rollback deployment").ok();
    assert_eq!(
        container(&mut plane.api.get(&deployment("web")).await)["image"],
        "app:6"
    );
    assert_eq!(guard.metric("reviews_total", &["throttled"]).await, 0.0);

    let old = vpa("old", "web");
    let new = merged(
        &vpa("new", "web"),
        annotations(json!({"churnguard.dev/replaces": "old"})),
    );
    helm_upgrade(&plane, &old);
    helm_upgrade(&plane, &new);
    plane
        .api
        .create(&vpa("third", "web"))
        .await
        .refused(403, "new");
    helm(&plane, "rollback verticalpodautoscaler").ok();
    assert!(plane.api.exists(&old).await && !plane.api.exists(&new).await);
}

#[tokio::test]
async fn a_person_with_kubectl_is_never_slowed_undone_or_marked() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, SLOW, &[]).await;
    let bare = deployment("web");
    let labelled = merged(&bare, labels(json!({"team": "a"})));
    for _ in 0..5 {
        plane.kubectl("apply -f -", &labelled).ok();
        plane.kubectl("apply -f -", &bare).ok();
        assert_eq!(
            plane.api.get(&bare).await["metadata"]["labels"],
            Value::Null
        );
    }
    for image in 2..10 {
        plane
            .kubectl(
                &format!("set image deployment/web app=app:{image} -n shop"),
                "",
            )
            .ok();
    }
    assert_eq!(guard.metric("reviews_total", &["throttled"]).await, 0.0);
    assert!(
        !plane
            .api
            .get(&bare)
            .await
            .to_string()
            .contains("churnguard")
    );
}

#[tokio::test]
async fn a_protected_template_annotation_causes_no_rollout_of_churnguards_own() {
    const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
    let plane = ControlPlane::start().await;
    let config = format!(
        "resources: [{{group: apps, kind: Deployment, metadata: {{protect: [{{templateAnnotation: {RESTARTED_AT}}}]}}}}]"
    );
    let _guard = Guard::register(&plane, &config, &[]).await;
    let web = deployment("web");
    plane.api.apply(&web, "flux").await.ok();
    plane
        .kubectl("rollout restart deployment/web -n shop", "")
        .ok();

    // Flux takes over what kubectl owns, so that its next apply drops it.
    let mut entries = plane.api.get(&web).await["metadata"]["managedFields"].clone();
    let by_kubectl = entries.as_array_mut().unwrap().pop().unwrap();
    assert_eq!(by_kubectl["manager"], "kubectl-rollout");
    entries[0]["fieldsV1"] = merged(&entries[0]["fieldsV1"], by_kubectl["fieldsV1"].clone());
    let flux = plane.user("operator", "flux");
    let mut templates = vec![
        flux.patch(&web, json!({"metadata": {"managedFields": entries}}))
            .await
            .ok()["spec"]["template"]
            .clone(),
    ];
    for _ in 0..3 {
        templates.push(flux.apply(&web, "flux").await.ok()["spec"]["template"].clone());
    }
    templates.dedup();
    assert!(
        templates.len() <= 2,
        "without churnguard the template changes once: {templates:#?}"
    );
}
