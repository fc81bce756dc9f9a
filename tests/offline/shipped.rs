//! The chart, the alerts, the examples and the fuzz seeds.

use std::process::Command;

use churnguard::internals::fuzz;

use crate::harness::process::{Ran, Scratch, run};
use crate::harness::programs::program;
use crate::harness::*;

fn template(values: impl ToString) -> Ran {
    template_with(&[], values)
}

fn template_with(flags: &[&str], values: impl ToString) -> Ran {
    let args = [
        "template",
        "churnguard",
        &project_file("manifests/chart"),
        "--namespace",
        "churnguard",
        "--kube-version",
        "1.31.0",
        "--values",
        "-",
    ];
    run(
        Command::new(program("helm"))
            .args(args)
            .args(flags)
            .env("KUBECONFIG", "/nonexistent"),
        values.to_string(),
    )
}

fn file(path: &str) -> Value {
    yaml_documents(&std::fs::read_to_string(project_file(path)).unwrap()).remove(0)
}

fn find(rendered: &Ran, kind: &str) -> Value {
    yaml_documents(&rendered.out)
        .into_iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or_default()
}

#[test]
fn the_derived_manifests_are_up_to_date() {
    let copy = Scratch::new();
    copy.write(
        "src/config/built-in.yaml",
        include_str!("../../src/config/built-in.yaml"),
    );
    run(
        Command::new("cp").args(["-R", &project_file("manifests"), &copy.path("")]),
        "",
    )
    .ok();
    let path = format!(
        "{}:{}",
        program("helm").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    run(
        Command::new("bash")
            .arg(copy.path("manifests/render"))
            .env("PATH", path)
            .env("KUBECONFIG", "/nonexistent")
            .env_remove("RUNBOOK_URL"),
        "",
    )
    .ok();
    let diff = run(
        Command::new("diff").args(["-r", &project_file("manifests"), &copy.path("manifests")]),
        "",
    );
    assert_eq!(diff.out, "", "run manifests/render");
    assert_eq!(
        file("manifests/chart/Chart.yaml")["appVersion"],
        env!("CARGO_PKG_VERSION")
    );
}

#[test]
fn the_chart_passes_on_every_config_key_and_refuses_mistakes() {
    for path in [
        "tests/data/config-v1.yaml",
        "manifests/examples/vpa-house-rules.yaml",
        "manifests/examples/datum-orphans.yaml",
    ] {
        let rendered = template(json!({"config": file(path)})).ok();
        assert_eq!(
            yaml_documents(
                find(&rendered, "ConfigMap")["data"]["config.yaml"]
                    .as_str()
                    .unwrap()
            ),
            [file(path)]
        );
    }
    for (values, cause) in [
        ("replica: 3", "replica"),
        ("config: {mode: loud}", "mode"),
        ("timeoutSeconds: 10", "timeoutSeconds"),
        ("certificate: {secretName: a}", "goes with"),
        ("port: 8080", "must differ"),
        ("{hostNetwork: true, port: 10250}", "the kubelet's"),
    ] {
        let ran = template(values);
        assert!(ran.code != 0 && ran.err.contains(cause), "{ran:?}");
    }
}

#[test]
fn the_charts_options_render() {
    assert!(
        ["NetworkPolicy", "ServiceMonitor"]
            .iter()
            .all(|kind| find(&template("").ok(), kind).is_null())
    );
    let rendered = template(
        "{networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}, serviceMonitor: {enabled: true, labels: {a: b}}, nodeSelector: {c: d},
          certificate: {secretName: churnguard-serving, certManagerCertificate: churnguard-serving}, parentKubeconfigs: [{name: projects, secretName: s}]}",
    )
    .ok();
    assert_eq!(
        find(&rendered, "NetworkPolicy")["spec"]["ingress"][0]["from"][0]["ipBlock"]["cidr"],
        "192.0.2.0/24"
    );
    assert_eq!(
        find(&rendered, "ServiceMonitor")["metadata"]["labels"]["a"],
        "b"
    );
    assert_eq!(
        find(&rendered, "MutatingWebhookConfiguration")["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "churnguard/churnguard-serving"
    );
    let pod = &find(&rendered, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        (
            &pod["volumes"][0]["projected"]["sources"][2]["secret"]["items"][0]["path"],
            &pod["nodeSelector"]["c"]
        ),
        (&json!("projects"), &json!("d"))
    );
    assert!(!find(&rendered, "Role").to_string().contains("secrets"));
}

#[test]
fn on_openshift_no_pod_names_a_user_unless_the_values_do() {
    let openshift = ["--api-versions", "security.openshift.io/v1"];
    let own =
        "{podSecurityContext: {runAsUser: 7}, securityContext: {readOnlyRootFilesystem: false}}";
    for (flags, values, user, group) in [
        (&[][..], "", json!(65532), json!(65532)),
        (&[], own, json!(7), json!(65532)),
        (&openshift, "", Value::Null, Value::Null),
        (&openshift, own, json!(7), Value::Null),
    ] {
        let rendered = template_with(flags, values).ok();
        for kind in ["Deployment", "Job"] {
            let pod = &find(&rendered, kind)["spec"]["template"]["spec"];
            let context = &pod["securityContext"];
            assert_eq!(
                [&context["runAsUser"], &context["runAsGroup"]],
                [&user, &group]
            );
            assert_eq!(context["runAsNonRoot"], true);
            let container = &pod["containers"][0]["securityContext"];
            assert_eq!(container["readOnlyRootFilesystem"], values != own);
            assert_eq!(container["capabilities"]["drop"], json!(["ALL"]));
        }
    }
}

#[test]
fn the_pods_ports_and_network_change_and_the_services_do_not() {
    let rendered = template("{port: 10260, adminPort: 10261, hostNetwork: true}").ok();
    let deployment = &find(&rendered, "Deployment")["spec"];
    let pod = &deployment["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        container["ports"],
        json!([{"name": "webhook", "containerPort": 10260}, {"name": "admin", "containerPort": 10261}])
    );
    assert_eq!(container["args"][1], "--listen=:10260");
    assert_eq!(container["args"][2], "--admin-listen=:10261");
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["dnsPolicy"], "ClusterFirstWithHostNet");
    assert_eq!(deployment["strategy"]["rollingUpdate"]["maxSurge"], 0);
    assert_eq!(
        find(&rendered, "Service"),
        find(&template("").ok(), "Service")
    );
}

#[test]
fn the_chart_installs_the_shipped_alerts_and_dashboard() {
    let rendered = template_with(
        &["--show-only", "templates/monitoring.yaml"],
        "{prometheusRule: {enabled: true, labels: {release: kps}}, vmRule: {enabled: true, runbookUrl: 'https://wiki.example.com/cg'}, dashboard: {enabled: true}}",
    )
    .ok();
    let rules = find(&rendered, "PrometheusRule");
    assert_eq!(rules["spec"], file("manifests/alerts/rules.yaml"));
    assert_eq!(rules["metadata"]["labels"]["release"], "kps");
    assert_eq!(
        find(&rendered, "VMRule")["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"],
        "https://wiki.example.com/cg#reconcilestorm"
    );
    let dashboard = find(&rendered, "ConfigMap");
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(
        dashboard["data"]["churnguard.json"],
        include_str!("../../manifests/dashboard.json")
    );
}

/// `helm upgrade --reuse-values` renders with the old chart's defaults.
#[test]
fn the_chart_renders_the_same_without_the_defaults_of_newer_values() {
    let newer = "{port: null, adminPort: null, hostNetwork: null, podSecurityContext: null, securityContext: null, webhookAnnotations: null,
        prometheusRule: null, vmRule: null, dashboard: null, uninstallTimeoutSeconds: null, watch: null}";
    assert_eq!(template(newer).ok().out, template("").ok().out);
}

#[test]
fn churnguards_own_manifests_pass_check() {
    crate::churnguard(
        &Scratch::new(),
        &format!("check --strict - {}", project_file("certs")),
        template("").ok().out,
    )
    .ok();
}

#[test]
fn each_alert_fires_holds_and_clears_and_has_a_runbook_section() {
    run(
        Command::new(program("promtool")).args([
            "test",
            "rules",
            &project_file("tests/data/alerts.yaml"),
        ]),
        "",
    )
    .ok();
    let [tests, runbook] = ["tests/data/alerts.yaml", "docs/runbook.md"]
        .map(|path| std::fs::read_to_string(project_file(path)).unwrap());
    for rule in file("manifests/alerts/rules.yaml")["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap())
    {
        let name = rule["alert"].as_str().unwrap();
        assert!(
            tests.contains(name) && runbook.contains(&format!("\n## {name}\n")),
            "{name}"
        );
        assert_eq!(
            rule["annotations"]["runbook_url"],
            format!("docs/runbook.md#{}", name.to_lowercase())
        );
    }
}

/// A fault that fuzzing finds is kept as a seed.
#[test]
fn every_fuzz_target_passes_its_seeds() {
    let targets = [
        ("review", fuzz::review as fn(&[u8])),
        ("quantity", fuzz::quantity),
        ("path", fuzz::path),
        ("state", fuzz::state),
        ("config", fuzz::config),
        ("manifest", fuzz::manifest),
        ("audit", fuzz::audit),
    ];
    for (name, target) in targets {
        let seeds: Vec<_> = std::fs::read_dir(project_file(&format!("fuzz/seeds/{name}")))
            .unwrap()
            .map(|seed| seed.unwrap().path())
            .collect();
        assert!(!seeds.is_empty());
        seeds
            .iter()
            .for_each(|seed| target(&std::fs::read(seed).unwrap()));
    }
}

#[test]
fn the_breakers_webhook_is_opt_in_with_ones_own_certificate() {
    let own = "certificate: {secretName: a, certManagerCertificate: a}";
    let both = "validating mutating";
    for (values, granted) in [
        (String::new(), both),
        ("breakerWebhook: false".to_owned(), ""),
        ("validatingOnly: true".to_owned(), "validating"),
        (own.to_owned(), ""),
        (format!("{{{own}, breakerWebhook: true}}"), both),
    ] {
        let role = find(&template(&values).ok(), "ClusterRole");
        let may_create: Vec<_> = (role["rules"].as_array().unwrap().iter())
            .filter(|rule| rule["resourceNames"] == json!(["churnguard-breakers"]))
            .filter(|rule| rule["verbs"].as_array().unwrap().contains(&json!("create")))
            .filter_map(|rule| {
                rule["resources"][0]
                    .as_str()?
                    .strip_suffix("webhookconfigurations")
            })
            .collect();
        assert_eq!(may_create.join(" "), granted, "{values}");
    }
}
