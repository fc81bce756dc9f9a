//! What a guard has to say.

use super::Rule;
use crate::json::{Edit, Path};
use crate::util::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Warn,
    Deny,
    Throttle(Span),
    Restore,
    Respell,
    Hold,
    Release,
    Learn,
    /// The guard could not decide, so the write passes.
    Undecided(Uncertainty),
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Action::Warn => "warn",
            Action::Deny => "deny",
            Action::Throttle(_) => "throttle",
            Action::Restore => "restore",
            Action::Respell => "respell",
            Action::Hold => "hold",
            Action::Release => "release",
            Action::Learn => "learn",
            Action::Undecided(_) => "undecided",
        }
    }

    pub fn refuses(self) -> bool {
        matches!(self, Action::Deny | Action::Throttle(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncertainty {
    /// The API server did not answer in time.
    Timeout,
    Forbidden,
    Unavailable,
    /// The object has a form that the guard does not understand, or no room for its state.
    Shape,
    Panic,
}

impl Uncertainty {
    pub const ALL: [Self; 5] = [Self::Timeout, Self::Forbidden, Self::Unavailable, Self::Shape, Self::Panic];

    pub fn name(self) -> &'static str {
        match self {
            Uncertainty::Timeout => "timeout",
            Uncertainty::Forbidden => "forbidden",
            Uncertainty::Unavailable => "unavailable",
            Uncertainty::Shape => "shape",
            Uncertainty::Panic => "panic",
        }
    }
}

/// When the writer is told of a finding. Logs and metrics always have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Always,
    InDryRun,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: Rule,
    pub action: Action,
    pub field: Path<'static>,
    /// A clause about the object. It may quote values, so it must never be logged.
    pub problem: String,
    /// What to do, in whole sentences.
    pub advice: String,
    pub notice: Notice,
}

impl Finding {
    pub fn new(
        rule: Rule,
        action: Action,
        field: Path<'static>,
        problem: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Finding { rule, action, field, problem: problem.into(), advice: advice.into(), notice: Notice::Always }
    }

    pub fn undecided(rule: Rule, why: Uncertainty, cause: &str) -> Self {
        let problem = format!("could not be checked, since {cause}");
        Finding::new(rule, Action::Undecided(why), Path::default(), problem, "The write is allowed.")
    }

    pub fn with_notice(self, notice: Notice) -> Self {
        Finding { notice, ..self }
    }

    /// Lets the write pass with a warning where it would have been refused.
    pub fn soften(&mut self) {
        if self.action.refuses() {
            self.action = Action::Warn;
        }
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
}

/// `Deployment shop/checkout`.
pub fn describe(kind: &str, namespace: &str, name: &str) -> String {
    let name = if name.is_empty() { "(name not yet generated)" } else { name };
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{kind} {namespace}{slash}{name}")
}
