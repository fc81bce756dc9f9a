//! What `/loops` serves, what each pod publishes in its Lease, and what `top` prints.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::coverage::{NotWatched, Reviewing, Watching};
use super::dry_run::{WouldHave, add_entries, cut_entries};
use super::dry_run_ledger::Period;
use crate::config::Glob;
use crate::detect::{Loop, Suspect, merge_loops};
use crate::guards::breakers::Breaker;
use crate::json::to_json;
use crate::model::{Action, Block, ObjectRef, writer_aliases};
use crate::util::{Span, Time};

const HARDLY_LOWER: f64 = 0.9;
const NOT_LOWERED: &str =
    "Its breaker has not lowered what is stored. `churnguard block` ends a loop for good.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldRollout {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub triggers: Vec<String>,
    pub since: Time,
    pub due: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentAction {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub action: String,
    pub last: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrphanSince {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub parent: String,
    pub since: Time,
}

/// What `top` is asked to show. Each part that is given must match.
pub struct Filter {
    pub namespace: Option<String>,
    /// Lower case, singular or plural, with or without its group.
    pub kind: Option<String>,
    pub writer: Option<Glob>,
    /// Of the loops that have ended, those that were still under way then or later.
    pub since: Option<Time>,
}

impl Filter {
    fn has(&self, object: &ObjectRef) -> bool {
        let is_of_kind = |wanted: &String| {
            let (name, group) = wanted.split_once('.').unwrap_or((wanted, object.group()));
            let kind = object.kind.to_lowercase();
            let plural_in_ies = kind.strip_suffix('y').map(|stem| format!("{stem}ies"));
            let is_named = matches!(name.strip_prefix(&kind), Some("" | "s" | "es"))
                || plural_in_ies.as_deref() == Some(name);
            is_named && group == object.group()
        };
        self.namespace
            .as_ref()
            .is_none_or(|namespace| object.namespace == *namespace)
            && self.kind.as_ref().is_none_or(is_of_kind)
    }

    fn has_written(&self, object: &ObjectRef, writers: &[String]) -> bool {
        let mut aliases = writers.iter().flat_map(|name| writer_aliases(name));
        let is_by = |writer: &Glob| aliases.any(|alias| writer.matches(&alias));
        self.has(object) && self.writer.as_ref().is_none_or(is_by)
    }

    fn has_loop(&self, found: &Loop) -> bool {
        self.has_written(&found.object, &found.writers)
    }

    /// Leaves the objects that match. Returns whether the entry does.
    fn narrow(&self, entry: &mut WouldHave) -> bool {
        let others =
            (entry.objects).extract_if(.., |one| !self.has_written(&one.object, &one.writers));
        entry.count = others.fold(entry.count, |count, other| {
            count.saturating_sub(other.count)
        });
        !entry.objects.is_empty() || self.has_written(&entry.object, &[])
    }
}

/// A later release may add patterns. One entry that cannot be read must not hide the rest.
pub(super) fn readable<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    let entries = Vec::<serde_json::Value>::deserialize(input)?.into_iter();
    Ok(entries.flat_map(serde_json::from_value).collect())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "readable")]
    pub loops: Vec<Loop>,
    /// Only the leader knows them, and they have a Lease of their own.
    #[serde(deserialize_with = "readable")]
    pub ended: Vec<Loop>,
    /// In a Lease only: the loops that the first release's `top` would misread.
    #[serde(deserialize_with = "readable", skip_serializing_if = "Vec::is_empty")]
    pub more_loops: Vec<Loop>,
    /// In a Lease only, for the leader to add up.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
    #[serde(deserialize_with = "readable")]
    pub breakers: Vec<Breaker>,
    #[serde(deserialize_with = "readable")]
    pub blocks: Vec<Block>,
    pub held: Vec<HeldRollout>,
    /// How many rollouts are held in the whole cluster, listed or not.
    pub held_total: usize,
    pub dry_run: Vec<WouldHave>,
    /// Without it, `dry_run` covers the time since the pods started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run_period: Option<Period>,
    pub recent_actions: Vec<RecentAction>,
    pub orphans: Vec<OrphanSince>,
    pub not_watched: Vec<NotWatched>,
    /// Only the leader watches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watching: Option<Watching>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewing: Option<Reviewing>,
    pub warnings: Vec<String>,
    /// Some list was cut to fit. The metrics have the full counts.
    pub truncated: bool,
}

impl Status {
    /// Adds what another pod has seen. [`Self::merge_loops`] follows the last.
    pub fn add(&mut self, other: Status) {
        self.loops.extend(other.loops);
        self.loops.extend(other.more_loops);
        self.ended.extend(other.ended);
        self.breakers.extend(other.breakers);
        self.watching = self.watching.take().or(other.watching);
        // The pod that has run for longest has seen most.
        let reviewing = self.reviewing.take().into_iter().chain(other.reviewing);
        self.reviewing = reviewing.min_by_key(|reviewing| reviewing.since);
        for warning in other.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        add_entries(&mut self.dry_run, other.dry_run);
        // Every pod watches the same workloads, so these may come once from each.
        for theirs in other.held {
            if !self.held.iter().any(|ours| ours.object.is(&theirs.object)) {
                self.held.push(theirs);
            }
        }
        for theirs in other.blocks {
            if !self.blocks.contains(&theirs) {
                self.blocks.push(theirs);
            }
        }
        for theirs in other.not_watched {
            if !self.not_watched.contains(&theirs) {
                self.not_watched.push(theirs);
            }
        }
        self.held_total = self.held_total.max(other.held_total).max(self.held.len());
        self.held.sort_by_key(|held| held.since);
        self.recent_actions.extend(other.recent_actions);
        self.orphans.extend(other.orphans);
        self.truncated |= other.truncated;
    }

    /// Makes one loop of what several pods and sources have seen of it.
    pub fn merge_loops(&mut self) {
        self.loops = merge_loops(std::mem::take(&mut self.loops));
        // A key that was learned, in a loop that goes on, has done nothing about it. A breaker's
        // loop says for itself whether that is acting now.
        let passed_over =
            [Action::Learn, Action::Absorb, Action::Slow(Span::ZERO)].map(Action::name);
        let actions = self.recent_actions.iter();
        let actions: Vec<_> = actions
            .filter(|recent| !passed_over.contains(&recent.action.as_str()))
            .collect();
        // The pod that acts on an object need not be the one that sees its loop.
        for found in &mut self.loops {
            found
                .actions
                .retain(|action| action != Action::Learn.name());
            for recent in &actions {
                if recent.object.is(&found.object) {
                    found.add_action(&recent.action);
                }
            }
            claim_only_what_is_done(found);
        }
    }

    pub fn keep(&mut self, filter: &Filter) {
        self.loops.retain(|found| filter.has_loop(found));
        self.ended
            .retain(|found| filter.has_loop(found) && found.until >= filter.since);
        self.breakers
            .retain(|breaker| filter.has_loop(&breaker.report));
        // A group may have lost members.
        if filter.namespace.is_some() {
            let loops = self.loops.iter_mut().chain(&mut self.ended);
            loops.for_each(|found| found.objects = None);
            self.merge_loops();
        }
        // Nothing else names a writer.
        let has = |object: &ObjectRef| filter.writer.is_none() && filter.has(object);
        self.blocks.retain(|entry| has(&entry.object));
        self.held.retain(|entry| has(&entry.object));
        self.dry_run.retain_mut(|entry| filter.narrow(entry));
        self.recent_actions.retain(|entry| has(&entry.object));
        self.orphans.retain(|entry| has(&entry.object));
    }

    /// JSON of at most about `bytes`. Each list has its most telling entries first.
    pub fn to_json_within(&self, bytes: usize) -> String {
        let mut status = self.clone();
        let mut most = 200;
        loop {
            let lengths = [
                status.loops.len(),
                status.more_loops.len(),
                status.not_watched.len(),
                status.blocks.len(),
                status.held.len(),
                status.orphans.len(),
            ];
            status.truncated |= lengths.iter().any(|length| *length > most);
            status.loops.truncate(most);
            status.more_loops.truncate(most);
            status.suspects.truncate(most);
            status.not_watched.truncate(most);
            status.blocks.truncate(most);
            status.held.truncate(most);
            status.truncated |= cut_entries(&mut status.dry_run, most);
            status.recent_actions.truncate(most);
            status.orphans.truncate(most);
            let text = to_json(&status);
            if text.len() <= bytes || most == 0 {
                return text;
            }
            most /= 2;
        }
    }
}

fn claim_only_what_is_done(found: &mut Loop) {
    if !found.has_breaker {
        // Another guard is acting on it, or would be.
        found.note.take_if(|_| {
            found
                .actions
                .iter()
                .any(|action| action != Action::Warn.name())
        });
    } else if found.stored_per_minute >= found.peak_per_minute.map(|before| before * HARDLY_LOWER) {
        found.actions.clear();
        found.note = Some(NOT_LOWERED.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLD: &str =
        r#","recentActions":[{OBJECT,"action":"hold","last":"2027-01-15T08:00:00Z"}]"#;

    /// In the first format of a pod's status, which must always be understood.
    fn status(api_version: &str, writer: &str, rest: &str) -> Status {
        let object = format!(
            r#""apiVersion":"{api_version}","kind":"Deployment","namespace":"shop","name":"web""#
        );
        let text = format!(
            r#"{{"loops":[{{"pattern":"fight",{object},"fields":["spec.replicas"],
                "writers":["{writer}"],"writesPerMinute":4,"since":"2027-01-15T08:00:00Z"}}],
            "held":[{{{object},"triggers":["a"],
                "since":"2027-01-15T08:00:00Z","due":"2027-01-15T08:00:10Z"}}],
            "dryRun":[{{"rule":"protected-key","action":"restore","count":2,
                "last":"2027-01-15T08:00:00Z",{object}}}]{}}}"#,
            rest.replace("OBJECT", &object)
        );
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn merges_the_statuses_of_format_1() {
        let mut merged = status("apps/v1", "argocd", "");
        merged.add(status("apps/v2", "hpa", HOLD));
        merged.merge_loops();
        let found = &merged.loops[0];
        assert_eq!(found.writers, ["argocd", "hpa"]);
        assert_eq!(found.writes_per_minute, 8.0);
        assert_eq!(found.actions, ["hold"]);
        assert_eq!(
            (
                merged.loops.len(),
                merged.held.len(),
                merged.dry_run[0].count
            ),
            (1, 1, 4)
        );
    }

    #[test]
    fn a_loop_that_goes_on_is_not_said_to_be_learned() {
        let mut merged = status("apps/v1", "agent", &HOLD.replace("hold", "learn"));
        merged.merge_loops();
        assert_eq!(merged.loops[0].actions, [""; 0]);
    }

    #[test]
    fn a_breaker_claims_only_what_it_is_doing() {
        let cases = [(true, 60.0, "slow"), (true, 590.0, ""), (false, 600.0, "")];
        for (has_breaker, stored, expected) in cases {
            let mut merged = status("apps/v1", "agent", &HOLD.replace("hold", "slow"));
            let found = &mut merged.loops[0];
            found.has_breaker = has_breaker;
            found.actions.extend(has_breaker.then(|| "slow".to_owned()));
            found.peak_per_minute = Some(600.0);
            found.stored_per_minute = Some(stored);
            merged.merge_loops();
            assert_eq!(merged.loops[0].actions.concat(), expected, "{stored}");
        }
    }

    #[test]
    fn a_pattern_of_a_later_release_hides_no_other_loop() {
        let known = status("apps/v1", "agent", "").loops.remove(0);
        let later = to_json(&known).replace("fight", "spiral");
        let text = format!(r#"{{"loops":[{later},{}]}}"#, to_json(&known));
        assert_eq!(
            serde_json::from_str::<Status>(&text).unwrap().loops,
            [known]
        );
    }

    #[test]
    fn keeps_kinds_of_one_name_in_two_groups_apart() {
        let mut merged = status("apps/v1", "argocd", "");
        merged.add(status("example.com/v1", "hpa", HOLD));
        merged.merge_loops();
        let actions: Vec<_> = merged
            .loops
            .iter()
            .map(|found| found.actions.concat())
            .collect();
        assert_eq!(actions, ["", "hold"]);
        assert_eq!(merged.held.len(), 2);
    }
}
