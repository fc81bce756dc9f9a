//! One writer's attempts on one object that store nothing: no-ops, conflicts and limited rollouts.

use super::detection::{Detection, Sighting};
use super::streak::Streak;
use crate::loops::classify::Label;
use crate::loops::observation::{Attempts, Outcome};
use crate::loops::thresholds::Run;
use crate::model::{Evidence, Pattern};
use crate::util::{BoundedMap, Span, digest};

const MAX_STREAKS: usize = 5_000;

#[derive(Default)]
pub struct RepeatStreaks(BoundedMap<Streak, MAX_STREAKS>);

fn key_of(sighting: Sighting, outcome: Outcome) -> u64 {
    digest((sighting.object, sighting.observation.user, outcome))
}

impl RepeatStreaks {
    /// Attempts may be told of up to `delay` late, and out of their order.
    pub fn add(
        &mut self,
        sighting: Sighting,
        attempts: &Attempts,
        delay: Span,
    ) -> Option<Detection> {
        let config = &sighting.config.loops;
        let now = sighting.now;
        let is_order = attempts
            .fields
            .iter()
            .all(|field| field.label == Label::Order);
        let (pattern, evidence) = match attempts.outcome {
            Outcome::NoOp => (Pattern::NoOp, None),
            Outcome::Conflict => (Pattern::Conflict, None),
            Outcome::Throttled | Outcome::HeldPastLimit if attempts.fields.is_empty() => {
                return None;
            }
            Outcome::Throttled if is_order => (Pattern::Fight, Some(Evidence::Order)),
            Outcome::Throttled | Outcome::HeldPastLimit => {
                (Pattern::HotWriter, Some(Evidence::Rollout))
            }
            _ => return None,
        };
        let (run, writes) = match evidence {
            None => (Run::NoOpsOrConflicts, attempts.writes),
            // A retry of a refused write is no new churn. But a new order is never meant.
            Some(Evidence::Order) => (Run::LimitedRollouts, attempts.writes),
            Some(_) => (Run::LimitedRollouts, attempts.different_writes),
        };
        let threshold = run.threshold(config);
        let streak = self
            .0
            .entry_or_default(key_of(sighting, attempts.outcome), |streak| {
                streak.priority(threshold.longest_gap, now)
            });
        let longest_gap = streak.longest_gap(&threshold, config);
        if writes > 0 {
            streak.add_many(writes, attempts.since, longest_gap + delay, now);
        } else if now - streak.last > longest_gap {
            streak.end();
        }
        streak.meets(&threshold).then(|| Detection {
            evidence,
            fields: attempts.fields.to_vec(),
            ..Detection::by(sighting.writer, pattern, *streak)
        })
    }

    /// A writer that gets through now and then only shares a busy object.
    pub fn note_success(&mut self, sighting: Sighting) {
        if !self.0.is_empty() {
            self.0.remove(key_of(sighting, Outcome::Conflict));
        }
    }
}
