//! The leader's watches, with the chart's own permissions.

use crate::harness::install::{Install, account};
use crate::harness::*;

fn may(plane: &ControlPlane, request: &str) -> bool {
    let kubeconfig = account(plane, "churnguard");
    let ran = plane.kubectl(
        &format!("--kubeconfig {kubeconfig} auth can-i -A {request}"),
        "",
    );
    assert!(["yes", "no"].contains(&ran.out.trim()), "{ran:?}");
    ran.out.trim() == "yes"
}

fn top(plane: &ControlPlane, args: &str) -> Value {
    plane
        .churnguard(format!("top -o json {args}").trim())
        .ok()
        .json()
}

#[tokio::test]
async fn the_chart_may_read_everything_but_secrets_unless_asked() {
    let plane = ControlPlane::start().await;
    let requests = [
        "watch widgets",
        "list nodes",
        "list secrets",
        "get widgets",
        "get nodes --subresource proxy",
    ];
    for (values, expected) in [
        ("", [true, true, false, false, false]),
        (
            "watch: {allResources: true}",
            [true, true, true, false, false],
        ),
        ("config: {watch: {enabled: false}}", [false; 5]),
    ] {
        Install::chart(&plane, values).await;
        assert_eq!(
            requests.map(|request| may(&plane, request)),
            expected,
            "{values}"
        );
    }
}

#[tokio::test]
async fn top_names_loops_on_unlisted_kinds_once_and_says_what_it_sees() {
    let plane = ControlPlane::start().await;
    let config = "config: {breakers: {action: report}, watch: {exclude: [pods]}, resources: [{group: admissionregistration.k8s.io, kind: MutatingWebhookConfiguration}]}";
    let (guards, _service) = Install::chart(&plane, config)
        .await
        .run_several(&plane, 2, &[])
        .await;
    // The API server tracks no managers on an object that was created with no field.
    let data = json!({"data": {"ca": ""}});
    let maps: Vec<_> = (0..6)
        .map(|number| object("v1", "ConfigMap", &format!("ca-{number}"), data.clone()))
        .collect();
    plane
        .api
        .create_all(maps.iter().cloned().chain([deployment("scaled")]))
        .await;
    let stale = plane.api.create(&deployment("stale")).await.ok();
    plane
        .api
        .patch(&stale, labels(json!({"a": "b"})))
        .await
        .ok();

    let operator = plane.user("operator", "mesh-a");
    let agent = plane.user("agent", "mesh-b");
    let writer = |turn: u64| [&operator, &agent][turn as usize % 2];
    let traffic = repeat(400, 250, async |turn| {
        let ca = json!({"data": {"ca": (turn % 2).to_string()}});
        futures::future::join_all(maps.iter().map(|map| writer(turn).patch(map, ca.clone()))).await;
        let run = object(
            "v1",
            "ConfigMap",
            "",
            json!({"metadata": {"generateName": "run-"}}),
        );
        operator.create(&run).await.ok();
        operator.put(&stale).await;
        let replicas = json!({"spec": {"replicas": 2 + turn % 2}});
        writer(turn).patch(&deployment("scaled"), replicas).await
    });
    let told = || {
        guards
            .iter()
            .flat_map(|guard| guard.logs("found a loop"))
            .collect::<Vec<_>>()
    };
    let all_are_named = until("each loop has its users, and is logged", async || {
        let view = plane.churnguard_aside("top -o json", "").await.ok().json();
        let loops = view["loops"].as_array().unwrap();
        let has_its_user = |found: &Value| found["writers"].to_string().contains("operator");
        let is_logged = |line: &Value| line["objects"].as_u64() >= Some(5);
        loops.len() == 9 && loops.iter().all(has_its_user) && told().iter().any(is_logged)
    });
    tokio::select! { () = traffic => panic!("the traffic ran out"), () = all_are_named => {} }

    let mut storms = 0.0;
    for guard in &guards {
        let labels = [
            r#"kind="ConfigMap""#,
            r#"namespace="shop""#,
            r#"writers="several""#,
        ];
        storms += guard.metric_so_far("active_loops", &labels).await;
        assert_eq!(guard.metric("unwatched_resources", &[]).await, 0.0);
    }
    assert_eq!(storms, 6.0);

    let view = top(&plane, "-A");
    let scaled = find_loop(&view, "scaled", "fight").unwrap();
    assert_eq!(
        scaled["writers"],
        json!(["agent (mesh-b)", "operator (mesh-a)"])
    );
    assert!(
        scaled["writesPerMinute"].as_f64().unwrap() < 300.0,
        "{scaled}"
    );
    assert_eq!(find_loop(&view, "ca-3", "fight").unwrap()["objects"], 6);
    assert_eq!(
        find_loop(&view, "stale", "conflict").unwrap()["writers"],
        json!(["operator"])
    );
    assert_eq!(view["loops"].as_array().unwrap().len(), 9, "{view}");
    for (filter, loops) in [
        ("--kind deployments", 2),
        ("--writer agent", 7),
        ("--kind Widget", 0),
    ] {
        assert_eq!(
            top(&plane, filter)["loops"].as_array().unwrap().len(),
            loops,
            "{filter}"
        );
    }
    let text = plane.churnguard("top").ok().out;
    for words in [
        "6 ConfigMap objects",
        "resources in all namespaces since",
        "Reviewing Deployment",
        "Not watched (no permission to list and watch): secrets",
        "`watch.exclude`): pods",
        "never sends that kind to a webhook",
    ] {
        assert!(text.contains(words), "{words}:\n{text}");
    }
    assert_eq!(text.matches("warning").count(), 1, "{text}");

    let emergency = "delete validatingwebhookconfiguration,mutatingwebhookconfiguration churnguard";
    plane.kubectl(emergency, "").ok();
    until("top warns", async || {
        plane
            .churnguard("top")
            .ok()
            .out
            .contains("the registration is missing")
    })
    .await;
}

#[tokio::test]
async fn two_pods_add_up_a_no_op_loop_that_neither_sees_often_enough() {
    let plane = ControlPlane::start().await;
    let config = "{watch: {enabled: false}, loops: {maxGap: 1s, noOpWrites: 10, minDuration: 2s}}";
    let kubeconfig = plane.kubeconfig("churnguard");
    let args = ["--kubeconfig", &kubeconfig];
    let guards = [
        Guard::start(config, &args).await,
        Guard::start(config, &args).await,
    ];
    let web = plane.api.create(&deployment("web")).await.ok();
    let from_a_pod = json!({"request": {"userInfo": {"extra": {"authentication.kubernetes.io/pod-name": ["tuner-x"]}}}});
    let no_op = merged(&review(&web, &web), from_a_pod).to_string();
    // This API server keeps one connection, so the test spreads the calls as newer ones do.
    let traffic = repeat(100, 700, async |turn| {
        let mut caller = guards[turn as usize % 2]
            .caller(https::Protocol::Http1)
            .await;
        caller.post("/validate", no_op.clone()).await
    });
    let is_summed = until("the leader has the sum", async || {
        let view = plane.churnguard_aside("top -o json", "").await;
        view.code == 0 && find_loop(&view.json(), "web", "no-op").is_some()
    });
    tokio::select! { () = traffic => panic!("the traffic ran out"), () = is_summed => {} }
    let found = find_loop(&top(&plane, ""), "web", "no-op").unwrap();
    assert_eq!(found["pods"], json!(["tuner-x"]));
    assert!(
        plane
            .churnguard("top")
            .ok()
            .out
            .contains("no pod here watches every kind")
    );
}
