//! One table of cases, through admission, `check` and `scan`.

use std::collections::BTreeSet;

use crate::harness::*;

const HOUSE_RULES: &str = include_str!("../../manifests/examples/vpa-house-rules.yaml");
/// At admission every other rule only warns.
const DENYING: [&str; 6] = [
    "vpa-duplicate-target",
    "vpa-hpa-overlap",
    "vpa-update-mode",
    "vpa-min-replicas",
    "vpa-controlled-values",
    "vpa-max-allowed",
];

struct Case {
    namespace: String,
    /// The subject comes last.
    objects: Vec<Value>,
    expected: BTreeSet<String>,
    words: String,
}

fn expand(short: &Value) -> Value {
    let name = |kind: &str| short[kind].as_str();
    let policy = json!({"containerName": "*", "controlledValues": "RequestsOnly", "maxAllowed": {"cpu": "1", "memory": "1Gi"}});
    let policies = short.get("policies").cloned().unwrap_or(json!([policy]));
    let contract = json!({"updatePolicy": {"updateMode": "InPlaceOrRecreate", "minReplicas": 1}, "resourcePolicy": {"containerPolicies": policies}});
    let base = (name("vpa").map(|name| merged(&vpa(name, "web"), json!({"spec": contract}))))
        .or(name("hpa").map(|name| hpa(name, "web")))
        .or(name("keda").map(|name| {
            object(
                "keda.sh/v1alpha1",
                "ScaledObject",
                name,
                json!({"spec": {"scaleTargetRef": {"name": "web"}}}),
            )
        }))
        .or(name("pdb").map(|name| {
            object(
                "policy/v1",
                "PodDisruptionBudget",
                name,
                json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}}),
            )
        }))
        .or(name("widget").map(widget));
    merged(
        &base.unwrap(),
        json!({"spec": short.get("spec").unwrap_or(&json!({}))}),
    )
}

fn cases(with_contract: bool) -> Vec<Case> {
    let read = |case: &Value| {
        let list = |key: &str| case[key].as_array().cloned().unwrap_or_default();
        let (namespace, mut web) = (case["name"].as_str().unwrap().to_owned(), deployment("web"));
        web["spec"]["template"]["spec"]["containers"]
            .as_array_mut()
            .unwrap()
            .extend(
                list("more")
                    .iter()
                    .map(|name| json!({"name": name, "image": "x"})),
            );
        let objects = [web]
            .into_iter()
            .chain(list("given").iter().map(expand))
            .chain([expand(&case["subject"])])
            .map(|object| within_namespace(&namespace, &object))
            .collect();
        let expected = list("expect")
            .iter()
            .map(|rule| rule.as_str().unwrap().to_owned())
            .collect();
        Case {
            namespace,
            objects,
            expected,
            words: case["words"].as_str().unwrap_or_default().to_owned(),
        }
    };
    let table = yaml_documents(include_str!("../data/vpa-cases.yaml")).remove(0);
    table
        .as_array()
        .unwrap()
        .iter()
        .filter(|case| (case["contract"] != false) == with_contract)
        .map(read)
        .collect()
}

fn rules_in(text: &str) -> BTreeSet<String> {
    text.split(". [")
        .skip(1)
        .map(|rest| rest.split(']').next().unwrap().to_owned())
        .collect()
}

async fn agree(config: &str, cases: Vec<Case>) {
    let plane = ControlPlane::start().await;
    // So that the spelling is still there for `scan` to find.
    let config = format!(
        "{config}\nresources: [{{group: autoscaling.k8s.io, kind: VerticalPodAutoscaler, quantities: {{action: warn}}}}]"
    );
    let guard = Guard::register(&plane, &config, &[]).await;
    let mut refused = Vec::new();
    for case in &cases {
        plane.api.create(&namespace(&case.namespace)).await.ok();
        let (subject, given) = case.objects.split_last().unwrap();
        for object in given {
            plane.api.create(object).await.quiet();
        }
        let reply = plane.api.create(subject).await;
        let said = if reply.code == 201 {
            reply.warnings.concat()
        } else {
            reply.body()["message"].to_string()
        };
        let expected: BTreeSet<_> = case
            .expected
            .iter()
            .filter(|rule| *rule != "vpa-coverage")
            .cloned()
            .collect();
        let code = if expected.iter().any(|rule| DENYING.contains(&rule.as_str())) {
            403
        } else {
            201
        };
        assert_eq!(
            (rules_in(&said), reply.code),
            (expected, code),
            "{}: {said}",
            case.namespace
        );
        assert!(said.contains(&case.words), "{said}");
        refused.extend((code == 403).then(|| subject.clone()));
    }

    // As if churnguard had been down, and had failed open.
    guard.reconfigure(&format!("{config}\nmode: dry-run")).await;
    plane.api.create_all(refused).await;
    let config = guard.scratch.path("config.yaml");
    let rendered = plane.scratch.write(
        "rendered.json",
        cases
            .iter()
            .flat_map(|case| &case.objects)
            .map(|object| format!("{object:#}\n"))
            .collect::<String>(),
    );
    let dumped = plane.scratch.write(
        "dump.yaml",
        plane
            .kubectl(
                "get deploy,verticalpodautoscalers,hpa,scaledobjects,pdb,widgets -A -o yaml",
                "",
            )
            .ok()
            .out,
    );
    let mut verdicts = Vec::new();
    for command in [
        format!("check {rendered}"),
        format!("check {dumped}"),
        "scan".to_owned(),
    ] {
        let ran = plane.churnguard(&format!("{command} --config {config} --output json"));
        let mut findings = ran.json()["findings"].as_array().unwrap().clone();
        // Only a file says that a manifest has `replicas`, since nothing applies these.
        findings.retain(|found| found["rule"] != "replicas-autoscaled");
        for case in &cases {
            let ours = findings
                .iter()
                .filter(|found| found["namespace"] == case.namespace);
            assert_eq!(
                ours.map(|found| found["rule"].as_str().unwrap().to_owned())
                    .collect::<BTreeSet<_>>(),
                case.expected,
                "{command}: {}",
                case.namespace
            );
        }
        assert_eq!(ran.code, 1);
        verdicts.push(
            findings
                .iter()
                .map(|found| {
                    merged(found, json!({"file": null, "line": null, "fix": null})).to_string()
                })
                .collect::<BTreeSet<_>>(),
        );
    }
    assert!(
        verdicts.iter().all(|verdict| *verdict == verdicts[0]),
        "{verdicts:#?}"
    );

    // The gauge cannot see a missing target of a kind that is not watched.
    let errors = verdicts[0]
        .iter()
        .filter(|found| found.contains(r#""severity":"error""#) && !found.contains("Prometheus"))
        .count();
    until("the gauge agrees too", async || {
        guard.metric("vpa_violations", &[]).await == errors as f64
    })
    .await;
}

#[tokio::test]
async fn admission_check_and_scan_agree_under_the_house_rules() {
    agree(HOUSE_RULES, cases(true)).await;
}

#[tokio::test]
async fn admission_check_and_scan_agree_with_no_contract() {
    agree("", cases(false)).await;
}

#[tokio::test]
async fn scan_pages_only_reads_and_names_what_it_may_not_list() {
    let plane = ControlPlane::start().await;
    plane
        .api
        .create_all((0..450).map(|number| vpa(&format!("vpa-{number}"), &format!("web-{number}"))))
        .await;
    plane
        .api
        .create(&merged(&widget("w"), json!({"spec": {"cache": "2048Mi"}})))
        .await
        .ok();
    assert!(
        plane
            .churnguard("scan --context local")
            .out
            .ends_with("450 VPAs, 450 unique targets, 450 errors, 1 warning\n")
    );
    assert_eq!(plane.churnguard("scan -n default").code, 0);
    assert_eq!(plane.churnguard("scan --context elsewhere").code, 2);

    let rules = json!({"rules": [{"apiGroups": ["autoscaling.k8s.io"], "resources": ["verticalpodautoscalers"], "verbs": ["list"]}]});
    plane
        .api
        .create(&global(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "reader",
            rules,
        ))
        .await
        .ok();
    plane
        .api
        .create(&binding(
            "reader",
            "reader",
            json!({"kind": "User", "name": "nobody"}),
        ))
        .await
        .ok();
    let limited = plane.churnguard(&format!("scan --kubeconfig {}", plane.kubeconfig("nobody")));
    assert!(
        limited.code == 2
            && limited.out.contains("Deployment.apps was not checked")
            && limited
                .out
                .contains("450 VPAs, 450 unique targets, 0 errors"),
        "{limited:?}"
    );
}

#[tokio::test]
async fn check_reads_yaml_as_kubectl_does() {
    let plane = ControlPlane::start().await;
    let scalars = "Off yes n ~ 0755 0o17 0x1F 0b11 1_000 09 1e3 0.50 .5 +1 -0 = 1:30 2024-01-01 1.5e+30 12345678901234567890 0x 1e 1Gi";
    let quantities: String = scalars
        .split(' ')
        .enumerate()
        .map(|(index, scalar)| format!("    s{index}: {scalar}\n"))
        .collect();
    let file = format!(
        "apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: w}}\nspec:\n  base: &base {{early: 1000, late: 2000}}\n  sizes:\n    early: 3000\n    <<: *base\n    late: 4000\n    twice: 5000\n    twice: 6000\n{quantities}"
    );
    let config = plane.scratch.write(
        "config.yaml",
        "resources: [{group: example.com, kind: Widget, quantities: {paths: ['spec.sizes.*']}}]",
    );
    let messages = |text: &str| -> BTreeSet<String> {
        let found = plane
            .churnguard(&format!(
                "check --config {config} -o json {}",
                plane.scratch.write("input", text)
            ))
            .ok()
            .json();
        found["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| format!("{} {}", found["field"], found["fix"]))
            .collect()
    };
    let ours = messages(&file);
    assert_eq!(
        ours,
        messages(
            &plane
                .kubectl(
                    "create --dry-run=client --validate=false -o json -f -",
                    &file
                )
                .ok()
                .out
        )
    );
    assert!(ours.len() > 8, "{ours:?}");
}
