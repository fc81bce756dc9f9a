//! Counts, for the leader's detector, what only a review shows of a write.

use std::sync::Arc;

use super::response::Response;
use crate::config::Config;
use crate::json::Node;
use crate::k8s::Discovery;
use crate::loops::{Outcome, ReviewCounter, Reviewed};
use crate::model::{Action, Finding, Mode, ObjectId, OnLoop, Operation, Phase, Write};
use crate::telemetry::Metrics;
use crate::util::Time;

pub struct Observer {
    pub counter: Arc<ReviewCounter>,
    pub metrics: Arc<Metrics>,
    /// `None` with no cluster.
    pub discovery: Option<Arc<Discovery>>,
    /// The standing registration leaves out what probes can send.
    pub has_probes: bool,
}

/// One call, and its answer.
pub struct Answered<'a> {
    pub write: &'a Write<'a>,
    pub phase: Phase,
    pub mode: Mode,
    /// A guard has asked for the write, as a breaker does.
    pub is_asked_for: bool,
    pub findings: &'a [Finding],
    pub response: &'a Response,
}

impl Observer {
    pub fn observe(&self, answered: &Answered, config: &Config, time: Time) {
        let write = answered.write;
        let Some(outcome) = outcome_of(answered, config) else {
            return;
        };
        if outcome == Outcome::Stored && !self.counter.wants_stored_writes() {
            return;
        }
        if outcome == Outcome::NoOp {
            self.metrics.no_op_write(&write.namespace, time);
        }
        let mut object = write.id();
        // A `scale` write arrives as a Scale, and only the resource says whose it is.
        let scaled = (write.subresource == "scale").then(|| self.scaled_kind(write, config));
        if let Some(Some([group, version, kind])) = &scaled {
            object = ObjectId {
                group,
                version,
                kind,
                ..object
            };
        }
        let is_standing =
            config.kind(object.group, object.kind).is_some() && write.subresource.is_empty();
        for finding in answered.findings.iter().filter(|_| outcome.is_by_breaker()) {
            if let Some(OnLoop::ByBreaker(first)) = &finding.on_loop {
                object = first.id();
            }
        }
        self.counter.count(&Reviewed {
            write,
            object,
            outcome,
            is_probed: self.has_probes && !is_standing,
            time,
        });
    }

    /// Its group, version and kind.
    fn scaled_kind(&self, write: &Write, config: &Config) -> Option<[String; 3]> {
        let [group, version, plural] = write
            .resource
            .pick(["group", "version", "resource"])
            .map(Node::text);
        let discovered = self
            .discovery
            .as_ref()
            .and_then(|discovery| discovery.kind_of_plural(&group, &plural));
        let kind = discovered.or_else(|| {
            let configured = config
                .resources
                .iter()
                .find(|kind| kind.group == group && kind.guessed_plural() == plural);
            configured.map(|kind| kind.kind.clone())
        })?;
        Some([group.into_owned(), version.into_owned(), kind])
    }
}

/// `None` if this call says nothing about a loop.
fn outcome_of(answered: &Answered, config: &Config) -> Option<Outcome> {
    let Answered {
        write,
        phase,
        mode,
        response,
        ..
    } = *answered;
    let is_update = write.operation == Operation::Update;
    let mut enforced = answered
        .findings
        .iter()
        .filter(|_| mode == Mode::Enforce && is_update);
    let acted = enforced.find_map(|finding| match (finding.action, &finding.on_loop) {
        (Action::Throttle(_), _) => Some(Outcome::Throttled),
        (Action::Slow(_), _) => Some(Outcome::Paced),
        (Action::Absorb, _) => Some(Outcome::Skipped),
        // On such a kind only a breaker's loop has keys restored.
        (Action::Restore, _) if config.kind(&write.group, &write.kind).is_none() => {
            Some(Outcome::Restored)
        }
        (_, Some(OnLoop::Dropped)) => Some(Outcome::Dropped),
        (_, Some(OnLoop::PastLimit)) => Some(Outcome::HeldPastLimit),
        _ => None,
    });
    match phase {
        _ if write.is_dry_run => None,
        _ if acted.is_some() => acted,
        _ if response.denial.is_some() => None,
        Phase::Mutate => write.is_behind().then_some(Outcome::Conflict),
        // What a breaker has skipped arrives here as a no-op, and is counted already.
        Phase::Validate if write.changes_nothing() => {
            (!answered.is_asked_for).then_some(Outcome::NoOp)
        }
        Phase::Validate => Some(Outcome::Stored),
    }
}
