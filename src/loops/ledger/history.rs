//! The loops that have ended, and the form in which they outlive the leader.

use std::cmp::Reverse;

use super::entries::{as_entries, readable};
use super::record::{Loop, State};
use crate::json::to_json;
use crate::util::{Span, Time, per_minute};

/// Of all ended loops together.
const MAX_MEMBERS: usize = 20_000;
const STORED_MEMBERS: usize = 20;
/// A new leader's watches need up to 10 s to find a storm again.
const TAKEOVER: Span = Span::secs(20);

#[derive(Default)]
pub struct History {
    /// In the order of their ends.
    pub ended: Vec<Loop>,
    /// Those that were under way when the last leader stored them, and when to give up on each.
    awaited: Vec<(Loop, Time)>,
    capacity: usize,
}

/// Reads the history's Lease. Format 1 has the public JSON.
pub fn read_history(format: u32, text: &str) -> Vec<Loop> {
    let input = &mut serde_json::Deserializer::from_str(text);
    let loops = match format {
        1 => as_entries::deserialize(input),
        _ => readable(input),
    };
    loops.unwrap_or_default()
}

impl History {
    pub fn new(capacity: usize) -> Self {
        History {
            capacity,
            ..History::default()
        }
    }

    /// `stored` has the newest first.
    pub fn load(&mut self, stored: Vec<Loop>, now: Time) {
        let (ended, ongoing): (Vec<Loop>, Vec<Loop>) =
            (stored.into_iter().rev()).partition(|found| found.state == State::Ended);
        self.ended = ended;
        self.awaited = ongoing
            .into_iter()
            .map(|found| (found, now + TAKEOVER))
            .collect();
    }

    /// Returns it as it is kept: with its mean rates in place of its last.
    pub fn add(&mut self, mut found: Loop) -> Loop {
        found.state = State::Ended;
        found.note = None;
        let lasted = found.last_write - found.since;
        if found.writes > 1 && lasted > Span::ZERO {
            let stored = found.writes.saturating_sub(found.stopped_writes);
            found.writes_per_minute = per_minute(found.writes as f64, lasted);
            found.stored_per_minute =
                (found.stopped_writes > 0).then(|| per_minute(stored as f64, lasted));
        }
        found.peak_per_minute = found.peak_per_minute.max(found.writes_per_minute);
        self.ended.push(found.clone());
        self.keep_within_bounds();
        found
    }

    fn keep_within_bounds(&mut self) {
        if self.ended.len() > self.capacity {
            // The short loops go. The worst stay, and so do the latest.
            let latest = self.ended.split_off(self.ended.len() - self.capacity / 4);
            self.ended.sort_by_key(|found| Reverse(found.writes));
            self.ended.truncate(self.capacity / 2);
            self.ended.sort_by_key(|found| found.last_write);
            self.ended.extend(latest);
        }
        let mut members = 0;
        for found in self.ended.iter_mut().rev() {
            members += found.members.len();
            if members > MAX_MEMBERS {
                found.cut_to(STORED_MEMBERS);
            }
        }
    }

    /// Takes out a loop that has started again. One that had ended must have written since `after`.
    pub fn take(&mut self, after: Time, is_it: impl Fn(&Loop) -> bool) -> Option<Loop> {
        if let Some(position) = self.awaited.iter().position(|(found, _)| is_it(found)) {
            let (mut found, _) = self.awaited.remove(position);
            // The end of a slowed loop is told only once, and this one has not ended yet.
            found.was_slowed = false;
            return Some(found);
        }
        let position =
            (self.ended.iter()).rposition(|found| found.last_write >= after && is_it(found))?;
        Some(self.ended.remove(position))
    }

    /// The loops of the last leader that have not been found again.
    pub fn give_up(&mut self, now: Time) -> Vec<Loop> {
        let overdue = self.awaited.extract_if(.., |(_, due)| *due <= now);
        overdue.map(|(found, _)| found).collect()
    }

    /// Returns whether there were any.
    pub fn forget_ended_before(&mut self, time: Time) -> bool {
        let before = self.ended.len();
        self.ended.retain(|found| found.last_write >= time);
        self.ended.len() < before
    }

    /// A JSON list of at most `bytes`, or `None` if there is nothing to keep. The oldest lose their
    /// timelines first, and then go.
    pub fn to_stored(&self, ongoing: Vec<Loop>, bytes: usize) -> Option<String> {
        let awaited = self.awaited.iter().map(|(found, _)| found);
        let kept = awaited.chain(self.ended.iter().rev()).cloned();
        let mut records = Vec::new();
        let mut used = "[]".len();
        for mut found in ongoing.into_iter().chain(kept) {
            found.cut_to(STORED_MEMBERS);
            if used > bytes / 2 {
                found.drop_timeline();
            }
            let record = to_json(&found);
            used += record.len() + ",".len();
            if used > bytes {
                break;
            }
            records.push(record);
        }
        (!records.is_empty()).then(|| format!("[{}]", records.join(",")))
    }
}
