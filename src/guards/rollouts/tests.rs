use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::json::{Document, apply};
use crate::review::Object;
use crate::testing::{Rig, START, actions, document, merged, object, seeded};

const HASH: &str = "wave.pusher.com/config-hash";

fn deployment(config: &str) -> Rig {
    let container =
        json!({"name": "app", "image": "1", "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]});
    Rig::new(
        config,
        object("apps/v1", "Deployment", json!({"spec": {"template": {"spec": {"containers": [container]}}}})),
    )
}

fn hash(value: impl ToString) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {HASH: value.to_string()}}}}})
}

fn live_hash(rig: &Rig) -> &Value {
    &rig.stored["spec"]["template"]["metadata"]["annotations"][HASH]
}

fn edit_container(rig: &mut Rig, edit: impl FnOnce(&mut Value)) -> Vec<Finding> {
    let mut new = rig.stored.clone();
    edit(&mut new["spec"]["template"]["spec"]["containers"][0]);
    rig.put(new)
}

fn set_image(rig: &mut Rig, image: impl ToString) -> String {
    actions(&edit_container(rig, |container| container["image"] = image.to_string().into()))
}

/// What the releaser does. Returns whether anything was due.
fn release_if_due(rig: &mut Rig) -> bool {
    let stored = document(&rig.stored);
    let stored = Object::new(stored.root());
    let is_due = |state: &State| state.held.is_some() && state.pace.wait(&rig.config.rollouts, rig.now) == Span::ZERO;
    let Some(state) = State::of(&stored).filter(is_due) else { return false };
    let released = apply(stored.root, &state.release(&stored, &rig.config.rollouts, rig.now))
        .document
        .root()
        .raw()
        .parse()
        .unwrap();
    let request = std::mem::replace(&mut rig.request, json!({"options": {"fieldManager": RELEASE_MANAGER}}));
    assert!(rig.put(released).iter().all(|finding| !finding.action.refuses()));
    rig.request = request;
    true
}

/// A rig whose live hash is 1, with 2 held.
fn holding() -> Rig {
    let mut rig = deployment("");
    assert_eq!([rig.patch(hash(1)), rig.patch(hash(2))], ["", "hold"]);
    assert_eq!(live_hash(&rig), "1");
    rig
}

fn lands(rig: &mut Rig) -> Value {
    rig.wait(300);
    release_if_due(rig);
    live_hash(rig).clone()
}

#[test]
fn an_hour_of_churn_restarts_at_doubling_intervals() {
    let mut rig = deployment("");
    let mut restarts = Vec::new();
    for second in 0..3600 {
        rig.now = START + Span::secs(second);
        let before = live_hash(&rig).clone();
        rig.patch(hash(second));
        restarts.extend((*live_hash(&rig) != before).then_some(second));
    }
    assert_eq!((&restarts[..7], restarts.len()), (&[0, 10, 30, 70, 150, 310, 610][..], 16));
    assert_eq!(lands(&mut rig), "3599");
}

#[test]
fn the_interval_resets_only_after_a_quiet_spell() {
    for (quiet, expected) in [(290, "hold"), (300, "")] {
        let mut rig = holding();
        rig.wait(10);
        assert!(release_if_due(&mut rig));
        rig.wait(quiet - 10);
        assert_eq!(rig.patch(hash(3)), "");
        rig.wait(10);
        assert_eq!(rig.patch(hash(4)), expected, "after {quiet} s");
    }
}

#[test]
fn resending_the_held_value_stores_nothing() {
    let mut rig = holding();
    let before = rig.stored.clone();
    for _ in 0..20 {
        rig.wait(1);
        assert_eq!(rig.patch(hash(2)), "hold");
    }
    assert_eq!(rig.stored, before);
}

#[test]
fn holds_env_triggers_that_come_change_and_go() {
    let mut rig = holding();
    let env = |rig: &Rig| rig.stored["spec"]["template"]["spec"]["containers"][0]["env"].clone();
    let original = env(&rig);
    let with = |value: &str| json!([original[0], original[1], {"name": "STAKATER_TLS", "value": value}]);
    for wanted in [with("x"), with("y"), original.clone()] {
        let before = env(&rig);
        assert_eq!(actions(&edit_container(&mut rig, |container| container["env"] = wanted.clone())), "hold");
        assert_eq!(env(&rig), before);
        rig.wait(40);
        assert!(release_if_due(&mut rig));
        assert_eq!((env(&rig), live_hash(&rig)), (wanted, &json!("2")));
    }
}

#[test]
fn any_other_change_passes_and_takes_the_held_value_unless_it_brings_its_own() {
    let mut rig = holding();
    assert_eq!(set_image(&mut rig, 2), "release");
    assert_eq!(live_hash(&rig), "2");
    let mut rig = holding();
    assert_eq!(rig.patch(merged(&hash(3), json!({"spec": {"template": {"spec": {"hostname": "h"}}}}))), "");
    assert_eq!(lands(&mut rig), "3");
}

#[test]
fn a_writer_can_neither_strip_forge_nor_roll_back_the_state() {
    let mut rig = deployment("");
    rig.patch(hash(1));
    let older = rig.stored["metadata"]["annotations"][ROLLOUT_STATE].clone();
    rig.patch(hash(2));
    let before = rig.stored.clone();
    let forged =
        format!(r#"{{"v":1,"uid":"u1","basis":"{}","interval":"0s","changed":"1970-01-01T00:00:00Z"}}"#, rig.version());
    for value in [Value::Null, older, forged.into(), "junk".into()] {
        rig.patch(json!({"metadata": {"annotations": {ROLLOUT_STATE: value}}}));
        assert_eq!(rig.stored, before);
    }
}

#[test]
fn a_copied_damaged_or_future_state_holds_nothing() {
    let state = holding().stored["metadata"]["annotations"][ROLLOUT_STATE].as_str().unwrap().to_owned();
    let unsafe_field = state.replace(r#"["spec","template","#, "[");
    for value in [state.replace("u1", "u2"), state.replace("2027", "2099"), state[..40].to_owned(), unsafe_field] {
        assert_ne!(value, state);
        let mut rig = holding();
        rig.stored["metadata"]["annotations"][ROLLOUT_STATE] = value.into();
        assert_eq!(rig.patch(hash(3)), "");
    }
    let mut rig = holding();
    rig.stored["metadata"]["annotations"][ROLLOUT_STATE] = state.replace("10s", "999999h").into();
    assert_eq!(lands(&mut rig), "2");
}

#[test]
fn drops_a_held_value_that_something_newer_got_past() {
    let mut rig = holding();
    rig.stored = merged(&rig.stored, hash(9));
    assert_eq!(lands(&mut rig), "9");
    assert!(!release_if_due(&mut rig));
}

#[test]
fn only_exactly_the_held_values_pass_as_a_release() {
    let request = json!({"options": {"fieldManager": RELEASE_MANAGER}});
    assert_eq!(Rig { request: request.clone(), ..holding() }.patch(hash(3)), "hold");
    let mut rig = Rig { request, ..holding() };
    assert_eq!(rig.patch(hash(2)), "");
    assert_eq!(live_hash(&rig), "2");
}

#[test]
fn a_release_passes_though_another_webhook_stamps_it() {
    let mut rig = Rig { request: json!({"options": {"fieldManager": RELEASE_MANAGER}}), ..holding() };
    assert_eq!(rig.patch(merged(&hash(2), json!({"metadata": {"annotations": {"modified-by": "x"}}}))), "");
    assert_eq!(live_hash(&rig), "2");
}

#[test]
fn holds_an_env_trigger_beside_a_repeated_name() {
    let mut rig = holding();
    let env = |value| json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}, {"name": "STAKATER_X", "value": value}]);
    rig.stored["spec"]["template"]["spec"]["containers"][0]["env"] = env("old");
    assert_eq!(actions(&edit_container(&mut rig, |container| container["env"] = env("new"))), "hold");
    lands(&mut rig);
    assert_eq!(rig.stored["spec"]["template"]["spec"]["containers"][0]["env"], env("new"));
}

#[test]
fn a_failed_release_pays_again_and_a_stuck_one_is_no_backlog() {
    let config = Rollouts { burst: 1, ..Rollouts::default() };
    let mut budget = Budget::new(START);
    budget.release(1, &config, START).unwrap();
    budget.refund(1);
    assert_eq!([2, 1].map(|restart| budget.release(restart, &config, START).is_ok()), [true, false]);

    let mut queue = Queue::default();
    let mut has_backlog = |waiting: &[u64], secs| queue.has_backlog(waiting, &config, START + Span::secs(secs));
    assert_eq!(
        [has_backlog(&[1], 0), has_backlog(&[1], 6), has_backlog(&[1, 2], 7), has_backlog(&[1], 8)],
        [true, false, true, false]
    );
}

#[test]
fn never_holds_a_paused_deployment_or_a_dry_run() {
    let mut rig = holding();
    rig.patch(json!({"spec": {"paused": true}}));
    assert_eq!((0..9).map(|n| rig.patch(hash(n + 3)) + &set_image(&mut rig, n)).collect::<String>(), "");
    let rig = Rig { request: json!({"dryRun": true}), ..holding() };
    let new = merged(&rig.stored, hash(3));
    for phase in [Phase::Mutate, Phase::Validate] {
        assert_eq!(rig.call(&new, phase), (Vec::new(), new.clone()));
    }
}

#[test]
fn answers_429_where_it_cannot_hold_and_still_doubles() {
    let rigs = [
        deployment("rollouts: {action: reject}"),
        Rig { can_release: false, ..deployment("") },
        Rig { is_validating_only: true, ..deployment("") },
    ];
    for mut rig in rigs {
        let mut passes = |second: &u32| {
            rig.now = START + Span::secs(*second);
            match rig.patch(hash(second)).as_str() {
                "throttle" => false,
                other => other.is_empty() || panic!("{other}"),
            }
        };
        assert_eq!(
            (0..1000).step_by(5).filter(&mut passes).collect::<Vec<_>>()[..8],
            [0, 10, 30, 70, 150, 310, 610, 910]
        );
    }
}

#[test]
fn limits_one_churning_writer_and_no_other() {
    let mut rig = deployment("");
    let reorder = |rig: &mut Rig| edit_container(rig, |container| container["env"].as_array_mut().unwrap().reverse());
    assert!((0..5).all(|_| reorder(&mut rig).is_empty()));
    let refused = reorder(&mut rig);
    assert!(
        refused[0].problem.ends_with("only the order of spec.template.spec.containers[name=app].env changed"),
        "{refused:?}"
    );
    rig.wait(10);
    assert_eq!([set_image(&mut rig, 2), set_image(&mut rig, 3)], ["", "throttle"]);
    rig.request = json!({"userInfo": {"username": "person"}});
    assert_eq!(set_image(&mut rig, 3), "");
}

#[test]
fn retries_of_one_write_are_charged_once() {
    let mut rig = deployment("");
    for image in 2..7 {
        let mut new = rig.stored.clone();
        new["spec"]["template"]["spec"]["containers"][0]["image"] = image.to_string().into();
        assert!((0..10).all(|_| rig.call(&new, Phase::Validate).0.is_empty()));
        assert_eq!(actions(&rig.put(new)), "");
    }
    assert_eq!(set_image(&mut rig, 7), "throttle");
}

#[test]
fn replicas_split_the_burst_and_only_the_leader_refills_in_a_backlog() {
    let config = Rollouts { burst: 30, rate: 2.0, ..Rollouts::default() };
    let spend = |budget: &mut Budget, from: u64, now| {
        (from..from + 99).take_while(|restart| budget.release(*restart, &config, now).is_ok()).count()
    };
    for (is_leader, refilled) in [(true, 6), (false, 0)] {
        let mut budget = Budget::new(START);
        budget.set_share(Share { replicas: 3, is_leader, has_backlog: false }, &config, START);
        assert_eq!(spend(&mut budget, 0, START), 10);
        budget.set_share(Share { replicas: 3, is_leader, has_backlog: true }, &config, START);
        assert_eq!(spend(&mut budget, 100, START + Span::secs(3)), refilled);
    }
    let mut restarted = Budget::new(START);
    restarted.set_share(Share { replicas: 1, is_leader: true, has_backlog: true }, &config, START);
    assert_eq!(spend(&mut restarted, 0, START), 0);
}

/// The first format of the state. It must always be understood.
#[test]
fn reads_format_1() {
    let state = r#"{"v":1,"uid":"u1","basis":"7","restarted":"2027-01-15T08:00:00Z","interval":"1m20s","changed":"2027-01-15T08:00:00.5Z",
        "held":{"since":"2027-01-15T08:00:00.5Z","changes":[
        {"field":["spec","template","metadata","annotations","wave.pusher.com/config-hash"],"from":null,"to":"2"},
        {"field":["spec","template","spec","containers",{"name":"app"},"env",{"name":"STAKATER_A"}],"from":null,"to":"x"}]}}"#;
    let mut rig = deployment("");
    rig.stored["metadata"]["annotations"] = json!({ROLLOUT_STATE: state});
    rig.wait(79);
    assert!(!release_if_due(&mut rig));
    assert_eq!(lands(&mut rig), "2");
    assert_eq!(
        rig.stored["spec"]["template"]["spec"]["containers"][0]["env"][2],
        json!({"name": "STAKATER_A", "value": "x"})
    );
}

#[derive(Clone, Debug)]
enum Happening {
    NewHash,
    Resend,
    NewImage,
    StripAnnotations,
    /// Admitted by `/mutate`, and then never stored.
    FailedWrite,
    Wait(u32),
    Release,
    /// The next call reaches another replica, or one that has just restarted.
    OtherReplica,
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_last_trigger_lands_under_any_interleaving(happenings in prop::collection::vec(prop_oneof![
        4 => Just(Happening::NewHash),
        1 => Just(Happening::Resend),
        1 => Just(Happening::NewImage),
        1 => Just(Happening::StripAnnotations),
        1 => Just(Happening::FailedWrite),
        3 => (0..40u32).prop_map(Happening::Wait),
        2 => Just(Happening::Release),
        2 => Just(Happening::OtherReplica),
    ], 0..40)) {
        let mut rig = deployment("rollouts: {burst: 1, rate: 0.02}");
        let mut last = 0;
        rig.patch(hash(last));
        for (step, happening) in happenings.into_iter().enumerate() {
            match happening {
                Happening::NewHash | Happening::Resend => {
                    last += usize::from(matches!(happening, Happening::NewHash));
                    prop_assert!(!rig.patch(hash(last)).contains("throttle"));
                }
                Happening::NewImage => drop(set_image(&mut rig, step + 2)),
                Happening::StripAnnotations => drop(rig.patch(json!({"metadata": {"annotations": null}}))),
                Happening::FailedWrite => drop(rig.call(&merged(&rig.stored, hash("lost")), Phase::Mutate)),
                Happening::Wait(secs) => rig.wait(secs),
                Happening::Release => _ = release_if_due(&mut rig),
                Happening::OtherReplica => rig.memory = crate::admission::pipeline::Memory::new(rig.now),
            }
        }
        prop_assert_eq!(lands(&mut rig), last.to_string());
        let stored = Document::parse(rig.stored.to_string()).unwrap();
        prop_assert!(State::of(&Object::new(stored.root())).unwrap().held.is_none());
    }
}
