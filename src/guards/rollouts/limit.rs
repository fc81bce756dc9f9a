//! The rollouts guard in `/validate`: limits what `/mutate` has not already paced.

use super::state::{Pace, State};
use super::triggers::{TemplateChange, TriggerChange};
use super::{Context, Memory, Wait};
use crate::guards::{Action, Finding, Rule};
use crate::json::{Change, Path};
use crate::review::Write;
use crate::util::text::list;
use crate::util::{Bucket, Span, Table, Time, digest};

const CAPACITY: usize = 14_000;
/// How many template changes one writer may make in a row.
const WRITER_BURST: f64 = 5.0;

/// The template that an admitted call started from.
#[derive(Clone, Copy)]
struct Admitted {
    template: u64,
    generation: i64,
}

impl Admitted {
    fn of(write: &Write, context: &Context) -> Self {
        Admitted { template: digest(write.old.root.at(context.template).raw()), generation: write.old.generation() }
    }

    /// If the template is still as that call found it, the call was never stored, and this one is
    /// its retry or its rival. To change a template and change it back takes two generations.
    fn was_not_stored(self, now: Admitted) -> bool {
        self.template == now.template && now.generation.saturating_sub(self.generation) < 2
    }
}

#[derive(Default)]
struct Workload {
    pace: Pace,
    admitted: Option<Admitted>,
    /// The trigger values that were last refused, and when they were first sent.
    refused: Option<(u64, Time)>,
}

struct Writer {
    bucket: Bucket,
    admitted: Option<Admitted>,
    seen: Time,
}

pub struct Limits {
    workloads: Table<Workload>,
    writers: Table<Writer>,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { workloads: Table::new(CAPACITY), writers: Table::new(CAPACITY) }
    }
}

fn identity(write: &Write) -> u64 {
    digest((&write.namespace, &write.name, write.old.uid.raw()))
}

impl Limits {
    fn workload(&mut self, write: &Write) -> &mut Workload {
        let worth = |workload: &Workload| workload.pace.changed.max(workload.refused.unwrap_or_default().1);
        self.workloads.entry(identity(write), worth, Workload::default)
    }

    pub fn last_refused(&self, write: &Write) -> Option<Time> {
        Some(self.workloads.get(identity(write))?.refused?.1)
    }

    /// A refused retry is no new churn.
    pub fn note_refused(&mut self, write: &Write, changes: &[TriggerChange], now: Time) {
        let (values, workload) = (digest(changes), self.workload(write));
        workload.refused = workload.refused.filter(|(known, _)| *known == values).or(Some((values, now)));
    }
}

pub fn judge(write: &Write, change: &TemplateChange, context: &Context, memory: &mut Memory) -> Option<Finding> {
    if write.is_dry_run || context.exempts(write) || State::is_released_by(write, change) {
        return None;
    }
    match change {
        TemplateChange::None => None,
        TemplateChange::Triggers(_) if State::advanced_by(write).is_some() => None,
        TemplateChange::Triggers(changes) => triggers(write, changes, context, memory),
        TemplateChange::Other(changes) => churn(write, changes, context, &mut memory.limits),
    }
}

fn triggers(write: &Write, changes: &[TriggerChange], context: &Context, memory: &mut Memory) -> Option<Finding> {
    let Context { config, now, .. } = *context;
    let (call, last_refused) = (Admitted::of(write, context), memory.limits.last_refused(write));
    let workload = memory.limits.workload(write);
    if workload.admitted.is_some_and(|last| last.was_not_stored(call)) {
        return None;
    }
    let changed = workload.pace.changed.max(last_refused.unwrap_or_default());
    let pace = Pace { changed, ..workload.pace }.after_new_value(config, now);
    let wait = match pace.wait(config, now) {
        Span::ZERO => memory.budget.admit(write, config, false, now).err().map(Wait::Budget),
        wait => Some(Wait::Interval(wait)),
    };
    let Some(wait) = wait else {
        *workload = Workload { pace: pace.after_restart(config, now), admitted: Some(call), refused: None };
        return None;
    };
    memory.limits.note_refused(write, changes, now);
    Some(wait.finding(write, changes, false))
}

fn churn(write: &Write, changes: &[Change], context: &Context, limits: &mut Limits) -> Option<Finding> {
    let Context { config, now, template, .. } = *context;
    let absolute = |change: &Change| Path::owned(template.iter().chain(change.path.iter()));
    let manager = write.manager_of(changes.iter().find(|change| change.new.exists()).map(absolute).as_deref());
    let key = digest((identity(write), &write.user, &manager));
    let writer = limits.writers.entry(
        key,
        |writer| writer.seen,
        || Writer { bucket: Bucket::full(now), admitted: None, seen: now },
    );
    writer.seen = now;
    let call = Admitted::of(write, context);
    if writer.admitted.is_some_and(|last| last.was_not_stored(call)) {
        return None;
    }
    let Err(wait) = writer.bucket.take(1.0 / config.min_interval.as_secs_f64(), WRITER_BURST, now) else {
        writer.admitted = Some(call);
        return None;
    };

    let fields = list(changes.iter().map(absolute), 2);
    let who = if manager.is_empty() { write.user.to_string() } else { format!("{} ({manager})", write.user) };
    let (what, fix) = match changes.iter().all(|change| change.reordered) {
        true => (format!("only the order of {fields} changed"), "have it sort that list"),
        false => (format!("it changed {fields}"), "find why its desired state is unstable"),
    };
    let problem = format!("{who} keeps changing the pod template, and each change is a rollout; this time {what}");
    let advice = format!("Retry in {}, and {fix}. Other writers are not limited.", wait.rounded());
    Some(Finding::new(Rule::TemplateChurn, Action::Throttle(wait), absolute(changes.first()?), problem, advice))
}
