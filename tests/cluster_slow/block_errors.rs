//! When `churnguard block` cannot or must not act, it says why and leaves nothing behind.

use futures::future::join_all;

use crate::harness::process::Process;
use crate::harness::storms::*;
use crate::harness::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_cannot_be_blocked_is_explained_and_ctrl_c_takes_a_block_back() {
    let plane = ControlPlane::start().await;
    let secret = object("v1", "Secret", "token", json!({}));
    let fight = widget("fight");
    plane
        .api
        .create_all([secret.clone(), fight.clone(), widget("quiet")])
        .await;
    let _fighting = spec_fight(&plane, &fight, 150).await;
    let one_user = [
        plane.user("operator", "operator"),
        plane.user("operator", "rotator"),
    ];
    let _toggling = keep_patching(
        &one_user,
        &secret,
        200,
        |turn| json!({"stringData": {"key": format!("hunter{}", turn % 2)}}),
    );

    let nobody = plane.kubeconfig("nobody");
    let cases = [
        (
            &*format!("widgets/fight --kubeconfig {nobody}"),
            "",
            "you may not create validatingadmissionpolicies",
        ),
        (
            "widgets/quiet --yes --for 2s",
            "",
            "Widget shop/quiet is not looping",
        ),
        (
            "widgets/absent --yes --for 2s",
            "",
            "Widget shop/absent does not exist",
        ),
        ("gizmos/a --yes", "", "serves no resource `gizmos`"),
        (
            "mutatingwebhookconfigurations/a --yes",
            "",
            "applies no policy",
        ),
        ("rs/web-* --yes", "", "could take a workload down"),
        ("secret/token --yes --keep rotator", "", "a Secret's values"),
        ("widgets/fight --yes", "", "say which side stays"),
        (
            "widgets/fight --yes --keep helm",
            "",
            "are gitops, widget-operator",
        ),
        ("widgets/fight --keep gitops", "", "pass --yes"),
        ("widgets/fight --keep gitops", "n\n", "the answer was no"),
    ];
    let refuses = async |(args, input, words): (&str, &'static str, &str)| {
        let ran = plane
            .churnguard_aside(&format!("block -n shop {args}"), input)
            .await;
        assert!(ran.code == 2 && ran.err.contains(words), "{args}: {ran:?}");
        assert!(
            ran.err.contains("nothing was blocked") && ran.out.is_empty(),
            "{ran:?}"
        );
        assert!(
            !ran.err.contains("registry.example") && !ran.err.contains("aHVudGVy"),
            "{ran:?}"
        );
    };
    let interrupted = async {
        let mut command = plane.aim(guard::command());
        command.args("block -n shop widgets/other --yes".split(' '));
        plane.api.create(&widget("other")).await.ok();
        let _storm = status_storm(&plane, &widget("other"), 150).await;
        let mut process = Process::start(&mut command, plane.scratch.path("block").into());
        until("the policy is created", async || {
            process.log().contains("Created churnguard-block-other-")
        })
        .await;
        process.signal("INT");
        until("block ends", async || process.exit_status().is_some()).await;
        assert_eq!(
            process.exit_status().unwrap().code(),
            Some(2),
            "{}",
            process.log()
        );
    };
    let printed = plane.churnguard_aside("block -n shop widgets/fight --keep gitops --dry-run", "");
    let (_, (), printed) = tokio::join!(join_all(cases.map(refuses)), interrupted, printed);
    assert_eq!(policies_and_bindings(&plane).await, [] as [Value; 0]);

    let policy = printed.ok().out;
    // They can crash an API server.
    assert!(!policy.contains("variables"), "{policy}");
    plane.kubectl("apply -f -", policy).ok();
    let slash = json!({"spec": {"registry": "registry.example.com/"}});
    let loser = plane.user("operator", "widget-operator");
    until("the printed policy refuses the loop's write", async || {
        loser.patch(&fight, slash.clone()).await.code == 403
    })
    .await;
    plane.churnguard("unblock widgets/fight -n shop").ok();
    assert_eq!(policies_and_bindings(&plane).await, [] as [Value; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_loop_that_goes_on_exits_1_and_a_kept_value_is_written_if_its_writer_is_gone() {
    let plane = ControlPlane::start().await;
    let [stubborn, left] = [widget("stubborn"), widget("left")];
    plane.api.create_all([stubborn.clone(), left.clone()]).await;
    // Each write also changes a field that the command does not name.
    let operator = [plane.user("operator", "operator")];
    let _stamping = keep_patching(
        &operator,
        &stubborn,
        200,
        |turn| json!({"status": {"at": now(), "turn": turn}}),
    );
    let goes_on = plane.churnguard_aside(
        "block -n shop widgets/stubborn --user operator --field status.at",
        "y\n",
    );

    let [_operator, gitops] = spec_fight(&plane, &left, 150).await;
    let mut command = plane.aim(guard::command());
    command.args("block -n shop widgets/left --keep gitops".split(' '));
    let (mut process, mut answers) =
        Process::start_with_input(&mut command, plane.scratch.path("block").into());
    let kept = async {
        until("block asks", async || process.log().contains("Block it?")).await;
        drop(gitops);
        let registry = async || plane.api.get(&left).await["spec"]["registry"].take();
        until("the operator has won", async || {
            registry().await == "registry.example.com/"
        })
        .await;
        std::io::Write::write_all(&mut answers, b"yes\n").unwrap();
        until("block ends", async || process.exit_status().is_some()).await;
        assert!(
            process.exit_status().unwrap().success(),
            "{}",
            process.log()
        );
        assert_eq!(registry().await, "registry.example.com");
    };
    let (goes_on, ()) = tokio::join!(goes_on, kept);
    assert!(
        goes_on.code == 1 && goes_on.out.contains("goes on"),
        "{goes_on:?}"
    );
    plane.churnguard("unblock --all").ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_that_land_before_the_api_server_has_loaded_the_policy_are_not_held_against_it() {
    let plane = ControlPlane::start().await;
    let late = plane.api.create(&widget("late")).await.ok();
    let operator = [plane.user("operator", "operator")];
    let _stamping = keep_patching(&operator, &late, 200, |_| json!({"spec": {"at": now()}}));
    let versions = async || {
        let stored = plane.api.get(&late).await;
        stored["metadata"]["generation"].as_u64().unwrap()
    };
    // A policy with no binding is like one that a starved API server has yet to load.
    let bind_late = async {
        until("the policy is bound", async || {
            policies_and_bindings(&plane).await.len() == 2
        })
        .await;
        let unbind = "delete validatingadmissionpolicybindings --all";
        let mut binding = policies_and_bindings(&plane).await.remove(1);
        plane.kubectl(unbind, "").ok();
        let unbound_at = versions().await;
        until("the loop has gone on for 14 s", async || {
            versions().await >= unbound_at + 70
        })
        .await;
        binding["apiVersion"] = "admissionregistration.k8s.io/v1".into();
        binding["kind"] = "ValidatingAdmissionPolicyBinding".into();
        binding["metadata"]["resourceVersion"].take();
        plane.kubectl("create -f -", binding).ok();
    };
    let block = "block -n shop widgets/late --user operator --field spec.at --yes";
    let (ran, ()) = tokio::join!(plane.churnguard_aside(block, ""), bind_late);
    assert!(ran.code == 0 && ran.out.contains("has ended"), "{ran:?}");
}
