//! Which loop each finding and each write belongs to.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::finding::Finding;
use super::history::History;
use super::live::LiveLoop;
use super::record::{Blocked, Loop, Member, State};
use crate::config::Config;
use crate::loops::classify::Changes;
use crate::loops::observation::{Attempts, Observation};
use crate::loops::streaks::Streak;
use crate::loops::thresholds::{Run, SHORTEST_PAUSE, SLOWER_MEMBER, is_storm};
use crate::loops::writer::Writer;
use crate::model::{Block, ObjectId, ObjectRef, Pattern};
use crate::util::{Time, printable};

const MAX_LOOPS: usize = 500;
/// While there is no room, each kind can still get this many.
const FAIR_SHARE: usize = 10;
/// Of all loops together. Further objects are left out of their loops, but a new loop gets its first.
const MAX_OBJECTS: usize = 20_000;

pub struct Ledger {
    /// By id, oldest first.
    pub(super) live: IndexMap<u64, LiveLoop>,
    /// An object is in at most one loop of each pattern.
    pub(super) by_object: HashMap<(u64, Pattern), u64>,
    /// The objects that the loops name, as of the last upkeep.
    pub(super) possible_causes: foldhash::HashSet<u64>,
    pub(super) history: History,
    pub(super) former_suspects: History,
    /// Those whose end has not been told of yet.
    pub(super) newly_ended: Vec<Loop>,
    /// Of the last upkeep.
    pub(super) now: Time,
    last_id: u64,
}

impl Ledger {
    /// It keeps up to `ended` loops that have ended.
    pub fn new(ended: usize) -> Self {
        Ledger {
            live: IndexMap::new(),
            by_object: HashMap::default(),
            possible_causes: Default::default(),
            history: History::new(ended),
            former_suspects: History::new(ended / 10),
            newly_ended: Vec::new(),
            now: Time::EPOCH,
            last_id: 0,
        }
    }

    pub(super) fn loop_on(&self, object: u64, pattern: Pattern) -> Option<&LiveLoop> {
        self.live.get(self.by_object.get(&(object, pattern))?)
    }

    fn loop_on_mut(&mut self, object: u64, pattern: Pattern) -> Option<&mut LiveLoop> {
        self.live.get_mut(self.by_object.get(&(object, pattern))?)
    }

    /// Suspects too.
    pub(super) fn loops_over_fields(&self, object: u64) -> impl Iterator<Item = &LiveLoop> {
        let patterns = Pattern::OVER_FIELDS.into_iter();
        patterns.filter_map(move |pattern| self.loop_on(object, pattern))
    }

    /// Whether the object's fields are in a loop, or suspected of one.
    pub fn has_object(&self, object: u64) -> bool {
        self.loops_over_fields(object).next().is_some()
    }

    pub fn has_loop_over_fields(&self, object: u64) -> bool {
        self.loops_over_fields(object)
            .any(|live| !live.is_suspect())
    }

    pub fn confirm(&mut self, mut finding: Finding, config: &Config) {
        // A fight's writers also move timestamps.
        if finding.detection.pattern == Pattern::HotWriter
            && let Some(fight) = self.loop_on_mut(finding.key, Pattern::Fight)
            && !fight.is_suspect()
            && fight.parties.may_include_all(&finding.writers)
        {
            return fight.record.add_fields(&finding.detection.fields);
        }
        let slot = (finding.key, finding.detection.pattern);
        let own = self.loop_of_object(&mut finding);
        let id = own.or_else(|| match self.group_for(&finding) {
            Some(group) => (self.by_object.len() < MAX_OBJECTS).then_some(group),
            None => self.open(&finding),
        });
        let Some(id) = id else {
            return;
        };
        self.by_object.insert(slot, id);
        if let Some(live) = self.live.get_mut(&id) {
            if live.is_suspect()
                && !finding.detection.is_suspect
                && let Some(earlier) = take_earlier(&mut self.history, &finding)
            {
                live.continue_from(earlier);
            }
            live.confirm(finding, &config.loops);
        }
    }

    /// The loop that the object is in, unless the finding shows that it does not belong in that group.
    fn loop_of_object(&mut self, finding: &mut Finding) -> Option<u64> {
        let detection = finding.detection;
        let slot = (finding.key, detection.pattern);
        let id = *self.by_object.get(&slot)?;
        let live = self.live.get_mut(&id)?;
        let is_own_finding = detection.objects.is_none() && !detection.is_suspect;
        let is_storm = is_storm(detection.streak.mean_gap());
        let stands_out =
            is_own_finding && (live.is_suspect() || (live.remark.is_heartbeat && is_storm));
        let has_other_writers = live.members.len() > 1 && !live.parties.are_like(&finding.writers);
        if (live.is_group && stands_out) || has_other_writers {
            let former = live.members.shift_remove(&finding.key)?;
            if live.is_suspected_fight() {
                // A streak has only the writes that were sampled.
                let counted = u32::try_from(former.member.writes).unwrap_or(u32::MAX);
                finding.earlier_writes = finding.earlier_writes.max(counted);
            }
            if live.members.is_empty() {
                self.live.shift_remove(&id);
            }
            self.by_object.remove(&slot);
            return None;
        }
        Some(id)
    }

    fn group_for(&self, finding: &Finding) -> Option<u64> {
        let detection = finding.detection;
        let object = finding.object;
        let is_over_kind = detection.objects.is_some();
        let mut alike = self.live.iter().filter(|(_, live)| {
            (live.is_group || is_over_kind)
                && live.record.pattern == detection.pattern
                && (live.is_suspect() == detection.is_suspect
                    || (is_over_kind && live.is_suspect()))
                && (is_over_kind || !live.remark.is_heartbeat)
                && live.record.is_of_kind(object)
                && live.is_like(&detection.fields, &finding.writers)
        });
        alike.next().map(|(id, _)| *id)
    }

    fn open(&mut self, finding: &Finding) -> Option<u64> {
        let detection = finding.detection;
        let object = finding.object.to_ref();
        self.make_room_for(&object, detection.is_suspect)?;
        let since = detection.streak.started;
        let (history, state) = if detection.is_suspect {
            (&mut self.former_suspects, State::Suspected)
        } else {
            (&mut self.history, State::Active)
        };
        let mut record = take_earlier(history, finding).unwrap_or_else(|| Loop {
            members: Vec::new(),
            ..Loop::new(detection.pattern, object, since, finding.source)
        });
        record.state = state;
        let since = since.max(record.last_write);
        Some(self.insert(record, since))
    }

    fn insert(&mut self, mut record: Loop, since: Time) -> u64 {
        self.last_id += 1;
        record.id = self.last_id;
        // The key of a flood is not that of its name, so its one member comes with the next finding.
        let members: Vec<(u64, Member)> = (record.members.iter())
            .filter(|_| record.pattern != Pattern::Flood)
            .map(|member| (record.object_of(member).key(), member.clone()))
            .collect();
        let (pattern, last_write) = (record.pattern, record.last_write);
        let mut live = LiveLoop::new(record, since);
        for (key, member) in members {
            if *self.by_object.entry((key, pattern)).or_insert(self.last_id) == self.last_id {
                live.add_member(key, member, last_write);
            }
        }
        self.live.insert(self.last_id, live);
        self.last_id
    }

    /// A full ledger keeps the loops that it has, so that the list does not flap.
    fn make_room_for(&mut self, object: &ObjectRef, is_suspect: bool) -> Option<()> {
        if self.live.len() < MAX_LOOPS {
            return Some(());
        }
        if is_suspect {
            return None;
        }
        let mut counts: HashMap<&str, usize> = HashMap::default();
        for live in self.live.values() {
            *counts.entry(&live.record.object.kind).or_default() += 1;
        }
        let needs_its_share = counts
            .get(&*object.kind)
            .is_none_or(|count| *count < FAIR_SHARE);
        counts.retain(|_, count| needs_its_share && *count > FAIR_SHARE);
        let (id, _) = (self.live.iter().rev()).find(|(_, live)| {
            live.is_suspect() || counts.contains_key(&*live.record.object.kind)
        })?;
        self.remove(*id).map(drop)
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<LiveLoop> {
        let live = self.live.shift_remove(&id)?;
        for key in live.members.keys() {
            self.by_object.remove(&(*key, live.record.pattern));
        }
        Some(live)
    }

    /// A breaker has acted on its loop, which a watch may no longer see. `report` is the breaker's.
    pub fn revive(&mut self, report: &Loop, now: Time) {
        let key = report.object.key();
        if self.has_loop_over_fields(key) || self.live.len() >= MAX_LOOPS {
            return;
        }
        let mut groups = self
            .live
            .values_mut()
            .filter(|live| live.is_group && !live.is_suspect());
        if let Some(group) = groups.find(|live| {
            live.record.is_of_kind(report.object.id())
                && live.is_like(&report.fields, &report.writers)
        }) {
            group.add_member(key, Member::of(&report.object), now);
            self.by_object
                .insert((key, group.record.pattern), group.record.id);
            return;
        }
        if let Some(suspect) = self.by_object.get(&(key, report.pattern)) {
            self.remove(*suspect);
        }
        let ended = (self.history).take(report.since, |ended| {
            ended.is_over_fields() && ended.lists(&report.object)
        });
        let mut record = ended.unwrap_or_else(|| Loop {
            since: now,
            last_write: now,
            writes: 0,
            stopped_writes: 0,
            peak_per_minute: report.writes_per_minute,
            ..report.clone()
        });
        record.state = State::Active;
        self.insert(record, now);
    }

    /// Creates, no-ops or conflicts.
    pub fn count(&mut self, key: u64, pattern: Pattern, observation: &Observation) {
        if let Some(live) = self.loop_on_mut(key, pattern) {
            live.count(key, observation);
        }
    }

    pub fn count_update(&mut self, observation: &Observation, changes: Option<&Changes>) {
        let key = observation.object.key();
        for pattern in Pattern::OVER_FIELDS {
            if let Some(live) = self.loop_on_mut(key, pattern) {
                live.count_update(key, observation, changes);
            }
        }
    }

    pub fn count_unsampled(
        &mut self,
        observation: &Observation,
        versions: Streak,
        config: &Config,
    ) {
        let key = observation.object.key();
        let has_had_its_cycles =
            versions.count >= Run::ContestedField.threshold(&config.loops).writes;
        if has_had_its_cycles && !self.has_object(key) && self.by_object.len() < MAX_OBJECTS {
            self.add_unsampled_member(key, observation, versions);
        }
        for pattern in Pattern::OVER_FIELDS {
            if let Some(live) = self.loop_on_mut(key, pattern) {
                live.count_unsampled(key, observation.time);
            }
        }
    }

    fn add_unsampled_member(&mut self, key: u64, observation: &Observation, versions: Streak) {
        let object = observation.object;
        let writer = observation.writer();
        let alike = self.live.values_mut().find(|live| {
            let record = &live.record;
            live.is_group
                && record.is_over_fields()
                && !live.is_suspect()
                && record.is_of_kind(object)
                && live.parties.may_include(&writer)
                && versions.mean_gap() <= record.object_gap().times(SLOWER_MEMBER)
        });
        if let Some(live) = alike {
            live.add_unsampled_member(key, observation, versions);
            self.by_object
                .insert((key, live.record.pattern), live.record.id);
        }
    }

    /// They go to the object's loop that has their writer, or else to its first.
    pub fn count_attempts(
        &mut self,
        observation: &Observation,
        attempts: &Attempts,
        config: &Config,
    ) {
        let key = observation.object.key();
        let writer = observation.writer();
        // No-ops and conflicts are counted apart, and the writes of a `pod-churn` are not its workload's.
        let best = (Pattern::ALL.into_iter())
            .filter(|pattern| !pattern.stores_nothing() && *pattern != Pattern::PodChurn)
            .filter_map(|pattern| self.loop_on(key, pattern))
            .min_by_key(|live| (live.is_suspect(), !live.parties.may_include(&writer)));
        // The control plane creates only what something else makes it create.
        let is_cause = !config.is_control_plane(observation.user, observation.manager);
        let mut floods =
            (self.live.values()).filter(|live| is_cause && live.record.pattern == Pattern::Flood);
        let best = best.or_else(|| floods.find(|live| live.record.object.key() == key));
        if let Some(id) = best.map(|live| live.record.id)
            && let Some(live) = self.live.get_mut(&id)
        {
            live.count_attempts(key, observation, attempts, &config.loops);
        }
    }

    /// The write that has just been observed was sampled, so its user is known.
    pub fn add_sampled_writer(&mut self, object: ObjectId, writer: &Writer, now: Time) {
        for live in self.live.values_mut() {
            if live.has_just_counted(object, now) {
                live.parties.add_sampled(writer);
            }
        }
    }

    /// Marks the loops that were under way when the block was made, and that it is about.
    pub fn note_block(&mut self, block: &Block) {
        for live in self.live.values_mut() {
            let record = &mut live.record;
            let mut members = live.members.values().map(|live| &live.member);
            if record.blocked.is_none()
                && record.since <= block.since
                && record.is_of_kind(block.object.id())
                && members.any(|member| block.covers(&member.namespace, &member.name))
                && (block.fields.is_empty()
                    || record.fields.is_empty()
                    || record
                        .field_names()
                        .iter()
                        .any(|field| block.has_field(field)))
            {
                record.blocked = Some(Blocked {
                    at: block.since,
                    by: printable(&block.by, 200),
                });
            }
        }
    }

    /// Notes what a guard has done, or would have done, to a write of the object.
    pub fn add_action(&mut self, object: u64, action: &str, time: Time) {
        for pattern in Pattern::ALL {
            if let Some(live) = self
                .loop_on_mut(object, pattern)
                .filter(|live| time >= live.record.since)
            {
                live.note_action(action, time);
            }
        }
    }
}

/// Takes out the loop that the finding carries on, after a short pause or under another leader.
fn take_earlier(history: &mut History, finding: &Finding) -> Option<Loop> {
    let detection = finding.detection;
    let object = finding.object.to_ref();
    let flood = detection.flood.as_ref();
    let owner = flood.and_then(|flood| flood.owner.as_ref());
    history.take(detection.streak.started.before(SHORTEST_PAUSE), |ended| {
        let is_same_group = ended.is_many()
            && ended.shares_a_field(&detection.fields)
            && (finding.writers.iter())
                .all(|writer| ended.writers.iter().any(|known| known.may_be(writer)));
        // A flood's name gets shorter as it shows what its objects' names share.
        let has_same_owner = (ended.owner().zip(owner)).is_some_and(|(one, other)| one.is(other));
        ended.pattern == detection.pattern
            && ended.is_of_kind(object.id())
            && (ended.lists(&object) || is_same_group || has_same_owner)
    })
}
