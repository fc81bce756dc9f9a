//! What a guard is given, and what it returns.

use super::author::LazyAuthor;
use super::related::Related;
use crate::config::{Config, Kind};
use crate::json::Edit;
use crate::model::quantity::QuantityFields;
use crate::model::{Finding, Mode, Object, Rule, Write};
use crate::util::Time;

/// A guard implements the methods for the calls that concern it. It may remember earlier writes.
pub trait Guard: Send + Sync {
    fn rules(&self) -> &'static [Rule];

    /// Judges a create or an update, as the guards before this one have left it.
    fn judge(&self, _write: &Write, _context: &Context) -> Outcome {
        Outcome::default()
    }

    /// Judges a write against other objects. Only `/validate` asks, and only if nothing has refused.
    fn judge_related(&self, _write: &Write, _related: &Related, _config: &Config) -> Vec<Finding> {
        Vec::new()
    }

    /// Judges one object in a file or a cluster, for `check` and `scan`.
    fn inspect(&self, _object: &Inspected, _config: &Config) -> Vec<Finding> {
        Vec::new()
    }

    /// Whether [`Guard::judge`] also sees writes that are exempt, writes to `status` and `scale`, and
    /// writes to an object that is being deleted.
    fn sees_every_write(&self) -> bool {
        false
    }

    /// Whether it must judge this write though the config does not ask for that, as on a kind that is
    /// not listed.
    fn asks_for(&self, _write: &Write) -> bool {
        false
    }

    /// Whether churnguard has sent this write on the guard's behalf. It then counts as exempt.
    fn has_sent(&self, _write: &Write, _context: &Context) -> bool {
        false
    }
}

/// What becomes of a guard's edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// They are applied.
    Mutate,
    /// There can be none. What would have been edited must be refused, or only warned of.
    Validate,
    /// They are thrown away. The write is stored as it was sent, so a guard learns from it, and keeps
    /// in memory what it would have kept on the object.
    Simulate,
    /// They are thrown away, and a `Simulate` call follows, so a guard must remember nothing.
    Preview,
}

impl Stage {
    pub fn takes_edits(self) -> bool {
        self != Stage::Validate
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Config,
    pub kind: &'a Kind,
    pub stage: Stage,
    pub author: &'a LazyAuthor<'a>,
    /// The writer is never held, limited or overruled.
    pub is_exempt: bool,
    pub cluster: ClusterFacts<'a>,
    pub rules: RuleSet,
    pub now: Time,
}

/// The rules that one run of the guards is for. Rules in dry-run mode get a run of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleSet {
    All,
    Enforced,
    InDryRun,
}

impl RuleSet {
    pub fn has(self, rule: Rule, config: &Config) -> bool {
        let is_enforced = || config.rules.mode_of(rule, Mode::Enforce) == Mode::Enforce;
        self == RuleSet::All || is_enforced() == (self == RuleSet::Enforced)
    }
}

impl Context<'_> {
    /// A guard must make no edit for a rule that does not apply. Its findings are dropped anyway.
    pub fn applies(&self, rule: Rule) -> bool {
        self.rules.has(rule, self.config)
    }
}

/// What the caches know that bears on a write. The default is what holds with no cluster. What few
/// writes need is looked up on demand.
#[derive(Clone, Copy)]
pub struct ClusterFacts<'a> {
    /// The quantity fields that the kind's CRD declares.
    pub schema: Option<&'a QuantityFields>,
    /// Changes can be held and applied later, which takes a cluster and `/mutate`.
    pub has_releaser: bool,
    /// A change that is held now would be found again.
    pub is_kind_watched: &'a dyn Fn() -> bool,
    /// The object has looped while it had a misspelled quantity.
    pub was_seen_looping: &'a dyn Fn() -> bool,
}

impl Default for ClusterFacts<'_> {
    fn default() -> Self {
        ClusterFacts {
            schema: None,
            has_releaser: false,
            is_kind_watched: &|| false,
            was_seen_looping: &|| false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
    /// The edits of `managedFields`, if the guard works those out itself.
    pub owners: Option<Vec<Edit>>,
}

/// An object that exists already.
pub struct Inspected<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub object: &'a Object<'a>,
    pub schema: Option<&'a QuantityFields>,
}
