//! Tells whether a write is only noise. Nothing else may be kept from being stored by a breaker.
//!
//! | Noise | Not noise |
//! |---|---|
//! | The times in `managedFields`; empty `annotations` or `labels` for none | A change of who owns a field |
//! | A timestamp in `status` that moves to about now | Text that starts with a time; a timestamp elsewhere |
//! | The times and ids in a condition's `message` | Any other word or number in it |
//! | The order of a list under `breakers.unorderedLists` | The order of any other list |
//!
//! This does not use the diff. It compares both objects whole, and whatever it does not know for
//! noise is a real change.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::{Captures, Regex};

use super::timestamp::{is_about_now, time_in};
use crate::json::{Node, Path, Step, is_annotations_or_labels};
use crate::model::{Object, is_bookkeeping};
use crate::util::{Span, Time};

/// Someone may depend on a timestamp, so one that is older than this is always refreshed.
const STAYS_FRESH: Span = Span::secs(5);
const MAX_DEPTH: usize = 48;
/// Between letters and digits. A name such as `ec2worker01` has fewer.
const SWITCHES_IN_AN_ID: usize = 4;

static TIME_OR_ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let date = r"\d{4}[-/]\d\d[-/]\d\d[T ]";
    let zone = r"Z|[+-]\d\d:\d\d| [+-]\d{4} [A-Z]{3,5}(?: m=[+-][\d.]+)?";
    let time = format!(r"(?:{date})?\d\d:\d\d:\d\d(?:\.\d+)?(?:{zone})?");
    let uuid = r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    // A time does not start or end inside a MAC or an IPv6 address.
    let address = r"[[:xdigit:]]*(?::[[:xdigit:]]*){3,}";
    Regex::new(&format!(
        r"\b(?:(?<address>{address})|{time}|{uuid}|(?<word>[[:alnum:]]{{8,}}))\b"
    ))
    .ok()
});

/// What a write moves that is only noise. With neither, it moves only bookkeeping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Noise {
    pub has_order: bool,
    pub has_times_or_ids: bool,
    /// It refreshes a timestamp that is too old to be left as it is, so it must be stored.
    pub is_overdue: bool,
}

pub struct NoiseRules<'a> {
    /// Where the config says that the kind has its pod template.
    pub template: Option<&'a Path<'static>>,
    pub unordered_lists: &'a [String],
    /// Whether the API server stores this top-level key of the write.
    pub is_stored: &'a dyn Fn(&str) -> bool,
    pub now: Time,
}

impl Noise {
    /// `None` if anything else differs.
    pub fn between(old: &Object, new: &Object, rules: &NoiseRules) -> Option<Self> {
        let mut comparison = Comparison {
            rules,
            path: Vec::new(),
            noise: Noise::default(),
        };
        let is_noise = comparison.is_alike(old.root, new.root) && owners(old) == owners(new);
        is_noise.then_some(comparison.noise)
    }
}

/// `managedFields` without the times, by which it is also sorted.
fn owners<'a>(object: &Object<'a>) -> Vec<[&'a str; 5]> {
    let keys = [
        "manager",
        "operation",
        "apiVersion",
        "subresource",
        "fieldsV1",
    ];
    let entries = object.managed_fields.items();
    let mut owners: Vec<_> = entries
        .map(|entry| entry.pick(keys).map(Node::raw))
        .collect();
    owners.sort_unstable();
    owners
}

struct Comparison<'a, 'r> {
    rules: &'r NoiseRules<'r>,
    path: Vec<Step<'a>>,
    noise: Noise,
}

impl<'a> Comparison<'a, '_> {
    /// Whether the two values at `self.path` are equal but for noise.
    fn is_alike(&mut self, old: Node<'a>, new: Node<'a>) -> bool {
        if old.raw() == new.raw() || self.is_left_out(old, new) {
            true
        } else if self.path.len() >= MAX_DEPTH {
            false
        } else if old.is_object() && new.is_object() {
            self.are_maps_alike(old, new)
        } else if old.is_array() && new.is_array() {
            self.are_lists_alike(old, new)
        } else {
            let is_noise = self.is_in_status() && self.is_time_or_id(old, new);
            self.noise.has_times_or_ids |= is_noise;
            is_noise
        }
    }

    fn is_left_out(&self, old: Node, new: Node) -> bool {
        let are_both_empty = [old, new].iter().all(|map| map.is_empty() || !map.exists());
        is_bookkeeping(&self.path)
            || (are_both_empty && is_annotations_or_labels(&self.path))
            || matches!(&self.path[..], [Step::Key(top)] if !(self.rules.is_stored)(top))
    }

    fn is_child_alike(&mut self, step: Step<'a>, old: Node<'a>, new: Node<'a>) -> bool {
        self.path.push(step);
        let is_alike = self.is_alike(old, new);
        self.path.pop();
        is_alike
    }

    fn are_maps_alike(&mut self, old: Node<'a>, new: Node<'a>) -> bool {
        let mut pairs: BTreeMap<Cow<str>, (Node, Node)> = BTreeMap::new();
        for (key, value) in old.entries() {
            pairs.entry(key).or_default().0 = value;
        }
        for (key, value) in new.entries() {
            pairs.entry(key).or_default().1 = value;
        }
        let mut pairs = pairs.into_iter();
        pairs.all(|(key, (old, new))| self.is_child_alike(Step::Key(key), old, new))
    }

    fn are_lists_alike(&mut self, old: Node<'a>, new: Node<'a>) -> bool {
        let mut olds: Vec<_> = old.items().enumerate().collect();
        let mut news: Vec<_> = new.items().enumerate().collect();
        if olds.len() != news.len() {
            return false;
        }
        if self.is_unordered(new) {
            olds.sort_by_cached_key(|(_, item)| (item.get("name").raw(), item.raw()));
            news.sort_by_cached_key(|(_, item)| (item.get("name").raw(), item.raw()));
        }
        olds.into_iter()
            .zip(news)
            .all(|((was_at, old), (is_at, new))| {
                self.noise.has_order |= was_at != is_at;
                self.is_child_alike(Step::Index(is_at), old, new)
            })
    }

    fn is_in_status(&self) -> bool {
        self.path.first().is_some_and(|top| top.is("status"))
    }

    fn is_time_or_id(&mut self, old: Node, new: Node) -> bool {
        if self.is_in_a_condition("message") {
            let (Some(old), Some(new)) = (old.as_str(), new.as_str()) else {
                return false;
            };
            return without_times_and_ids(&old) == without_times_and_ids(&new);
        }
        let (Some(old), Some(new)) = (time_in(old), time_in(new)) else {
            return false;
        };
        let now = self.rules.now;
        let is_fresh = old.distance_to(now).max(old.distance_to(new)) < STAYS_FRESH;
        // Had the condition's `status` changed too, the write would be no noise anyway.
        self.noise.is_overdue |= !is_fresh && !self.is_in_a_condition("lastTransitionTime");
        is_about_now(new, now)
    }

    fn is_in_a_condition(&self, key: &str) -> bool {
        matches!(&self.path[..], [.., list, Step::Index(_), last] if list.is("conditions") && last.is(key))
    }

    fn is_unordered(&self, list: Node) -> bool {
        let Some(within) = self.path_in_pod_spec() else {
            return false;
        };
        let steps = within.iter().map(|step| step.key().unwrap_or("[]"));
        let name = Vec::from_iter(steps).join(".").replace(".[]", "[]");
        self.rules.unordered_lists.contains(&name)
            && !(name.ends_with(".env") && depends_on_order(list))
    }

    fn path_in_pod_spec(&self) -> Option<&[Step<'a>]> {
        let template_length = match self.rules.template {
            Some(template) => self.path.starts_with(template).then_some(template.len())?,
            None if self.path.first()?.is("spec") => {
                1 + self.path.windows(2).rposition(is_start_of_pod_spec)?
            }
            None => return None,
        };
        let (spec, within) = self.path.get(template_length..)?.split_first()?;
        spec.is("spec").then_some(within)
    }
}

fn is_start_of_pod_spec(steps: &[Step]) -> bool {
    matches!(steps, [template, spec]
        if spec.is("spec") && (template.is("template") || template.is("podTemplate")))
}

/// `$(NAME)` sees only the entries before it, and of two with one name the later wins.
fn depends_on_order(env: Node) -> bool {
    let mut names = HashSet::default();
    env.raw().contains("$(")
        || !env
            .items()
            .all(|entry| names.insert(entry.get("name").raw()))
}

fn without_times_and_ids(message: &str) -> Cow<'_, str> {
    let Some(pattern) = &*TIME_OR_ID else {
        return message.into();
    };
    pattern.replace_all(message, |found: &Captures| {
        let word = found.name("word").filter(|word| !is_id(word.as_str()));
        let kept = found.name("address").or(word);
        kept.map_or("\0", |kept| kept.as_str()).to_owned()
    })
}

/// `7f3a9c2e` and `k3x9q2m7` are ids. `1500000ms` is a number with its unit, and `worker01` a name.
fn is_id(word: &str) -> bool {
    let pairs = word.bytes().zip(word.bytes().skip(1));
    let switches = pairs.filter(|(one, next)| one.is_ascii_digit() != next.is_ascii_digit());
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let after_number = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
    switches.count() >= if is_hex { 1 } else { SWITCHES_IN_AN_ID } && after_number.len() > 1
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{START, config, document, object};

    fn may_be_skipped(old: Value, new: Value) -> bool {
        let old = document(&object("example.com/v1", "Widget", old));
        let new = document(&object("example.com/v1", "Widget", new));
        let rules = NoiseRules {
            template: None,
            unordered_lists: &config("").breakers.unordered_lists,
            is_stored: &|_| true,
            now: START,
        };
        Noise::between(&Object::new(old.root()), &Object::new(new.root()), &rules)
            .is_some_and(|noise| !noise.is_overdue)
    }

    fn ago(secs: u32) -> String {
        START.before(Span::secs(secs)).to_string()
    }

    #[test]
    fn a_time_is_noise_only_in_status_while_it_is_fresh() {
        let status = |value: String| json!({"status": {"seen": value}});
        let spec = |value: String| json!({"spec": {"seen": value}});
        let ready = |status, time| json!({"status": {"conditions": [{"status": status, "lastTransitionTime": time}]}});
        let cases = [
            (status(ago(1)), status(ago(0)), true),
            (status(ago(6)), status(ago(0)), false),
            (status(ago(61)), status(ago(60)), false),
            (status(ago(1) + " ok"), status(ago(0) + " ok"), false),
            (json!({"status": {}}), status(ago(0)), false),
            (spec(ago(1)), spec(ago(0)), false),
            (ready("True", ago(900)), ready("True", ago(0)), true),
            (ready("True", ago(1)), ready("False", ago(0)), false),
        ];
        for (old, new, expected) in cases {
            assert_eq!(
                may_be_skipped(old.clone(), new.clone()),
                expected,
                "{old} {new}"
            );
        }
    }

    #[test]
    fn nothing_real_hides_behind_a_timestamp() {
        let cases = [
            (json!({"running": {}}), json!({"failed": {}})),
            (json!({"peers": []}), json!({})),
            (json!([null]), json!([])),
            (json!([1, 2]), json!([2, 1])),
            (json!(1), json!("1")),
        ];
        for (before, after) in cases {
            let old = json!({"status": {"seen": ago(1), "state": before}});
            let new = json!({"status": {"seen": ago(0), "state": after}});
            assert!(!may_be_skipped(old, new), "{before} {after}");
        }
    }

    #[test]
    fn a_message_is_noise_if_only_its_times_and_ids_differ() {
        let cases = [
            (
                "timeout, request 7f3a9c2e",
                "timeout, request 0b1d44ee01",
                true,
            ),
            (
                "id=123e4567-e89b-12d3-a456-426614174000.",
                "id=00000000-1111-2222-3333-444444444444.",
                true,
            ),
            ("at 2027-01-15T08:00:00.5Z", "at 2027-01-15T08:00:01Z", true),
            (
                "at 2027-01-15 08:00:00.1 +0000 UTC m=+1.5: down",
                "at 2027-01-15 08:00:02 +0000 UTC m=+3.25: down",
                true,
            ),
            ("at 08:00:00", "at 08:00:01", true),
            (
                "timeout, request 7f3a9c2e",
                "password authentication failed",
                false,
            ),
            (
                "request 7f3a9c2e timedout",
                "request 0b1d44ee rejected",
                false,
            ),
            ("request K3X9Q2M7TT", "request 9ZZ4A7B1QQ", true),
            ("failed on ec2worker01", "failed on ec2worker02", false),
            ("Http503Error", "Http401Error", false),
            ("3 of 5 ready", "4 of 5 ready", false),
            ("copied 123456789 rows", "copied 123456790 rows", false),
            ("took 1500000ms", "took 1600000ms", false),
            ("pod web-7d4b9 failed", "pod api-7d4b9 failed", false),
            ("at 02:42:11:00:00:02", "at 02:42:11:00:00:03", false),
            ("dial 10.0.0.1:5432", "dial 10.0.0.2:5432", false),
        ];
        for (before, after, expected) in cases {
            let old = json!({"status": {"conditions": [{"message": before}]}});
            let new = json!({"status": {"conditions": [{"message": after}]}});
            assert_eq!(may_be_skipped(old, new), expected, "{before} / {after}");
        }
    }

    #[test]
    fn an_order_is_noise_only_where_it_means_nothing() {
        let named = json!([{"name": "A"}, {"name": "B"}]);
        let with_reference = json!([{"name": "HOST"}, {"name": "URL", "value": "$(HOST)"}]);
        let repeated = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
        let cases = [
            ("/volumes", &named, true),
            ("/containers", &named, true),
            ("/tolerations", &json!([{"key": "a"}, {"key": "b"}]), true),
            ("/containers/0/env", &named, true),
            ("/containers/0/volumeMounts", &named, true),
            ("/containers/0/env", &with_reference, false),
            ("/containers/0/env", &repeated, false),
            ("/containers/0/args", &json!(["a", "b"]), false),
            ("/containers/0/envFrom", &named, false),
            ("/initContainers", &named, false),
        ];
        for (pointer, list, expected) in cases {
            let container =
                json!({"name": "app", "env": [], "args": [], "envFrom": [], "volumeMounts": []});
            let mut old = json!({"containers": [container], "initContainers": [], "volumes": [], "tolerations": []});
            *old.pointer_mut(pointer).unwrap() = list.clone();
            let mut new = old.clone();
            new.pointer_mut(pointer)
                .unwrap()
                .as_array_mut()
                .unwrap()
                .reverse();
            for (top, expected) in [("spec", expected), ("status", false)] {
                let within = |spec: &Value| json!({top: {"template": {"spec": spec}}});
                assert_eq!(
                    may_be_skipped(within(&old), within(&new)),
                    expected,
                    "{top} {pointer}"
                );
            }
        }
    }

    #[test]
    fn a_new_owner_is_no_noise() {
        let owned = |manager, time| json!({"metadata": {"managedFields": [{"manager": manager, "time": time, "fieldsV1": {"f:spec": {}}}]}});
        assert!(may_be_skipped(owned("a", "1"), owned("a", "2")));
        assert!(!may_be_skipped(owned("a", "1"), owned("b", "2")));
        assert!(may_be_skipped(
            json!({}),
            json!({"metadata": {"annotations": {}}})
        ));
    }
}
