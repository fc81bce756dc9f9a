//! Takes each observation to the streaks that it belongs to, and what they find to the ledger.

use std::sync::Arc;

use parking_lot::Mutex;

use super::classify::{Changes, FieldPath, Label};
use super::ignored::Candidate;
use super::ledger::{Field, Finding, Ledger, Source};
use super::observation::{Attempts, Effect, Observation, Outcome};
use super::streaks::{
    Certainty, CreateStreaks, Detection, Found, IdleWrite, KindStreaks, OpaqueStreaks, PodChurn,
    PodChurnStreaks, RepeatStreaks, Sighting, UpdateStreaks,
};
use super::writer::{Writer, WriterId, WriterKind};
use crate::config::Config;
use crate::model::{
    Evidence, FIELD_MANAGER, Object, ObjectId, Pattern, RELEASE_MANAGER, RESPELL_MANAGER,
    managed_fields,
};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_WRITERS: usize = 1_700;
/// A pod publishes its counts this often.
const COUNTS_DELAY: Span = Span::secs(6);

pub type SharedDetector = Arc<Mutex<Detector>>;

pub struct Detector {
    pub ledger: Ledger,
    source: Source,
    updates: UpdateStreaks,
    kinds: KindStreaks,
    creates: CreateStreaks,
    pods: PodChurnStreaks,
    repeats: RepeatStreaks,
    opaque: OpaqueStreaks,
    writers: WriterNames,
}

/// The writers that have been seen lately, in case one turns out to be looping.
#[derive(Default)]
struct WriterNames(BoundedMap<(Writer, Time), MAX_WRITERS>);

impl WriterNames {
    fn remember(&mut self, id: WriterId, user: &str, manager: &str, now: Time) -> WriterId {
        let named = self.0.entry(
            digest(id),
            |(_, seen)| *seen,
            || (Writer::new(user, manager), now),
        );
        named.1 = now;
        id
    }

    fn name_of(&self, id: WriterId) -> Writer {
        let named = self.0.get(digest(id));
        named.map_or_else(Writer::default, |(writer, _)| writer.clone())
    }
}

impl Detector {
    /// It keeps about as many ended loops as fit in the history's Lease.
    pub fn for_serve() -> Self {
        Detector::new(Source::Watch, Ledger::new(200))
    }

    pub fn for_watch() -> Self {
        Detector::new(Source::Watch, Ledger::new(2_000))
    }

    /// `source` is what shows it the stored writes.
    pub fn new(source: Source, ledger: Ledger) -> Self {
        Detector {
            ledger,
            source,
            updates: UpdateStreaks::default(),
            kinds: KindStreaks::default(),
            creates: CreateStreaks::default(),
            pods: PodChurnStreaks::default(),
            repeats: RepeatStreaks::default(),
            opaque: OpaqueStreaks::default(),
            writers: WriterNames::default(),
        }
    }

    pub fn observe(&mut self, observation: &Observation, config: &Config) {
        let Observation { user, manager, .. } = *observation;
        let now = observation.time;
        let sighting = Sighting {
            observation,
            object: observation.object.key(),
            writer: (self.writers).remember(writer_of(observation, config), user, manager, now),
            config,
            now,
        };
        if let Some(churn) = self.pods.add(sighting) {
            self.report_churn(sighting, churn);
        }
        // churnguard's own writes are no party to a loop.
        let is_own = [FIELD_MANAGER, RELEASE_MANAGER, RESPELL_MANAGER].contains(&manager);
        match observation.effect {
            Effect::Update { changes, .. } if is_own => {
                self.ledger.count_update(observation, Some(changes))
            }
            _ if is_own => {}
            Effect::Create => self.create(sighting),
            Effect::Delete => self.creates.add_delete(sighting),
            Effect::Evict => {}
            Effect::Update { old, changes } => self.update(sighting, old, changes),
            Effect::Unsampled { versions } => {
                if let Some(detection) = self.kinds.add_unsampled(sighting) {
                    self.report(sighting, detection);
                }
                self.ledger.count_unsampled(observation, versions, config);
            }
            Effect::Opaque { is_status } => self.opaque(sighting, is_status),
            Effect::Attempts(attempts) => self.attempts(sighting, &attempts),
        }
    }

    /// Whether the object's next version must be seen whole, whoever writes it.
    pub fn wants_to_see(
        &self,
        object: ObjectId,
        content: &Object,
        config: &Config,
        now: Time,
    ) -> bool {
        self.ledger.has_object(object.key())
            || self.creates.is_busy_owner(object.uid, now)
            || self
                .pods
                .wants_to_see(object, content, config.loops.window, now)
    }

    /// An Event is no loop's write, but its field manager may be a Pod's evictor.
    pub fn observe_event(&mut self, event: ObjectId, manager: &str, config: &Config, now: Time) {
        if !config.is_control_plane("", manager) {
            self.pods.add_event(event, manager, now);
        }
    }

    /// It is the workload's loop, and its writer is whoever removes the Pods.
    fn report_churn(&mut self, create: Sighting, churn: PodChurn) {
        let Writer { user, manager } = &churn.remover;
        let observation = Observation {
            object: churn.workload.id(),
            user,
            manager,
            pod: "",
            effect: Effect::Create,
            ..*create.observation
        };
        let writer = WriterId::new(user, manager, create.config);
        let sighting = Sighting {
            observation: &observation,
            object: churn.workload.key(),
            writer: self.writers.remember(writer, user, manager, create.now),
            ..create
        };
        let detection = Detection {
            evidence: churn.last_loss.evidence,
            reason: churn.last_loss.reason,
            is_suspect: churn.may_be_a_drain,
            ..Detection::by(writer, Pattern::PodChurn, churn.streak)
        };
        self.report(sighting, detection);
        self.ledger
            .count(sighting.object, Pattern::PodChurn, &observation);
    }

    fn create(&mut self, create: Sighting) {
        let Some(detection) = self.creates.add_create(create) else {
            return;
        };
        let key = detection
            .flood
            .as_ref()
            .map_or(create.object, |flood| flood.key);
        let pattern = detection.pattern;
        self.report(create, detection);
        self.ledger.count(key, pattern, create.observation);
    }

    fn update<'a>(&mut self, update: Sighting<'a>, old: &'a Object<'a>, changes: &'a Changes<'a>) {
        self.repeats.note_success(update);
        self.creates.note_collision(update, changes);
        let may_cause_restarts = self.ledger.may_cause_restarts(update.observation.object);
        let id_of_manager = &mut |manager: &str| {
            let id = WriterId::new("", manager, update.config);
            self.writers.remember(id, "", manager, update.now)
        };
        let found = self
            .updates
            .add(update, old, changes, may_cause_restarts, id_of_manager);
        for found in found {
            let Detection {
                pattern,
                is_suspect,
                ..
            } = found.detection;
            // A timestamp is no suspect for moving beside a field that is known to be busy.
            if !(is_suspect && pattern == Pattern::HotWriter && has_ignored_field(update, changes))
            {
                self.report_fields(update, found);
            }
        }
        self.add_to_kind(update, old, changes);
        self.ledger.count_update(update.observation, Some(changes));
    }

    fn add_to_kind(&mut self, update: Sighting, old: &Object, changes: &Changes) {
        let certainty = if changes.achieves_nothing() {
            Certainty::AchievesNothing
        } else if !changes.fields.is_empty()
            && changes.fields.iter().all(|field| field.is_current_time)
        {
            Certainty::MayBeHeartbeat
        } else {
            return self.kinds.note_progress(update);
        };
        if has_ignored_field(update, changes) {
            return;
        }
        let fields: Vec<Field> = (changes.fields.iter())
            .map(|field| Field::new(FieldPath::of(&field.path), Label::Noise))
            .collect();
        let last_write = match changes.stood {
            Some(stood) => Some(update.now.before(stood)),
            None => managed_fields::last_write_by(old, update.observation.manager),
        };
        let write = IdleWrite {
            pattern: Pattern::HotWriter,
            evidence: match changes.fields.first() {
                Some(field) => field.evidence.or(Some(Evidence::Timestamp)),
                None => Some(Evidence::ManagedFields),
            },
            fields: &fields,
            writes: 1,
            since: last_write.unwrap_or(update.now),
            certainty,
        };
        self.add_idle_write(update, &write);
    }

    fn add_idle_write(&mut self, sighting: Sighting, write: &IdleWrite) {
        if sighting.explanation().is_none()
            && let Some(detection) = self.kinds.add(sighting, write)
        {
            self.report(sighting, detection);
        }
    }

    fn opaque(&mut self, update: Sighting, is_status: bool) {
        self.repeats.note_success(update);
        if let Some(detection) = self.opaque.add(update, is_status) {
            self.report(update, detection);
        }
        let write = IdleWrite {
            pattern: Pattern::HotWriter,
            evidence: None,
            fields: &[],
            writes: 1,
            since: update.now,
            certainty: Certainty::MayBeWork,
        };
        self.add_idle_write(update, &write);
        self.ledger.count_update(update.observation, None);
    }

    fn attempts(&mut self, sighting: Sighting, attempts: &Attempts) {
        if attempts.outcome == Outcome::Stored {
            self.repeats.note_success(sighting);
        }
        // The writes that got through may have been reported already.
        let is_known =
            attempts.outcome.is_stopped() && self.ledger.has_loop_over_fields(sighting.object);
        let is_log = self.source == Source::AuditLog;
        let delay = if is_log { Span::ZERO } else { COUNTS_DELAY };
        if !is_known && let Some(detection) = self.repeats.add(sighting, attempts, delay) {
            self.report(sighting, detection);
        }
        // An audit log does not show what a stopped write would have changed.
        if !is_known
            && attempts.outcome.is_stopped()
            && is_log
            && let Some(detection) = self.opaque.add(sighting, false)
        {
            self.report(sighting, detection);
        }
        let pattern = match attempts.outcome {
            Outcome::NoOp => Pattern::NoOp,
            Outcome::Conflict => Pattern::Conflict,
            _ => {
                return self
                    .ledger
                    .count_attempts(sighting.observation, attempts, sighting.config);
            }
        };
        // Writers that share busy objects run into conflicts on all of them, and get through.
        if pattern == Pattern::NoOp {
            let write = IdleWrite {
                pattern,
                evidence: None,
                fields: &[],
                writes: attempts.writes,
                since: attempts.since,
                certainty: Certainty::AchievesNothing,
            };
            self.add_idle_write(sighting, &write);
        }
        self.ledger
            .count(sighting.object, pattern, sighting.observation);
    }

    /// Leaves out the fields that are ignored.
    fn report_fields(&mut self, update: Sighting, found: Found) {
        let mut detection = found.detection;
        let candidate = Candidate {
            evidence: detection.evidence,
            writers: &self.names_in(&detection),
            ..Candidate::new(update.observation.object, detection.pattern)
        };
        for (path, label) in &found.fields {
            if !candidate.is_ignored(Some(path), update.config) {
                detection
                    .fields
                    .push(Field::new(FieldPath::of(path), *label));
            }
        }
        if found.fields.is_empty() || !detection.fields.is_empty() {
            self.report(update, detection);
        }
    }

    fn names_in(&self, detection: &Detection) -> Vec<Writer> {
        let writers = detection.writers.all();
        writers.map(|id| self.writers.name_of(id)).collect()
    }

    fn report(&mut self, sighting: Sighting, detection: Detection) {
        let mut writers = self.names_in(&detection);
        if detection.pattern != Pattern::PodChurn
            && detection.writers.all().all(WriterId::is_control_plane)
        {
            if detection.pattern != Pattern::Flood {
                return;
            }
            // It creates only what something else makes it create.
            writers = vec![Writer::default()];
        }
        let mut object = sighting.observation.object;
        let mut key = sighting.object;
        if let Some(flood) = &detection.flood {
            (object.name, key) = (&flood.name, flood.key);
        }
        let candidate = Candidate {
            evidence: detection.evidence,
            writers: &writers,
            ..Candidate::new(object, detection.pattern)
        };
        if candidate.is_ignored(None, sighting.config) {
            return;
        }
        let (source, uncounted) = match &sighting.observation.effect {
            Effect::Attempts(attempts) if self.source != Source::AuditLog => {
                (Source::Admission, attempts.writes)
            }
            _ => (self.source, 1),
        };
        let finding = Finding {
            detection: &detection,
            object,
            content: sighting.observation.content,
            now: sighting.now,
            key,
            writers,
            source,
            earlier_writes: detection.streak.count.saturating_sub(uncounted),
        };
        self.ledger.confirm(finding, sighting.config);
    }
}

/// A write with no manager that only changes the control plane's fields is taken for its own. But
/// anyone may strip its annotations.
fn writer_of(observation: &Observation, config: &Config) -> WriterId {
    let mut writer = WriterId::new(observation.user, observation.manager, config);
    if let Effect::Update { old, changes } = observation.effect
        && writer.is_unknown()
        && !changes.fields.is_empty()
        && changes.fields.iter().all(|field| {
            let owner = managed_fields::latest_owner(old, &field.path);
            !field.is_in("metadata")
                && owner.is_some_and(|owner| config.is_control_plane("", &owner))
        })
    {
        writer.kind = WriterKind::ControlPlane;
    }
    writer
}

fn has_ignored_field(update: Sighting, changes: &Changes) -> bool {
    let candidate = Candidate::new(update.observation.object, Pattern::HotWriter);
    let mut fields = changes.fields.iter();
    fields.any(|field| candidate.is_ignored(Some(&field.path), update.config))
}
