//! The figures of a loop that is under way. Each of its writes is counted here once.

use super::meter::Meter;
use super::record::Loop;
use super::timeline::Timeline;
use crate::loops::classify::FieldPath;
use crate::loops::writer::Writer;
use crate::util::{Span, Time, hundredths};

/// The pods tell of stopped writes every few seconds, so none may have been told yet.
const STOPPED_WRITES_DELAY: Span = Span::secs(7);
/// The first few writes say little about a minute.
const SHORTEST_MEASUREMENT: Span = Span::secs(4);

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub timeline: Timeline,
    /// The writes that churnguard let be.
    passed: Meter,
    stopped: Meter,
    /// Versions that store a held value, or answer one.
    other_versions: Meter,
    /// The rates are those since churnguard began to act.
    is_acted_on: bool,
    peak_per_minute: f64,
    pub last_write: Time,
}

impl Tally {
    pub fn new(since: Time) -> Self {
        let mut tally = Tally::default();
        tally.start_rates(since);
        tally
    }

    /// Goes on with the totals of a loop that had ended.
    pub fn continue_from(&mut self, ended: &mut Loop) {
        let mut timeline = std::mem::take(&mut ended.timeline);
        if timeline.is_empty() {
            let writes = u32::try_from(ended.writes).unwrap_or(u32::MAX);
            timeline.spread(&ended.writers, writes, ended.since, ended.last_write);
            timeline.mark_stopped(
                writes.min(ended.stopped_writes as u32),
                ended.since,
                ended.last_write,
            );
        }
        timeline.add(std::mem::take(&mut self.timeline));
        self.timeline = timeline;
        self.peak_per_minute = self.peak_per_minute.max(ended.peak_per_minute);
        self.last_write = self.last_write.max(ended.last_write);
    }

    fn start_rates(&mut self, since: Time) {
        self.passed = Meter::new(since);
        self.stopped = Meter::new(since);
        self.other_versions = Meter::new(since);
    }

    /// From now on the rates show what churnguard leaves of the loop.
    pub fn note_action(&mut self, now: Time) {
        if !std::mem::replace(&mut self.is_acted_on, true) {
            self.raise_peak(
                self.passed.per_minute(self.passed.last()),
                self.passed.last(),
            );
            self.start_rates(now);
        }
    }

    /// The writes that led up to a finding. Their times and their writers are taken to be even.
    pub fn add_earlier(&mut self, writers: &[Writer], writes: u32, from: Time, now: Time) {
        self.timeline.spread(writers, writes, from, now);
        // The first only starts the clock.
        self.passed
            .add_spread(f64::from(writes.saturating_sub(1)), from, now);
    }

    pub fn add_one(&mut self, writer: &Writer, field: Option<&FieldPath>, now: Time) {
        self.timeline.count(writer, field, now);
        self.add_passed(1.0, now);
    }

    pub fn add_by_anyone(&mut self, now: Time) {
        self.timeline.count_for_anyone(now);
        self.add_passed(1.0, now);
    }

    pub fn add_many(&mut self, writer: &Writer, writes: u32, from: Time, now: Time) {
        self.timeline
            .spread(std::slice::from_ref(writer), writes, from, now);
        self.add_passed(writes.into(), now);
    }

    fn add_passed(&mut self, writes: f64, now: Time) {
        self.passed.add(writes, now);
        self.last_write = self.last_write.max(now);
    }

    /// Takes it that the writes have gone on at their last rate while nobody looked.
    pub fn fill_gap(&mut self, writers: &[Writer], until: Time) {
        let minutes = (until - self.last_write).as_secs_f64() / 60.0;
        let writes = self.passed.per_minute(self.passed.last()) * minutes;
        self.timeline
            .spread(writers, writes as u32, self.last_write, until);
        self.add_passed(writes, until);
    }

    pub fn add_stopped(&mut self, writer: &Writer, writes: u32, from: Time, now: Time) {
        self.note_action(from);
        self.timeline
            .spread(std::slice::from_ref(writer), writes, from, now);
        self.timeline.mark_stopped(writes, from, now);
        self.stopped.add_spread(writes.into(), from, now);
        self.last_write = self.last_write.max(now);
    }

    pub fn add_other_version(&mut self, now: Time) {
        self.other_versions.add(1.0, now);
    }

    pub fn absorb(&mut self, other: Tally) {
        if other.is_acted_on {
            self.note_action(other.last_write);
        }
        self.timeline.add(other.timeline);
        self.passed.absorb(&other.passed);
        self.stopped.absorb(&other.stopped);
        self.other_versions.absorb(&other.other_versions);
        self.peak_per_minute += other.peak_per_minute;
        self.last_write = self.last_write.max(other.last_write);
    }

    fn raise_peak(&mut self, per_minute: f64, until: Time) {
        if self.passed.measured_for(until) >= SHORTEST_MEASUREMENT {
            self.peak_per_minute = self.peak_per_minute.max(per_minute);
        }
    }

    /// Whether the rates since the first action are those of more than a moment.
    pub fn is_measured(&self, now: Time) -> bool {
        self.passed.measured_for(now) >= SHORTEST_MEASUREMENT
    }

    pub fn fill_in(&mut self, record: &mut Loop, now: Time) {
        // A loop that was stopped has a rate of none. One that has only paused still has its own.
        let until = if record.was_slowed {
            now
        } else {
            self.last_write
        };
        let passed = self.passed.per_minute(until);
        let is_told_lately = now - self.stopped.last() <= STOPPED_WRITES_DELAY;
        let stopped = self.stopped.per_minute(if is_told_lately {
            self.stopped.last()
        } else {
            until
        });
        // Just after the first action, no write may have been counted yet.
        if passed + stopped > 0.0 || self.is_measured(now) {
            record.writes_per_minute = hundredths(passed + stopped);
        }
        self.raise_peak(record.writes_per_minute, until);
        record.stored_per_minute = self
            .is_acted_on
            .then(|| passed + self.other_versions.per_minute(now));
        record.peak_per_minute = self.peak_per_minute;
        record.writes = self.timeline.writes();
        record.stopped_writes = self.timeline.stopped_writes();
        record.last_write = self.last_write.max(record.since);
    }
}
