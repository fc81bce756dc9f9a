use proptest::prelude::*;
use serde_json::{Value, json};

use super::compact;
use super::diff::{Change, Diff, first_differs_outside, same};
use super::edit::{Edit, apply};
use super::field_set;
use super::node::{Document, Node};
use super::path::{Path, Step};
use super::quote::quote;
use super::token::SyntaxError;
use crate::testing::{document, seeded};

fn read_back(node: Node) -> Value {
    if node.is_object() {
        node.entries()
            .map(|(key, value)| (key.into_owned(), read_back(value)))
            .collect()
    } else if node.is_array() {
        node.items().map(read_back).collect()
    } else {
        node.as_str()
            .map_or_else(|| node.raw().parse().unwrap(), Value::from)
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a-c~/\"\\\\\n é😀!#\\[\\]]{0,12}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-999..999).prop_map(|n| Value::from(f64::from(n) / 8.0)),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        let key = "name|[a-c~/\"]{0,2}|k{61,64}";
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// As `managedFields` has them, long enough to cross a few blocks.
fn any_field_set() -> impl Strategy<Value = Value> {
    let sets = Just(json!({})).prop_recursive(4, 30, 5, |inner| {
        let key = "[a-c]?|[a-c{}:,\"é]{0,20}|k:[\\\\\n]";
        prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter)
    });
    (sets.clone(), sets).prop_map(|(one, other)| json!({".": one, "a": other}))
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![any_json(), any_field_set()]
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let step = prop_oneof![
        3 => "[a-c~/]{0,1}".prop_map(|key| Step::Key(key.into())),
        1 => (0..3usize).prop_map(Step::Index),
        1 => "[a-c]{0,1}".prop_map(|name| Step::Named { name: name.into() }),
    ];
    (
        prop::collection::vec(step, 1..4),
        prop::option::of(any_json()),
    )
        .prop_map(|(path, value)| Edit {
            path: Path(path),
            value: value.map(|v| v.to_string()),
        })
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn reads_what_serde_json_reads(value in any_value(), other in any_value()) {
        // At this depth the scanner looks for repeats, whole and in part.
        let value = json!([[[value, other], [value, other], [other, value], [value, [value, other]], [value, [value]]]]);
        prop_assert!(compact::index(value.to_string().as_bytes()).is_some());
        for text in [value.to_string(), format!(" {value}"), format!(" {value:#}\n")] {
            prop_assert_eq!(&read_back(Document::parse(text).unwrap().root()), &value);
        }
    }

    #[test]
    fn refuses_what_serde_json_refuses(
        value in any_value(),
        at in any::<prop::sample::Index>(),
        cut in 0..3usize,
        noise in "[\\[\\]{},:\"\\\\0-9eEu.+\\- \t\u{1}]{0,2}",
    ) {
        let mut text: Vec<char> = json!([[[value], [value]]]).to_string().chars().collect();
        let at = at.index(text.len());
        text.splice(at..(at + cut).min(text.len()), noise.chars());
        let text: String = text.into_iter().collect();
        let theirs = serde_json::from_str::<serde::de::IgnoredAny>(&text);
        let ours = Document::parse(text.as_str());
        prop_assert_eq!(ours.is_ok(), theirs.is_ok(), "{}", text);
        if let (Ok(ours), Ok(theirs)) = (ours, text.parse::<Value>()) {
            prop_assert_eq!(read_back(ours.root()), theirs);
        }
    }

    #[test]
    fn the_patch_makes_the_edited_text(
        mut value in any_value(),
        edits in prop::collection::vec(any_edit(), 1..5),
        is_pretty in any::<bool>(),
    ) {
        let edited = apply(Document::parse(if is_pretty { format!("{value:#}") } else { value.to_string() }).unwrap().root(), &edits);
        let patch: json_patch::Patch = serde_json::from_str(&format!("[{}]", edited.operations.join(","))).unwrap();
        json_patch::patch(&mut value, &patch).unwrap();
        prop_assert_eq!(&edited.document.root().raw().parse::<Value>().unwrap(), &value);
        prop_assert_eq!(read_back(edited.document.root()), value);
    }

    #[test]
    fn quotes_what_serde_json_reads_back(text in "[\\x00-\\x7fé😀]{0,40}") {
        prop_assert_eq!(serde_json::from_str::<String>(&quote(&text)).unwrap(), text);
    }

    #[test]
    fn layout_is_no_difference(value in any_value()) {
        let pretty = Document::parse(format!("{value:#}")).unwrap();
        prop_assert!(same(document(&value).root(), pretty.root()));
    }
}

#[test]
fn names_the_fields_that_changed() {
    let env = |names: &[&str]| json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()});
    let cases = [
        (json!({"a": {"b": 1}}), json!({"a": {"b": 2}}), "a.b"),
        (json!({}), json!({"a": {"x.io/y": "1"}}), "a[x.io/y]"),
        (json!({"a": {}, "b": null}), json!({"c": []}), "c a"),
        (
            json!({"metadata": {"labels": {}}}),
            json!({"metadata": {"annotations": {}}}),
            "",
        ),
        (json!({"a": [1, 2]}), json!({"a": [1, 3, 4]}), "a[1] a[2]"),
        (json!({"a": [1, 2]}), json!({"a": [2, 1]}), "a(order)"),
        (env(&["A", "B"]), env(&["B"]), "env[name=A]"),
        (env(&["A", "B"]), env(&["B", "A"]), "env(order)"),
        (
            env(&["A", "B"]),
            env(&["B", "C", "A"]),
            "env[name=C] env(order)",
        ),
        (env(&["A", "A"]), env(&["A", "B"]), "env[name=B] env[1]"),
    ];
    for (old, new, expected) in cases {
        let (old, new) = (document(&old), document(&new));
        let diff = Diff::between(old.root(), new.root(), |_| false);
        let name = |change: &Change| {
            format!(
                "{}{}",
                change.path,
                if change.reordered { "(order)" } else { "" }
            )
        };
        assert_eq!(
            diff.changes.iter().map(name).collect::<Vec<_>>().join(" "),
            expected
        );
    }
}

#[test]
fn steps_over_a_field_set_and_nothing_else() {
    let set = r#"{"k:{\"name\":\"app\"}":{".":{},"f:image":{}},"k:{\"name\":\"proxy\"}":{".":{}}}"#;
    assert_eq!(
        field_set::length(format!("{set},1").as_bytes()),
        Some(set.len())
    );
    assert_eq!(
        compact::index(format!("[{set}]").as_bytes()).unwrap().len(),
        1
    );
    for wrong in [
        r#"{".":1}"#,
        r#"{".":{},}"#,
        r#"{".":{}{}}"#,
        r#"{"."}"#,
        r#"{".":{}"#,
    ] {
        assert_eq!(field_set::length(wrong.as_bytes()), None, "{wrong}");
    }
}

#[test]
fn accepts_the_api_servers_deepest_nesting_and_no_more() {
    let nested = |depth: usize, leaf| "[".repeat(depth) + leaf + &"]".repeat(depth);
    let [one, two] = ["1", "2"].map(|leaf| Document::parse(nested(10_003, leaf)).unwrap());
    assert!(!same(one.root(), two.root()));
    assert_eq!(
        Document::parse(nested(20_000, "1")).unwrap_err(),
        SyntaxError::TooDeep
    );
}

#[test]
fn tells_a_first_difference_outside_some_keys_only_if_it_is_a_changed_value() {
    let cases = [
        (
            json!({"a": [{"b": 1}], "env": 1}),
            json!({"a": [{"b": 12}], "env": 2}),
            true,
        ),
        (json!({"a": [1, "x"]}), json!({"a": [1, "y"]}), true),
        (
            json!({"a": {"env": [1]}, "b": 1}),
            json!({"a": {"env": [2]}, "b": 2}),
            false,
        ),
        (json!({"a": 1}), json!({"a": 1}), false),
        (json!({"a": 1}), json!({"b": 2}), false),
        (json!({"a": 1}), json!({"a": 1, "b": null}), false),
        (json!({"a": null}), json!({"a": {}}), false),
    ];
    for (old, new, expected) in cases {
        let found = first_differs_outside(document(&old).root(), document(&new).root(), &["env"]);
        assert_eq!(found, expected, "{old} {new}");
    }
}

#[test]
fn tells_apart_keys_that_differ_in_any_one_byte() {
    for length in 1..=20 {
        let key = "k".repeat(length);
        let object = document(&json!({&key: 1}));
        assert!(object.root().get(&key).exists(), "{key}");
        for place in 0..length {
            let mut other = key.clone();
            other.replace_range(place..=place, "x");
            assert!(!object.root().get(&other).exists(), "{other}");
        }
    }
}
