//! What is made of a recording. The cluster tests run the CEL itself.

use serde_json::{Value, json};

use super::cel;
use super::kept_value::set_field;
use super::loop_fields::{LoopFields, Movement};
use super::recording::Recording;
use super::sides::sides_of;
use crate::config::load_config;
use crate::json::{Document, Step};
use crate::loops::{Field, Label, Loop, Source};
use crate::model::{Object, ObjectRef, Pattern};
use crate::util::Time;

fn recording_of(specs: impl Iterator<Item = Value>) -> Recording {
    let mut recording = Recording::default();
    for spec in specs {
        let version = Document::parse(json!({"metadata": {}, "spec": spec}).to_string()).unwrap();
        recording.add(&Object::new(version.root()));
    }
    recording
}

fn report(pattern: Pattern, field: &str) -> Loop {
    let mut found = Loop::new(pattern, ObjectRef::default(), Time::EPOCH, Source::Watch);
    found.add_field(Field::new(field.to_owned().into(), Label::New));
    found
}

#[test]
fn a_fight_has_its_values_and_what_moves_with_them_but_no_change_that_came_once() {
    let config = load_config(None).unwrap();
    let recording = recording_of((0..12).map(
        |turn| json!({"size": turn % 2, "stamp": turn, "image": if turn < 6 { "a" } else { "b" }}),
    ));
    let found = report(Pattern::Fight, "spec.size");
    let fields = LoopFields::of(&found, &recording, &config);
    assert_eq!(fields.names(), ["spec.size", "spec.stamp"]);
    assert_eq!(
        fields.fields[0].movement,
        Movement::Among(vec![json!(1), json!(0)])
    );
    assert_eq!(
        fields.fields[1].movement,
        Movement::EverNew {
            may_be_absent: false
        }
    );

    let sides = sides_of(&found, &fields, &recording, &config);
    assert_eq!(sides.len(), 2);
    assert!(sides[0].has_value("0") && !sides[0].has_value("1"));
    assert!(sides[0].is_written_by("unknown") && !sides[0].is_written_by("argocd"));
    assert!(recording.has_undone_change());
}

#[test]
fn an_order_and_a_counter_leave_nothing_to_choose() {
    let config = load_config(None).unwrap();
    let orders = recording_of((0..8).map(|turn| json!({"list": [turn % 2, 1 - turn % 2]})));
    let found = report(Pattern::Fight, "spec.list");
    let fields = LoopFields::of(&found, &orders, &config);
    assert_eq!(fields.fields[0].movement, Movement::Order);
    assert_eq!(sides_of(&found, &fields, &orders, &config), []);

    let counts = recording_of((0..8).map(|turn| json!({"count": turn})));
    let fields = LoopFields::of(&report(Pattern::HotWriter, "spec.count"), &counts, &config);
    assert_eq!(fields.contested().count(), 0);
    assert!(!counts.has_undone_change());
}

#[test]
fn values_are_spelled_as_cel_data() {
    for (value, expected) in [
        (json!(null), "[]"),
        (json!("a\"\\\n"), r#"[dyn("a\"\\\u000a")]"#),
        (json!(-3), "[dyn(-3)]"),
        (json!(0.5), "[dyn(5e-1)]"),
        (
            json!({"k": [true, null]}),
            r#"[dyn({"k": dyn([dyn(true), dyn(null)])})]"#,
        ),
    ] {
        assert_eq!(cel::field(&value), expected);
    }
}

#[test]
fn a_kept_value_is_set_and_removed_in_maps_and_lists() {
    let key = |key: &'static str| Step::Key(key.into());
    let port = || Step::Keyed("port=443".into());
    let ports = json!({"ports": [{"port": 80}, {"port": 443, "name": "a"}]});
    for (before, path, value, after) in [
        (
            json!({}),
            vec![key("a"), key("b")],
            json!(1),
            json!({"a": {"b": 1}}),
        ),
        (json!({}), vec![key("a"), key("b")], json!(null), json!({})),
        (
            json!({}),
            vec![key("a"), Step::Index(0)],
            json!(1),
            json!({"a": [1]}),
        ),
        (
            ports.clone(),
            vec![key("ports"), port()],
            json!(null),
            json!({"ports": [{"port": 80}]}),
        ),
        (
            ports,
            vec![key("ports"), port(), key("name")],
            json!("b"),
            json!({"ports": [{"port": 80}, {"port": 443, "name": "b"}]}),
        ),
    ] {
        let mut object = before;
        set_field(&mut object, &path, &value);
        assert_eq!(object, after);
    }
}
