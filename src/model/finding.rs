//! What a guard has to say.

use std::fmt;

use serde::{Serialize, Serializer};

use super::identity::ObjectRef;
use crate::json::Path;
use crate::util::Span;

/// What a finding is filed under. Users' exemptions, alerts and scripts rely on the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub guard: &'static str,
    pub name: &'static str,
    pub summary: &'static str,
}

impl Rule {
    pub const fn new(guard: &'static str, name: &'static str, summary: &'static str) -> Self {
        Rule {
            guard,
            name,
            summary,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name)
    }
}

pub const NOT_CHECKED: Rule = Rule::new(
    "none",
    "not-checked",
    "Something could not be read or judged",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Warn,
    Deny,
    /// 429, with the time to wait.
    Throttle(Span),
    /// The write is allowed after this wait.
    Slow(Span),
    /// The write succeeds and stores nothing.
    Absorb,
    Restore,
    Respell,
    Hold,
    /// A warning that only `/mutate` can give: the change should have been held, and passes.
    NotHeld,
    Release,
    Learn,
    /// The guard could not decide, so the write passes.
    Undecided(Uncertainty),
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Action::Warn | Action::NotHeld => "warn",
            Action::Deny => "deny",
            Action::Throttle(_) => "throttle",
            Action::Slow(_) => "slow",
            Action::Absorb => "absorb",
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
    pub const ALL: [Self; 5] = [
        Self::Timeout,
        Self::Forbidden,
        Self::Unavailable,
        Self::Shape,
        Self::Panic,
    ];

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

/// When the writer is told of a finding. Metrics always have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Always,
    InDryRun,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnLoop {
    /// A breaker has acted. Its writes are all counted for the first of its objects.
    ByBreaker(Box<ObjectRef>),
    /// The held value is not stored.
    Dropped,
    /// The value is held because its writer is past the limit on template changes.
    PastLimit,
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
    /// False where the log has one line for a whole run of such findings.
    pub is_logged: bool,
    /// False where the leader counts such findings, from its watch.
    pub is_counted: bool,
    /// What the action means for the write's loop, if it is in one.
    pub on_loop: Option<OnLoop>,
    /// The action leaves the object OutOfSync in Argo CD, which shows no warning.
    pub causes_drift: bool,
    /// The text that the field should have, for `check --fix`.
    pub replacement: Option<String>,
}

impl Finding {
    pub fn new(
        rule: Rule,
        action: Action,
        field: Path<'static>,
        problem: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Finding {
            rule,
            action,
            field,
            problem: problem.into(),
            advice: advice.into(),
            notice: Notice::Always,
            is_logged: true,
            is_counted: true,
            on_loop: None,
            causes_drift: false,
            replacement: None,
        }
    }

    pub fn undecided(rule: Rule, why: Uncertainty, cause: &str) -> Self {
        let problem = format!("could not be checked, since {cause}");
        Finding::new(
            rule,
            Action::Undecided(why),
            Path::default(),
            problem,
            "The write is allowed.",
        )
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

pub fn any_refusal(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.action.refuses())
}

/// Flux deletes and recreates an object if a denial has either phrase, even in a user's text. A
/// no-break space hides the phrase, and leaves every name as it is.
pub fn without_recreate_phrases(message: &str) -> String {
    message
        .replace("is immutable", "is\u{a0}immutable")
        .replace("immutable field", "immutable\u{a0}field")
}
