use std::time::Duration;

use futures::future::join_all;

use crate::harness::install::Install;
use crate::harness::*;

const WIDGETS: &str = "resources: [{group: example.com, kind: Widget}]";

fn replicas(count: u64) -> Value {
    json!({"spec": {"replicas": count}})
}

#[tokio::test]
async fn each_pattern_is_reported_with_its_writers_until_it_ends() {
    let plane = ControlPlane::start().await;
    let config = format!("{WIDGETS}\nbreakers: {{action: report}}");
    let guard = Guard::register(&plane, &config, &[]).await;
    plane
        .api
        .create_all([
            deployment("scaled"),
            widget("hot"),
            widget("idle"),
            widget("leaky"),
        ])
        .await;
    let (argo, operator) = (
        plane.user("person", "argocd"),
        plane.user("operator", "operator"),
    );
    let traffic = async {
        tokio::join!(
            repeat(500, 200, async |_| {
                operator
                    .patch_at(&deployment("scaled"), "/scale", replicas(2))
                    .await
                    .quiet();
                argo.patch(&deployment("scaled"), replicas(1)).await
            }),
            repeat(100, 1000, async |turn| operator
                .patch_at(
                    &widget("hot"),
                    "/status",
                    json!({"status": {"lastSeen": format!("secret-{turn}")}})
                )
                .await),
            repeat(999, 100, async |_| operator
                .update(&widget("idle"), |_| {})
                .await),
            repeat(500, 200, async |_| {
                operator.create(&widget("pruned")).await.quiet();
                argo.delete(&widget("pruned")).await
            }),
            repeat(500, 200, async |turn| operator
                .patch(
                    &widget("leaky"),
                    json!({"spec": {"secret": (turn % 2 == 0).then_some(turn)}})
                )
                .await),
        )
    };
    let observe = async {
        let fast = [
            ("scaled", "fight"),
            ("idle", "no-op"),
            ("pruned", "recreate"),
            ("leaky", "fight"),
        ];
        within(
            Duration::from_secs(10),
            "the fast loops are reported",
            async || {
                let status = guard.status().await;
                fast.iter()
                    .all(|(name, pattern)| find_loop(&status, name, pattern).is_some())
            },
        )
        .await;
        until("the hot writer is reported", async || {
            find_loop(&guard.status().await, "hot", "hot-writer").is_some()
        })
        .await;
        guard.status().await
    };
    let status =
        tokio::select! { _ = traffic => panic!("the traffic ran out"), status = observe => status };

    let fight = find_loop(&status, "scaled", "fight").unwrap();
    assert_eq!(
        (&fight["kind"], &fight["namespace"], &fight["fields"]),
        (
            &json!("Deployment"),
            &json!("shop"),
            &json!(["spec.replicas"])
        )
    );
    assert!(
        ["person (argocd)", "\"operator"]
            .iter()
            .all(|writer| fight["writers"].to_string().contains(writer)),
        "{fight}"
    );
    assert!(fight["writesPerMinute"].as_f64().unwrap() > 100.0);
    assert_eq!(
        find_loop(&status, "hot", "hot-writer").unwrap()["fields"],
        json!(["status.lastSeen"])
    );
    assert!(
        !status.to_string().contains("secret-") && status["loops"].as_array().unwrap().len() == 5,
        "{status}"
    );
    assert!(guard.metric_so_far("noop_writes_total", &["shop"]).await >= 35.0);

    until("the reports end", async || {
        guard.metric("active_loops", &[]).await == 0.0
    })
    .await;
    assert_eq!(plane.api.events("LoopDetected").await.len(), 5);
}

#[tokio::test]
async fn healthy_traffic_and_writes_that_are_never_stored_report_nothing() {
    let plane = ControlPlane::start().await.with_controllers().await;
    let (api, web) = (
        &plane.api,
        merged(
            &deployment("web"),
            json!({"spec": {"replicas": 50, "strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}}),
        ),
    );
    let guard = Guard::register(&plane, WIDGETS, &[]).await;
    api.create_all([
        web.clone(),
        deployment("scaled"),
        widget("beat"),
        widget("started"),
        widget("busy"),
        widget("existing"),
    ])
    .await;
    let stale = api.get(&widget("existing")).await;
    api.patch(&stale, replicas(2)).await.ok();

    let roll_out = async || incidents::roll_out(api, &web, Duration::from_secs(180)).await;
    let rollout = async {
        roll_out().await;
        api.update(&web, |workload| {
            container(workload)["image"] = "app:2".into()
        })
        .await
        .quiet();
        roll_out().await;
    };
    let _ = tokio::join!(
        rollout,
        repeat(40, 500, async |turn| api
            .patch_at(
                &deployment("scaled"),
                "/scale",
                replicas([2, 3, 5, 3][turn as usize % 4])
            )
            .await),
        repeat(4, 10_000, async |turn| api
            .patch_at(
                &widget("beat"),
                "/status",
                json!({"status": {"lastSeen": turn}})
            )
            .await),
        // A burst at start-up is short, however slow the machine is.
        tokio::time::timeout(
            Duration::from_secs(3),
            repeat(30, 50, async |turn| api
                .patch_at(
                    &widget("started"),
                    "/status",
                    json!({"status": {"step": turn, "ready": turn % 2}})
                )
                .await)
        ),
        // A slow machine spreads them out, so they are fewer than make a storm. Their retries are more.
        join_all((0..8).map(async |number| {
            api.patch(
                &widget("busy"),
                labels(json!({format!("key-{number}"): "v"})),
            )
            .await
            .quiet()
        })),
        repeat(80, 200, async |turn| {
            // Fewer stale writes than make a conflict loop.
            if turn < 30 {
                assert_eq!(api.put(&merged(&stale, replicas(turn % 2))).await.code, 409);
            }
            assert_eq!(api.create(&widget("existing")).await.code, 409);
            api.patch_at(&stale, "?dryRun=All", replicas(turn % 2))
                .await
        }),
    );
    assert_eq!(guard.logs("found a loop"), [Value::Null; 0]);
    assert!(guard.metric("reviews_total", &["validate"]).await > 100.0);
}

#[tokio::test]
async fn top_merges_every_replica_through_the_api_server() {
    let plane = ControlPlane::start().await;
    let values = format!("config: {{{WIDGETS}, rollouts: {{minInterval: 1h, maxInterval: 1h}}}}");
    let (guards, _service) = Install::chart(&plane, &values)
        .await
        .run_several(&plane, 2, &[])
        .await;
    crate::harness::incidents::holding(&plane, "held").await;
    plane
        .api
        .create(&merged(
            &namespace("staging"),
            labels(json!({"churnguard.dev/mode": "dry-run"})),
        ))
        .await
        .ok();
    let object = plane
        .api
        .create(&within_namespace("staging", &workload_deployment("idle")))
        .await
        .ok();
    let _fight = incidents::fight(&plane, &object, DATUM_KEY, ["adder", "stripper"]).await;

    let mut view = Value::Null;
    until("top shows the fight", async || {
        view = plane.churnguard("top --output json").ok().json();
        find_loop(&view, "idle", "fight")
            .is_some_and(|found| found["actions"].to_string().contains("would restore"))
            && view["held"][0]["name"] == "held"
    })
    .await;
    assert_eq!(
        (&view["replicas"], view["held"].as_array().unwrap().len()),
        (&json!(2), 1)
    );
    let table = plane.churnguard("top").ok().out;
    for words in [
        "WorkloadDeployment staging/idle",
        DATUM_KEY,
        "agent (adder)",
        "Likely fix for a fight",
        "Deployment shop/held",
        "protected-key",
    ] {
        assert!(table.contains(words), "{words}:\n{table}");
    }
    assert!(!table.contains("configmap/settings"));
    assert!(
        plane
            .churnguard("top -n shop")
            .ok()
            .out
            .starts_with("No loops.")
    );
    assert_eq!(
        plane
            .churnguard(&format!("top --url http://{} -o json", guards[0].admin))
            .ok()
            .json()["replicas"],
        1
    );

    let mut command = plane.aim(guard::command());
    let watch = process::Process::start(
        command.args(["top", "--watch", "-o", "json"]),
        plane.scratch.path("watch").into(),
    );
    until("it refreshes", async || watch.log().lines().count() >= 2).await;
}
