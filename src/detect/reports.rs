//! A bounded table of the loops under way, with their rates.

use foldhash::HashMap;

use super::changes::{FieldChange, FieldChanges};
use super::fixes::fix_for;
use super::found::{Loop, Source};
use super::observation::{Observation, ObservedWrite};
use super::streak::{Detection, Streak};
use super::suspect::{Suspect, Threshold};
use crate::config::LoopSettings;
use crate::model::{Action, Pattern};
use crate::util::{Rate, Span, Time, digest};

/// While there is no room, each kind and writer can still get this many reports.
const FAIR_SHARE: usize = 10;

pub struct Report {
    pub found: Loop,
    pub application: Option<String>,
    /// Only on a suspect.
    pub threshold: Option<Threshold>,
    /// Its kind and its first writer.
    crowd: u64,
    /// The rhythm of its writes, and the last of them.
    writes: Streak,
    ends: Time,
    /// When a history last found it.
    confirmed: Time,
    sent: Rate,
    /// From when churnguard first kept a write from being stored.
    stored: Option<Rate>,
    last_write: u64,
}

impl Report {
    /// A history has found the loop in this write.
    pub fn confirm(
        &mut self,
        write: &ObservedWrite,
        writer: &str,
        is_stored: bool,
        silence: Span,
        config: &LoopSettings,
    ) {
        let now = write.observation.time;
        self.confirmed = now;
        self.ends = self.ends.max(now + silence);
        if self.last_write != write.number {
            self.last_write = write.number;
            self.count(writer, is_stored, config, now);
        }
    }

    fn extend(&mut self, config: &LoopSettings, now: Time) {
        self.writes.add(1, config.window, now);
        self.ends = self.ends.max(now + self.writes.silence(config));
    }

    fn count(&mut self, writer: &str, is_stored: bool, config: &LoopSettings, now: Time) {
        self.found.count_write(writer, is_stored, now);
        self.extend(config, now);
        self.sent.add(1.0, now);
        if !is_stored && self.stored.is_none() {
            self.stored = Some(Rate::new(self.found.since.min(now), 0.0));
        }
        if let Some(stored) = &mut self.stored {
            stored.add(f64::from(u8::from(is_stored)), now);
        }
    }

    fn to_loop(&self, config: &LoopSettings) -> Loop {
        let mut found = self.found.clone();
        found.writes_per_minute = self.sent.per_minute(self.writes.last);
        found.stored_per_minute = self.stored.map(|rate| rate.per_minute(self.writes.last));
        found.last_write = self.writes.last;
        found.tidy_writers();
        found.fix = fix_for(&found, self.application.as_deref(), config);
        found
    }
}

/// A full table keeps the reports that it has, so that the list does not flap.
pub struct Reports {
    by_key: HashMap<u64, Report>,
    capacity: usize,
    crowds: HashMap<u64, usize>,
    last_cleared: Time,
}

impl Reports {
    pub fn new(capacity: usize) -> Self {
        Reports {
            by_key: HashMap::default(),
            capacity,
            crowds: HashMap::default(),
            last_cleared: Time::EPOCH,
        }
    }

    fn remove(&mut self, key: u64) {
        if let Some(report) = self.by_key.remove(&key)
            && let Some(size) = self.crowds.get_mut(&report.crowd)
        {
            *size -= 1;
            if *size == 0 {
                self.crowds.remove(&report.crowd);
            }
        }
    }

    fn make_room(&mut self, crowd: u64, now: Time) -> bool {
        if now - self.last_cleared >= Span::secs(1) {
            self.last_cleared = now;
            let ended = self.by_key.iter().filter(|(_, report)| report.ends <= now);
            let ended: Vec<u64> = ended.map(|(key, _)| *key).collect();
            ended.into_iter().for_each(|key| self.remove(key));
        }
        if self.by_key.len() < self.capacity {
            return true;
        }
        if self
            .crowds
            .get(&crowd)
            .is_some_and(|size| *size >= FAIR_SHARE)
        {
            return false;
        }
        let crowd_size = |report: &Report| self.crowds.get(&report.crowd).copied().unwrap_or(0);
        let spare = self
            .by_key
            .iter()
            .filter(|(_, report)| crowd_size(report) > FAIR_SHARE)
            .max_by_key(|(_, report)| (crowd_size(report), report.found.since));
        let Some((&key, _)) = spare else {
            return false;
        };
        self.remove(key);
        true
    }

    /// The report under way, or a new one if there is room.
    pub fn open(
        &mut self,
        detection: &Detection,
        write: &ObservedWrite,
        source: Source,
    ) -> Option<&mut Report> {
        let Observation {
            object, time: now, ..
        } = *write.observation;
        let key = digest((write.object, detection.pattern));
        if self.by_key.get(&key).is_some_and(|old| old.ends <= now) {
            self.remove(key);
        }
        if !self.by_key.contains_key(&key) {
            let crowd = digest((object.kind, detection.pattern, write.writer));
            if !self.make_room(crowd, now) {
                return None;
            }
            let streak = detection.streak;
            let report = Report {
                found: Loop::new(detection.pattern, object.to_ref(), streak.started, source),
                application: None,
                threshold: None,
                crowd,
                writes: Streak::default(),
                ends: now,
                confirmed: now,
                // The first write only starts the clock, and this one is counted later.
                sent: Rate::new(streak.started, f64::from(streak.count) - 2.0),
                stored: None,
                last_write: u64::MAX,
            };
            *self.crowds.entry(crowd).or_default() += 1;
            self.by_key.insert(key, report);
        }
        self.by_key.get_mut(&key)
    }

    /// The loops under way over the object's fields.
    fn over_fields(&mut self, object: u64, now: Time) -> impl Iterator<Item = &mut Report> {
        let [fight, hot_writer] =
            [Pattern::Fight, Pattern::HotWriter].map(|pattern| digest((object, pattern)));
        let reports = self.by_key.get_disjoint_mut([&fight, &hot_writer]);
        reports
            .into_iter()
            .flatten()
            .filter(move |report| now < report.ends)
    }

    /// Counts a write that churnguard has refused toward the object's loops. Returns whether it has any.
    pub fn count_refused(
        &mut self,
        write: &ObservedWrite,
        writer: &str,
        config: &LoopSettings,
    ) -> bool {
        let now = write.observation.time;
        let mut has_loop = false;
        for report in self.over_fields(write.object, now) {
            report.count(writer, false, config, now);
            has_loop = true;
        }
        has_loop
    }

    /// Counts what gets through of a loop that churnguard slows, which is too little for a history to find.
    pub fn count_stored(&mut self, write: &ObservedWrite, writer: &str, changes: &FieldChanges) {
        let now = write.observation.time;
        for report in self.over_fields(write.object, now) {
            let is_of_loop = |change: &FieldChange| {
                let path = change.path.to_string();
                !change.is_held
                    && report
                        .found
                        .fields
                        .iter()
                        .any(|field| path.starts_with(field))
            };
            if report.last_write != write.number
                && report.stored.is_some()
                && changes.fields.iter().any(is_of_loop)
                && let Some(stored) = &mut report.stored
            {
                stored.add(1.0, now);
                report.found.count_write(writer, true, now);
            }
        }
    }

    /// The object is still written. Not every version need be its loops', so their rates stay as they are.
    pub fn carry_on(&mut self, object: u64, config: &LoopSettings, now: Time) {
        let reports = self.over_fields(object, now);
        for report in reports.filter(|report| now - report.confirmed <= config.window) {
            report.sent.keep_up(report.writes.last, now);
            report.extend(config, now);
            report.found.timeline.count_for_anyone(now);
        }
    }

    /// Notes what churnguard has done to a write of the object.
    pub fn add_action(&mut self, object: u64, action: &str, now: Time) {
        for report in self.over_fields(object, now) {
            report.found.add_action(action);
            if action == Action::Slow(Span::ZERO).name() {
                report.found.acted_at.get_or_insert(now);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// When a history last found a loop over the object's fields.
    pub fn last_confirmed(&self, object: u64) -> Option<Time> {
        let patterns = [Pattern::Fight, Pattern::HotWriter].into_iter();
        let reports = patterns.filter_map(|pattern| self.by_key.get(&digest((object, pattern))));
        reports.map(|report| report.confirmed).max()
    }

    fn under_way(&self, now: Time) -> impl Iterator<Item = &Report> {
        self.by_key.values().filter(move |report| now < report.ends)
    }

    pub fn active(&self, config: &LoopSettings, now: Time) -> Vec<Loop> {
        let reports = self.under_way(now);
        reports.map(|report| report.to_loop(config)).collect()
    }

    pub fn suspects(&self, config: &LoopSettings, now: Time) -> Vec<Suspect> {
        let suspect = |report: &Report| {
            Some(Suspect {
                share: report.to_loop(config),
                last: report.writes.last,
                threshold: report.threshold?,
            })
        };
        self.under_way(now).filter_map(suspect).collect()
    }
}
