//! One pod's counts. A healthy write on a kind with no loop costs it one comparison.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::json::Change;
use crate::loops::classify::{FieldPath, Label, changes_between};
use crate::loops::ledger::{Field, Loop, Member};
use crate::loops::observation::Outcome;
use crate::loops::thresholds::over_a_kind::OBJECT_GAP;
use crate::loops::writer::Writer;
use crate::model::{ObjectId, ObjectRef, Operation, Pattern, Write, ends_in_state_key};
use crate::util::{BoundedMap, Span, Time, digest, printable};

const MAX_COUNTS: usize = 4_000;
/// A count that has not grown for this long has been read, and is dropped.
const KEPT_FOR: Span = Span::secs(20);
/// Fewer no-ops or conflicts say too little about their pace.
const FEWEST_REPEATS: u32 = 3;
/// The users of a fight on many objects are learned from a few of them.
const OBJECTS_ASKED_ABOUT: usize = 3;
const MAX_FIELDS: usize = 6;

/// One writer's writes of one object that had the same outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    pub object: ObjectRef,
    pub writer: Writer,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod: String,
    pub outcome: Outcome,
    pub since: Time,
    pub last: Time,
    pub writes: u32,
    /// Of limited rollouts, those that were no retries.
    #[serde(default)]
    pub different_writes: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// They reach churnguard only while a probe runs.
    #[serde(default)]
    pub is_probed: bool,
    #[serde(skip)]
    last_values: u64,
}

impl Count {
    pub fn key(&self) -> u64 {
        digest((self.object.key(), &self.writer, self.outcome))
    }

    fn is_repeat(&self) -> bool {
        matches!(self.outcome, Outcome::NoOp | Outcome::Conflict)
    }
}

/// One review, and what became of its write.
pub struct Reviewed<'a> {
    pub write: &'a Write<'a>,
    /// What it is counted for: the write's own object, a Scale's workload, or a breaker's first object.
    pub object: ObjectId<'a>,
    pub outcome: Outcome,
    /// The standing registration does not send such a write.
    pub is_probed: bool,
    pub time: Time,
}

pub struct ReviewCounter {
    /// So that a healthy write takes no lock while there is nothing to learn from it.
    wants_stored_writes: AtomicBool,
    counts: Mutex<BoundedMap<Count, MAX_COUNTS>>,
    /// The leader's loops and suspects.
    loops: Mutex<Vec<Loop>>,
    /// A longer pause starts a count of no-ops or conflicts again.
    longest_gap: Mutex<Span>,
}

impl Default for ReviewCounter {
    fn default() -> Self {
        ReviewCounter {
            wants_stored_writes: AtomicBool::new(false),
            counts: Mutex::default(),
            loops: Mutex::default(),
            longest_gap: Mutex::new(OBJECT_GAP),
        }
    }
}

impl ReviewCounter {
    /// From now on it counts who makes these loops' writes.
    pub fn ask_about(&self, ledger: &[Loop]) {
        let stored = ledger
            .iter()
            .filter(|found| !found.pattern.stores_nothing());
        let loops: Vec<Loop> = stored
            .map(|found| found.share_of(members_to_ask_about(found)))
            .collect();
        // Never both locks at once: `count_stored` takes them in the other order.
        let has_conflicts =
            (self.counts.lock().values()).any(|count| count.outcome == Outcome::Conflict);
        self.wants_stored_writes
            .store(has_conflicts || !loops.is_empty(), Relaxed);
        *self.loops.lock() = loops;
    }

    pub fn wants_stored_writes(&self) -> bool {
        self.wants_stored_writes.load(Relaxed)
    }

    pub fn count(&self, review: &Reviewed) {
        let write = review.write;
        match review.outcome {
            Outcome::Stored => self.count_stored(review),
            Outcome::NoOp | Outcome::Conflict => {
                self.wants_stored_writes
                    .fetch_or(review.outcome == Outcome::Conflict, Relaxed);
                self.add(review, review.object.to_ref(), &[]);
            }
            _ => self.add(
                review,
                review.object.to_ref(),
                &changes_between(&write.old, &write.new),
            ),
        }
    }

    fn count_stored(&self, review: &Reviewed) {
        let Reviewed { write, object, .. } = *review;
        // A writer that gets through now and then only shares a busy object.
        let key = digest((object.key(), &writer_of(write, &[]), Outcome::Conflict));
        let had_conflicts = self.counts.lock().remove(key).is_some();
        let loops = self.loops.lock();
        let mut of_kind = (loops.iter()).filter(|found| found.is_of_kind(object));
        if write.operation == Operation::Create {
            if let Some(found) = of_kind.find(|found| is_made_by(found, write)) {
                self.add(review, found.object.clone(), &[]);
            }
            return;
        }
        let mut candidates = of_kind
            .filter(|found| {
                found.has_member(object.namespace, object.name) || wants_any_object(found)
            })
            .peekable();
        if candidates.peek().is_none() && !had_conflicts {
            return;
        }
        let changes = changes_between(&write.old, &write.new);
        match candidates.find(|found| is_write_of(found, write, &changes)) {
            Some(found) if !found.has_member(object.namespace, object.name) && !had_conflicts => {
                self.add(review, found.object.clone(), &changes);
            }
            None if !had_conflicts => {}
            _ => self.add(review, object.to_ref(), &changes),
        }
    }

    fn add(&self, review: &Reviewed, mut object: ObjectRef, changes: &[Change]) {
        let Reviewed {
            write,
            outcome,
            time,
            ..
        } = *review;
        object.uid.clear();
        let first = Count {
            object,
            writer: writer_of(write, changes),
            pod: printable(&write.pod, 253),
            outcome,
            since: time,
            last: time,
            writes: 0,
            different_writes: 0,
            fields: Vec::new(),
            is_probed: review.is_probed,
            last_values: 0,
        };
        let mut counts = self.counts.lock();
        let count = counts.entry(
            first.key(),
            |count| (!count.is_repeat(), count.writes),
            || first,
        );
        if count.is_repeat() && time - count.last > *self.longest_gap.lock() {
            count.since = time;
            count.writes = 0;
        }
        count.last = time;
        count.writes = count.writes.saturating_add(1);
        if matches!(outcome, Outcome::Throttled | Outcome::HeldPastLimit) {
            let values = digest(Vec::from_iter(
                changes.iter().map(|change| change.new.raw()),
            ));
            let is_different = std::mem::replace(&mut count.last_values, values) != values;
            count.different_writes += u32::from(is_different);
            count.fields = changes.iter().take(MAX_FIELDS).map(field_of).collect();
        }
    }

    /// All that could be part of a loop, if `pods` pods each see a share. Those that matter most come first.
    pub fn counts(&self, pods: usize, config: &Config, now: Time) -> Vec<Count> {
        let longest_gap = config.loops.max_gap.times(pods as f64).max(OBJECT_GAP);
        *self.longest_gap.lock() = longest_gap;
        let mut all = self.counts.lock();
        // A slow resync starts afresh, so that a storm after it shows at once.
        all.retain(|count| {
            let is_slow = count.last - count.since > longest_gap.times(f64::from(count.writes - 1));
            now - count.last <= KEPT_FOR && !(count.is_repeat() && is_slow)
        });
        let telling = all
            .values()
            .filter(|count| !count.is_repeat() || count.writes >= FEWEST_REPEATS);
        let mut counts: Vec<Count> = telling.cloned().collect();
        counts.sort_by_key(|count| (count.is_repeat(), std::cmp::Reverse(count.writes)));
        counts
    }
}

pub fn members_to_ask_about(found: &Loop) -> Vec<Member> {
    let members = found.members.iter();
    members.take(OBJECTS_ASKED_ABOUT).cloned().collect()
}

fn wants_any_object(found: &Loop) -> bool {
    found.goes_round_a_kind() && found.writers.iter().any(|writer| writer.user.is_empty())
}

fn field_of(change: &Change) -> Field {
    let label = if change.reordered {
        Label::Order
    } else {
        Label::New
    };
    Field::new(FieldPath::of(&change.path), label)
}

fn writer_of(write: &Write, changes: &[Change]) -> Writer {
    Writer::new(&write.user, &write.manager_as_watched(changes))
}

fn is_made_by(found: &Loop, create: &Write) -> bool {
    let name = &found.object.name;
    let is_named = match found.pattern {
        Pattern::Flood => create.name.starts_with(name.trim_end_matches('*')),
        Pattern::Recreate => create.name == *name,
        _ => false,
    };
    is_named && create.namespace == found.object.namespace
}

fn is_write_of(found: &Loop, write: &Write, changes: &[Change]) -> bool {
    // A held value shows in churnguard's annotation, and a Scale has a path of its own.
    let mut all = changes.iter();
    found.is_over_fields()
        && (write.subresource == "scale" && found.has_field_under(&["spec"])
            || (found.fields.is_empty() && changes.is_empty())
            || all.any(|change| {
                found.field_at(&change.path).is_some()
                    || (ends_in_state_key(&change.path) && write.subresource.is_empty())
            }))
}
