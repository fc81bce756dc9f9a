//! How long one pod lets a write of one object's loop wait.
//!
//! The loop runs in slow motion. Each state stands for the same multiple of the time for which it
//! stood before, so it keeps its share: an access that was mostly revoked stays mostly revoked.

use super::plan::{Lead, Pacing};
use super::rivalry::{Relation, Rivalry};
use super::sightings::{Rhythm, Sighting, Sightings};
use super::step::{FieldStep, Step};
use crate::config::Config;
use crate::loops::WriterId;
use crate::util::{Span, Time};

/// With its way there and back, a write is then at most 2 s late.
const LONGEST_WAIT: Span = Span::millis(1900);
const BETWEEN_FUTILE_WRITES: Span = Span::secs(1);
/// What a pod has seen of a writer or of a retry holds for this long.
const RECENT: Span = Span::secs(10);
/// Time for a second writer of a lock to show, before the first is taken for one that undoes itself.
const TIME_TO_TELL: Span = Span::secs(1);
/// Each writer of a storm makes one of so many steps.
const FIRST_STEPS: u8 = 6;
const MAX_WAITED: usize = 8;
const MAX_VALUES: usize = 16;
/// A pod may see only one of so many steps, if the others reach other pods.
const MOST_PODS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Controller,
    /// `/validate` gets a Scale with no `managedFields`, and `kubectl scale` names no manager.
    MayBePerson,
    Person,
    NeverSlowed,
}

/// Why a write of the loop passes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    UnknownWriter,
    NeverSlowed,
    PersonTakesPart,
    MayBeWork,
    /// Its last attempt has waited, and may have lost to another write meanwhile.
    Retry,
    /// The same, unless this pod only misses the other side's writes.
    RetryOrNextCycle,
    OnTime,
}

/// A write that has waited, and whose value no later step has found stored.
struct Waited {
    writer: WriterId,
    lead: FieldStep,
}

#[derive(Default)]
pub struct Pacer {
    sightings: Sightings,
    rivalry: Rivalry,
    waited: Vec<Waited>,
    /// The values that the object's fields have had, newest first.
    values: Vec<u64>,
    first_step: Option<Time>,
    steps: u8,
    /// When the last step was answered, or will be.
    last_answer: Time,
    last_in_sequence: Time,
    last_retry: Time,
    last_by_person: Time,
    last_never_slowed: Time,
}

impl Pacer {
    /// `None` if the step is not the loop's.
    pub fn lead_of(&mut self, step: &Step, plan: &Pacing) -> Option<Lead> {
        let lead = plan.lead_of(step, &self.values);
        if lead.is_none() && plan.is_left_by(step) {
            // The fight has changed. Pacing the sides that are known would favour the one that is not.
            self.sightings.start_over();
        }
        if !plan.durations_by_writer.is_empty() {
            for field in step.fields.iter().filter(|field| !field.is_current_time) {
                self.values.retain(|value| *value != field.old_value());
                self.values.insert(0, field.old_value());
            }
            self.values.truncate(MAX_VALUES);
        }
        lead
    }

    /// `lead` is the plan's for this step. A wait that is returned and made is told to [`Self::wait`].
    pub fn judge(
        &mut self,
        step: &Step,
        lead: Lead,
        sighting: Sighting,
        standing: Standing,
        plan: &Pacing,
        config: &Config,
    ) -> Result<Span, Pass> {
        let now = step.time;
        let last_answer = std::mem::replace(&mut self.last_answer, now);
        let mut stood = Span::ZERO;
        if self.rivalry.add(step) {
            stood = now - last_answer;
            self.last_in_sequence = now;
        }
        self.waited.retain(|waited| !step.builds_on(&waited.lead));
        self.check_writer(sighting, standing, plan, config)?;
        self.check_retry(step, lead)?;

        let longest_wait = (config.breakers.interval)
            .times(1.0 / plan.objects.max(1) as f64)
            .min(LONGEST_WAIT);
        let mut target_gap = if !self.is_futile(step, lead, plan) {
            let at_ceiling = Span::from_secs_f64(1.0 / config.breakers.ceiling);
            if !plan.is_over_ceiling || now - last_answer > at_ceiling.times(MOST_PODS) {
                return Err(Pass::MayBeWork);
            }
            at_ceiling
        } else if self.has_side_that_never_waits(now) {
            return rest_of(longest_wait, stood);
        } else {
            BETWEEN_FUTILE_WRITES.times(plan.objects_in_loop.max(1) as f64)
        };
        if now - self.last_retry < RECENT {
            // Up to every second write passes at once.
            target_gap = target_gap.times(2.0);
        }
        let target = target_gap.times(f64::from(lead.duration) / 100.0);
        // If the longest state cannot be stretched that far, no other is.
        let limit =
            longest_wait.times(f64::from(lead.duration) / f64::from(plan.longest_duration()));
        rest_of(target.min(limit + stood), stood)
    }

    pub fn wait(&mut self, step: &Step, lead: Lead, wait: Span) {
        self.last_answer = step.time + wait;
        self.waited.truncate(MAX_WAITED - 1);
        let waited = Waited {
            writer: step.writer,
            lead: lead.field,
        };
        self.waited.insert(0, waited);
    }

    fn has_side_that_never_waits(&self, now: Time) -> bool {
        now - self.last_never_slowed < RECENT
    }

    fn check_writer(
        &mut self,
        sighting: Sighting,
        standing: Standing,
        plan: &Pacing,
        config: &Config,
    ) -> Result<(), Pass> {
        let now = sighting.time;
        let seen_for = now - *self.first_step.get_or_insert(now);
        let rhythm = Rhythm {
            // Once they wait, a writer takes this long to get round its objects.
            gap: if plan.objects_in_loop > 1 {
                plan.gap + config.breakers.interval
            } else {
                plan.gap
            },
            longest_gap: config.loops.max_gap,
            learns_pauses: false,
        };
        // Whoever was in the storm from its start is no person at a terminal.
        self.steps = self.steps.saturating_add(1);
        let is_late = self.steps > FIRST_STEPS && !self.sightings.knows(sighting.writer);
        if (standing == Standing::MayBePerson && is_late) || !self.sightings.add(sighting, rhythm) {
            return Err(Pass::UnknownWriter);
        }
        match standing {
            Standing::Person => self.last_by_person = now,
            Standing::NeverSlowed => self.last_never_slowed = now,
            Standing::Controller | Standing::MayBePerson => {}
        }
        if now - self.last_by_person < RECENT {
            Err(Pass::PersonTakesPart)
        } else if standing == Standing::NeverSlowed {
            Err(Pass::NeverSlowed)
        } else if seen_for < TIME_TO_TELL && self.rivalry.relation() != Relation::Rivals {
            Err(Pass::UnknownWriter)
        } else {
            Ok(())
        }
    }

    /// A write to the object during a wait makes a PUT fail and a PATCH start over. If each attempt
    /// waited, none might ever be stored. So a writer waits again only once its write is seen stored.
    fn check_retry(&mut self, step: &Step, lead: Lead) -> Result<(), Pass> {
        let Some(position) = self.waited.iter().position(|waited| {
            !waited.writer.is_known_to_differ(step.writer) && waited.lead.place == lead.field.place
        }) else {
            return Ok(());
        };
        let mut waited = self.waited.remove(position);
        self.last_retry = step.time;
        if step.time - self.last_in_sequence >= RECENT {
            // This pod will never see it stored.
            return Err(Pass::RetryOrNextCycle);
        }
        // This attempt may lose too.
        waited.lead = lead.field;
        self.waited.insert(position, waited);
        Err(Pass::Retry)
    }

    /// The leader knows only field managers. A pod knows users too, where it sees the steps in sequence.
    fn is_futile(&self, step: &Step, lead: Lead, plan: &Pacing) -> bool {
        match self.rivalry.relation() {
            Relation::Rivals if lead.is_return => true,
            Relation::TakingTurns if !lead.field.is_order && step.noise.is_none() => false,
            _ => plan.is_futile,
        }
    }
}

/// The wait after which a state that has `stood` for some time has stood for `target`.
fn rest_of(target: Span, stood: Span) -> Result<Span, Pass> {
    let wait = target - stood;
    (wait > Span::ZERO).then_some(wait).ok_or(Pass::OnTime)
}
