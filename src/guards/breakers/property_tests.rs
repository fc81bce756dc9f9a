//! No write is lost, whatever loops and bystanders share an object, and wherever their calls go.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::tests::*;
use crate::testing::{BreakerRig, Routing, Wakes, Who, seeded};
use crate::util::{Span, Time};

#[derive(Clone, Copy, Debug)]
enum Habit {
    Timestamp,
    RequestId,
    ShuffledEnv,
    Size(u32),
    Phase,
    Counter,
    /// These three are noise but for one write in seven, which is easy to take for noise too.
    TimestampThenState,
    RequestIdThenWords,
    ShuffledEnvThenValue,
}

impl Habit {
    fn reconcile(self, object: &mut Value, now: Time, turn: usize) {
        match self {
            Habit::Timestamp | Habit::TimestampThenState => set_time(object, now, turn),
            Habit::RequestId | Habit::RequestIdThenWords => set_request_id(object, now, turn),
            Habit::ShuffledEnv | Habit::ShuffledEnvThenValue => shuffle_env(object, now, turn),
            Habit::Size(size) => set_size(size)(object, now, turn),
            Habit::Phase => flip_phase(object, now, turn),
            Habit::Counter => object["status"]["done"] = turn.into(),
        }
        match self {
            _ if turn % 7 < 6 => {}
            Habit::TimestampThenState => {
                object["status"]["state"] = json!({format!("step{turn}"): {}})
            }
            Habit::RequestIdThenWords => set_message(object, &format!("refused {turn} times")),
            Habit::ShuffledEnvThenValue => env_of(object)[0]["value"] = turn.to_string().into(),
            _ => {}
        }
    }
}

/// The object without what these habits write as noise. It shares no code with the classifier.
fn meaning_of(object: &Value) -> Value {
    let mut object = json!({"spec": object["spec"], "status": object["status"]});
    env_of(&mut object).sort_by_key(Value::to_string);
    if let Some(seen) = object.pointer_mut("/status/seen") {
        *seen = "a time".into();
    }
    if let Some(message) = object.pointer_mut("/status/conditions/0/message")
        && message.as_str().unwrap().starts_with("timeout, request ")
    {
        *message = "timeout".into();
    }
    object
}

const WRITERS: [Who; 4] = [
    OPERATOR,
    AGENT,
    ["mesh", "mesh"],
    ["copy", "widget-operator"],
];

fn habits() -> impl Strategy<Value = Habit> {
    prop_oneof![
        4 => (1..4_u32).prop_map(Habit::Size),
        8 => prop::sample::select(vec![
            Habit::Timestamp,
            Habit::RequestId,
            Habit::ShuffledEnv,
            Habit::Phase,
            Habit::Counter,
            Habit::TimestampThenState,
            Habit::RequestIdThenWords,
            Habit::ShuffledEnvThenValue,
        ]),
    ]
}

fn paces() -> impl Strategy<Value = Wakes> {
    prop_oneof![
        (60..400_u32).prop_map(Wakes::AtEachVersion),
        (60..2000_u32).prop_map(Wakes::OnATimer),
    ]
}

fn routings() -> impl Strategy<Value = Routing> {
    prop_oneof![
        Just(Routing::ByPath),
        Just(Routing::ByWriter),
        any::<u64>().prop_map(Routing::Mixed),
    ]
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_write_is_stored_as_sent_but_for_noise_and_every_writer_gets_through(
        controllers in prop::collection::vec((habits(), paces(), 0..6_u32), 1..=4),
        routing in routings(),
    ) {
        let mut rig = BreakerRig::new("", widget());
        rig.routing = routing;
        for (who, (habit, wakes, head_start)) in WRITERS.into_iter().zip(controllers.clone()) {
            rig.start(who, wakes, move |object, now, turn| habit.reconcile(object, now, turn));
            rig.run_for(head_start);
        }
        rig.run_for(20);
        let last: Vec<Who> = rig.run_for(20).iter().map(|write| write.who).collect();

        for write in &rig.successes {
            if write.is_new_version {
                prop_assert_eq!(&write.stored["spec"], &write.sent["spec"]);
                prop_assert_eq!(&write.stored["status"], &write.sent["status"]);
            } else {
                prop_assert_eq!(meaning_of(&write.stored), meaning_of(&write.sent));
            }
        }
        for (who, (habit, wakes, _)) in WRITERS.into_iter().zip(controllers) {
            // A retry that reaches the other pod is new to it. That of a toggle is another write.
            let waits = rig.successes.iter().filter(|write| write.who == who).map(|write| write.waited);
            prop_assert!(waits.max() <= Some(Span::secs(4)) || matches!(habit, Habit::Phase), "{who:?} waits too long");
            let always_has_a_write = matches!(wakes, Wakes::OnATimer(_)) && !matches!(habit, Habit::Size(_));
            prop_assert!(last.contains(&who) || !always_has_a_write, "{who:?} is starved");
        }
    }
}
