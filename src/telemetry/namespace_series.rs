//! The counters that have a `namespace` label. Their series are bounded, and go to the namespaces
//! that are busy now.

use std::borrow::Cow;

use foldhash::HashMap;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use crate::model::{Mode, Rule};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_NAMESPACES: usize = 250;
const MAX_ACTION_SERIES: usize = 2_000;
/// No namespace can have this name.
const OTHER: &str = "_other";
/// A namespace that has been quiet for this long gives its series to any other.
const IDLE_AFTER: Span = Span::secs(10 * 60);
/// After this many counts under `_other`, a namespace takes the series of the quietest one.
const BUSY_AFTER: u32 = 10;

type ActionLabels = [(&'static str, Cow<'static, str>); 6];
type NoOpLabels = [(&'static str, String); 1];

/// One thing that a guard did, or would have done.
#[derive(Clone, Copy)]
pub struct CountedAction<'a> {
    pub rule: Rule,
    pub action: &'static str,
    /// It must be a configured kind, which bounds it.
    pub kind: &'a str,
    pub namespace: &'a str,
    pub mode: Mode,
    pub times: u64,
}

impl CountedAction<'_> {
    fn labels(&self, namespace: &str) -> ActionLabels {
        [
            ("guard", self.rule.guard.into()),
            ("rule", self.rule.name.into()),
            ("action", self.action.into()),
            ("kind", self.kind.to_owned().into()),
            ("namespace", namespace.to_owned().into()),
            ("mode", self.mode.name().into()),
        ]
    }
}

struct Labelled {
    last_counted: Time,
    action_series: Vec<ActionLabels>,
}

#[derive(Default)]
pub struct NamespaceSeries {
    pub actions: Family<ActionLabels, Counter>,
    pub no_op_writes: Family<NoOpLabels, Counter>,
    labelled: HashMap<String, Labelled>,
    action_series: usize,
    /// How often each other namespace has been counted under `_other`.
    unlabelled: BoundedMap<u32, 2_000>,
}

impl NamespaceSeries {
    pub fn count_no_op(&mut self, namespace: &str, now: Time) {
        let label = if self.admit(namespace, true, now) {
            namespace
        } else {
            OTHER
        };
        self.no_op_writes
            .get_or_create(&[("namespace", label.to_owned())])
            .inc();
    }

    pub fn count_action(&mut self, action: &CountedAction, now: Time) {
        let labels = action.labels(action.namespace);
        let exists = self.actions.get(&labels).is_some();
        let has_room = exists || self.action_series < MAX_ACTION_SERIES;
        if !self.admit(action.namespace, has_room, now) {
            self.actions
                .get_or_create(&action.labels(OTHER))
                .inc_by(action.times);
            return;
        }
        self.actions.get_or_create(&labels).inc_by(action.times);
        if !exists && let Some(labelled) = self.labelled.get_mut(action.namespace) {
            labelled.action_series.push(labels);
            self.action_series += 1;
        }
    }

    /// Whether the namespace is counted under its own name. `has_room` is about its series.
    fn admit(&mut self, namespace: &str, has_room: bool, now: Time) -> bool {
        if has_room && let Some(labelled) = self.labelled.get_mut(namespace) {
            labelled.last_counted = now;
            return true;
        }
        let is_possible = namespace.len() <= 63
            && namespace
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_possible {
            return false;
        }
        let is_full = !has_room || self.labelled.len() >= MAX_NAMESPACES;
        if is_full && !self.make_room(namespace, !has_room, now) {
            return false;
        }
        let new = Labelled {
            last_counted: now,
            action_series: Vec::new(),
        };
        self.labelled
            .entry(namespace.to_owned())
            .or_insert(new)
            .last_counted = now;
        true
    }

    /// Removes the series of the quietest namespace, if that is idle or `newcomer` is busy.
    fn make_room(&mut self, newcomer: &str, needs_action_series: bool, now: Time) -> bool {
        let counted = self
            .unlabelled
            .entry(digest(newcomer), |counted| *counted, || 0);
        *counted = counted.saturating_add(1);
        let is_busy = *counted >= BUSY_AFTER;
        let frees_room = |name: &String, labelled: &Labelled| {
            name != newcomer && !(needs_action_series && labelled.action_series.is_empty())
        };
        let candidates = self
            .labelled
            .iter()
            .filter(|(name, labelled)| frees_room(name, labelled));
        let Some((name, quietest)) = candidates.min_by_key(|(_, labelled)| labelled.last_counted)
        else {
            return false;
        };
        if !is_busy && now - quietest.last_counted < IDLE_AFTER {
            return false;
        }
        *counted = 0;
        let name = name.clone();
        for labels in self
            .labelled
            .remove(&name)
            .into_iter()
            .flat_map(|removed| removed.action_series)
        {
            self.actions.remove(&labels);
            self.action_series -= 1;
        }
        self.no_op_writes.remove(&[("namespace", name)]);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::NOT_CHECKED;
    use crate::testing::START;

    fn series_in(family: &(impl prometheus_client::registry::Metric + Clone)) -> usize {
        let mut registry = prometheus_client::registry::Registry::default();
        registry.register("counted", "", family.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text.lines().filter(|line| !line.starts_with('#')).count()
    }

    fn no_ops(series: &NamespaceSeries, namespace: &str) -> Option<u64> {
        series
            .no_op_writes
            .get(&[("namespace", namespace.to_owned())])
            .map(|counter| counter.get())
    }

    fn full() -> NamespaceSeries {
        let mut series = NamespaceSeries::default();
        for number in 0..MAX_NAMESPACES {
            series.count_no_op(
                &format!("team-{number}"),
                START + Span::millis(number as u32),
            );
        }
        series
    }

    #[test]
    fn what_does_not_fit_is_counted_as_other() {
        let mut series = full();
        series.count_no_op("a\"} 1\nforged_metric{a=\"", START);
        (0..5_000).for_each(|number| series.count_no_op(&format!("late-{number}"), START));
        assert_eq!(no_ops(&series, OTHER), Some(5_001));
        assert_eq!(series_in(&series.no_op_writes), MAX_NAMESPACES + 1);
    }

    #[test]
    fn a_busy_namespace_takes_the_label_of_the_quietest() {
        let mut series = full();
        (0..100).for_each(|_| series.count_no_op("storm", START + Span::secs(1)));
        assert_eq!(no_ops(&series, "storm"), Some(91));
        assert_eq!(
            [no_ops(&series, "team-0"), no_ops(&series, "team-1")],
            [None, Some(1)]
        );
    }

    #[test]
    fn an_idle_namespace_gives_its_label_to_any_other() {
        let mut series = full();
        series.count_no_op("new", START + IDLE_AFTER);
        assert_eq!(
            [no_ops(&series, "new"), no_ops(&series, "team-0")],
            [Some(1), None]
        );
    }

    #[test]
    fn action_series_stay_bounded_and_follow_the_busy_namespaces() {
        let mut series = NamespaceSeries::default();
        let kinds: Vec<String> = (0..20).map(|number| format!("Kind{number}")).collect();
        let action = |kind, namespace| CountedAction {
            times: 1,
            rule: NOT_CHECKED,
            action: "warn",
            kind,
            namespace,
            mode: Mode::Enforce,
        };
        let namespaces: Vec<String> = (0..1_000).map(|number| format!("team-{number}")).collect();
        for (second, namespace) in namespaces.iter().enumerate() {
            for kind in &kinds {
                series.count_action(&action(kind, namespace), START + Span::secs(second as u32));
            }
            assert!(series_in(&series.actions) <= MAX_ACTION_SERIES + kinds.len());
        }
        assert!(
            series
                .actions
                .get(&action("Kind19", "").labels("team-999"))
                .is_some()
        );
    }
}
