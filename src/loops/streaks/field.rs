//! The changes of one field. Undos add up to a `fight`, and values that are no progress to a
//! `hot-writer`.

use super::detection::Detection;
use super::streak::Streak;
use crate::config::LoopSettings;
use crate::loops::classify::{Changes, Explanation, FieldChange, Fingerprint, Label};
use crate::loops::thresholds::Run;
use crate::loops::thresholds::on_a_field::{
    BETWEEN_UNDOS, NEW_VALUES_IN_A_ROW, VALUES_OF_A_FIELD, VALUES_OF_A_LIST,
};
use crate::loops::writer::{LastWriters, WriterId};
use crate::model::{Evidence, Pattern};
use crate::util::{Span, Time};

/// One write's change of one field.
pub struct FieldWrite<'a> {
    pub change: &'a FieldChange<'a>,
    pub changes: &'a Changes<'a>,
    pub writer: WriterId,
    pub is_by_deploy_tool: bool,
    /// It takes the field back from this writer, as `managedFields` shows.
    pub rival: Option<WriterId>,
    /// Of the object as the write found it.
    pub generation: i64,
    pub explanation: Option<Explanation>,
    /// The run that ever-new values count toward, if they are no progress.
    pub idle_run: Option<Run>,
}

/// Whether a change could be part of a storm of new values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    None,
    /// Nothing is known of the field yet.
    FirstChange,
    /// The field had a new value a moment ago too.
    Again,
}

pub struct Recorded {
    pub label: Label,
    pub novelty: Novelty,
    pub detection: Option<Detection>,
}

#[derive(Clone, Debug, Default)]
pub struct FieldStreak {
    /// Those that it has had, newest first.
    values: Vec<Fingerprint>,
    changes: Streak,
    since_pause: Streak,
    undos_since_pause: u32,
    /// The undos that are a fight at any pace.
    contested_undos: u32,
    last_contested_undo: Time,
    /// A person has taken part, and has not answered at once.
    has_patient_person: bool,
    /// Slow turns between the same two values.
    alternations: u32,
    new_values_in_a_row: u8,
    idle_values: Streak,
    request: Request,
    last_generation: i64,
    was_through_scale: bool,
    writers: LastWriters,
}

/// An annotation that one writer sets now and then, and another removes at once, is a request
/// being served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Request {
    #[default]
    None,
    Made,
    Served,
}

/// One change, beside what is remembered of the field.
struct NextWrite<'a> {
    write: &'a FieldWrite<'a>,
    config: &'a LoopSettings,
    now: Time,
    gap: Span,
    explanation: Option<Explanation>,
}

impl NextWrite<'_> {
    fn is_quick(&self) -> bool {
        self.gap <= self.config.max_gap
    }

    fn moves_by_itself(&self) -> bool {
        self.explanation.is_some_and(Explanation::holds_in_a_storm)
    }
}

impl FieldStreak {
    /// When room is needed, what looks most like a loop stays.
    pub fn priority(&self, config: &LoopSettings, now: Time) -> (u32, Time) {
        let silence = now - self.changes.last;
        let mut priority = 0;
        if silence <= config.window {
            priority += self.contested_undos.min(1000) * 2;
        }
        if silence <= config.max_gap {
            priority += self.undos_since_pause.min(1000) + self.idle_values.count / 2;
        }
        (priority, self.changes.last)
    }

    pub fn is_new(&self) -> bool {
        self.values.is_empty()
    }

    pub fn record(&mut self, write: &FieldWrite, config: &LoopSettings, now: Time) -> Recorded {
        if let Some(rival) = write.rival {
            self.start_with_change_by(rival, write, config, now);
        }
        let follows_new_spec = write.changes.subresource == "status"
            && write.change.is_in("status")
            && self.changes.is_running()
            && write.generation != self.last_generation;
        let next = NextWrite {
            write,
            config,
            now,
            gap: now - self.changes.last,
            explanation: (follows_new_spec.then_some(Explanation::NewGeneration))
                .or(write.explanation),
        };
        let is_undo = self.is_undo(&next);
        self.new_values_in_a_row = if is_undo {
            0
        } else {
            self.new_values_in_a_row.saturating_add(1)
        };
        let novelty = self.novelty(&next);
        self.follow_request(&next);
        let is_contested = self.request == Request::None && self.is_contested(is_undo, &next);
        let is_idle = self.count_idle_value(is_undo, &next);
        if self.ends_the_run(is_undo, &next) {
            self.changes.end();
            self.contested_undos = 0;
            self.alternations = 0;
        }
        self.count_change(is_undo, &next);
        self.remember(write);
        if is_contested && !self.writers.are_people() {
            self.count_contested_undo(&next);
        }
        Recorded {
            label: write.changes.label_of(write.change, is_undo),
            novelty,
            detection: self.detection(is_contested, is_idle, &next),
        }
    }

    /// The rival's change came before the object was seen whole. It is taken to be just now.
    fn start_with_change_by(
        &mut self,
        rival: WriterId,
        write: &FieldWrite,
        config: &LoopSettings,
        now: Time,
    ) {
        self.values = vec![write.change.new];
        self.changes.add(config.window, now);
        self.last_generation = write.generation;
        self.writers.add(rival);
    }

    fn is_undo(&self, next: &NextWrite) -> bool {
        let FieldWrite { change, writer, .. } = *next.write;
        let has_had_value = self.changes.is_running()
            && next.gap <= next.config.window
            && (self.values.contains(&change.new) || change.is_order());
        // KEDA and its HPA hand a workload to each other through `scale`, as slowly as its load moves.
        let is_handover =
            next.write.changes.subresource == "scale" && self.was_through_scale && !next.is_quick();
        let is_by_another = self.writers.latest.is_known_to_differ(writer) && !is_handover;
        has_had_value
            && match next.write.explanation {
                Some(Explanation::Scaling) => {
                    is_by_another || (next.is_quick() && self.values.first() == Some(&change.new))
                }
                Some(Explanation::Load | Explanation::ControlPlane) => {
                    is_by_another || self.answers_a_removal(next)
                }
                _ => true,
            }
    }

    /// A removal names no field manager. Whoever undoes it at once is unlikely to have meant it.
    fn answers_a_removal(&self, next: &NextWrite) -> bool {
        let change = next.write.change;
        // What follows the load comes and goes by one writer's hand.
        let is_expected = next.moves_by_itself() && !change.is_in("metadata");
        next.is_quick()
            && !is_expected
            && change.is_addition()
            && !self.writers.latest.has_manager()
    }

    fn follow_request(&mut self, next: &NextWrite) {
        let change = next.write.change;
        self.request = match self.request {
            _ if !change.is_annotation() => Request::None,
            _ if change.is_addition() && (next.is_quick() || next.write.is_by_deploy_tool) => {
                Request::None
            }
            Request::Served if change.is_addition() => Request::Served,
            _ if change.is_addition() => Request::Made,
            Request::Made | Request::Served if change.is_removal() && next.is_quick() => {
                Request::Served
            }
            _ => Request::None,
        };
    }

    /// Whether the change counts toward a fight however slow that is. Otherwise one writer may only
    /// be doing its job.
    fn is_contested(&self, is_undo: bool, next: &NextWrite) -> bool {
        let FieldWrite { change, writer, .. } = *next.write;
        let is_never_work = match change.evidence {
            Some(Evidence::Order | Evidence::Rollout | Evidence::Quantity) => true,
            Some(Evidence::NeverRests) => next.is_quick(),
            _ => false,
        };
        // Only a watch knows this little. A label that is taken off at once was not wanted.
        let is_unwanted = writer.is_unknown()
            && change.is_removal()
            && change.is_in("metadata")
            && next.is_quick()
            && !next.moves_by_itself();
        let is_by_another = self.writers.latest.is_known_to_differ(writer);
        (is_undo && (is_by_another || is_never_work || is_unwanted)) || self.answers_a_removal(next)
    }

    fn novelty(&self, next: &NextWrite) -> Novelty {
        if next.moves_by_itself() {
            Novelty::None
        } else if !self.changes.is_running() {
            Novelty::FirstChange
        } else if self.new_values_in_a_row >= NEW_VALUES_IN_A_ROW
            && next.gap <= next.config.max_gap.times(5.0)
        {
            Novelty::Again
        } else {
            Novelty::None
        }
    }

    /// Whether what came before this write is no longer part of a fight.
    fn ends_the_run(&self, is_undo: bool, next: &NextWrite) -> bool {
        let has_moved_on = self.new_values_in_a_row >= NEW_VALUES_IN_A_ROW;
        let follows_load = !is_undo && next.moves_by_itself() && self.writers.other.is_none();
        let longest_pause = if self.is_fight(next.config) {
            self.changes.silence(next.config)
        } else {
            next.config.window
        };
        has_moved_on
            || follows_load
            || next.explanation == Some(Explanation::NewGeneration)
            || next.gap > longest_pause
    }

    fn count_change(&mut self, is_undo: bool, next: &NextWrite) {
        if !self.changes.is_running() || !next.is_quick() {
            self.since_pause.end();
            self.undos_since_pause = 0;
        }
        self.changes.add(next.config.window, next.now);
        self.since_pause.add(next.config.max_gap, next.now);
        self.undos_since_pause = self.undos_since_pause.saturating_add(is_undo.into());

        let change = next.write.change;
        let alternates = self.values.first() == Some(&change.new)
            && next.gap > BETWEEN_UNDOS
            && next.explanation.is_none()
            && !(change.is_a_state || change.is_addition() || change.is_removal());
        self.alternations = if alternates {
            self.alternations.saturating_add(1)
        } else {
            0
        };
    }

    fn count_contested_undo(&mut self, next: &NextWrite) {
        if self.contested_undos == 0 || !self.writers.all().any(WriterId::is_person) {
            self.has_patient_person = false;
        }
        if next.write.writer.is_person() {
            self.has_patient_person = !next.is_quick();
        }
        if self.contested_undos == 0 || next.now - self.last_contested_undo >= BETWEEN_UNDOS {
            self.contested_undos = self.contested_undos.saturating_add(1);
            self.last_contested_undo = next.now;
        }
    }

    /// Returns whether the values that are no progress have met their threshold.
    fn count_idle_value(&mut self, is_undo: bool, next: &NextWrite) -> bool {
        match next.write.idle_run {
            Some(run) if !is_undo && next.explanation.is_none() => {
                (self.idle_values).add_toward(&run.threshold(next.config), next.config, next.now)
            }
            _ => {
                self.idle_values.end();
                false
            }
        }
    }

    fn remember(&mut self, write: &FieldWrite) {
        let is_list = matches!(
            write.change.evidence,
            Some(Evidence::Grows | Evidence::Renames)
        );
        let most = if is_list {
            VALUES_OF_A_LIST
        } else {
            VALUES_OF_A_FIELD
        };
        self.values.truncate(most - 1);
        self.values.insert(0, write.change.old);
        self.last_generation = write.generation;
        self.was_through_scale = write.changes.subresource == "scale";
        self.writers.add(write.writer);
    }

    fn detection(&self, is_contested: bool, is_idle: bool, next: &NextWrite) -> Option<Detection> {
        let FieldWrite { change, writer, .. } = *next.write;
        let is_fight = self.is_fight(next.config);
        if is_idle && !is_fight {
            let detection = Detection::by(writer, Pattern::HotWriter, self.idle_values);
            return Some(detection.with_evidence(change.evidence));
        }
        let has_rivals = is_contested && self.contested_undos > 0 && self.writers.other.is_some();
        let is_suspect = has_rivals || self.alternations >= next.config.fight_cycles;
        (is_fight || is_suspect).then(|| Detection {
            writers: self.writers,
            is_suspect: !is_fight,
            evidence: change.evidence.filter(|evidence| match evidence {
                Evidence::Order | Evidence::Quantity => true,
                Evidence::NeverRests => self.writers.other.is_none(),
                _ => false,
            }),
            ..Detection::by(writer, Pattern::Fight, self.changes)
        })
    }

    fn is_fight(&self, config: &LoopSettings) -> bool {
        let is_contested = self.contested_undos >= config.fight_cycles
            && !self.has_patient_person
            && self.changes.meets(&Run::ContestedField.threshold(config));
        let restless = (Run::RestlessField.threshold(config)).for_people(self.writers.are_people());
        is_contested
            || (self.undos_since_pause >= config.fight_cycles && self.since_pause.meets(&restless))
    }
}
