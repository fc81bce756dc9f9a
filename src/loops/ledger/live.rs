//! A loop that is under way, or suspected: its record, its objects, and how long each goes on.

use indexmap::IndexMap;

use super::finding::Finding;
use super::fixes::{application_of, fix_for};
use super::other_fields::OtherFields;
use super::parties::{Parties, writer_of_lane};
use super::record::{Field, Loop, Member, Source, State};
use super::relatives::{application_key, possible_causes};
use super::tally::Tally;
use crate::config::{Config, LoopRule, LoopSettings};
use crate::loops::streaks::Streak;
use crate::loops::thresholds::{GAPS_OF_SILENCE, SHORTEST_SILENCE, SUSPECTED_FOR};
use crate::loops::writer::Writer;
use crate::model::{Action, Evidence, Pattern};
use crate::util::{Span, Time, printable};

const HARDLY_LOWER: f64 = 0.9;
const NOT_LOWERED: &str =
    "Its breaker has not lowered what is stored. `churnguard block` ends a loop for good.";

/// What the breakers have to say about a loop.
#[derive(Clone, Debug, Default)]
pub struct Remark {
    pub note: Option<String>,
    /// Its writer came back after a skipped write, at a slow pace. So it runs on a timer, and is no loop.
    pub is_heartbeat: bool,
}

pub struct LiveMember {
    pub member: Member,
    pub(super) uid: String,
    pub(super) last_write: Time,
    pub(super) ends: Time,
    /// The keys of the objects whose loops would explain its own.
    pub(super) possible_causes: Vec<u64>,
    /// Of its Argo CD Application.
    pub(super) application: Option<u64>,
}

pub struct LiveLoop {
    /// Without its members and its timeline. [`Self::refresh`] brings the rest up to date.
    pub record: Loop,
    pub members: IndexMap<u64, LiveMember>,
    /// Other objects that loop alike join it.
    pub is_group: bool,
    /// How many objects a streak over the kind has. They join one by one, with their next write.
    objects_in_streak: usize,
    streak_seen: Time,
    pub parties: Parties,
    pub(super) other_fields: OtherFields,
    pub(super) tally: Tally,
    pub ends: Time,
    pub(super) confirmed: Time,
    /// The write that is being observed has confirmed it, and is yet to be counted.
    pub(super) is_just_confirmed: bool,
    /// Of late, the share of its objects' versions that were its own.
    pub(super) share_of_versions: f64,
    pub(super) uncounted_share: f64,
    pub(super) has_held_values: bool,
    pub(super) stopped_or_paced: Streak,
    pub(super) slowed_until: Time,
    application: Option<String>,
    /// Replaces its likely fix.
    pub advice: Option<String>,
    pub remark: Remark,
    /// Until then it only follows another loop, or is ignored.
    pub hidden_until: Time,
    /// A loop that a breaker has ended starts again at each resync, and its end is no news then.
    pub has_ended_before: bool,
}

impl LiveLoop {
    /// `record` is a new one, or one that had ended.
    pub fn new(mut record: Loop, since: Time) -> Self {
        let mut parties = Parties::default();
        parties.add_found(&record.writers);
        let mut tally = Tally::new(since);
        tally.continue_from(&mut record);
        LiveLoop {
            members: IndexMap::new(),
            is_group: record.is_many(),
            objects_in_streak: 0,
            streak_seen: since,
            parties,
            other_fields: OtherFields::default(),
            tally,
            ends: since,
            confirmed: since,
            is_just_confirmed: false,
            share_of_versions: 1.0,
            uncounted_share: 0.0,
            has_held_values: false,
            stopped_or_paced: Streak::default(),
            slowed_until: Time::EPOCH,
            application: None,
            advice: None,
            remark: Remark::default(),
            hidden_until: Time::EPOCH,
            has_ended_before: record.was_slowed,
            record,
        }
    }

    pub fn is_suspect(&self) -> bool {
        self.record.state == State::Suspected
    }

    pub fn is_suspected_fight(&self) -> bool {
        self.is_suspect() && self.record.pattern == Pattern::Fight
    }

    pub fn has_ended(&self, now: Time) -> bool {
        now >= self.ends && !(self.is_suspected_fight() && now - self.confirmed < SUSPECTED_FOR)
    }

    pub fn is_like(&self, fields: &[Field], writers: &[Writer]) -> bool {
        self.record.shares_a_field(fields) && self.parties.are_like(writers)
    }

    /// Whether the rule matches the loop on each of its objects.
    pub fn is_matched_by(&self, rule: &LoopRule) -> bool {
        let mut facts = self.record.facts();
        rule.matches(&facts)
            && self.members.values().all(|live| {
                facts.namespace = &live.member.namespace;
                facts.name = &live.member.name;
                rule.matches(&facts)
            })
    }

    pub fn add_member(&mut self, key: u64, member: Member, last_write: Time) -> &mut LiveMember {
        self.members.entry(key).or_insert(LiveMember {
            member,
            uid: String::new(),
            last_write,
            ends: last_write,
            possible_causes: Vec::new(),
            application: None,
        })
    }

    pub fn confirm(&mut self, finding: Finding, config: &LoopSettings) {
        let Finding { detection, now, .. } = finding;
        self.is_just_confirmed = true;
        if detection.is_suspect
            && !self.is_suspect()
            && !self.parties.has_two_users_of_one_manager()
        {
            return;
        }
        if !detection.is_suspect && self.is_suspect() {
            self.record.state = State::Active;
        }
        let silence = detection.streak.silence(config);
        self.confirmed = now;
        self.ends = self.ends.max(now + silence);
        self.add_earlier_writes(&finding);
        let object_silence = detection
            .objects
            .map_or(silence, |(_, gap)| gap.times(GAPS_OF_SILENCE / 2.0));
        self.refresh_member(&finding, now + silence.max(object_silence), config);

        self.parties.add_found(&finding.writers);
        self.record.add_fields(&detection.fields);
        self.record.evidence = detection.evidence.or(self.record.evidence);
        if finding.source != Source::Admission {
            self.record.source = finding.source;
        }
        if self.application.is_none() {
            self.application = application_of(finding.content, config);
        }
    }

    /// Counts the writes that led up to the finding, unless they have been counted.
    fn add_earlier_writes(&mut self, finding: &Finding) {
        let Finding { detection, now, .. } = *finding;
        let started = detection.streak.started;
        let member = self.members.get(&finding.key);
        let counted_until = match (detection.objects, member) {
            (_, Some(member)) if now < member.ends || self.is_suspect() => now,
            (Some(_), _) if self.members.values().any(|member| now < member.ends) => now,
            (_, Some(member)) => member.last_write,
            _ => Time::EPOCH,
        };
        let from = started.max(counted_until);
        let share = (now - from).as_secs_f64() / (now - started).as_secs_f64().max(0.001);
        let writes = (f64::from(finding.earlier_writes) * share).round() as u32;
        self.tally.add_earlier(&finding.writers, writes, from, now);
        self.record.since = self.record.since.min(from);
        let of_object = match detection.objects {
            Some((objects, _)) => {
                self.is_group = true;
                self.objects_in_streak = objects;
                self.streak_seen = now;
                member.map_or(finding.earlier_writes / objects.max(1) as u32, |_| 0)
            }
            None => {
                if now - self.streak_seen > SHORTEST_SILENCE {
                    self.objects_in_streak = 0;
                }
                writes
            }
        };
        let live = self.add_member(finding.key, Member::of(&finding.object.to_ref()), now);
        live.member.writes += u64::from(of_object);
    }

    fn refresh_member(&mut self, finding: &Finding, ends: Time, config: &LoopSettings) {
        let Some(live) = self.members.get_mut(&finding.key) else {
            return;
        };
        live.ends = live.ends.max(ends);
        let content = finding.content;
        if live.possible_causes.is_empty()
            || finding.detection.evidence == Some(Evidence::Rollout) && content.spec.exists()
        {
            live.possible_causes = possible_causes(finding);
        }
        if live.application.is_none() {
            live.application = application_of(content, config).map(|name| application_key(&name));
        }
        if finding.detection.pattern == Pattern::PodChurn {
            live.member.reason.clone_from(&finding.detection.reason);
        }
        if let Some(flood) = &finding.detection.flood {
            live.member.name.clone_from(&flood.name);
            live.member.owner = flood.owner.clone().map(Box::new);
            live.member.created = Some(flood.count);
        } else if content.exists() {
            live.member.is_opted_out = content.is_opted_out();
            live.member.is_deleting = content.is_deleting();
            live.uid = printable(finding.object.uid, 36);
        }
    }

    /// Takes in another loop of the same cause.
    pub fn absorb(&mut self, other: LiveLoop) {
        self.is_group = true;
        self.objects_in_streak = self.objects_in_streak.max(other.objects_in_streak);
        self.members.extend(other.members);
        self.parties.absorb(&other.parties);
        self.tally.absorb(other.tally);
        self.ends = self.ends.max(other.ends);
        self.confirmed = self.confirmed.max(other.confirmed);
        self.slowed_until = self.slowed_until.max(other.slowed_until);
        self.has_held_values |= other.has_held_values;
        let ours = &mut self.record;
        let theirs = other.record;
        ours.add_fields(&theirs.fields);
        theirs
            .actions
            .iter()
            .for_each(|action| ours.add_action(action));
        ours.since = ours.since.min(theirs.since);
        ours.acted_at = ours.acted_at.into_iter().chain(theirs.acted_at).min();
        ours.was_slowed |= theirs.was_slowed;
        ours.blocked = ours.blocked.take().or(theirs.blocked);
        ours.caused_by = ours.caused_by.take().or(theirs.caused_by);
        ours.is_estimate |= theirs.is_estimate;
    }

    /// Takes in a hot writer that has turned out to be a part of this fight.
    pub fn absorb_side_effect(&mut self, other: LiveLoop) {
        let theirs = &other.record;
        let before_fight = (self.record.since - theirs.since).as_secs_f64();
        let share = before_fight / (theirs.last_write - theirs.since).as_secs_f64().max(0.001);
        let earlier = (theirs.writes as f64 * share.min(1.0)) as u32;
        let timeline = &mut self.tally.timeline;
        timeline.spread(
            other.parties.found(),
            earlier,
            theirs.since,
            self.record.since,
        );
        self.record.since = self.record.since.min(theirs.since);
        self.record.add_fields(&theirs.fields);
    }

    /// Takes in what was counted of it before a pause, or by the last leader.
    pub fn continue_from(&mut self, mut earlier: Loop) {
        if earlier.last_write <= self.record.since {
            self.tally.continue_from(&mut earlier);
        }
        self.has_ended_before |= earlier.was_slowed && earlier.state == State::Ended;
        self.record.since = self.record.since.min(earlier.since);
        self.record.acted_at = earlier.acted_at.or(self.record.acted_at);
        self.record.blocked = earlier.blocked.or(self.record.blocked.take());
    }

    fn current_members(&self, now: Time) -> impl Iterator<Item = &LiveMember> {
        let do_all_take_part = now < self.slowed_until || now >= self.ends || self.is_suspect();
        (self.members.values()).filter(move |live| do_all_take_part || now < live.ends)
    }

    /// Returns the keys of the objects that are forgotten, since they have long left it.
    pub fn forget_former_members(&mut self, config: &LoopSettings, now: Time) -> Vec<u64> {
        if now < self.slowed_until || self.members.values().all(|live| now >= live.ends) {
            return Vec::new();
        }
        let former = self
            .members
            .extract_if(.., |_, live| now - live.ends > config.window);
        former.map(|(key, _)| key).collect()
    }

    pub fn refresh(&mut self, config: &Config, now: Time) {
        if self.is_suspected_fight() && self.parties.has_two_users_of_one_manager() {
            self.record.state = State::Active;
        }
        if !self.is_suspect() {
            self.record.state = if now < self.slowed_until {
                State::Slowed
            } else {
                State::Active
            };
        }
        let count = self.current_members(now).count().max(1);
        let first = self
            .current_members(now)
            .next()
            .or(self.members.values().next());
        if let Some((member, uid)) = first.map(|live| (live.member.clone(), live.uid.clone())) {
            let record = &mut self.record;
            record.object.namespace.clone_from(&member.namespace);
            record.object.name.clone_from(&member.name);
            record.object.uid = uid;
            record.object_count = count.max(self.objects_in_streak);
            record.members = vec![member];
        }
        let record = &mut self.record;
        record.writers = self.parties.writers(record.pattern == Pattern::Fight);
        record.other_fields = self.other_fields.regular(record);
        self.tally.fill_in(record, now);
        record.fix = match &self.advice {
            Some(advice) => advice.clone(),
            None => fix_for(record, self.application.as_deref(), &config.loops),
        };
    }

    /// The record as of the last refresh, with its objects and its timeline.
    pub fn to_record(&self, now: Time) -> Loop {
        let mut record = self.record.clone();
        let current = self.current_members(now);
        let members: Vec<Member> = current.map(|live| live.member.clone()).collect();
        if !members.is_empty() {
            record.members = members;
        }
        record.object_count = record.object_count.max(record.members.len());
        let listed = record.members.iter().map(|member| member.namespace.clone());
        record.set_namespaces(Some(listed.collect()));
        record.timeline = self.tally.timeline.clone();
        (record.timeline).rename_lanes(|lane| writer_of_lane(lane, &record.writers));
        record.note.clone_from(&self.remark.note);
        self.claim_only_what_is_done(&mut record, now);
        record
    }

    fn claim_only_what_is_done(&self, record: &mut Loop, now: Time) {
        let has_no_effect = self.tally.is_measured(now)
            && record.peak_per_minute > 0.0
            && record.stored_per_minute >= Some(record.peak_per_minute * HARDLY_LOWER);
        if record.state == State::Slowed && has_no_effect {
            record.actions.clear();
            record.note = Some(NOT_LOWERED.to_owned());
        } else if record.state != State::Slowed {
            // Another guard is acting on it, or would be.
            let mut actions = record.actions.iter();
            let is_guarded =
                !record.was_slowed && actions.any(|action| action != Action::Warn.name());
            record.note.take_if(|_| is_guarded);
            if record.was_slowed && now < self.ends {
                let of_breakers = [Action::Absorb.name(), Action::Slow(Span::ZERO).name()];
                record
                    .actions
                    .retain(|action| !of_breakers.contains(&action.as_str()));
            }
        }
    }
}
