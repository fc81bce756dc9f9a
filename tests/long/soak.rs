use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use crate::harness::install::Install;
use crate::harness::process::Process;
use crate::harness::*;

const LENGTH: Duration = Duration::from_secs(24 * 60);
/// By now the passing objects have filled the detector's tables, and the API server has restarted.
const SETTLED_AT_MINUTE: usize = 14;
/// Older VPAs are deleted, since a cluster that grows takes memory that grows.
const RACES_KEPT: usize = 60;
const RIVALS: usize = 5;
const WORKLOADS: usize = 20;

/// Returns the number of turns.
async fn repeat(started: Instant, millis: u64, mut step: impl AsyncFnMut(usize)) -> usize {
    let (mut ticks, mut turns) = (every(millis), 0);
    while ticks.tick().await.into_std() < started + LENGTH {
        step(turns).await;
        turns += 1;
    }
    turns
}

fn workload(number: usize) -> Value {
    merged(
        &deployment(&format!("web-{}", number % WORKLOADS)),
        json!({"spec": {"replicas": 0}}),
    )
}

/// In MiB. The program's own pages are left out, since they come in as each part first runs.
fn heap(process: &Process) -> f64 {
    (process.mebibytes("RssAnon") * 10.0).round() / 10.0
}

/// Returns how many there were.
async fn delete_vpas_of_race(api: &Api, race: usize) -> usize {
    let mut found = 0;
    for rival in 0..RIVALS {
        let rival = vpa(&format!("target-{race}-{rival}"), "");
        until("the VPA is gone", async || {
            let code = api.delete(&rival).await.code;
            found += usize::from(code == 200);
            [200, 404].contains(&code)
        })
        .await;
    }
    found
}

/// A healthy object with a name of its own, which takes a place in each table that remembers writes.
async fn pass_through(api: &Api, turn: usize) {
    let object = workload_deployment(&format!("passing-{turn}"));
    let fields: Value = (0..20).map(|key| (format!("key-{key}"), "a")).collect();
    api.create(&object).await;
    api.patch(&object, labels(fields)).await;
    api.delete(&object).await;
}

/// A status storm and a spec fight on a kind that is not configured, on new objects every two
/// minutes. Returns how many versions they would store with no breaker, and how many they have.
async fn storms_on_widgets(started: Instant, [operator, gitops]: [Api; 2]) -> (usize, usize) {
    const MILLIS_PER_TURN: u64 = 200;
    let mut versions = HashSet::new();
    let mut last_round = None;
    repeat(started, MILLIS_PER_TURN, async |_| {
        let round = started.elapsed().as_secs() / 120;
        let pair = |round: u64| ["storm", "fight"].map(|name| widget(&format!("{name}-{round}")));
        if last_round.replace(round) != Some(round) {
            for former in pair(round.saturating_sub(1)) {
                gitops.delete(&former).await;
            }
            for next in pair(round) {
                until("the widget is there", async || {
                    [201, 409].contains(&gitops.create(&next).await.code)
                })
                .await;
            }
        }
        let [storm, fight] = pair(round);
        let status = json!({"status": {"lastSyncTime": storms::now()}});
        let registry = |registry| json!({"spec": {"registry": registry}});
        let replies = [
            operator.patch_at(&storm, "/status", status).await,
            operator.patch(&fight, registry("a/")).await,
            gitops.patch(&fight, registry("a")).await,
        ];
        let accepted = replies.iter().filter(|reply| reply.code == 200);
        versions.extend(accepted.map(|reply| api::version(&reply.body()).to_owned()));
    })
    .await;
    let turns = started.elapsed().as_millis() / u128::from(MILLIS_PER_TURN);
    (3 * turns as usize, versions.len())
}

/// Every incident at once, with replicas killed at random and the API server restarted half way.
/// One replica and a `churnguard watch` are never killed, so that their memory shows the whole run.
#[tokio::test]
async fn every_incident_at_once_loses_nothing_and_memory_levels_off() {
    let mut plane = ControlPlane::start().await.with_controllers().await;
    plane.add_crds(&[crd(&project(""), json!({}))]).await;
    let mut config = yaml_documents(
        &incidents::reclaiming_config(&plane.kubeconfig("churnguard"), "2s").replace("200ms", "2s"),
    )
    .remove(0);
    config["rollouts"] = json!({"minInterval": "2s", "maxInterval": "30s", "rate": 2, "burst": 10});
    config["resources"]
        .as_array_mut()
        .unwrap()
        .push(json!({"group": "autoscaling.k8s.io", "kind": "VerticalPodAutoscaler", "failurePolicy": "Fail"}));
    let install = Install::chart(&plane, &json!({"config": config}).to_string()).await;
    // It starts alone, so that it is the leader, which watches every kind and keeps the breakers.
    let (mut guards, service) = install.run_several(&plane, 1, &[]).await;
    let survivor = guards.remove(0);
    for _ in 0..2 {
        guards.push(install.launch(None, &[], &[]).ready().await);
    }
    service.route(guards.iter().chain([&survivor]));
    let api = plane.api.clone();
    let writers = [
        plane.user("operator", "widget-operator"),
        plane.user("agent", "gitops"),
    ];
    let mut watch = RunningWatch::start(&plane, "--output json").await;
    api.create_all((0..WORKLOADS).map(workload).chain([
        keeper("k", "2Gi"),
        workload_deployment("idle"),
        project("acme"),
    ]))
    .await;
    api.create(&instance("healthy", "acme")).await.ok();

    let (last_hashes, races_won, memory) = (
        RefCell::new([0; WORKLOADS]),
        Cell::new(0),
        RefCell::new(Vec::new()),
    );
    let started = Instant::now();
    let ((unslowed, stored), hashes, races, passed, kills, ..) = tokio::join!(
        storms_on_widgets(started, writers),
        repeat(started, 100, async |turn| {
            until("the write is acknowledged", async || {
                api.patch(&workload(turn), hash(turn)).await.code == 200
            })
            .await;
            last_hashes.borrow_mut()[turn % WORKLOADS] = turn;
        }),
        repeat(started, 1_000, async |turn| {
            let replies =
                incidents::race_for_a_target(&api, &format!("target-{turn}"), RIVALS).await;
            if let Some(earlier) = turn.checked_sub(RACES_KEPT) {
                assert!(
                    delete_vpas_of_race(&api, earlier).await <= 1,
                    "race {earlier}"
                );
            }
            races_won
                .set(races_won.get() + usize::from(replies.iter().any(|reply| reply.code == 201)));
        }),
        repeat(started, 50, async |turn| pass_through(&api, turn).await),
        repeat(started, 20_000, async |turn| {
            let dice = BuildHasherDefault::<DefaultHasher>::default().hash_one(turn);
            tokio::time::sleep(Duration::from_millis(dice % 10_000)).await;
            drop(guards.remove((dice >> 32) as usize % guards.len()));
            service.route(guards.iter().chain([&survivor]));
            guards.push(install.launch(None, &[], &[]).ready().await);
            service.route(guards.iter().chain([&survivor]));
        }),
        repeat(started, 100, async |turn| {
            api.patch(
                &workload_deployment("idle"),
                annotations(if turn % 2 == 0 {
                    json!({DATUM_KEY: "v"})
                } else {
                    Value::Null
                }),
            )
            .await;
            api.patch(&keeper("k", ""), keeper("k", "2048Mi")).await;
        }),
        repeat(started, 2_000, async |turn| {
            let name = format!("p{turn}");
            api.create(&project(&name)).await;
            api.create(&instance(&name, &name)).await;
            until("the project is deleted", async || {
                [200, 404].contains(&api.delete(&project(&name)).await.code)
            })
            .await;
        }),
        repeat(started, 60_000, async |_| memory
            .borrow_mut()
            .push([&survivor.process, &watch.process].map(heap))),
        async {
            tokio::time::sleep(LENGTH / 2).await;
            plane.restart_apiserver(&[]).await;
        },
    );

    let last_hashes = last_hashes.into_inner();
    for (number, last) in last_hashes.iter().enumerate() {
        until("the last hash lands", async || {
            hash_of(&api.get(&workload(number)).await) == &json!(last.to_string())
        })
        .await;
    }
    until("only the healthy copy is left", async || {
        api.list("/apis/compute.datumapis.com/v1alpha/instances")
            .await
            .len()
            == 1
    })
    .await;
    assert!(api.exists(&instance("healthy", "")).await);
    let scan = plane.churnguard("scan -o json").json();
    let mut memory = memory.into_inner();
    memory.push([&survivor.process, &watch.process].map(heap));
    let (_, watched) = watch.result().await;
    println!("Loops on widgets stored {stored} versions, and would have stored {unslowed}");
    println!(
        "{hashes} hashes, {races} races of which {} had a winner, {passed} passing objects, {kills} kills",
        races_won.get()
    );
    println!(
        "{} VPAs on {} targets; MiB of the survivor and of watch, by minute: {memory:?}",
        scan["vpas"], scan["uniqueTargets"]
    );
    // A race has no winner only while the API server or a pod is down.
    assert!(races_won.get() * 10 >= races * 9);
    assert!(scan["vpas"].as_u64().unwrap() * 10 >= RACES_KEPT as u64 * 9);
    assert_eq!(scan["vpas"], scan["uniqueTargets"]);
    assert!(stored * 3 < unslowed);
    // It was named after the API server's restart.
    assert!(
        find_loop(&watched, "fight-10", "fight").is_some(),
        "{watched}"
    );
    for (last, settled) in memory[memory.len() - 1]
        .iter()
        .zip(memory[SETTLED_AT_MINUTE])
    {
        assert!(*last <= settled + 1.5);
    }
}
