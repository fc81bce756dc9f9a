//! One log line and one Event when a breaker opens, and when it closes.

use foldhash::HashMap;

use crate::config::Config;
use crate::guards::breakers::{BREAKER, Breaker, BreakerState, Transition};
use crate::loops::Loop;
use crate::model::{Action, MODE_LABEL, Mode, ObjectRef};
use crate::report::{some_names, what_changes};
use crate::status::{Recorder, Taken};
use crate::telemetry::Reason;
use crate::util::Time;

pub struct Notices<'a> {
    pub recorder: &'a Recorder,
    pub config: &'a Config,
    pub now: Time,
}

impl Notices<'_> {
    /// A breaker that only reports has no rule, so its writes are counted from the watch.
    pub fn count_what_would_be_slowed(
        &self,
        breakers: &[Breaker],
        loops: &[Loop],
        counted: &mut HashMap<u64, u64>,
    ) {
        let former = std::mem::take(counted);
        for breaker in breakers
            .iter()
            .filter(|breaker| breaker.state == BreakerState::WouldOpen)
        {
            for found in loops
                .iter()
                .filter(|found| found.is_over_fields() && breaker.is_for(found))
            {
                counted.insert(found.id, found.writes);
                let earlier = former
                    .get(&found.id)
                    .copied()
                    .unwrap_or(found.writes.saturating_sub(1));
                let taken = Taken {
                    object: &found.object,
                    rule: BREAKER,
                    action: breaker.likely_action(),
                    mode: Mode::DryRun,
                    times: found.writes.saturating_sub(earlier),
                    writers: &found.writer_names(),
                    causes_drift: false,
                };
                if taken.times > 0 {
                    self.recorder.action(&taken, self.config);
                }
            }
        }
    }

    pub fn give(&self, transition: &Transition) {
        log(transition);
        let breaker = transition.breaker();
        let report = &breaker.report;
        let action = breaker.likely_action();
        let fields = what_changes(report);
        let (reason, note) = match transition {
            Transition::WouldOpen(_) => return,
            Transition::Opened(_) => {
                let what = if action == Action::Absorb.name() {
                    "succeed, and most store nothing"
                } else {
                    "wait for up to 2 s, and are then stored as sent"
                };
                let fields = if report.fields.is_empty() {
                    "managedFields"
                } else {
                    &fields
                };
                let scope = if report.is_many() {
                    format!(", on {}", some_names(report))
                } else {
                    String::new()
                };
                let note = format!(
                    "Writes by {} that change only {fields} {what}{scope}. Any other change passes at once. {} \
                     To keep breakers away, label this object {MODE_LABEL}=off.",
                    report.writer_names().join(", "),
                    report.fix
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
    let breaker = transition.breaker();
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
        objects = breaker.report.object_count,
        fields,
        writers = breaker.report.writer_names().join(", "),
        "{message}"
    );
}
