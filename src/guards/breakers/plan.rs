//! Which writes a breaker skips, and which it paces for how long.
//!
//! The leader makes the plan from steps that were stored before anything was slowed. It reaches the
//! other pods in a Lease, so it names fields and values by keyed digests.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::rivalry::{Relation, Rivalry};
use super::step::{FieldStep, Step};
use crate::loops::{Fingerprint, is_storm};
use crate::util::{Span, digest, keyed_digest};

/// A plan is made from the steps of this much time, up to the last one.
const MEASURED_OVER: Span = Span::secs(8);
const FEWEST_PACED_STEPS: usize = 6;
/// So many steps show that a field keeps getting new values, or that a time keeps moving.
const FEWEST_NEW_VALUES: usize = 3;
/// A field that returns to more values than this is taken for one with ever-new values.
const MAX_VALUES_PER_FIELD: usize = 16;
const MAX_KEYS: usize = 96;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipping: Option<Skipping>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pacing: Option<Pacing>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.skipping.is_none() && self.pacing.is_none()
    }

    /// Otherwise it only lets the pods look at the writers' users, which a watch does not see.
    pub fn can_act(&self) -> bool {
        self.skipping.is_some() || self.pacing.as_ref().is_some_and(Pacing::can_act)
    }

    /// Whether the loop does enough harm to take another breaker's place.
    pub fn is_urgent(&self) -> bool {
        self.skipping.as_ref().is_some_and(Skipping::is_urgent)
            || self.pacing.as_ref().is_some_and(Pacing::can_act)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Skipping {
    /// The fields whose times or ids move.
    pub fields: BTreeSet<String>,
    pub has_order: bool,
    /// Its writes change no field, and only renew `managedFields`.
    pub has_nothing: bool,
    /// Between two of its writes on one object.
    pub gap: Span,
}

impl Skipping {
    /// The steps, of each of some objects, are all noise.
    pub fn of(by_object: &[Vec<&Step>]) -> Option<Self> {
        let mut skipping = Skipping::default();
        for steps in by_object {
            let steps = latest(steps, FEWEST_NEW_VALUES);
            skipping.gap = skipping.gap.max(mean_gap(steps));
            let is_regular = steps.len() * by_object.len() >= FEWEST_NEW_VALUES;
            for step in steps {
                if is_only_order(step) {
                    skipping.has_order = true;
                } else if is_regular {
                    skipping.has_nothing |= step.fields.is_empty();
                    skipping.add_fields(step.fields.iter().map(|field| keyed_digest(field.field)));
                }
            }
        }
        (skipping.has_order || skipping.has_nothing || !skipping.fields.is_empty())
            .then_some(skipping)
    }

    pub fn add_fields(&mut self, fields: impl Iterator<Item = String>) {
        let room = MAX_KEYS.saturating_sub(self.fields.len());
        self.fields.extend(fields.take(room));
    }

    /// Each order that is stored is a rollout.
    pub fn is_urgent(&self) -> bool {
        self.has_order || is_storm(self.gap)
    }

    pub fn covers(&self, step: &Step) -> bool {
        if is_only_order(step) {
            return self.has_order;
        }
        let mut fields = step.fields.iter();
        step.noise.is_some()
            && (self.has_nothing || !step.fields.is_empty())
            && fields.all(|field| self.fields.contains(&keyed_digest(field.field)))
    }
}

pub fn is_only_order(step: &Step) -> bool {
    step.noise
        .is_some_and(|noise| noise.has_order && !noise.has_times_or_ids)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pacing {
    /// Each value that a field keeps returning to, and each field that keeps getting new values. The
    /// number says how long the state before that write stood, in percent of the loop's mean. It is
    /// zero for a field that only goes along with another.
    pub durations: BTreeMap<String, u32>,
    /// The same by field and writer, for objects whose values the leader has not sampled.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub durations_by_writer: BTreeMap<String, u32>,
    /// Between two of its writes on one object, when nothing slows them.
    pub gap: Span,
    /// The writes achieve nothing, so they are paced to one a second. Any others may be real work.
    pub is_futile: bool,
    /// It has run above `breakers.ceiling` for long enough to be paced to that.
    pub is_over_ceiling: bool,
    /// How many paced objects its writers have, this one included.
    pub objects: usize,
    /// How many of them are in this very loop.
    pub objects_in_loop: usize,
}

/// The field by which a pod knows a step of the loop.
#[derive(Clone, Copy)]
pub struct Lead {
    pub field: FieldStep,
    /// It goes back to a value that it has had.
    pub is_return: bool,
    pub duration: u32,
}

impl Pacing {
    /// `None` if no object has had enough steps.
    pub fn of(by_object: &[Vec<&Step>], is_fight: bool, objects_in_loop: usize) -> Option<Self> {
        let mut all = by_object
            .iter()
            .filter_map(|steps| Pacing::of_one(steps, is_fight, objects_in_loop));
        let mut pacing = all.next()?;
        for other in all {
            pacing.is_futile &= other.is_futile;
            pacing.gap = pacing.gap.min(other.gap);
        }
        // Each object may have values of its own.
        if objects_in_loop == 1 {
            pacing.durations_by_writer.clear();
        }
        Some(pacing)
    }

    /// Of a fight, only the steps on a contested field count.
    fn of_one(steps: &[&Step], is_fight: bool, objects_in_loop: usize) -> Option<Self> {
        let fewest = if objects_in_loop > 1 {
            FEWEST_PACED_STEPS
        } else {
            0
        };
        let mut steps = latest(steps, fewest).to_vec();
        let values = Values::of(&steps);
        steps.retain(|step| values.lead_of(step, is_fight).is_some());
        let gap = mean_gap(&steps);
        if steps.len() < FEWEST_PACED_STEPS || !is_storm(gap.times(1.0 / objects_in_loop as f64)) {
            return None;
        }

        let mut stood_by_writer: HashMap<u64, Vec<f64>> = HashMap::default();
        let mut stood: HashMap<u64, Vec<f64>> = HashMap::default();
        for (before, step) in steps.iter().zip(steps.iter().skip(1)) {
            for key in step.fields.iter().filter_map(|field| values.key_of(field)) {
                stood.entry(key).or_default();
            }
            let lead = values.lead_of(step, is_fight)?;
            let seconds = (step.time - before.time).as_secs_f64();
            stood.entry(values.key_of(lead)?).or_default().push(seconds);
            if values.is_return(lead) {
                for manager in [manager_of(step), Fingerprint::ABSENT] {
                    stood_by_writer
                        .entry(digest((lead.place, manager)))
                        .or_default()
                        .push(seconds);
                }
            }
        }
        (stood.len() <= MAX_KEYS).then(|| Pacing {
            durations: in_percent(&stood, gap),
            durations_by_writer: in_percent(&stood_by_writer, gap),
            gap,
            is_futile: are_futile(&steps, &values),
            is_over_ceiling: false,
            objects: objects_in_loop,
            objects_in_loop,
        })
    }

    pub fn can_act(&self) -> bool {
        self.is_futile || self.is_over_ceiling
    }

    /// `None` if the step changes anything outside the loop, or gives a contested field a new value.
    /// `earlier_values` are those that this pod has seen the object have.
    pub fn lead_of(&self, step: &Step, earlier_values: &[u64]) -> Option<Lead> {
        let mut leads = Vec::new();
        for field in &step.fields {
            let of_writer = earlier_values
                .contains(&field.new_value())
                .then(|| self.duration_for_writer(step, field));
            let of_value = self.duration_of(field.new_value()).or(of_writer.flatten());
            match of_value.or_else(|| self.duration_of(field.place)) {
                Some(0) => {}
                Some(duration) => leads.push(Lead {
                    field: *field,
                    is_return: of_value.is_some(),
                    duration,
                }),
                // A time in whole seconds seldom moves in a storm, and in each write once that is paced.
                None if field.is_current_time => {}
                None => return None,
            }
        }
        let first_return = leads.iter().find(|lead| lead.is_return);
        first_return.or(leads.first()).copied()
    }

    /// Whether the step gives a contested field a value that the fight has not had.
    pub fn is_left_by(&self, step: &Step) -> bool {
        step.fields.iter().any(|field| {
            self.duration_of(field.old_value()).is_some()
                && self.duration_of(field.new_value()).is_none()
                && self.duration_of(field.place).is_none()
        })
    }

    fn duration_for_writer(&self, step: &Step, field: &FieldStep) -> Option<u32> {
        let mut managers = [manager_of(step), Fingerprint::ABSENT].into_iter();
        managers.find_map(|manager| {
            self.durations_by_writer
                .get(&keyed_digest(digest((field.place, manager))))
                .copied()
        })
    }

    pub fn longest_duration(&self) -> u32 {
        let all = self
            .durations
            .values()
            .chain(self.durations_by_writer.values());
        all.copied().max().unwrap_or(0).max(1)
    }

    fn duration_of(&self, key: u64) -> Option<u32> {
        self.durations.get(&keyed_digest(key)).copied()
    }
}

/// What some steps have set their fields to.
struct Values {
    /// How often each value was set.
    counts: HashMap<u64, usize>,
    places: HashMap<u64, Place>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    returning_values: usize,
    new_values: usize,
}

impl Values {
    fn of(steps: &[&Step]) -> Self {
        let mut by_value: HashMap<u64, (u64, usize)> = HashMap::default();
        for field in steps.iter().flat_map(|step| &step.fields) {
            by_value
                .entry(field.new_value())
                .or_insert((field.place, 0))
                .1 += 1;
        }
        let mut places: HashMap<u64, Place> = HashMap::default();
        for (place, count) in by_value.values() {
            let place = places.entry(*place).or_default();
            place.returning_values += usize::from(*count > 1);
            place.new_values += usize::from(*count == 1);
        }
        let counts = by_value
            .into_iter()
            .map(|(value, (_, count))| (value, count));
        Values {
            counts: counts.collect(),
            places,
        }
    }

    fn place_of(&self, field: &FieldStep) -> Place {
        self.places.get(&field.place).copied().unwrap_or_default()
    }

    fn is_return(&self, field: &FieldStep) -> bool {
        self.counts.get(&field.new_value()) > Some(&1)
            && self.place_of(field).returning_values <= MAX_VALUES_PER_FIELD
    }

    /// `None` for a change that only happened to fall into the storm.
    fn key_of(&self, field: &FieldStep) -> Option<u64> {
        let place = self.place_of(field);
        if self.is_return(field) {
            Some(field.new_value())
        } else if place.new_values >= FEWEST_NEW_VALUES
            || place.returning_values > MAX_VALUES_PER_FIELD
        {
            Some(field.place)
        } else {
            None
        }
    }

    /// One side of a fight may write a new value each time, but then the other returns to its own.
    fn lead_of<'a>(&self, step: &'a Step, is_fight: bool) -> Option<&'a FieldStep> {
        let mut known = step
            .fields
            .iter()
            .filter(|field| self.key_of(field).is_some());
        let first_return = step.fields.iter().find(|field| self.is_return(field));
        first_return.or(known.find(|field| !is_fight || self.place_of(field).returning_values > 0))
    }
}

fn are_futile(steps: &[&Step], values: &Values) -> bool {
    let mut rivalry = Rivalry::default();
    for step in steps {
        rivalry.add(step);
    }
    let fields = steps.iter().flat_map(|step| &step.fields);
    let returns: Vec<_> = fields.filter(|field| values.is_return(field)).collect();
    let moves_no_value = steps.iter().all(|step| {
        let mut fields = step.fields.iter().filter(|field| !field.is_current_time);
        let is_reordered = fields.clone().next().is_some() && fields.all(|field| field.is_order);
        is_reordered || step.noise.is_some()
    });
    match rivalry.relation() {
        _ if moves_no_value => true,
        Relation::Rivals => !returns.is_empty(),
        Relation::TakingTurns => false,
        Relation::Alone => returns.iter().any(|field| !field.is_in_status),
    }
}

/// Those of the last seconds, and at least `fewest` if there are so many.
fn latest<'a, 's>(steps: &'a [&'s Step], fewest: usize) -> &'a [&'s Step] {
    let Some(last) = steps.last() else {
        return steps;
    };
    let old = steps.partition_point(|step| last.time - step.time > MEASURED_OVER);
    let first = old.min(steps.len().saturating_sub(fewest));
    steps.get(first..).unwrap_or_default()
}

/// How long the steps took that a plan would be made from.
pub fn measured_time(steps: &[&Step]) -> Span {
    time_of(latest(steps, 0))
}

fn time_of(steps: &[&Step]) -> Span {
    match steps {
        [first, .., last] => last.time - first.time,
        _ => Span::ZERO,
    }
}

fn mean_gap(steps: &[&Step]) -> Span {
    let whole = time_of(steps);
    let gaps = steps.len().saturating_sub(1).max(1);
    whole.times(1.0 / gaps as f64).max(Span::millis(1))
}

/// A watch never knows who removes, so a review must not use that.
fn manager_of(step: &Step) -> Fingerprint {
    if step.is_removal() {
        Fingerprint::NONE
    } else {
        step.writer.manager()
    }
}

fn in_percent(stood: &HashMap<u64, Vec<f64>>, gap: Span) -> BTreeMap<String, u32> {
    let all = stood.iter();
    all.map(|(key, seconds)| (keyed_digest(key), percent_of(seconds, gap)))
        .collect()
}

fn percent_of(seconds: &[f64], gap: Span) -> u32 {
    if seconds.is_empty() {
        return 0;
    }
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    ((100.0 * mean / gap.as_secs_f64()) as u32).max(1)
}
