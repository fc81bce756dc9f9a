//! Each `block` command that `watch` prints ends its loop as printed, with no terminal.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::harness::storms::*;
use crate::harness::*;

type Patch = fn(u64) -> Value;

fn is_even(turn: u64) -> bool {
    turn.is_multiple_of(2)
}

fn rotated(turn: u64, mut items: Vec<Value>) -> Value {
    let length = items.len();
    items.rotate_left(turn as usize % length);
    items.into()
}

/// Objects that one writer keeps changing.
fn hot_writers() -> Vec<(Value, Patch)> {
    vec![
        (
            widget("transition"),
            |_| json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}]}}),
        ),
        (
            widget("shuffled"),
            |turn| json!({"status": {"peers": rotated(turn, vec!["a".into(), "b".into(), "c".into()])}}),
        ),
        (
            widget("message"),
            |_| json!({"status": {"message": format!("synced at {}", jiff::Timestamp::now())}}),
        ),
        (
            widget("each-second"),
            |_| json!({"status": {"refreshTime": format!("{:.0}", jiff::Timestamp::now())}}),
        ),
        (
            widget("appended"),
            |turn| json!({"status": {"history": Vec::from_iter((0..=turn).map(|number| json!({"try": number})))}}),
        ),
        (
            widget("renamed"),
            |turn| json!({"spec": {"resourceRefs": [{"name": format!("b-{:x}", turn * 7919)}]}}),
        ),
        (
            deployment("restarted"),
            |_| json!({"spec": {"template": annotations(json!({"example.com/at": now()}))}}),
        ),
        (
            object("v1", "Secret", "salted", json!({})),
            |turn| json!({"stringData": {"hash": format!("{:08x}", turn * 7919)}}),
        ),
    ]
}

/// Objects that two writers patch in turn.
fn fights() -> Vec<(Value, Patch)> {
    let node = global("v1", "Node", "node-a", labels(json!({"zone": "a"})));
    let policy = object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "peers",
        json!({"spec": {"podSelector": {}}}),
    );
    vec![
        (
            widget("slash"),
            |turn| json!({"spec": {"registry": if is_even(turn) { "example.com/" } else { "example.com" }}}),
        ),
        (
            widget("quantity"),
            |turn| json!({"spec": {"cpu": if is_even(turn) { "2000m" } else { "2" }}}),
        ),
        (
            widget("finalizer"),
            |turn| json!({"metadata": {"finalizers": is_even(turn).then_some(["example.com/a"])}}),
        ),
        (
            widget("dated"),
            |turn| json!({"spec": {"note": if is_even(turn) { format!("set at {}", jiff::Timestamp::now()) } else { "none".to_owned() }}}),
        ),
        (node, |turn| {
            labels(json!({"gpu": is_even(turn).then_some("yes")}))
        }),
        (policy, |turn| {
            let peer =
                json!({"podSelector": {}, "namespaceSelector": is_even(turn).then(|| json!({}))});
            json!({"spec": {"ingress": [{"from": [peer]}]}})
        }),
        (stateful_set("sidecars"), |turn| {
            let containers = ["app", "proxy"].map(|name| json!({"name": name, "image": "app:1"}));
            json!({"spec": {"template": {"spec": {"containers": rotated(turn, containers.into())}}}})
        }),
        (
            object(
                "v1",
                "Secret",
                "contested",
                json!({"stringData": {"a": "b"}}),
            ),
            |turn| json!({"stringData": {"key": (turn % 2).to_string()}}),
        ),
    ]
}

/// How many objects, floods and kinds `start_loops` makes loop.
const LOOPS: usize = 20;

struct RunningLoop {
    /// A flood is named by its prefix and `*`.
    object: Value,
    writing: AbortOnDropHandle<()>,
}

async fn start_loops(plane: &ControlPlane) -> Vec<RunningLoop> {
    let operator = plane.user("operator", "operator");
    let sides = [plane.user("agent", "-agent"), operator.clone()];
    let mut running = Vec::new();
    for (writers, cases) in [(&sides[1..], hot_writers()), (&sides[..], fights())] {
        for (object, patch) in cases {
            plane.api.create(&object).await.ok();
            let writing = keep_patching(writers, &object, 250, patch);
            running.push(RunningLoop { object, writing });
        }
    }
    for number in 0..5 {
        let object = config_map(&format!("mesh-{number}"));
        plane.api.create(&object).await.ok();
        let patch = |turn: u64| json!({"data": {"root": (turn % 2).to_string()}});
        let writing = keep_patching(&sides, &object, 500, patch);
        running.push(RunningLoop { object, writing });
    }

    let owner = plane.api.create(&widget("owner")).await.ok();
    let flood = keep_creating(operator.clone(), move |turn| {
        owned_by(&owner, &config_map(&format!("run-{turn}")))
    });
    running.push(RunningLoop {
        object: config_map("run-*"),
        writing: flood,
    });
    let recreator = operator.clone();
    let recreating = keep_writing(300, move |_| {
        let api = recreator.clone();
        Box::pin(async move {
            api.delete(&widget("pruned")).await;
            api.create(&widget("pruned")).await;
        })
    });
    running.push(RunningLoop {
        object: widget("pruned"),
        writing: recreating,
    });
    let applied = merged(&widget("applied"), annotations(json!({})));
    let applying = keep_writing(200, move |_| {
        let (api, applied) = (operator.clone(), applied.clone());
        Box::pin(async move { drop(api.apply(&applied, "applier").await) })
    });
    running.push(RunningLoop {
        object: widget("applied"),
        writing: applying,
    });
    running
}

/// By what they block. A fight has one for each side.
fn commands_in(printed: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut commands: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for line in printed.lines().map(str::trim) {
        if let Some(args) = line.strip_prefix("churnguard block ") {
            commands
                .entry(args.split(' ').next().unwrap())
                .or_default()
                .push(line);
        }
    }
    commands
}

/// Returns what had a command. `watch` goes on for the time of `sampling` once it has every loop.
async fn run_each_printed_command(plane: &ControlPlane, sampling: Duration) -> Vec<String> {
    let loops = start_loops(plane).await;
    // One report has room for only so many commands.
    let kinds = ["widgets", "nodes deploy sts netpol cm secrets"];
    let reports = futures::future::join_all(kinds.map(async |kinds| {
        let mut watch = RunningWatch::start(plane, kinds).await;
        let expected = if kinds == "widgets" { 12 } else { LOOPS - 12 };
        within(Duration::from_secs(120), "each loop is found", async || {
            watch.loops_found() >= expected
        })
        .await;
        tokio::time::sleep(sampling).await;
        watch.interrupt().await.1
    }))
    .await
    .concat();

    let commands = commands_in(&reports);
    let run_alternatives = async |(blocked, alternatives): (&&str, &Vec<&str>)| {
        // Only the ConfigMaps of the mesh are blocked as a whole kind.
        let named = blocked.trim_matches('\'').split_once('/');
        let name = named.map_or("mesh-0", |(_, name)| name);
        let is_named = |running: &&RunningLoop| running.object["metadata"]["name"] == name;
        let RunningLoop { object, writing } = loops.iter().find(is_named).unwrap();
        for (position, command) in alternatives.iter().enumerate() {
            if position > 0 {
                let versions = plane.api.watch(&plane.api.get(object).await).await;
                let two_more = timeout(Duration::from_secs(60), versions.take(2).count()).await;
                assert_eq!(two_more, Ok(2), "{name} loops again after `unblock`");
            }
            let ran = plane.shell(command).await;
            assert!(
                ran.code == 0 && ran.out.contains("has ended"),
                "{command}: {ran:?}"
            );
            plane.shell(ran.printed_after("To undo it: ")).await.ok();
        }
        // A loop that has served its purpose would only take CPU from the others.
        writing.abort();
    };
    futures::stream::iter(&commands)
        .for_each_concurrent(8, run_alternatives)
        .await;
    commands.into_keys().map(str::to_owned).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_sampled_users() {
    let plane = ControlPlane::start().await;
    let blocked = run_each_printed_command(&plane, Duration::from_secs(5)).await;
    assert!(blocked.len() >= LOOPS - 3, "{blocked:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_no_users() {
    let mut plane = ControlPlane::start().await;
    plane
        .restart_apiserver(&["--enable-priority-and-fairness=false".to_owned()])
        .await;
    let mut blocked = run_each_printed_command(&plane, Duration::ZERO).await;
    // Until a loop is known to have more than three objects, each gets a command.
    blocked.retain(|object| !object.contains("mesh-"));
    // A fight over a Secret, a whole kind, and writes that change no field can only be blocked by user.
    assert_eq!(blocked.len(), LOOPS - 3, "{blocked:?}");
}
