//! One log line and one Event when a breaker opens, and when it closes.

use foldhash::HashMap;

use crate::config::Config;
use crate::guards::breakers::{BREAKER, Breaker, BreakerState, Transition};
use crate::model::{Action, MODE_LABEL, Mode, ObjectRef};
use crate::report::Taken;
use crate::report::{Recorder, what_changes};
use crate::telemetry::Reason;
use crate::util::{Time, digest};

/// Of the breakers on one loop over many objects, only this many get a log line.
const LOGGED_ALIKE: usize = 5;

pub struct Notices<'a> {
    pub recorder: &'a Recorder,
    pub config: &'a Config,
    pub now: Time,
}

fn likeness(breaker: &Breaker) -> u64 {
    let report = &breaker.report;
    digest((&report.object.kind, &report.fields, breaker.state))
}

fn breaker_of(transition: &Transition) -> &Breaker {
    let (Transition::Opened(breaker)
    | Transition::WouldOpen(breaker)
    | Transition::Closed(breaker, _)) = transition;
    breaker
}

impl Notices<'_> {
    /// `standing` is the list after these transitions.
    pub fn give(&self, transitions: &[Transition], standing: &[Breaker]) {
        let mut told: HashMap<u64, usize> = HashMap::default();
        for transition in transitions {
            let alike = likeness(breaker_of(transition));
            let is_earlier = |other: &&Breaker| {
                let mut moved = transitions.iter().map(breaker_of);
                likeness(other) == alike
                    && !moved.any(|one| one.report.object == other.report.object)
            };
            let count = told
                .entry(alike)
                .or_insert_with(|| standing.iter().filter(is_earlier).count());
            *count += 1;
            if *count <= LOGGED_ALIKE {
                log(transition);
            }
            self.record(transition);
        }
    }

    fn record(&self, transition: &Transition) {
        let breaker = breaker_of(transition);
        let report = &breaker.report;
        let action = breaker.likely_action();
        let fields = what_changes(report);
        let (reason, note) = match transition {
            Transition::WouldOpen(_) => {
                let taken = Taken {
                    object: &report.object,
                    rule: BREAKER,
                    action,
                    mode: Mode::DryRun,
                    writers: &report.writers,
                    causes_drift: false,
                };
                return self.recorder.action(&taken, self.config);
            }
            Transition::Opened(_) => {
                let what = if action == Action::Absorb.name() {
                    "succeed, and most store nothing"
                } else {
                    "wait for up to 2 s, and are then stored as sent"
                };
                let note = format!(
                    "Writes by {} that change only {fields} {what}. Any other change passes at once. {} \
                     To keep breakers away, label this object {MODE_LABEL}=off.",
                    report.writers.join(", "),
                    report.likely_fix()
                );
                (Reason::BreakerOpened, note)
            }
            Transition::Closed(_, cause) => {
                let note = format!("Writes of {fields} are no longer slowed, since {cause}.");
                (Reason::BreakerClosed, note)
            }
        };
        let events = &self.recorder.events;
        events.publish(&report.object, reason, action, || note, self.now);
    }
}

fn log(transition: &Transition) {
    let breaker = breaker_of(transition);
    let ObjectRef {
        kind,
        namespace,
        name,
        ..
    } = &breaker.report.object;
    let group = breaker.report.object.group();
    let fields = what_changes(&breaker.report);
    if let Transition::Closed(_, cause) = transition {
        return tracing::info!(
            group,
            kind,
            namespace,
            name,
            fields,
            cause,
            "closed a breaker"
        );
    }
    let message = match breaker.state {
        BreakerState::WouldOpen => "would open a breaker",
        _ => "opened a breaker",
    };
    tracing::warn!(
        action = breaker.likely_action(),
        group,
        kind,
        namespace,
        name,
        fields,
        writers = breaker.report.writers.join(", "),
        "{message}"
    );
}
