//! The ledger as time passes: loops that are alike become one, side effects fold into their cause,
//! and silent loops end. And what may be read from it.

use foldhash::HashMap;

use super::book::Ledger;
use super::live::{LiveLoop, Remark};
use super::record::{Loop, State};
use crate::config::Config;
use crate::loops::thresholds::SHORTEST_SILENCE;
use crate::model::{Evidence, Pattern};
use crate::util::{Span, Time};

/// Ends that nobody asks for are forgotten beyond this many.
const MAX_UNTOLD: usize = 100;

impl Ledger {
    /// What is read from the ledger is as of this call.
    pub fn keep_up(&mut self, config: &Config, now: Time) {
        self.now = now;
        for live in self.live.values_mut() {
            for key in live.forget_former_members(&config.loops, now) {
                self.by_object.remove(&(key, live.record.pattern));
            }
            live.refresh(config, now);
        }
        self.fold_hot_writers_into_fights();
        self.group_alike(config, now);
        self.hide_side_effects(config, now);
        self.find_causes();
        let ended: Vec<u64> = (self.live.values().filter(|live| live.has_ended(now)))
            .map(|live| live.record.id)
            .collect();
        ended.into_iter().for_each(|id| self.end(id));
        for found in self.history.give_up(now) {
            self.newly_ended.push(self.history.add(found));
        }
        self.newly_ended.truncate(MAX_UNTOLD);
    }

    /// At the end of a log.
    pub fn end_all(&mut self, config: &Config, now: Time) {
        self.keep_up(config, now);
        while let Some((id, _)) = self.live.first() {
            self.end(*id);
        }
    }

    fn end(&mut self, id: u64) {
        let Some(mut live) = self.remove(id).filter(|live| self.is_shown(live)) else {
            return;
        };
        // All that ever took part are its objects now.
        live.ends = Time::EPOCH;
        let record = live.to_record(self.now);
        if live.is_suspect() {
            self.former_suspects.add(record);
            return;
        }
        let ended = self.history.add(record);
        if !live.has_ended_before {
            self.newly_ended.push(ended);
        }
    }

    fn fold_hot_writers_into_fights(&mut self) {
        let hot_writers = self
            .live
            .values()
            .filter(|live| live.record.pattern == Pattern::HotWriter);
        let folds: Vec<(u64, u64)> = hot_writers
            .filter_map(|hot| {
                let mut fights = hot
                    .members
                    .keys()
                    .map(|key| self.loop_on(*key, Pattern::Fight));
                let fight = fights
                    .next()?
                    .filter(|fight| !fight.is_suspect() && is_by_parties_of(hot, fight))?;
                fights
                    .all(|other| other.is_some())
                    .then_some((hot.record.id, fight.record.id))
            })
            .collect();
        for (hot, fight) in folds {
            if let Some(hot) = self.remove(hot)
                && let Some(fight) = self.live.get_mut(&fight)
            {
                fight.absorb_side_effect(hot);
            }
        }
    }

    fn group_alike(&mut self, config: &Config, now: Time) {
        let mut by_kind: HashMap<_, Vec<Vec<&LiveLoop>>> = HashMap::default();
        for live in self.live.values().filter(|live| !live.remark.is_heartbeat) {
            let record = &live.record;
            let key = (
                record.object.group(),
                &record.object.kind,
                record.pattern,
                live.is_suspect(),
            );
            let sets = by_kind.entry(key).or_default();
            let alike = sets.iter_mut().find(|set| {
                (set.first())
                    .is_some_and(|first| first.is_like(&record.fields, live.parties.found()))
            });
            match alike {
                Some(set) => set.push(live),
                None => sets.push(vec![live]),
            }
        }
        let groups: Vec<Vec<u64>> = (by_kind.into_values().flatten())
            .filter(|set| set.len() > 1)
            .map(|set| set.iter().map(|live| live.record.id).collect())
            .collect();
        for ids in groups {
            self.make_one_of(&ids, config, now);
        }
    }

    /// The oldest takes in the others.
    fn make_one_of(&mut self, ids: &[u64], config: &Config, now: Time) {
        let Some((first, others)) = ids.split_first() else {
            return;
        };
        let others: Vec<LiveLoop> = others.iter().filter_map(|id| self.remove(*id)).collect();
        let Some(group) = self.live.get_mut(first) else {
            return;
        };
        others.into_iter().for_each(|other| group.absorb(other));
        for key in group.members.keys() {
            self.by_object.insert((*key, group.record.pattern), *first);
        }
        group.refresh(config, now);
    }

    fn hide_side_effects(&mut self, config: &Config, now: Time) {
        let mut hidden = Vec::new();
        for live in self.live.values() {
            // A rule for a user can match only once reviews have told that.
            let mut ignored = config
                .loops
                .ignore
                .iter()
                .filter(|rule| rule.is_about_writers());
            if self.follows_another(live) || ignored.any(|rule| live.is_matched_by(rule)) {
                hidden.push(live.record.id);
            }
        }
        for id in hidden {
            if let Some(live) = self.live.get_mut(&id) {
                // It may outlast its cause by a moment.
                live.hidden_until = now + SHORTEST_SILENCE + Span::secs(2);
            }
        }
    }

    fn follows_another(&self, live: &LiveLoop) -> bool {
        let record = &live.record;
        if record.evidence == Some(Evidence::OwnerChanges) {
            return record
                .owner()
                .is_some_and(|owner| self.has_loop_over_fields(owner.key()));
        }
        // The writers of a loop also run into each other, and send what churnguard turns into no-ops.
        let is_unstored = record.pattern.stores_nothing();
        !live.members.is_empty()
            && live.members.keys().all(|key| {
                self.loops_over_fields(*key).any(|cause| {
                    !cause.is_suspect()
                        && (live.is_suspect() || (is_unstored && is_by_parties_of(live, cause)))
                })
            })
    }

    pub(super) fn is_shown(&self, live: &LiveLoop) -> bool {
        self.now >= live.hidden_until && !live.remark.is_heartbeat
    }

    /// Storms come first, and then the oldest, so that rows stay where they are while rates move.
    fn records(&self, is_wanted: impl Fn(&LiveLoop) -> bool) -> Vec<Loop> {
        // One that was opened since the last upkeep has no figures yet.
        let wanted = self
            .live
            .values()
            .filter(|live| !live.record.fix.is_empty() && is_wanted(live));
        let mut records: Vec<Loop> = wanted.map(|live| live.to_record(self.now)).collect();
        records.sort_by_key(|found| (!found.is_storm(), found.since));
        records
    }

    /// Those that are active or slowed.
    pub fn loops(&self) -> Vec<Loop> {
        self.records(|live| self.is_shown(live) && !live.is_suspect())
    }

    pub fn loops_with_evicted_pods(&self) -> Vec<Loop> {
        self.records(|live| live.record.has_evicted_pods())
    }

    /// What a breaker has found to be a heartbeat is no loop, but may turn into one.
    pub fn loops_and_heartbeats(&self) -> Vec<Loop> {
        self.records(|live| self.now >= live.hidden_until && !live.is_suspect())
    }

    pub fn suspects(&self) -> Vec<Loop> {
        self.records(|live| self.is_shown(live) && live.is_suspect())
    }

    /// In the order of their ends.
    pub fn ended(&self) -> &[Loop] {
        &self.history.ended
    }

    /// Those that ended without turning out to be loops.
    pub fn former_suspects(&self) -> &[Loop] {
        &self.former_suspects.ended
    }

    pub fn take_newly_ended(&mut self) -> Vec<Loop> {
        std::mem::take(&mut self.newly_ended)
    }

    /// By the loops' ids. Any other loop loses its remark.
    pub fn set_remarks(&mut self, mut remarks: HashMap<u64, Remark>) {
        for (id, live) in &mut self.live {
            live.remark = remarks.remove(id).unwrap_or_default();
        }
    }

    /// Gives the loop a fix of its own, or takes that back.
    pub fn advise(&mut self, id: u64, advice: Option<String>) {
        if let Some(live) = self.live.get_mut(&id) {
            live.advice = advice;
        }
    }

    /// Nobody will see the loop's writes for a while, so its silence says nothing.
    pub fn keep_until(&mut self, id: u64, time: Time) {
        if let Some(live) = self.live.get_mut(&id) {
            live.keep_all_until(time);
        }
    }

    /// Takes in what the last leader has stored.
    pub fn load_history(&mut self, mut stored: Vec<Loop>, now: Time) {
        stored.retain(|earlier| {
            let id = self.by_object.get(&(earlier.object.key(), earlier.pattern));
            let live = id
                .and_then(|id| self.live.get_mut(id))
                .filter(|_| earlier.state != State::Ended);
            live.map(|live| live.continue_from(earlier.clone()))
                .is_none()
        });
        self.history.load(stored, now);
    }

    /// Returns whether there were any.
    pub fn forget_ended_before(&mut self, time: Time) -> bool {
        self.former_suspects.forget_ended_before(time);
        self.history.forget_ended_before(time)
    }

    /// The history's Lease, in at most `bytes`. `None` if there is nothing to keep.
    pub fn stored_history(&self, bytes: usize) -> Option<String> {
        self.history.to_stored(self.loops(), bytes)
    }
}

fn is_by_parties_of(effect: &LiveLoop, cause: &LiveLoop) -> bool {
    cause.parties.may_include_all(effect.parties.found())
}
