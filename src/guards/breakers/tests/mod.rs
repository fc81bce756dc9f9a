//! Each row of the table in docs/breakers.md, from the first write of a loop on.

mod pacing;
mod skipping;

use serde_json::{Value, json};

use super::BreakerState;
use crate::testing::{BreakerRig, Routing, Success, Wakes, Who, object};
use crate::util::{Span, Time};

type Reconcile = fn(&mut Value, Time, usize);
type Edit = fn(&mut Value);

pub const OPERATOR: Who = ["operator", "widget-operator"];
pub const AGENT: Who = ["agent", "gitops"];

pub fn widget() -> Value {
    let env = json!([{"name": "A"}, {"name": "B"}, {"name": "C"}]);
    let spec =
        json!({"size": 0, "template": {"spec": {"containers": [{"name": "app", "env": env}]}}});
    object(
        "example.com/v1",
        "Widget",
        json!({"spec": spec, "status": {"phase": "Idle"}}),
    )
}

fn rig() -> BreakerRig {
    BreakerRig::new("", widget())
}

pub fn stamp(now: Time) -> Value {
    json!(jiff::Timestamp::from(now).to_string())
}

pub fn set_time(object: &mut Value, now: Time, _: usize) {
    object["status"]["seen"] = stamp(now);
}

pub fn set_message(object: &mut Value, message: &str) {
    object["status"]["conditions"] =
        json!([{"type": "Ready", "status": "False", "message": message}]);
}

pub fn set_request_id(object: &mut Value, _: Time, turn: usize) {
    set_message(object, &format!("timeout, request f{turn:07}"));
}

pub fn env_of(object: &mut Value) -> &mut Vec<Value> {
    object["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
}

pub fn shuffle_env(object: &mut Value, _: Time, turn: usize) {
    env_of(object).rotate_left(1 + turn % 2);
}

pub fn set_size(size: u32) -> impl Fn(&mut Value, Time, usize) {
    move |object, _, _| object["spec"]["size"] = size.into()
}

pub fn flip_phase(object: &mut Value, _: Time, _: usize) {
    let is_busy = object["status"]["phase"] == "Busy";
    object["status"]["phase"] = if is_busy { "Idle" } else { "Busy" }.into();
}

fn start_fight(rig: &mut BreakerRig, millis: u32) {
    rig.start(OPERATOR, Wakes::AtEachVersion(millis), set_size(1));
    rig.start(AGENT, Wakes::AtEachVersion(millis + 1), set_size(2));
}

fn paced_fight() -> BreakerRig {
    let mut rig = rig();
    start_fight(&mut rig, 50);
    rig.run_for(10);
    assert!(rig.run_for(5).iter().all(|write| write.waited > Span::ZERO));
    rig
}

pub fn versions(writes: &[Success]) -> usize {
    writes.iter().filter(|write| write.is_new_version).count()
}

fn is_untouched(writes: &[Success]) -> bool {
    !writes.is_empty()
        && writes
            .iter()
            .all(|write| write.is_new_version && write.waited == Span::ZERO)
}

/// The percentage of the time for which the field had this value.
fn share(writes: &[Success], pointer: &str, value: Value) -> f64 {
    let mut stood = 0.0;
    for pair in writes.windows(2) {
        if pair[0].stored.pointer(pointer) == Some(&value) {
            stood += (pair[1].time - pair[0].time).as_secs_f64();
        }
    }
    100.0 * stood / (writes[writes.len() - 1].time - writes[0].time).as_secs_f64()
}

fn note_of(rig: &BreakerRig) -> String {
    rig.loops()[0].note.clone().unwrap_or_default()
}
