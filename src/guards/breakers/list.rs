//! The cluster's breakers: when one is made, opens and closes, and who gives way when there is no room.

use foldhash::{HashMap, HashSet};

use super::breaker::{Breaker, BreakerState};
use super::eligibility::Eligibility;
use super::notes::Notes;
use super::plan::{Pacing, Skipping};
use super::proposals::{Proposal, Proposer};
use super::stored_steps::StoredSteps;
use crate::detect::{Loop, Timeline};
use crate::json::to_json;
use crate::model::{Action, Mode, Pattern, writer_parts};
use crate::util::{Span, Time};

pub const MAX_BREAKERS: usize = 200;
/// They share one annotation, which holds 256 KiB.
const MAX_BYTES: usize = 200 << 10;
const SHORTEST_IDLE: Span = Span::secs(30);
const HEARTBEAT_LEFT_FOR: Span = Span::secs(24 * 60 * 60);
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

#[derive(Default)]
pub struct BreakerList {
    pub breakers: Vec<Breaker>,
    /// Of the last update.
    pub notes: Notes,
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

    /// `loops` are all that are under way in the cluster.
    pub fn update(
        &mut self,
        loops: &[Loop],
        stored: &StoredSteps,
        rules: &Eligibility,
        now: Time,
    ) -> Vec<Transition> {
        let loops: Vec<&Loop> = (loops.iter())
            .filter(|found| matches!(found.pattern, Pattern::Fight | Pattern::HotWriter))
            .collect();
        self.notes = Notes::default();
        let mut proposals =
            self.proposer
                .propose(&loops, stored, &self.breakers, rules, &mut self.notes, now);
        let mut by_object: HashMap<u64, Vec<&Loop>> = HashMap::default();
        for found in &loops {
            by_object.entry(found.object.key()).or_default().push(found);
        }

        let mut transitions = Vec::new();
        self.replanned.retain(|_, at| now - *at < BETWEEN_PLANS);
        self.breakers.retain_mut(|breaker| {
            let key = breaker.report.object.key();
            let its_loops = by_object.remove(&key).unwrap_or_default();
            for found in &its_loops {
                transitions.extend(follow(breaker, found, now));
            }
            let proposal = proposals.swap_remove(&key);
            let is_called_for = proposal.is_some();
            if let Some(proposal) = proposal {
                let may_replan = !self.replanned.contains_key(&key) && !is_pacing(&its_loops);
                if adopt(breaker, proposal, may_replan, now) {
                    self.replanned.insert(key, now);
                }
            }
            review(breaker, is_called_for, rules, now, &mut transitions)
        });
        if !loops.is_empty() {
            proposals.sort_by_cached_key(|_, proposal| {
                (!proposal.plan.is_urgent(), proposal.found.since)
            });
            self.add(proposals.into_values(), rules, now, &mut transitions);
        }
        self.count_paced_objects(rules, now);
        self.note_idle_breakers(&loops, now);
        transitions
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
                    *counts.entry(manager.to_owned()).or_default() += 1;
                }
            }
        }
        for breaker in &mut self.breakers {
            if let Some(pacing) = &mut breaker.plan.pacing {
                let managers = managers_of(&breaker.report).into_iter();
                let most = managers.filter_map(|manager| counts.get(manager)).max();
                pacing.objects = most.copied().unwrap_or(1);
            }
        }
    }

    fn note_idle_breakers(&mut self, loops: &[&Loop], now: Time) {
        let by_object: HashMap<u64, &Breaker> = (self.breakers.iter())
            .map(|breaker| (breaker.report.object.key(), breaker))
            .collect();
        for found in loops {
            if found.has_breaker {
                self.notes.remove(found);
            }
            let reason = match by_object.get(&found.object.key()) {
                Some(breaker) if breaker.state == BreakerState::WouldOpen => {
                    "breakers are in dry-run mode here, or their action is report"
                }
                Some(breaker) if breaker.only_remembers_heartbeat() => RUNS_ON_A_TIMER,
                Some(breaker) if breaker.is_listed(now) => continue,
                _ if self.notes.of(found).is_some() => continue,
                Some(_) => "churnguard has seen no write of it that it may slow",
                None => "there is no room for another breaker",
            };
            self.notes.add(found, reason);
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
            let breaker = new_breaker(proposal, mode, now);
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
        let mut counts: HashMap<&str, usize> = HashMap::default();
        for breaker in &self.breakers {
            *counts.entry(&breaker.report.object.namespace).or_default() += 1;
        }
        let count_in = |namespace: &str| counts.get(namespace).copied().unwrap_or(0);
        let rank = |breaker: &Breaker| {
            let crowd = count_in(&breaker.report.object.namespace);
            let quiet_for = now - breaker.last_active;
            if is_idle(breaker, rules, now) {
                Some((usize::MAX, quiet_for))
            } else {
                (crowd > count_in(namespace) + 1).then_some((crowd, quiet_for))
            }
        };
        let ranked = (self.breakers.iter().enumerate())
            .filter_map(|(position, breaker)| Some((rank(breaker)?, position)));
        Some(ranked.max()?.1)
    }
}

fn new_breaker(Proposal { found, plan }: Proposal, mode: Mode, now: Time) -> Breaker {
    Breaker {
        report: Loop {
            actions: Vec::new(),
            objects: None,
            note: None,
            has_breaker: false,
            is_heartbeat: false,
            stored_per_minute: None,
            timeline: Timeline::default(),
            ..found.clone()
        },
        state: match mode {
            Mode::Enforce => BreakerState::Observing,
            _ => BreakerState::WouldOpen,
        },
        last_active: now,
        has_rule: false,
        has_status_subresource: false,
        resource: String::new(),
        plan,
        heartbeat_until: None,
    }
}

fn managers_of(report: &Loop) -> HashSet<&str> {
    report
        .writers
        .iter()
        .map(|name| writer_parts(name)[1])
        .collect()
}

fn is_pacing(loops: &[&Loop]) -> bool {
    let slowed = loops.iter().filter(|found| found.has_breaker);
    let mut actions = slowed.flat_map(|found| &found.actions);
    actions.any(|action| action == Action::Slow(Span::ZERO).name())
}

/// Takes in what the pods say of a loop on the breaker's object.
fn follow(breaker: &mut Breaker, found: &Loop, now: Time) -> Option<Transition> {
    breaker.report.is_opted_out |= found.is_opted_out;
    if !found.has_breaker || breaker.state == BreakerState::WouldOpen {
        return None;
    }
    if found.is_heartbeat && !found.is_storm() && breaker.plan.skipping.take().is_some() {
        breaker.heartbeat_until = Some(now + HEARTBEAT_LEFT_FOR);
    }
    if breaker.only_remembers_heartbeat() {
        let closed = closing(breaker, RUNS_ON_A_TIMER);
        breaker.state = BreakerState::Observing;
        return closed;
    }
    add_writers(&mut breaker.report, found);
    breaker.last_active = now;
    let former = std::mem::replace(&mut breaker.state, BreakerState::Open);
    (former == BreakerState::Observing).then(|| Transition::Opened(breaker.clone()))
}

fn add_writers(report: &mut Loop, found: &Loop) {
    for name in &found.writers {
        report.add_writer(name);
    }
    report.tidy_writers();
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
    let report = &mut breaker.report;
    found
        .fields
        .iter()
        .for_each(|field| report.add_field(field));
    add_writers(report, found);
    // The object may have been made anew.
    report.object.uid.clone_from(&found.object.uid);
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
        skipping.add_fields(proposed.fields.into_iter());
    }
    let Some(proposed) = plan.pacing else {
        return false;
    };
    let pacing = breaker.plan.pacing.get_or_insert_with(|| proposed.clone());
    pacing.is_over_ceiling |= proposed.is_over_ceiling;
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
