//! What each loop under way calls for.

use foldhash::HashMap;

use super::breaker::{Breaker, BreakerState};
use super::eligibility::Eligibility;
use super::notes::MAY_BE_WORK;
use super::plan::{Pacing, Plan};
use super::stored_steps::StoredSteps;
use crate::loops::Loop;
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
    /// By its id, since when each loop has run above the ceiling.
    above_ceiling: HashMap<u64, Time>,
}

impl Proposer {
    /// `reasons` gets, by its id, why each loop calls for nothing that would act.
    pub fn propose<'a>(
        &mut self,
        loops: &[&'a Loop],
        stored: &StoredSteps,
        breakers: &[Breaker],
        rules: &Eligibility,
        reasons: &mut HashMap<u64, &'static str>,
        now: Time,
    ) -> Vec<Proposal<'a>> {
        let mut former = std::mem::take(&mut self.above_ceiling);
        let mut proposals: Vec<Proposal> = Vec::new();
        for found in loops {
            let since = former.remove(&found.id);
            let mut open = breakers
                .iter()
                .filter(|breaker| breaker.state == BreakerState::Open);
            let paced_until = (open.find(|breaker| breaker.is_for(found)))
                .map_or(Time::EPOCH, |breaker| {
                    breaker.last_active.before(ACTIVE_AFTER_LAST_WAIT)
                });
            let mut plan = match rules.plan_for(found, stored, paced_until) {
                Ok(plan) => plan,
                Err(reason) => {
                    // A watch of a busy resource sees steps only now and then.
                    let since = since.filter(|_| found.is_storm());
                    self.above_ceiling
                        .extend(since.map(|since| (found.id, since)));
                    reasons.insert(found.id, reason);
                    continue;
                }
            };
            if let Some(pacing) = &mut plan.pacing
                && pacing.gap.as_secs_f64() * rules.config.breakers.ceiling < 1.0
            {
                let is_young = now - found.since <= TIME_TO_FIND;
                let since = since.unwrap_or(if is_young { found.since } else { now });
                self.above_ceiling.insert(found.id, since);
                pacing.is_over_ceiling = now - since >= ABOVE_CEILING_FOR;
            }
            trim(&mut plan, found, rules.mode_for(found) == Ok(Mode::Enforce));
            if !plan.can_act() {
                reasons.insert(found.id, MAY_BE_WORK);
            }
            // One object has one breaker, though it may have a fight and a hot writer.
            let mut of_one_object = proposals
                .iter_mut()
                .filter(|other| !other.found.is_many() && !found.is_many());
            match of_one_object.find(|other| other.found.object.is(&found.object)) {
                Some(first) => combine(&mut first.plan, plan),
                None if plan.is_empty() => {}
                None => proposals.push(Proposal { found, plan }),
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
    plan.skipping.take_if(|skipping| {
        !(is_enforced || is_never_meant || skipping.is_urgent() || found.is_storm())
    });
}

fn combine(plan: &mut Plan, other: Plan) {
    plan.skipping = plan.skipping.take().or(other.skipping);
    if other.pacing.as_ref().map(Pacing::can_act) > plan.pacing.as_ref().map(Pacing::can_act) {
        plan.pacing = other.pacing;
    }
}
