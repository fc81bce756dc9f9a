//! Breakers, against controllers that loop through a real API server.

use std::time::Instant;

use crate::harness::breakers::*;
use crate::harness::install::{Install, registrations};
use crate::harness::storms::*;
use crate::harness::*;

type Edit = fn(&mut Value);

fn ready(status: &str, rest: Value) -> Value {
    json!({"conditions": [merged(&json!({"type": "Ready", "status": status}), rest)]})
}

fn reverse(list: &mut Value) {
    list.as_array_mut().unwrap().reverse();
}

/// One loop for each row of the table in the docs. Returns the objects whose loops must end.
async fn start_each_sort_of_loop(plane: &ControlPlane) -> (Vec<Value>, Vec<Reconciler>) {
    // The chart grants a watch on the groups that there were at its install.
    let gadget = global("example.com/v1", "Gadget", "fight", json!({"spec": {}}));
    plane.add_crds(&[crd(&gadget, json!({}))]).await;
    let mut two_containers = stateful_set("template-order");
    let containers = &mut two_containers["spec"]["template"]["spec"]["containers"];
    let sidecar = json!({"name": "sidecar", "image": "sidecar:1"});
    containers.as_array_mut().unwrap().push(sidecar);
    let objects = vec![
        widget("timestamp"),
        widget("message"),
        widget("transition"),
        deployment("status-order"),
        two_containers,
        gadget,
        widget("removal"),
        object("v1", "ConfigMap", "stripped", json!({})),
    ];
    plane.api.create_all(objects.clone()).await;
    let conditions = json!([{"type": "A", "status": "True"}, {"type": "B", "status": "True"}]);
    let status = json!({"status": {"conditions": conditions}});
    plane
        .api
        .patch_at(&objects[3], "/status", status)
        .await
        .ok();

    let edits: [(usize, &str, u64, Edit); 8] = [
        (1, "operator", 150, |object| {
            let message = format!("request {} failed", now());
            object["status"] = ready(
                "False",
                json!({"message": message, "lastUpdateTime": now()}),
            );
        }),
        (2, "operator", 300, |object| {
            object["status"] = ready("True", json!({"lastTransitionTime": now()}))
        }),
        (3, "operator", 150, |object| {
            reverse(&mut object["status"]["conditions"])
        }),
        (4, "operator", 700, |object| {
            reverse(&mut object["spec"]["template"]["spec"]["containers"])
        }),
        (6, "agent", 150, |object| {
            object["spec"]["extra"] = true.into()
        }),
        (6, "operator", 150, |object| {
            drop(object["spec"].as_object_mut().unwrap().remove("extra"))
        }),
        (7, "agent", 150, |object| {
            object["metadata"]["annotations"]["owner"] = "agent".into()
        }),
        (7, "operator", 150, |object| {
            drop(
                object["metadata"]
                    .as_object_mut()
                    .unwrap()
                    .remove("annotations"),
            )
        }),
    ];
    let mut running = vec![status_storm(plane, &objects[0], 10).await];
    running.extend(spec_fight(plane, &objects[5], 50).await);
    for (index, user, millis, edit) in edits {
        let api = plane.user(user, &format!("{user}-manager"));
        running.push(Reconciler::start(api, &objects[index], millis, edit).await);
    }
    (objects, running)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_sort_of_storm_is_slowed_with_no_config_and_people_can_see_it() {
    let plane = ControlPlane::start().await;
    let mut guard = Install::chart(&plane, "").await.run(&plane).await;
    let operator = plane.user("operator", "operator-manager");
    let counter = plane.api.create(&widget("counter")).await.ok();
    let (objects, running) = start_each_sort_of_loop(&plane).await;
    let started = Instant::now();
    let count = repeat(100, 250, async |turn| {
        let status = json!({"status": {"done": turn, "lastSyncTime": now()}});
        let reply = operator.patch_at(&counter, "/status", status).await;
        assert_eq!(reply.quiet()["status"]["done"], turn);
        reply
    });
    let (stored, ()) = tokio::join!(
        versions_during(&plane.api, &objects, started, 15..25),
        count
    );
    // Noise ends, a learned key is kept, and the rest is paced.
    let expected = [0..=0, 0..=0, 0..=0, 4..=13, 0..=0, 4..=13, 4..=13, 0..=0];
    for (versions, expected) in stored.iter().zip(expected) {
        assert!(expected.contains(versions), "{stored:?}");
    }
    assert_eq!(
        breakers_in(&guard, "open").await,
        [
            "fight",
            "message",
            "removal",
            "status-order",
            "stripped",
            "template-order",
            "timestamp",
            "transition"
        ]
    );
    assert_eq!(guard.logs("opened a breaker").len(), 8);
    let found = guard.logs("found a loop");
    assert!(
        found.iter().all(|line| line["namespace"] != "churnguard"),
        "{found:?}"
    );
    assert!(
        guard
            .logs("action")
            .iter()
            .all(|line| line["rule"] != "breaker")
    );
    assert_eq!(plane.api.events("BreakerOpened").await.len(), 8);
    assert_eq!(guard.metric("breakers", &[r#"state="open""#]).await, 8.0);
    assert!(guard.metric("actions_total", &["breaker", "absorb"]).await >= 4.0);

    let view = plane.churnguard("top -o json").ok().json();
    let fight = find_loop(&view, "fight", "fight").unwrap();
    assert_eq!(fight["actions"], json!(["slow"]));
    let stored_per_minute = fight["storedPerMinute"].as_f64().unwrap();
    assert!((30.0..80.0).contains(&stored_per_minute), "{fight}");
    let text = plane.churnguard("top").ok().out;
    for words in ["Breakers:", "armed for 60m", " sent, "] {
        assert!(text.contains(words), "{words}:\n{text}");
    }
    drop(running);
    let stripped = plane.api.get(&objects[7]).await;
    assert_eq!(stripped["metadata"]["annotations"]["owner"], "agent");
    for object in &objects[..7] {
        assert_eq!(
            plane.api.get(object).await["metadata"]["annotations"],
            Value::Null
        );
    }

    fight_until_paced(&plane, &objects[5])
        .await
        .warned("in a loop with ");
    guard.process.kill();
    assert!(own_webhook(&plane).await.is_some());
    for turn in 0..4 {
        take_turn(&plane, &objects[5], turn).await.quiet();
    }
}

async fn take_turn(plane: &ControlPlane, object: &Value, turn: u64) -> Reply {
    let sides = [
        ["operator", "widget-operator", "registry.example.com/"],
        ["agent", "gitops", "registry.example.com"],
    ];
    let [user, manager, registry] = sides[turn as usize % 2];
    let patch = json!({"spec": {"registry": registry}});
    plane.user(user, manager).patch(object, patch).await
}

async fn fight_until_paced(plane: &ControlPlane, object: &Value) -> Reply {
    let mut ticks = every(100);
    for turn in 0..600 {
        ticks.tick().await;
        let reply = take_turn(plane, object, turn).await;
        if !reply.warnings.is_empty() {
            return reply;
        }
    }
    panic!("no write waited");
}

/// A full list of idle breakers, as an earlier leader left it. The first has had its hour.
fn lease_of_idle_breakers() -> Value {
    let breaker = |number: i64| {
        let minutes = if number == 0 { 61 } else { 30 };
        let then = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
        json!({
            "apiVersion": "example.com/v1", "kind": "Widget", "namespace": "shop", "uid": number.to_string(),
            "name": format!("idle-{number:x<240}"), "pattern": "fight", "fields": ["spec.a"], "writers": ["a"],
            "writesPerMinute": 600.0, "since": then, "lastActive": then, "state": "open",
        })
    };
    let list = Value::from_iter((0..=200).map(breaker)).to_string();
    let metadata = json!({
        "namespace": "churnguard",
        "labels": {"churnguard.dev/role": "breakers"},
        "annotations": {"churnguard.dev/format": "1", "churnguard.dev/breakers": list},
    });
    object(
        "coordination.k8s.io/v1",
        "Lease",
        "churnguard-breakers",
        json!({"metadata": metadata}),
    )
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn breakers_are_bounded_outlive_their_leader_and_go_with_the_registration() {
    let plane = ControlPlane::start().await;
    let install = Install::chart(&plane, "").await;
    plane.api.create(&lease_of_idle_breakers()).await.ok();
    let (mut guards, service) = install.run_several(&plane, 2, &[]).await;
    let mut leader = 0;
    until("one pod leads", async || {
        leader = 1 - leader;
        guards[leader].metric("leader", &[]).await == 1.0
    })
    .await;
    // The breakers' webhook makes connections of its own, and so its writes go to the other pod.
    service.route([&guards[1 - leader]]);
    let many: Vec<Value> = (0..20)
        .map(|number| widget(&format!("many-{number}")))
        .collect();
    let fought = [widget("fight")];
    plane
        .api
        .create_all(many.iter().chain(&fought).cloned())
        .await;
    let mut running = Vec::from(spec_fight(&plane, &fought[0], 50).await);
    for object in &many {
        running.push(status_storm(&plane, object, 300).await);
    }
    for name in many
        .iter()
        .chain(&fought)
        .map(|object| &object["metadata"]["name"])
    {
        until_open(&guards[0], name.as_str().unwrap()).await;
    }
    // The twenty objects share one breaker. The first few may have had their own, and so taken more places.
    until("the other pod has the full list", async || {
        (200..=219).contains(&breakers_in(&guards[1], "open").await.len())
    })
    .await;
    let rules = own_webhook(&plane).await.unwrap();
    let expression = &rules["webhooks"][0]["matchConditions"][0]["expression"];
    // The fight is only paced, so it is not sent to `/mutate`.
    let expression = expression.as_str().unwrap();
    assert_eq!(expression.matches("shop/many-").count(), 20);
    assert!(expression.contains("shop/idle-") && !expression.contains("shop/fight"));
    assert!(guards[leader].logs("opened a breaker").len() <= 6);
    assert!(
        plane
            .churnguard("top")
            .ok()
            .out
            .contains("20 Widget objects")
    );

    let follower = &guards[1 - leader];
    assert!(follower.metric("actions_total", &["absorb"]).await > 0.0);

    let former = guards.remove(leader);
    service.route(&guards);
    let stop = former.stop();
    let objects = [&many[..], &fought[..]].concat();
    let (stored, ()) = tokio::join!(
        versions_during(&plane.api, &objects, Instant::now(), 0..10),
        stop
    );
    // The pod that is left may first have to learn the writers. Unpaced, the fight stores 150.
    assert!(stored.iter().all(|versions| *versions <= 40), "{stored:?}");
    assert_eq!(guards[0].metric("leader", &[]).await, 1.0);
    assert_eq!(guards[0].logs("opened a breaker").len(), 0);
    let opt_out = "-n shop label widget fight churnguard.dev/mode=off";
    plane
        .kubectl(&format!("{opt_out} --dry-run=server"), "")
        .ok();
    fight_until_paced(&plane, &fought[0])
        .await
        .warned("[breaker]");
    assert_eq!(guards[0].logs("closed a breaker").len(), 0);

    plane.kubectl(opt_out, "").ok();
    let closed = guards[0].logged("closed a breaker", 1).await;
    assert_eq!(closed[0]["cause"], "the object is labelled off");
    drop(running);

    let owners = &own_webhook(&plane).await.unwrap()["metadata"]["ownerReferences"];
    assert_eq!(owners.as_array().unwrap().len(), 2);
    let emergency = "delete validatingwebhookconfiguration,mutatingwebhookconfiguration churnguard";
    plane.kubectl(emergency, "").ok();
    until("the breakers' webhook is gone", async || {
        own_webhook(&plane).await.is_none()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dry_run_adds_no_mutating_rule_and_uninstall_removes_one() {
    let plane = ControlPlane::start().await;
    let guard = Guard::register(&plane, "mode: dry-run", &[]).await;
    let objects = [widget("unlisted"), workload_deployment("listed")];
    plane.api.create_all(objects.clone()).await;
    let _running = [
        status_storm(&plane, &objects[0], 100).await,
        status_storm(&plane, &objects[1], 100).await,
    ];
    guard.logged("would open a breaker", 2).await;
    until(
        "the guard says what it would do to each write",
        async || {
            guard
                .metric_so_far(
                    "actions_total",
                    &["WorkloadDeployment", "absorb", "dry-run"],
                )
                .await
                > 3.0
        },
    )
    .await;
    let mutating = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    assert_eq!(plane.api.list(mutating).await.len(), 1);
    assert_eq!(guard.metric("reviews_total", &["patched"]).await, 0.0);
    until("top says so", async || {
        plane.churnguard("top").ok().out.contains("would absorb")
    })
    .await;

    guard.reconfigure("mode: enforce").await;
    until_open(&guard, "unlisted").await;
    until_open(&guard, "listed").await;
    let workload = plane.api.create(&deployment("scale")).await.ok();
    let scalers = [
        (plane.user("operator", "scaler"), "/scale"),
        (plane.user("agent", "gitops"), "/scale"),
    ];
    fight_over_scale_spares_kubectl(&plane, &workload, scalers).await;
    // Killed, so that only the command can have removed it.
    drop(guard);
    plane.churnguard("uninstall").ok();
    assert_eq!(registrations(&plane).await, [] as [Value; 0]);
}

async fn fight_over_scale_spares_kubectl(
    plane: &ControlPlane,
    workload: &Value,
    scalers: [(Api, &str); 2],
) {
    let mut turn = 0;
    until("a write to scale waits", async || {
        turn += 1;
        let (api, url) = &scalers[turn % 2];
        let replicas = json!({"spec": {"replicas": 2 + turn % 2}});
        let reply = api.patch_at(workload, url, replicas).await;
        reply.ok();
        reply.warnings.concat().contains("made the write wait")
    })
    .await;
    for replicas in [2, 3, 2, 3, 2, 3, 2, 3] {
        let scale = format!("-n shop scale deployment scale --replicas {replicas}");
        assert_eq!(plane.kubectl(&scale, "").ok().err, "");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_validating_only_install_slows_status_and_scale_and_patches_nothing() {
    let plane = ControlPlane::start().await;
    let guard = Install::chart(&plane, "validatingOnly: true")
        .await
        .run(&plane)
        .await;
    let objects = [
        workload_deployment("status"),
        deployment("scale"),
        widget("unlisted"),
    ];
    plane.api.create_all(objects.clone()).await;
    let _running = [
        status_storm(&plane, &objects[0], 100).await,
        status_storm(&plane, &objects[2], 100).await,
    ];
    let scalers = [
        (plane.user("operator", ""), "/scale?fieldManager=scaler"),
        (plane.user("agent", ""), "/scale?fieldManager=gitops"),
    ];
    fight_over_scale_spares_kubectl(&plane, &objects[1], scalers).await;
    until_open(&guard, "status").await;
    until_open(&guard, "scale").await;
    until_open(&guard, "unlisted").await;
    assert_eq!(
        guard.metric_if_any("actions_total", &["absorb"]).await,
        None
    );
    let mutating = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    assert_eq!(plane.api.list(mutating).await, [] as [Value; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_watching_off_a_configured_kind_still_gets_a_breaker() {
    let plane = ControlPlane::start().await;
    let values =
        "config: {watch: {enabled: false}, resources: [{group: example.com, kind: Widget}]}";
    let guard = Install::chart(&plane, values).await.run(&plane).await;
    let listed = plane.api.create(&widget("listed")).await.ok();
    let _fight = spec_fight(&plane, &listed, 50).await;
    until_open(&guard, "listed").await;
    assert_eq!(guard.status().await["watching"], Value::Null);
}
