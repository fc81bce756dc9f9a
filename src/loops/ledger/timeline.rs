//! When each writer of a loop wrote, in bounded space.
//!
//! Writes are counted per step of time. The step starts at a second, and doubles whenever the loop
//! outgrows [`MAX_STEPS`] of them. Steps are aligned to the epoch, so two timelines always fit together.

use serde::{Deserialize, Serialize};

use crate::loops::classify::FieldPath;
use crate::loops::writer::Writer;
use crate::util::{Span, Time};

const MAX_STEPS: i64 = 64;
const MAX_LANES: usize = 8;
const FIELDS_PER_LANE: usize = 3;
/// Enough to show whose turn follows whose.
pub const SAMPLES_PER_LANE: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeline {
    start: Time,
    step_seconds: u32,
    pub lanes: Vec<Lane>,
    /// Those of the lanes' writes that churnguard kept from being stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<u32>,
}

/// The writes that one writer sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lane {
    pub writer: Writer,
    pub fields: Vec<FieldPath>,
    /// For each step.
    pub writes: Vec<u32>,
    /// The times of its first writes after the loop was found.
    pub samples: Vec<Time>,
}

impl Lane {
    pub fn total(&self) -> u64 {
        sum_of(&self.writes)
    }

    fn add_field(&mut self, field: &FieldPath) {
        if self.fields.len() < FIELDS_PER_LANE && !self.fields.contains(field) {
            self.fields.push(field.clone());
        }
    }
}

impl Timeline {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn step(&self) -> Span {
        Span::secs(self.step_seconds.max(1))
    }

    pub fn start_of(&self, step: usize) -> Time {
        self.start + self.step().times(step as f64)
    }

    pub fn writes(&self) -> u64 {
        self.lanes.iter().map(Lane::total).sum()
    }

    pub fn stopped_writes(&self) -> u64 {
        sum_of(&self.stopped)
    }

    /// The writes of all lanes, for each step.
    pub fn totals(&self) -> Vec<u32> {
        let mut totals = Vec::new();
        for lane in &self.lanes {
            add_each(&mut totals, &lane.writes);
        }
        totals
    }

    pub fn count(&mut self, writer: &Writer, field: Option<&FieldPath>, time: Time) {
        let step = self.step_at(time);
        let lane = self.lane_of(writer);
        add_at(&mut lane.writes, step, 1);
        field.into_iter().for_each(|field| lane.add_field(field));
        if lane.samples.len() < SAMPLES_PER_LANE {
            lane.samples.push(time);
        }
    }

    /// Counts a write whose writer is not known. The writers take turns at those.
    pub fn count_for_anyone(&mut self, time: Time) {
        let step = self.step_at(time);
        let least_busy = (self.lanes.iter_mut())
            .min_by_key(|lane| (lane.writes.get(step).copied(), lane.total()));
        match least_busy {
            Some(lane) => add_at(&mut lane.writes, step, 1),
            None => self.count(&Writer::default(), None, time),
        }
    }

    /// Spreads writes whose own times are not known evenly over their time and their writers.
    pub fn spread(&mut self, writers: &[Writer], writes: u32, from: Time, to: Time) {
        for ((time, share), writer) in slices(writes, from, to).zip(writers.iter().cycle()) {
            let step = self.step_at(time);
            add_at(&mut self.lane_of(writer).writes, step, share);
        }
    }

    /// Marks writes that have been counted as kept from being stored.
    pub fn mark_stopped(&mut self, writes: u32, from: Time, to: Time) {
        for (time, share) in slices(writes, from, to) {
            let step = self.step_at(time);
            add_at(&mut self.stopped, step, share);
        }
    }

    /// Takes in other writes, such as those of another object.
    pub fn add(&mut self, mut other: Timeline) {
        self.align_with(&mut other);
        add_each(&mut self.stopped, &other.stopped);
        other.lanes.into_iter().for_each(|lane| self.add_lane(lane));
    }

    /// Lanes that get the same writer become one.
    pub fn rename_lanes(&mut self, name_of: impl Fn(&Writer) -> Writer) {
        for mut lane in std::mem::take(&mut self.lanes) {
            lane.writer = name_of(&lane.writer);
            self.add_lane(lane);
        }
    }

    fn add_lane(&mut self, theirs: Lane) {
        let ours = self.lane_of(&theirs.writer);
        add_each(&mut ours.writes, &theirs.writes);
        theirs.fields.iter().for_each(|field| ours.add_field(field));
        ours.samples.extend(theirs.samples);
        ours.samples.sort();
        ours.samples.truncate(SAMPLES_PER_LANE);
    }

    /// Writers beyond the bound share the last lane.
    fn lane_of(&mut self, writer: &Writer) -> &mut Lane {
        let known = self.lanes.iter().position(|lane| lane.writer == *writer);
        if known.is_none() && self.lanes.len() < MAX_LANES {
            self.lanes.push(Lane {
                writer: writer.clone(),
                ..Lane::default()
            });
        }
        let position = known.unwrap_or(self.lanes.len() - 1);
        #[expect(clippy::indexing_slicing, reason = "it was just found or pushed")]
        &mut self.lanes[position]
    }

    fn last_start(&self) -> Time {
        let lengths = self.lanes.iter().map(|lane| lane.writes.len());
        self.start_of(lengths.max().unwrap_or(0).saturating_sub(1))
    }

    fn step_at(&mut self, time: Time) -> usize {
        if self.is_empty() {
            self.start = time;
        }
        self.stretch(time, time, 1);
        ((time - self.start).as_secs_f64() / self.step().as_secs_f64()) as usize
    }

    fn align_with(&mut self, other: &mut Timeline) {
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            self.start = other.start;
        }
        self.stretch(other.start, other.last_start(), other.step_seconds);
        other.move_to(self.start, self.step_seconds);
    }

    /// Makes room for the times from `from` to `to`.
    fn stretch(&mut self, from: Time, to: Time, least_step: u32) {
        let first = from.min(self.start).as_secs();
        let last = to.max(self.last_start()).as_secs();
        let mut step = self.step_seconds.max(least_step).max(1);
        while last / i64::from(step) - first / i64::from(step) >= MAX_STEPS && step < u32::MAX {
            step = step.saturating_mul(2);
        }
        let start = Time::from_secs(first - first.rem_euclid(step.into()));
        self.move_to(start, step);
    }

    fn move_to(&mut self, start: Time, step_seconds: u32) {
        if start == self.start && step_seconds == self.step_seconds {
            return;
        }
        let offset = (self.start - start).as_secs_f64();
        let former_step = self.step().as_secs_f64();
        let lanes = self.lanes.iter_mut().map(|lane| &mut lane.writes);
        for counts in lanes.chain([&mut self.stopped]) {
            for (former, writes) in std::mem::take(counts).into_iter().enumerate() {
                let seconds = offset + former as f64 * former_step;
                add_at(counts, (seconds / f64::from(step_seconds)) as usize, writes);
            }
        }
        self.start = start;
        self.step_seconds = step_seconds;
    }
}

/// Times from `from` to `to`, each with its share of the writes.
fn slices(writes: u32, from: Time, to: Time) -> impl Iterator<Item = (Time, u32)> {
    let slices = writes.min(2 * MAX_STEPS as u32);
    (0..slices).map(move |slice| {
        let time = from + (to - from).times(f64::from(slice) / f64::from(slices));
        (time, writes / slices + u32::from(slice < writes % slices))
    })
}

fn sum_of(counts: &[u32]) -> u64 {
    counts.iter().copied().map(u64::from).sum()
}

fn add_at(counts: &mut Vec<u32>, step: usize, writes: u32) {
    let step = step.min(MAX_STEPS as usize - 1);
    if counts.len() <= step {
        counts.resize(step + 1, 0);
    }
    if let Some(count) = counts.get_mut(step) {
        *count = count.saturating_add(writes);
    }
}

fn add_each(counts: &mut Vec<u32>, more: &[u32]) {
    for (step, writes) in more.iter().enumerate() {
        add_at(counts, step, *writes);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{START, seeded};

    fn timeline(writes: &[(&str, u32)]) -> Timeline {
        let mut timeline = Timeline::default();
        for (writer, second) in writes {
            timeline.count(
                &Writer::from_name(writer),
                None,
                START + Span::secs(*second),
            );
        }
        timeline
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn parts_add_up_to_the_whole(
            writes in prop::collection::vec((prop::sample::select(vec!["a", "b"]), 0..1_000_000_u32), 2..200),
            split in 1..200_usize,
        ) {
            let whole = timeline(&writes);
            let (one, two) = writes.split_at(split % writes.len());
            let mut sum = timeline(one);
            sum.add(timeline(two));
            prop_assert_eq!(sum.totals(), whole.totals());
            prop_assert_eq!(whole.writes(), writes.len() as u64);
            prop_assert!(whole.totals().len() <= 64);
        }
    }
}
