//! What the loops under way call for, as one plan for each object.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::breaker::{Breaker, BreakerState};
use super::eligibility::Eligibility;
use super::notes::{MAY_BE_WORK, Notes};
use super::plan::{Pacing, Plan};
use super::stored_steps::StoredSteps;
use crate::detect::Loop;
use crate::model::{Evidence, Mode, Pattern};
use crate::util::{Span, Time};

/// What may be real work is paced once it has run above the ceiling for this long.
const ABOVE_CEILING_FOR: Span = Span::secs(30);
/// A storm that is no older than this when it is first measured has had that pace from its start.
const TIME_TO_FIND: Span = Span::secs(10);
/// A pod lists a loop for 10 s after its last wait began, and that took up to 2 s.
const ACTIVE_AFTER_LAST_WAIT: Span = Span::secs(8);

pub struct Proposal<'a> {
    pub found: &'a Loop,
    pub plan: Plan,
}

#[derive(Default)]
pub struct Proposer {
    /// Since when each loop has run above the ceiling.
    above_ceiling: HashMap<(u64, Pattern), Time>,
}

impl Proposer {
    /// By the objects' keys. `notes` gets the reason for each loop that calls for nothing.
    pub fn propose<'a>(
        &mut self,
        loops: &[&'a Loop],
        stored: &StoredSteps,
        breakers: &[Breaker],
        rules: &Eligibility,
        notes: &mut Notes,
        now: Time,
    ) -> IndexMap<u64, Proposal<'a>> {
        let mut former = std::mem::take(&mut self.above_ceiling);
        let open = breakers
            .iter()
            .filter(|breaker| breaker.state == BreakerState::Open);
        let paced_until: HashMap<u64, Time> = open
            .map(|breaker| {
                (
                    breaker.report.object.key(),
                    breaker.last_active.before(ACTIVE_AFTER_LAST_WAIT),
                )
            })
            .collect();
        let mut proposals: IndexMap<u64, Proposal> = IndexMap::new();
        for found in loops {
            let key = (found.object.key(), found.pattern);
            let since = former.remove(&key);
            let mut plan = match rules.plan_for(
                found,
                stored,
                paced_until.get(&key.0).copied().unwrap_or_default(),
            ) {
                Ok(plan) => plan,
                Err(reason) => {
                    // A watch looks at a storm only now and then, and needs a few steps each time.
                    let since = since.filter(|_| found.is_storm());
                    self.above_ceiling.extend(since.map(|since| (key, since)));
                    notes.add(found, reason);
                    continue;
                }
            };
            if let Some(pacing) = &mut plan.pacing
                && pacing.gap.as_secs_f64() * rules.config.breakers.ceiling < 1.0
            {
                let is_young = now - found.since <= TIME_TO_FIND;
                let since = since.unwrap_or(if is_young { found.since } else { now });
                self.above_ceiling.insert(key, since);
                pacing.is_over_ceiling = now - since >= ABOVE_CEILING_FOR;
            }
            trim(&mut plan, found, rules.mode_for(found) == Ok(Mode::Enforce));
            if !plan.can_act() {
                notes.add(found, MAY_BE_WORK);
            }
            match proposals.get_mut(&found.object.key()) {
                Some(first) => combine(&mut first.plan, plan),
                None if plan.is_empty() => {}
                None => _ = proposals.insert(found.object.key(), Proposal { found, plan }),
            }
        }
        proposals
    }
}

/// Leaves out what would not be acted on.
fn trim(plan: &mut Plan, found: &Loop, is_enforced: bool) {
    // One field manager may be two users that fight, which only the pods can see.
    let may_be_rivals = is_enforced && found.pattern == Pattern::Fight;
    plan.pacing
        .take_if(|pacing| !pacing.can_act() && !may_be_rivals);
    // Only a skipped write would show whether a slow timestamp is a heartbeat.
    let is_never_meant = found.evidence == Some(Evidence::TransitionTime);
    plan.skipping
        .take_if(|skipping| !(is_enforced || is_never_meant || skipping.is_urgent()));
}

fn combine(plan: &mut Plan, other: Plan) {
    plan.skipping = plan.skipping.take().or(other.skipping);
    if other.pacing.as_ref().map(Pacing::can_act) > plan.pacing.as_ref().map(Pacing::can_act) {
        plan.pacing = other.pacing;
    }
}
