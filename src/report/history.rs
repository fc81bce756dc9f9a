//! Loops from their start to their end, and those that have ended.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::status::readable;
use crate::detect::{Loop, Timeline, arrange, is_side_effect};
use crate::json::to_json;
use crate::model::{Action, Pattern};
use crate::util::{Span, Time, digest};

const MAX_ENDED: usize = 2_000;
/// A loop that starts again within this time is the same loop.
const SHORTEST_PAUSE: Span = Span::secs(60);
/// A new leader's watches need up to 10 s to find a storm again.
const TAKEOVER: Span = Span::secs(20);
/// So that one operator with a thousand objects does not push all else out of the stored form.
const STORED_PER_CROWD: usize = 20;

struct Ongoing {
    /// Its timeline has the writes since it last started again.
    found: Loop,
    before_last_pause: Timeline,
    /// It has ended if it is not reported again by then.
    due: Time,
    /// Its end has been told of before. A loop that a breaker has ended starts again at each resync.
    has_ended_before: bool,
}

/// What one update has brought.
#[derive(Default)]
pub struct News {
    pub has_new_loop: bool,
    pub ended: Vec<Loop>,
}

#[derive(Default)]
pub struct History {
    ongoing: HashMap<u64, Ongoing>,
    /// In the order of their ends.
    ended: Vec<Loop>,
    /// How long a loop may go unreported.
    grace: Span,
}

/// A flood's name gets shorter as it shows what its objects' names share.
fn key_of(found: &Loop) -> u64 {
    match (&found.owner, found.pattern) {
        (Some(owner), Pattern::Flood) => digest((owner.key(), &found.object.kind)),
        _ => digest((found.object.key(), found.pattern)),
    }
}

impl History {
    pub fn with_grace(grace: Span) -> Self {
        History {
            grace,
            ..History::default()
        }
    }

    /// `loops` are all that are under way, merged.
    pub fn update(&mut self, loops: Vec<Loop>, now: Time) -> News {
        let mut news = News::default();
        let due = now + self.grace.max(Span::millis(1));
        for mut found in loops {
            note_peak_and_action(&mut found, now);
            let key = key_of(&found);
            let known = self.ongoing.remove(&key).or_else(|| self.resume(&found));
            news.has_new_loop |= known.is_none();
            let ongoing = match known {
                Some(known) => known.continued_by(found, due),
                None => Ongoing::new(found, due),
            };
            self.ongoing.insert(key, ongoing);
        }
        news.ended = self.end_those_due(now);
        news
    }

    pub fn end_all(&mut self) {
        let last_due = self.ongoing.values().map(|ongoing| ongoing.due).max();
        self.end_those_due(last_due.unwrap_or(Time::EPOCH));
    }

    /// Returns whether there were any.
    pub fn forget_ended_before(&mut self, time: Time) -> bool {
        let before = self.ended.len();
        self.ended.retain(|found| found.until >= Some(time));
        self.ended.len() < before
    }

    pub fn has_ongoing(&self) -> bool {
        !self.ongoing.is_empty()
    }

    pub fn ended(&self) -> &[Loop] {
        &self.ended
    }

    /// Those under way come first.
    pub fn all(&self) -> Vec<Loop> {
        let ongoing = self.ongoing.values().map(Ongoing::whole);
        arrange(ongoing.chain(self.ended.iter().cloned()).collect())
    }

    fn resume(&mut self, found: &Loop) -> Option<Ongoing> {
        let key = key_of(found);
        let position = self.ended.iter().rposition(|ended| {
            found.since <= ended.last_write + SHORTEST_PAUSE
                && ended.pattern == found.pattern
                && key_of(ended) == key
        })?;
        let mut ongoing = Ongoing::new(self.ended.remove(position), Time::EPOCH);
        ongoing.has_ended_before = found.has_breaker;
        Some(ongoing)
    }

    /// Returns those whose end is news.
    fn end_those_due(&mut self, now: Time) -> Vec<Loop> {
        let due = self.ongoing.extract_if(|_, ongoing| ongoing.due <= now);
        let mut due: Vec<Ongoing> = due.map(|(_, ongoing)| ongoing).collect();
        // A fight comes before its side effects.
        due.sort_by_cached_key(|Ongoing { found, .. }| (found.pattern, found.object.clone()));
        let mut news = Vec::new();
        for ongoing in due {
            let found = ended(ongoing.whole());
            if self.fold_into_cause(&found) {
                continue;
            }
            if !ongoing.has_ended_before {
                news.push(found.clone());
            }
            self.ended.push(found);
        }
        if self.ended.len() > MAX_ENDED {
            // In a long log, the short loops go and the worst stay.
            self.ended.sort_by_key(|found| Reverse(found.writes));
            self.ended.truncate(MAX_ENDED * 9 / 10);
            self.ended.sort_by_key(|found| found.until);
        }
        news
    }

    /// A hot writer that grows into a fight, or outlasts one by a moment, is part of that fight.
    fn fold_into_cause(&mut self, found: &Loop) -> bool {
        let ongoing = self.ongoing.values_mut().map(|ongoing| &mut ongoing.found);
        let mut known = ongoing.chain(&mut self.ended);
        let cause = known.find(|cause| {
            cause.object.is(&found.object)
                && found.since <= cause.last_write
                && found.last_write <= cause.last_write + Span::secs(10)
                && is_side_effect(found, cause)
        });
        let Some(cause) = cause else {
            return false;
        };
        if found.pattern == Pattern::HotWriter {
            cause.since = cause.since.min(found.since);
            cause.timeline.overlay(found.timeline.clone());
            cause.sum_up();
        }
        true
    }

    /// A JSON list of at most `bytes`, or `None` if there is nothing to keep. The oldest lose their
    /// timelines first, and then go.
    pub fn to_stored(&self, bytes: usize) -> Option<String> {
        let mut ongoing: Vec<Loop> = self.ongoing.values().map(Ongoing::whole).collect();
        ongoing.sort_by_key(|found| (found.since, Reverse(found.writes)));
        let mut crowds: HashMap<u64, usize> = HashMap::default();
        let mut entries = Vec::new();
        let mut used = "[]".len();
        for mut found in ongoing.into_iter().chain(self.ended.iter().rev().cloned()) {
            let object = &found.object;
            let likeness = (&object.kind, found.pattern, &found.writers);
            let crowd = crowds.entry(digest(likeness)).or_default();
            *crowd += 1;
            if *crowd > STORED_PER_CROWD {
                continue;
            }
            if used > bytes / 2 {
                found.drop_timeline();
            }
            let entry = to_json(&found);
            used += entry.len() + ",".len();
            if used > bytes {
                break;
            }
            entries.push(entry);
        }
        (!entries.is_empty()).then(|| format!("[{}]", entries.join(",")))
    }

    /// Replaces all that it has. The loops that were under way are given time to be found again.
    pub fn load(&mut self, stored: &str, now: Time) {
        *self = History::with_grace(self.grace);
        let loops: Vec<Loop> = readable(&mut serde_json::Deserializer::from_str(stored))
            .unwrap_or_else(|_| Vec::new());
        for found in loops.into_iter().rev() {
            if found.until.is_some() {
                self.ended.push(found);
            } else {
                let key = key_of(&found);
                self.ongoing
                    .insert(key, Ongoing::new(found, now + TAKEOVER));
            }
        }
    }
}

impl Ongoing {
    fn new(found: Loop, due: Time) -> Self {
        Ongoing {
            found,
            before_last_pause: Timeline::default(),
            due,
            has_ended_before: false,
        }
    }

    fn continued_by(self, mut newer: Loop, due: Time) -> Self {
        let mut former = self.found;
        let mut before_last_pause = self.before_last_pause;
        let mut timeline = std::mem::take(&mut former.timeline);
        if newer.since > former.last_write {
            before_last_pause.add(timeline);
        } else {
            timeline.overlay(std::mem::take(&mut newer.timeline));
            newer.timeline = timeline;
        }
        newer.absorb(former);
        Ongoing {
            found: newer,
            before_last_pause,
            due,
            ..self
        }
    }

    fn whole(&self) -> Loop {
        let mut found = self.found.clone();
        found.until = None;
        found.timeline.add(self.before_last_pause.clone());
        found.sum_up();
        found
    }
}

fn note_peak_and_action(found: &mut Loop, now: Time) {
    found.raise_peak();
    // A pod of the first release does not say.
    if found.last_write < found.since {
        found.last_write = now;
    }
    let is_done = |action: &String| !action.starts_with("would ") && action != Action::Warn.name();
    if found.actions.iter().any(is_done) {
        found.acted_at.get_or_insert(now.min(found.last_write));
    }
}

/// With its mean rates in place of its last.
fn ended(mut found: Loop) -> Loop {
    found.until = Some(found.last_write);
    let minutes = (found.last_write - found.since).as_secs_f64() / 60.0;
    if found.writes > 1 && minutes > 0.0 {
        let per_minute = |writes: u64| (writes as f64 / minutes * 100.0).round() / 100.0;
        let stored = found.writes.saturating_sub(found.stopped_writes);
        found.writes_per_minute = per_minute(found.writes);
        found.stored_per_minute = (found.stopped_writes > 0).then(|| per_minute(stored));
        found.raise_peak();
    }
    found
}
