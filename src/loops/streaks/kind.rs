//! Writes that achieve nothing, added up over the objects of a kind.
//!
//! A controller's throughput is shared among its objects. So the worse the loop, the slower each of
//! them moves, and none meets a threshold by itself.

use foldhash::HashMap;

use super::detection::{Detection, Sighting};
use super::streak::Streak;
use crate::loops::ledger::Field;
use crate::loops::thresholds::over_a_kind::{
    GAPS_TO_DROP_OUT, LASTING, LONGEST_GAP, OBJECT_GAP, PER_SECOND, PER_SECOND_AT_ANY_GAP, SPEED_UP,
};
use crate::loops::writer::WriterId;
use crate::model::{Evidence, Pattern};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_STREAKS: usize = 64;
/// Of all streaks together. One may take half.
const MAX_OBJECTS: usize = 20_000;
const BETWEEN_SUMS: Span = Span::millis(500);

/// One or more writes that achieve nothing.
pub struct IdleWrite<'a> {
    pub pattern: Pattern,
    pub evidence: Option<Evidence>,
    pub fields: &'a [Field],
    pub writes: u32,
    /// When the object was written before them, or else when the first of them came.
    pub since: Time,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Certainty {
    /// `nothing`, `noise`, a no-op or a conflict.
    AchievesNothing,
    /// Only timestamps move, where a breaker could never find out whether they are a heartbeat.
    MayBeHeartbeat,
    /// What the writes change is not known.
    MayBeWork,
}

struct ObjectWrites {
    since: Time,
    last: Time,
    writes: u32,
}

impl ObjectWrites {
    fn gap(&self) -> Span {
        (self.last - self.since).times(1.0 / f64::from(self.writes))
    }

    fn add(&mut self, writes: u32, now: Time) {
        // Its mean would hide for hours that a timer has turned into a loop.
        let has_sped_up = self.writes > 0
            && self.gap() > OBJECT_GAP
            && (now - self.last).times(SPEED_UP / f64::from(writes)) < self.gap();
        if has_sped_up {
            self.since = self.last;
            self.writes = 0;
        }
        self.last = self.last.max(now);
        self.writes = self.writes.saturating_add(writes);
    }

    /// Until it has been written for some time, it may only have been written twice in a row.
    fn has_rhythm(&self) -> bool {
        self.last - self.since >= OBJECT_GAP
    }
}

/// Of some of a streak's objects.
#[derive(Clone, Copy, Default)]
struct Sum {
    objects: usize,
    writes: u32,
    per_second: f64,
}

impl Sum {
    fn add(&mut self, object: &ObjectWrites) {
        self.objects += 1;
        self.writes = self.writes.saturating_add(object.writes);
        if object.has_rhythm() {
            self.per_second += 1.0 / object.gap().as_secs_f64().max(0.001);
        }
    }
}

struct KindStreak {
    pattern: Pattern,
    evidence: Option<Evidence>,
    fields: Vec<Field>,
    certainty: Certainty,
    writer: WriterId,
    writes: Streak,
    objects: HashMap<u64, ObjectWrites>,
    all: Sum,
    /// Those that are written at least every [`OBJECT_GAP`].
    quick: Sum,
    summed: Time,
}

#[derive(Default)]
pub struct KindStreaks {
    streaks: BoundedMap<KindStreak, MAX_STREAKS>,
    /// By kind and manager: the streak of its last sampled write, and how long that object had waited.
    latest: BoundedMap<(u64, Span, Time), MAX_STREAKS>,
}

fn manager_on_kind(sighting: Sighting) -> u64 {
    digest((
        sighting.observation.object.kind_key(),
        sighting.writer.manager(),
    ))
}

impl KindStreaks {
    pub fn add(&mut self, sighting: Sighting, write: &IdleWrite) -> Option<Detection> {
        let now = sighting.now;
        let latest_key = manager_on_kind(sighting);
        let key = digest((
            latest_key,
            sighting.writer,
            write.pattern,
            write.certainty,
            write.fields,
        ));
        if write.pattern == Pattern::HotWriter {
            self.latest
                .insert(latest_key, |(.., at)| *at, (key, now - write.since, now));
        }
        self.streaks.entry(
            key,
            |streak| streak.writes.priority(OBJECT_GAP, now),
            || KindStreak::new(sighting.writer, write),
        );
        self.add_to(key, sighting, write.writes, write.since)
    }

    /// The manager has written something real, so its next unsampled write may be real too.
    pub fn note_progress(&mut self, sighting: Sighting) {
        if !self.latest.is_empty() {
            self.latest.remove(manager_on_kind(sighting));
        }
    }

    /// An unsampled write is taken to be like its manager's last sampled one.
    pub fn add_unsampled(&mut self, sighting: Sighting) -> Option<Detection> {
        let (key, gap, sampled) = *self.latest.get(manager_on_kind(sighting))?;
        let now = sighting.now;
        (now - sampled <= OBJECT_GAP).then(|| self.add_to(key, sighting, 1, now.before(gap)))?
    }

    fn add_to(
        &mut self,
        key: u64,
        sighting: Sighting,
        writes: u32,
        since: Time,
    ) -> Option<Detection> {
        let now = sighting.now;
        let objects: usize = self
            .streaks
            .values()
            .map(|streak| streak.objects.len())
            .sum();
        if objects >= MAX_OBJECTS {
            self.streaks
                .values_mut()
                .for_each(|streak| streak.sum_up(now));
        }
        let streak = self.streaks.get_mut(key)?;
        // A pod's counts come some seconds late.
        let first = if writes > 1 { since } else { now };
        streak.writes.add_many(writes, first, LONGEST_GAP, now);
        let has_room = objects < MAX_OBJECTS && streak.objects.len() < MAX_OBJECTS / 2;
        if has_room || streak.objects.contains_key(&sighting.object) {
            let first = ObjectWrites {
                since,
                last: now,
                writes: 0,
            };
            let object = streak.objects.entry(sighting.object).or_insert(first);
            object.add(writes, now);
        }
        streak.sum_up(now);
        streak.detection(streak.objects.get(&sighting.object)?)
    }
}

impl KindStreak {
    fn new(writer: WriterId, write: &IdleWrite) -> Self {
        KindStreak {
            pattern: write.pattern,
            evidence: write.evidence,
            fields: write.fields.to_vec(),
            certainty: write.certainty,
            writer,
            writes: Streak::default(),
            objects: HashMap::default(),
            all: Sum::default(),
            quick: Sum::default(),
            summed: Time::EPOCH,
        }
    }

    fn sum_up(&mut self, now: Time) {
        if now - self.summed < BETWEEN_SUMS {
            return;
        }
        self.summed = now;
        self.objects.retain(|_, object| {
            now - object.last <= object.gap().times(GAPS_TO_DROP_OUT).max(LONGEST_GAP)
        });
        self.all = Sum::default();
        self.quick = Sum::default();
        for object in self.objects.values() {
            self.all.add(object);
            if object.gap() <= OBJECT_GAP {
                self.quick.add(object);
            }
        }
    }

    fn detection(&self, object: &ObjectWrites) -> Option<Detection> {
        let achieves_nothing = self.certainty == Certainty::AchievesNothing;
        let is_quick = self.quick.per_second >= PER_SECOND;
        let (sum, is_suspect) = if self.all.per_second - self.quick.per_second
            >= PER_SECOND_AT_ANY_GAP
            || (self.all.per_second >= PER_SECOND_AT_ANY_GAP && !is_quick)
        {
            (self.all, self.certainty == Certainty::MayBeWork)
        } else if is_quick && object.gap() <= LONGEST_GAP && object.has_rhythm() {
            let is_many = self.quick.per_second >= PER_SECOND_AT_ANY_GAP;
            let is_loop =
                achieves_nothing || (is_many && self.certainty == Certainty::MayBeHeartbeat);
            (self.quick, !is_loop)
        } else if self.all.per_second - self.quick.per_second >= PER_SECOND {
            (self.all, true)
        } else {
            return None;
        };
        let mut streak = self.writes;
        streak.count = streak.count.min(sum.writes);
        (sum.objects > 1 && streak.duration() >= LASTING).then(|| Detection {
            is_suspect,
            objects: Some((sum.objects, object.gap())),
            evidence: self.evidence,
            fields: self.fields.clone(),
            ..Detection::by(self.writer, self.pattern, streak)
        })
    }
}
