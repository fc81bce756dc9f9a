//! `check` on kustomizations and charts, with the real programs.

use std::io::{Read, Write};

use crate::harness::repository::Repository;
use crate::harness::*;

const CHART: &str = "apiVersion: v2\nname: db\nversion: 1.0.0\n";
const KEEPER_TEMPLATE: &str = r#"apiVersion: clickhouse-keeper.altinity.com/v1
kind: ClickHouseKeeperInstallation
metadata:
  name: {{ .Release.Name }}-keeper
spec:
  templates:
    podTemplates:
      - spec:
          containers:
            - name: keeper
              resources:
                requests:
                  memory: 1024Mi
                  cpu: {{ mul 2 500 }}m
                limits:
                  {{- toYaml .Values.limits | nindent 18 }}
"#;

fn with_overlays(programs: &[&str]) -> Repository {
    let repository = Repository::new(programs);
    repository.write(
        "base/web.yaml",
        &[deployment("web"), keeper("keeper", "2048Mi")],
    );
    let off = serde_saphyr::to_string(&vpa("web", "web")).unwrap()
        + "  updatePolicy: {updateMode: Off}\n";
    repository.files.write("base/vpa.yaml", off);
    repository.kustomization("base", json!({"resources": ["web.yaml", "vpa.yaml"]}));
    repository.write("base/unused.yaml", &[vpa("unused", "nothing")]);
    let patch = object(
        "apps/v1",
        "Deployment",
        "web",
        json!({"spec": {"replicas": 3}}),
    );
    repository.write("overlays/prod/patches/size.yaml", &[patch]);
    repository.write("overlays/prod/hpa.yaml", &[hpa("web", "web")]);
    let patches = json!([{"path": "patches/size.yaml"}]);
    repository.kustomization(
        "overlays/prod",
        json!({"resources": ["../../base", "hpa.yaml"], "patches": patches}),
    );
    repository.kustomization(
        "overlays/staging",
        json!({"resources": ["../../base"], "components": ["../../debug"]}),
    );
    repository.kustomization("debug", json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "commonAnnotations": {"a": "b"}}));
    repository
}

#[test]
fn judges_each_overlay_alone_and_points_at_the_base_or_the_patch() {
    for program in ["kustomize", "kubectl"] {
        let repository = with_overlays(&[program]);
        let ran = repository.check(".").ok();
        let expected = [
            "warning replicas-autoscaled overlays/prod/patches/size.yaml replicas: 3",
            "warning quantity-spelling base/web.yaml memory: 2048Mi",
        ];
        assert_eq!(repository.findings(&ran), expected);
        assert_eq!(
            ran.json()["findings"][1]["renders"],
            json!(["overlays/prod", "overlays/staging"])
        );
        assert_eq!(ran.json()["objects"], 7);
    }
}

#[test]
fn every_output_form_has_the_source_and_so_has_piped_input() {
    let repository = with_overlays(&["kustomize"]);
    repository.write("overlays/staging/vpa.yaml", &[vpa("second", "web")]);
    let staging = json!({"resources": ["../../base", "vpa.yaml"], "nameSuffix": "-staging", "buildMetadata": ["originAnnotations"]});
    repository.kustomization("overlays/staging", staging);
    let found = repository.findings(&repository.check("overlays/staging"));
    // kustomize does not know that a VPA's target is a name.
    assert!(
        found.contains(&"error vpa-missing-target base/vpa.yaml targetRef:".to_owned()),
        "{found:#?}"
    );
    for (form, place) in [
        ("text", "--> base/vpa.yaml:"),
        ("github", "file=base/vpa.yaml,"),
        ("sarif", "\"uri\": \"base/vpa.yaml\""),
    ] {
        let ran = repository.run(
            &format!("churnguard check overlays/staging/kustomization.yaml -o {form}"),
            "",
        );
        assert!(ran.code == 1 && ran.out.contains(place), "{ran:?}");
    }
    let rendered = repository
        .run("kustomize build overlays/staging", "")
        .ok()
        .out;
    let piped = repository.findings(&repository.run("churnguard check - -o json", &rendered));
    assert!(
        piped.contains(&"warning quantity-spelling base/web.yaml memory: 2048Mi".to_owned()),
        "{piped:#?}"
    );
}

#[test]
fn fix_edits_the_base_and_each_sort_of_patch() {
    let repository = with_overlays(&["kustomize"]);
    let pointer = "/spec/templates/podTemplates/0/spec/containers/0/resources/limits/memory";
    let inline = format!("- op: replace\n  path: {pointer}\n  value: 8192Mi\n");
    let target = json!({"kind": "ClickHouseKeeperInstallation"});
    repository.kustomization(
        "overlays/inline",
        json!({"resources": ["../../base"], "patches": [{"patch": inline, "target": target}]}),
    );
    repository.write("overlays/merged/keeper.yaml", &[keeper("keeper", "4096Mi")]);
    repository.kustomization(
        "overlays/merged",
        json!({"resources": ["../../base"], "patches": [{"path": "keeper.yaml"}]}),
    );
    let edits = [
        ("base/web.yaml", "2048Mi", "2Gi"),
        ("overlays/merged/keeper.yaml", "4096Mi", "4Gi"),
        ("overlays/inline/kustomization.yaml", "8192Mi", "8Gi"),
    ];
    let expected = edits.map(|(file, before, after)| repository.read(file).replace(before, after));
    let report = repository.check(". --fix").ok().json();
    assert_eq!(edits.map(|(file, ..)| repository.read(file)), expected);
    assert!(
        report["fixed"] == 3 && !report["findings"].to_string().contains("quantity"),
        "{report:#}"
    );
}

#[test]
fn a_chart_is_rendered_and_its_findings_are_in_its_templates_and_values() {
    let repository = Repository::new(&["helm"]);
    repository.files.write("charts/database/Chart.yaml", CHART);
    repository
        .files
        .write("charts/database/values.yaml", "limits:\n  memory: 2048Mi\n");
    repository
        .files
        .write("charts/database/templates/keeper.yaml", KEEPER_TEMPLATE);
    repository.files.write(
        "charts/common/Chart.yaml",
        "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n",
    );
    let expected = [
        "warning quantity-spelling charts/database/templates/keeper.yaml memory: 1024Mi",
        "warning quantity-spelling charts/database/templates/keeper.yaml cpu: {{ mul 2 500 }}m",
        "warning quantity-spelling charts/database/values.yaml memory: 2048Mi",
    ];
    for path in [
        ".",
        "charts/database/templates",
        "charts/database/templates/keeper.yaml",
    ] {
        assert_eq!(repository.findings(&repository.check(path).ok()), expected);
    }
    let rendered = repository
        .run("helm template shop charts/database", "")
        .ok()
        .out;
    assert_eq!(
        repository.findings(&repository.run("churnguard check - -o json", &rendered)),
        expected
    );

    let ran = repository.check(". --fix").ok();
    assert_eq!(repository.findings(&ran), [expected[1]]);
    assert!(
        ran.out.contains("`--fix` does not, since it cannot tell"),
        "{ran:?}"
    );
    assert_eq!(
        repository.read("charts/database/templates/keeper.yaml"),
        KEEPER_TEMPLATE.replace("1024Mi", "1Gi")
    );
    assert_eq!(
        repository.read("charts/database/values.yaml"),
        "limits:\n  memory: 2Gi\n"
    );
}

#[test]
fn fix_keeps_no_edit_that_changes_anything_else() {
    let repository = Repository::new(&["helm"]);
    let values = "heap: 1024Mi\nlimits:\n  memory: 2048Mi\nunused:\n  memory: 2048Mi\n";
    let other = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: jvm\ndata:\n  flags: -Xmx{{ .Values.heap | trimSuffix \"Mi\" }}m\n";
    let random = "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  a: x{{ randAlpha 20 }}\n";
    let template = KEEPER_TEMPLATE.replace("1024Mi", "{{ .Values.heap }}") + other + random;
    repository.files.write("db/Chart.yaml", CHART);
    repository.files.write("db/values.yaml", values);
    repository.files.write("db/templates/keeper.yaml", template);
    repository.before_each_run(
        "helm",
        "read -r heap <db/values.yaml; echo \"$heap\" >>seen.log",
    );
    let ran = repository.check(". --fix").ok();
    assert_eq!(
        repository.read("db/values.yaml"),
        values.replacen("2048Mi", "2Gi", 1)
    );
    // So Ctrl-C at no moment leaves an edit that would have been taken back.
    let seen = repository.read("seen.log");
    assert!(
        seen.lines().count() > 3 && seen.lines().all(|line| line == "heap: 1024Mi"),
        "{seen}"
    );
    assert!(
        ran.json()["fixed"] == 1 && ran.out.contains("would change something else"),
        "{ran:?}"
    );
}

#[test]
fn traces_through_prefixes_targets_json_patches_and_replicas() {
    let repository = Repository::new(&["kustomize"]);
    let sized = |name: &str, replicas: u32| {
        merged(&deployment(name), json!({"spec": {"replicas": replicas}}))
    };
    let scalers = ["db", "api"].map(|name| hpa(name, name));
    repository.write(
        "app/all.yaml",
        &[
            sized("web", 2),
            sized("db", 4),
            sized("api", 1),
            keeper("a", "1Gi"),
            keeper("b", "1Gi"),
        ],
    );
    repository.write("app/hpa.yaml", &scalers);
    repository.write("app/any.yaml", &[keeper("any", "2048Mi")]);
    let pointer = "/spec/templates/podTemplates/0/spec/containers/0/resources/limits/memory";
    let json_patch = format!(r#"[{{"op":"add","path":"{pointer}","value":0.5}}]"#);
    repository.files.write("app/b.json", &json_patch);
    let patch = |path: &str, name: &str| json!({"path": path, "target": {"kind": "ClickHouseKeeperInstallation", "name": name}});
    repository.kustomization("app", json!({
        "resources": ["all.yaml", "hpa.yaml"], "namePrefix": "webapp-",
        "patches": [patch("any.yaml", "a"), patch("b.json", "b")], "replicas": [{"name": "api", "count": 7}],
    }));
    let mut found = repository.findings(&repository.check(".").ok());
    found.sort();
    let expected = [
        "warning quantity-spelling app/any.yaml memory: 2048Mi",
        &format!("warning quantity-spelling app/b.json {json_patch}"),
        "warning replicas-autoscaled app/all.yaml replicas: 4",
        "warning replicas-autoscaled app/kustomization.yaml - count: 7",
    ];
    assert_eq!(found, expected);
    assert_eq!(repository.check(". --fix").ok().json()["fixed"], 2);
    assert_eq!(
        repository.read("app/b.json"),
        json_patch.replace("0.5", "\"500m\"")
    );
}

#[test]
fn an_application_ignores_replicas_only_in_what_it_deploys() {
    let repository = with_overlays(&["kustomize"]);
    for (path, is_reported) in [("overlays/staging", true), ("overlays/prod", false)] {
        let ignored = json!([{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]);
        let spec = json!({"source": {"path": path}, "ignoreDifferences": ignored});
        repository.write(
            "argo.yaml",
            &[object(
                "argoproj.io/v1alpha1",
                "Application",
                "a",
                json!({"spec": spec}),
            )],
        );
        assert_eq!(
            repository.check(".").out.contains("replicas-autoscaled"),
            is_reported
        );
    }
}

#[test]
fn a_target_that_something_unrendered_may_make_is_only_a_warning() {
    let application = |source: Value| {
        let spec = json!({"source": source, "destination": {"namespace": "shop"}});
        object(
            "argoproj.io/v1alpha1",
            "Application",
            "a",
            json!({"spec": spec}),
        )
    };
    let release = object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "db",
        json!({"spec": {}}),
    );
    for (other, severity) in [
        (release.clone(), "warning"),
        (within_namespace("elsewhere", &release), "error"),
        (application(json!({"chart": "db"})), "warning"),
        (
            application(json!({"path": "in/another/repository"})),
            "warning",
        ),
        (application(json!({"path": "apps/shop"})), "error"),
    ] {
        let repository = Repository::new(&["kustomize"]);
        repository.write("apps/shop/vpa.yaml", &[vpa("db", "db")]);
        repository.kustomization("apps/shop", json!({"resources": ["vpa.yaml"]}));
        repository.write("deploy.yaml", std::slice::from_ref(&other));
        assert_eq!(
            repository.check(".").json()["findings"][0]["severity"],
            severity,
            "{other}"
        );
    }

    let repository = Repository::new(&["helm"]);
    repository.write("vpa.yaml", &[vpa("db", "db")]);
    repository.files.write("db/Chart.yaml", CHART);
    repository.files.write(
        "db/templates/a.yaml",
        "kind: {{ required \"set the kind\" .Values.kind }}\n",
    );
    let report = repository.check(".").ok().json();
    assert_eq!(report["findings"][0]["severity"], "warning");
    let chart = &report["notChecked"][0];
    assert!(
        chart["message"].as_str().unwrap().contains("set the kind"),
        "{chart}"
    );
    assert!(
        chart["fix"]
            .as_str()
            .unwrap()
            .contains("helm template RELEASE ./db -f VALUES | churnguard check -")
    );
}

#[test]
fn fetches_nothing_and_runs_no_plugin_unless_asked() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/web.yaml", server.local_addr().unwrap());
    let repository = Repository::new(&["kustomize"]);
    repository.kustomization("remote/base", json!({"resources": [url]}));
    repository.kustomization("remote/overlay", json!({"resources": ["../base"]}));
    repository.kustomization("inflated", json!({"helmCharts": [{"name": "db"}]}));
    repository.files.write_script(
        "plugin/generate",
        &format!("#!/bin/sh\n: > ran\necho '{}'\n", deployment("web")),
    );
    let function =
        annotations(json!({"config.kubernetes.io/function": "exec: {path: ./generate}"}));
    repository.write(
        "plugin/generator.yaml",
        &[object("example.com/v1", "Generator", "a", function)],
    );
    repository.kustomization("plugin", json!({"generators": ["generator.yaml"]}));

    let report = repository.check(".").ok().json();
    let fixes = report["notChecked"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["fix"].as_str().unwrap());
    assert_eq!(fixes.len(), 3);
    for (fix, flag) in fixes.zip(["--enable-helm", "--enable-exec", "--allow-network"]) {
        assert!(fix.contains(flag), "{report:#}");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err() && !repository.files.root().join("plugin/ran").exists());

    server.set_nonblocking(false).unwrap();
    let serving = std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        write!(client, "HTTP/1.0 200 OK\r\n\r\n{}", deployment("web")).unwrap();
    });
    let asked = "remote plugin --allow-network --kustomize-flag --enable-alpha-plugins --kustomize-flag=--enable-exec";
    assert_eq!(repository.check(asked).ok().json()["objects"], 2);
    serving.join().unwrap();
}

#[test]
fn says_which_program_is_missing_or_which_kustomization_is_broken() {
    let repository = with_overlays(&[]);
    repository.files.write("db/Chart.yaml", CHART);
    let ran = repository.check(".");
    assert!(
        ran.code == 2
            && ran.out.contains("neither kustomize nor kubectl")
            && ran.out.contains("Install Helm"),
        "{ran:?}"
    );

    let repository = with_overlays(&["kustomize"]);
    repository.kustomization("broken", json!({"resources": ["absent.yaml"]}));
    repository.kustomization("cycle/a", json!({"resources": ["../b"]}));
    repository.kustomization("cycle/b", json!({"resources": ["../a"]}));
    let ran = repository.check(".");
    let report = ran.json();
    assert!(ran.code == 2 && report["findings"][0].is_object());
    assert_eq!(report["notChecked"][0]["file"], "broken/kustomization.yaml");
    assert!(
        report["notChecked"][0]["message"]
            .as_str()
            .unwrap()
            .contains("absent.yaml")
    );
    assert!(
        report["notChecked"][1]["message"]
            .as_str()
            .unwrap()
            .contains("cycle")
    );
    repository
        .check(". --exclude broken --exclude cycle/*")
        .ok();
}
