//! What the rollouts guard counts in memory. In `/validate` it limits what `/mutate` has not already
//! spaced out.

use super::backoff::{Backoff, QUIET_SPELL};
use super::dropping::Drops;
use super::situation::{RolloutContext, Wait};
use super::state::RolloutState;
use super::triggers::{TemplateChange, Templates, TriggerChange};
use crate::config::Rollouts;
use crate::guards::author::Author;
use crate::model::Write;
use crate::util::{BoundedMap, Span, Time, TokenBucket, digest};

const MAX_ENTRIES: usize = 14_000;
/// How many template changes one writer may make in a row.
const WRITER_BURST: u8 = 5;

/// The template that an admitted write started from.
#[derive(Clone, Copy)]
struct StartingPoint {
    template: u64,
    generation: i64,
}

impl StartingPoint {
    fn of(write: &Write, templates: &Templates) -> Self {
        StartingPoint {
            template: digest(templates.old.raw()),
            generation: write.old.generation(),
        }
    }

    /// If the template is still as an earlier write found it, that write was never stored, and this
    /// one is its retry or its rival. To change a template and change it back takes two generations.
    fn repeats(self, earlier: Option<StartingPoint>) -> bool {
        earlier.is_some_and(|earlier| {
            earlier.template == self.template
                && self.generation.saturating_sub(earlier.generation) < 2
        })
    }
}

#[derive(Clone, Copy)]
struct Refused {
    values: u64,
    first_sent: Time,
}

#[derive(Default)]
struct WorkloadLimit {
    backoff: Backoff,
    admitted: Option<StartingPoint>,
    refused: Option<Refused>,
    drops: Drops,
}

impl WorkloadLimit {
    fn last_new_value(&self) -> Time {
        self.refused.map_or(self.backoff.changed, |refused| {
            refused.first_sent.max(self.backoff.changed)
        })
    }
}

struct WriterLimit {
    bucket: TokenBucket,
    /// Between two changes, once the burst is spent.
    interval: Span,
    was_refused: bool,
    /// Its restarts by annotation since it was last quiet.
    restarts_in_a_row: u8,
    admitted: Option<StartingPoint>,
    seen: Time,
}

impl WriterLimit {
    fn new(config: &Rollouts, now: Time) -> Self {
        WriterLimit {
            bucket: TokenBucket::full(now),
            interval: config.min_interval,
            was_refused: false,
            restarts_in_a_row: 0,
            admitted: None,
            seen: now,
        }
    }

    /// Each change that had to wait doubles the wait of the next. The error is how long that is.
    fn admit(&mut self, config: &Rollouts, now: Time) -> Result<(), Span> {
        let interval = Backoff::bounded(self.interval, config);
        let taken = (self.bucket).take(1.0 / interval.as_secs_f64(), WRITER_BURST.into(), now);
        if taken.is_ok() && self.was_refused {
            self.interval = interval.times(2.0);
        }
        self.was_refused = taken.is_err();
        taken
    }
}

#[derive(Default)]
pub struct Limits {
    workloads: BoundedMap<WorkloadLimit, MAX_ENTRIES>,
    writers: BoundedMap<WriterLimit, MAX_ENTRIES>,
}

fn workload_key(write: &Write) -> u64 {
    digest((&write.namespace, &write.name, write.old.uid.raw()))
}

impl Limits {
    /// How long the write must wait, if it is past its limit.
    pub fn judge(
        &mut self,
        write: &Write,
        change: &TemplateChange,
        context: &RolloutContext,
    ) -> Option<Wait> {
        if write.is_dry_run
            || context.is_exempt
            || RolloutState::sent_by_churnguard(write).is_some()
        {
            return None;
        }
        match change {
            TemplateChange::None => None,
            TemplateChange::Triggers(_) if RolloutState::advanced_by(write).is_some() => None,
            TemplateChange::Triggers(changes) => self.limit_triggers(write, changes, context),
            _ if context.author == Author::Person => {
                tracing::debug!("a person's changes of a pod template are not limited");
                None
            }
            TemplateChange::Annotations(_) | TemplateChange::Other => {
                self.limit_churn(write, context)
            }
        }
    }

    /// Counts a restart by annotation. Returns whether it is the last that its writer's limit allows,
    /// or comes after that.
    pub fn reaches_limit(&mut self, write: &Write, context: &RolloutContext) -> bool {
        let start = StartingPoint::of(write, &context.templates);
        let writer = self.writer(write, context);
        if !start.repeats(writer.admitted) {
            writer.admitted = Some(start);
            writer.restarts_in_a_row = writer.restarts_in_a_row.saturating_add(1);
        }
        writer.restarts_in_a_row >= WRITER_BURST
    }

    pub fn drops_of(&mut self, write: &Write) -> &mut Drops {
        &mut self.workload(write).drops
    }

    fn writer(&mut self, write: &Write, context: &RolloutContext) -> &mut WriterLimit {
        let RolloutContext { config, now, .. } = *context;
        let key = digest((workload_key(write), &write.user, &context.manager));
        let writer =
            (self.writers).entry(key, |writer| writer.seen, || WriterLimit::new(config, now));
        let quiet_for = now - writer.seen;
        if quiet_for >= config.max_interval {
            *writer = WriterLimit::new(config, now);
        } else if quiet_for >= QUIET_SPELL {
            writer.restarts_in_a_row = 0;
        }
        writer.seen = now;
        writer
    }

    pub fn last_refused(&self, write: &Write) -> Option<Time> {
        Some(self.workloads.get(workload_key(write))?.refused?.first_sent)
    }

    /// A refused retry is no new churn.
    pub fn note_refused(&mut self, write: &Write, changes: &[TriggerChange], now: Time) {
        let values = digest(changes);
        let workload = self.workload(write);
        if workload
            .refused
            .is_none_or(|refused| refused.values != values)
        {
            workload.refused = Some(Refused {
                values,
                first_sent: now,
            });
        }
    }

    fn workload(&mut self, write: &Write) -> &mut WorkloadLimit {
        self.workloads
            .entry_or_default(workload_key(write), WorkloadLimit::last_new_value)
    }

    fn limit_triggers(
        &mut self,
        write: &Write,
        changes: &[TriggerChange],
        context: &RolloutContext,
    ) -> Option<Wait> {
        let RolloutContext { config, now, .. } = *context;
        let start = StartingPoint::of(write, &context.templates);
        let workload = self.workload(write);
        if start.repeats(workload.admitted) {
            return None;
        }
        let backoff = Backoff {
            changed: workload.last_new_value(),
            ..workload.backoff
        }
        .after_new_value(config, now);
        let Some(wait) = context.admit(write, backoff, false) else {
            *workload = WorkloadLimit {
                backoff: backoff.after_restart(config, now),
                admitted: Some(start),
                ..WorkloadLimit::default()
            };
            return None;
        };
        self.note_refused(write, changes, now);
        Some(wait)
    }

    fn limit_churn(&mut self, write: &Write, context: &RolloutContext) -> Option<Wait> {
        let RolloutContext { config, now, .. } = *context;
        let writer = self.writer(write, context);
        let start = StartingPoint::of(write, &context.templates);
        if start.repeats(writer.admitted) {
            return None;
        }
        let Err(wait) = writer.admit(config, now) else {
            tracing::debug!("the change of the pod template is within its writer's limit");
            writer.admitted = Some(start);
            return None;
        };
        Some(Wait::Interval(wait))
    }
}
