//! The cluster's breakers: when one is made, opens and closes, and who gives way when there is no room.

use foldhash::{HashMap, HashSet};

use super::breaker::{Breaker, BreakerState};
use super::eligibility::Eligibility;
use super::notes::{BreakerNews, only_reported};
use super::plan::{Pacing, Skipping};
use super::proposals::{Proposal, Proposer};
use super::skipper::{FASTEST_HEARTBEAT, HEARTBEAT_LEFT_FOR};
use super::stored_steps::StoredSteps;
use crate::json::to_json;
use crate::loops::{Loop, Remark, State};
use crate::model::{Action, Mode};
use crate::util::{Span, Time};

pub const MAX_BREAKERS: usize = 200;
/// They share one annotation, which holds 256 KiB.
const MAX_BYTES: usize = 240 << 10;
const MAX_WRITERS: usize = 8;
const SHORTEST_IDLE: Span = Span::secs(30);
/// Each new plan is a write of the Lease.
const BETWEEN_PLANS: Span = Span::secs(10);
const RUNS_ON_A_TIMER: &str = "its writer runs on a timer, and is not woken by its own writes";

#[derive(Debug, PartialEq)]
pub enum Transition {
    Opened(Breaker),
    WouldOpen(Breaker),
    /// Only of one that has opened.
    Closed(Breaker, &'static str),
}

impl Transition {
    pub fn breaker(&self) -> &Breaker {
        let (Self::Opened(breaker) | Self::WouldOpen(breaker) | Self::Closed(breaker, _)) = self;
        breaker
    }
}

#[derive(Default)]
pub struct BreakerList {
    pub breakers: Vec<Breaker>,
    /// Of the last update, by the loops' ids.
    pub remarks: HashMap<u64, Remark>,
    proposer: Proposer,
    /// When each breaker's pacing was last replaced.
    replanned: HashMap<u64, Time>,
}

impl BreakerList {
    pub fn new(breakers: Vec<Breaker>) -> Self {
        BreakerList {
            breakers,
            ..BreakerList::default()
        }
    }

    /// `loops` are all that are under way in the cluster, and `news` are every pod's.
    pub fn update(
        &mut self,
        loops: &[Loop],
        news: &[BreakerNews],
        stored: &StoredSteps,
        rules: &Eligibility,
        now: Time,
    ) -> Vec<Transition> {
        let over_fields: Vec<&Loop> = loops
            .iter()
            .filter(|found| found.is_over_fields())
            .collect();
        let mut reasons = HashMap::default();
        let mut proposals = (self.proposer).propose(
            &over_fields,
            stored,
            &self.breakers,
            rules,
            &mut reasons,
            now,
        );
        self.make_one_of_each_group(&over_fields);

        let mut transitions = Vec::new();
        self.replanned.retain(|_, at| now - *at < BETWEEN_PLANS);
        self.breakers.retain_mut(|breaker| {
            let key = breaker.report.object.key();
            let its_loops: Vec<&Loop> = over_fields
                .iter()
                .copied()
                .filter(|found| breaker.is_for(found))
                .collect();
            let is_heartbeat = news
                .iter()
                .any(|news| news.is_heartbeat && news.object.is(&breaker.report.object));
            for found in &its_loops {
                transitions.extend(follow(breaker, found, is_heartbeat, now));
            }
            let its_proposals: Vec<Proposal> = proposals
                .extract_if(.., |proposal| breaker.is_for(proposal.found))
                .collect();
            let is_called_for = !its_proposals.is_empty();
            for proposal in its_proposals {
                let may_replan = !self.replanned.contains_key(&key) && !is_pacing(&its_loops);
                if adopt(breaker, proposal, may_replan, now) {
                    self.replanned.insert(key, now);
                }
            }
            review(breaker, is_called_for, rules, now, &mut transitions)
        });
        if !over_fields.is_empty() {
            proposals
                .sort_by_cached_key(|proposal| (!proposal.plan.is_urgent(), proposal.found.since));
            self.add(proposals.into_iter(), rules, now, &mut transitions);
        }
        self.count_paced_objects(rules, now);
        let remarks = loops.iter().map(|found| {
            (
                found.id,
                self.remark_on(found, reasons.get(&found.id).copied(), news, now),
            )
        });
        self.remarks = remarks.collect();
        transitions
    }

    /// Objects that had a breaker each may have turned out to be one loop. The first breaker stays.
    fn make_one_of_each_group(&mut self, loops: &[&Loop]) {
        for found in loops.iter().filter(|found| found.is_many()) {
            let mut its_own = self
                .breakers
                .extract_if(.., |breaker| breaker.is_for(found));
            let Some(mut first) = its_own.next() else {
                continue;
            };
            for other in its_own {
                first.cover(&other.report);
                if other.state == BreakerState::Open {
                    first.state = BreakerState::Open;
                }
            }
            first.cover(found);
            let position = self
                .breakers
                .partition_point(|other| other.report.since < first.report.since);
            self.breakers.insert(position, first);
        }
    }

    /// A controller that waits on each of its objects must still get round them within `interval`.
    fn count_paced_objects(&mut self, rules: &Eligibility, now: Time) {
        let mut counts: HashMap<String, usize> = HashMap::default();
        for breaker in &self.breakers {
            if breaker.plan.pacing.is_some()
                && breaker.is_listed(now)
                && !is_idle(breaker, rules, now)
            {
                for manager in managers_of(&breaker.report) {
                    *counts.entry(manager.to_owned()).or_default() += breaker.report.object_count;
                }
            }
        }
        for breaker in &mut self.breakers {
            if let Some(pacing) = &mut breaker.plan.pacing {
                let managers = managers_of(&breaker.report).into_iter();
                let most = managers.filter_map(|manager| counts.get(manager)).max();
                pacing.objects_in_loop = breaker.report.object_count;
                pacing.objects = most.copied().unwrap_or(pacing.objects_in_loop);
            }
        }
    }

    /// `reason` is why the loop calls for nothing that would act.
    fn remark_on(
        &self,
        found: &Loop,
        reason: Option<&'static str>,
        news: &[BreakerNews],
        now: Time,
    ) -> Remark {
        let breaker =
            (self.breakers.iter()).find(|breaker| found.is_over_fields() && breaker.is_for(found));
        let reason = match breaker {
            _ if !found.is_over_fields() => Some("no breaker slows a loop of this pattern"),
            Some(breaker) if breaker.state == BreakerState::WouldOpen => {
                Some("breakers are in dry-run mode here, or their action is report")
            }
            Some(breaker) if breaker.only_remembers_heartbeat() => Some(RUNS_ON_A_TIMER),
            _ if found.state == State::Slowed => None,
            Some(breaker) if breaker.is_listed(now) => reason,
            Some(_) => reason.or(Some("churnguard has seen no write of it that it may slow")),
            None => reason.or(Some("there is no room for another breaker")),
        };
        let mut of_pods = news
            .iter()
            .filter(|news| breaker.is_some_and(|breaker| news.object.is(&breaker.report.object)));
        Remark {
            note: (of_pods.find_map(|news| news.note.clone()))
                .or_else(|| reason.map(only_reported)),
            is_heartbeat: breaker.is_some_and(|breaker| breaker.is_heartbeat(found)),
        }
    }

    fn add<'a>(
        &mut self,
        waiting: impl Iterator<Item = Proposal<'a>>,
        rules: &Eligibility,
        now: Time,
        transitions: &mut Vec<Transition>,
    ) {
        let mut bytes = to_json(&self.breakers).len();
        // A report can gain fields and writers while its breaker stands.
        while bytes > MAX_BYTES
            && let Some(newest) = self.breakers.pop()
        {
            bytes = bytes.saturating_sub(to_json(&newest).len());
            transitions.extend(closing(&newest, "there is no room for it"));
        }
        // Each of these has its share already, so its other loops need not ask.
        let mut refused_namespaces = HashSet::default();
        for proposal in waiting {
            let found = proposal.found;
            let namespace = found.object.namespace.as_str();
            let Ok(mode) = rules.mode_for(found) else {
                continue;
            };
            if refused_namespaces.contains(namespace) {
                continue;
            }
            let state = match mode {
                Mode::Enforce => BreakerState::Observing,
                _ => BreakerState::WouldOpen,
            };
            let breaker = Breaker::new(rules.enforced_first(found), proposal.plan, state, now);
            let size = to_json(&breaker).len() + ",".len();
            let is_full =
                |count: usize, bytes: usize| count >= MAX_BREAKERS || bytes + size > MAX_BYTES;
            while is_full(self.breakers.len(), bytes)
                && breaker.plan.is_urgent()
                && let Some(position) = self.gives_way_to(namespace, rules, now)
            {
                let evicted = self.breakers.remove(position);
                bytes = bytes.saturating_sub(to_json(&evicted).len());
                transitions.extend(closing(&evicted, "another loop needs its place"));
            }
            if is_full(self.breakers.len(), bytes) {
                refused_namespaces.insert(namespace);
                continue;
            }
            if mode == Mode::DryRun {
                transitions.push(Transition::WouldOpen(breaker.clone()));
            }
            bytes += size;
            self.breakers.push(breaker);
        }
    }

    /// The one that has been idle for longest, or else one in the namespace that has most.
    fn gives_way_to(&self, namespace: &str, rules: &Eligibility, now: Time) -> Option<usize> {
        let all = self.breakers.iter().enumerate();
        let idle = all.clone().filter(|(_, one)| is_idle(one, rules, now));
        if let Some((position, _)) = idle.max_by_key(|(_, one)| now - one.last_active) {
            return Some(position);
        }
        let mut counts: HashMap<&str, usize> = HashMap::default();
        for breaker in &self.breakers {
            *counts.entry(&breaker.report.object.namespace).or_default() += 1;
        }
        let of_newcomer = counts.get(namespace).copied().unwrap_or(0);
        let ranked = all.filter_map(|(position, one)| {
            let count = *counts.get(&*one.report.object.namespace)?;
            (count > of_newcomer + 1).then_some((count, now - one.last_active, position))
        });
        ranked.max().map(|(.., position)| position)
    }
}

fn managers_of(report: &Loop) -> HashSet<&str> {
    report
        .writers
        .iter()
        .map(|writer| writer.manager.as_str())
        .collect()
}

fn is_pacing(loops: &[&Loop]) -> bool {
    let slowed = loops.iter().filter(|found| found.state == State::Slowed);
    let mut actions = slowed.flat_map(|found| &found.actions);
    actions.any(|action| action == Action::Slow(Span::ZERO).name())
}

/// Takes in what the ledger says of the breaker's loop. `is_heartbeat` is what a pod has found.
fn follow(
    breaker: &mut Breaker,
    found: &Loop,
    is_heartbeat: bool,
    now: Time,
) -> Option<Transition> {
    if !breaker.report.is_many() {
        breaker.report.members.clone_from(&found.members);
        breaker.keep_only_names();
    }
    add_writers(&mut breaker.report, found);
    if breaker.state == BreakerState::WouldOpen {
        return None;
    }
    let is_slow = breaker
        .plan
        .skipping
        .as_ref()
        .is_some_and(|skipping| skipping.gap > FASTEST_HEARTBEAT);
    if is_heartbeat && is_slow {
        breaker.plan.skipping = None;
        breaker.heartbeat_until = Some(now + HEARTBEAT_LEFT_FOR);
    }
    if breaker.only_remembers_heartbeat() {
        let closed = closing(breaker, RUNS_ON_A_TIMER);
        breaker.state = BreakerState::Observing;
        return closed;
    }
    if found.state != State::Slowed {
        return None;
    }
    breaker.last_active = now;
    let former = std::mem::replace(&mut breaker.state, BreakerState::Open);
    (former == BreakerState::Observing).then(|| Transition::Opened(breaker.clone()))
}

/// A name that the loop has more of replaces the one that the breaker had.
fn add_writers(report: &mut Loop, found: &Loop) {
    report
        .writers
        .retain(|known| !found.writers.iter().any(|writer| writer.may_be(known)));
    report.writers.extend_from_slice(&found.writers);
    report.writers.truncate(MAX_WRITERS);
    report.writers.sort();
}

/// Takes in what the breaker's object calls for now. Returns whether that replaces its pacing.
fn adopt(breaker: &mut Breaker, proposal: Proposal, may_replan: bool, now: Time) -> bool {
    let Proposal { found, mut plan } = proposal;
    if plan.skipping.as_ref().is_some_and(Skipping::is_urgent) {
        breaker.heartbeat_until = None;
    }
    plan.skipping.take_if(|_| breaker.heartbeat_until.is_some());
    if plan.is_empty() {
        return false;
    }
    if breaker.state == BreakerState::Observing && plan.can_act() && !breaker.plan.can_act() {
        breaker.last_active = now;
        breaker.report.writes_per_minute = found.writes_per_minute;
    }
    if breaker.report.is_many() {
        breaker.cover(found);
    }
    let report = &mut breaker.report;
    report.add_fields(&found.fields);
    // The object may have been made anew.
    if report.object.is(&found.object) {
        report.object.uid.clone_from(&found.object.uid);
    }
    if found.pattern < report.pattern {
        report.pattern = found.pattern;
        report.evidence = found.evidence;
        report.fix.clone_from(&found.fix);
    }

    if let Some(proposed) = plan.skipping {
        let skipping = breaker
            .plan
            .skipping
            .get_or_insert_with(|| proposed.clone());
        skipping.has_order |= proposed.has_order;
        skipping.has_nothing |= proposed.has_nothing;
        if proposed.gap <= FASTEST_HEARTBEAT && skipping.gap > FASTEST_HEARTBEAT {
            skipping.gap = proposed.gap;
        }
        skipping.add_fields(proposed.fields.into_iter());
    }
    let Some(proposed) = plan.pacing else {
        return false;
    };
    let pacing = breaker.plan.pacing.get_or_insert_with(|| proposed.clone());
    pacing.is_over_ceiling |= proposed.is_over_ceiling;
    if pacing.durations_by_writer.is_empty() {
        pacing
            .durations_by_writer
            .clone_from(&proposed.durations_by_writer);
    }
    // While writes wait, the watch cannot measure how long each state stands by itself.
    let is_replaced = may_replan && knows_more(&proposed, pacing);
    if is_replaced {
        *pacing = proposed;
    }
    is_replaced
}

fn knows_more(proposed: &Pacing, pacing: &Pacing) -> bool {
    let mut keys = proposed.durations.keys();
    (proposed.is_futile && !pacing.is_futile) || keys.any(|key| !pacing.durations.contains_key(key))
}

/// Returns whether the breaker stays.
fn review(
    breaker: &mut Breaker,
    is_called_for: bool,
    rules: &Eligibility,
    now: Time,
    transitions: &mut Vec<Transition>,
) -> bool {
    let mode = match rules.mode_for(&breaker.report) {
        Ok(mode) => mode,
        Err(reason) => {
            transitions.extend(closing(breaker, reason));
            return false;
        }
    };
    // If its loop goes on, it is made again in the new mode.
    if (mode == Mode::DryRun) != (breaker.state == BreakerState::WouldOpen) {
        transitions.extend(closing(breaker, "it is only to report now"));
        return false;
    }
    breaker.heartbeat_until.take_if(|until| now >= *until);
    // The next burst may be real work again, and gets its own time above the ceiling.
    let has_ended = !is_called_for && is_idle(breaker, rules, now);
    if has_ended && let Some(pacing) = &mut breaker.plan.pacing {
        pacing.is_over_ceiling = false;
    }
    match breaker.state {
        _ if breaker.heartbeat_until.is_some() && breaker.state != BreakerState::Open => true,
        BreakerState::Open if now >= breaker.closes() => {
            transitions.extend(closing(breaker, "it has not acted for an hour"));
            false
        }
        BreakerState::Open => true,
        _ => !has_ended,
    }
}

fn closing(breaker: &Breaker, reason: &'static str) -> Option<Transition> {
    (breaker.state == BreakerState::Open).then(|| Transition::Closed(breaker.clone(), reason))
}

fn is_idle(breaker: &Breaker, rules: &Eligibility, now: Time) -> bool {
    now - breaker.last_active >= SHORTEST_IDLE.max(rules.config.breakers.interval.times(3.0))
}
