//! Stops one writer from stripping the annotations and labels that another keeps adding.
//!
//! Who is writing cannot decide, since both often share one identity. A canary does: a writer that
//! removes a key by name leaves the canary, and one that overwrites the whole map drops it too.

mod canary;
mod keys;
mod learn;
mod revision;
#[cfg(test)]
mod tests;

pub use canary::Canary;
pub use learn::{Learner, Lessons};

use super::{Outcome, Phase};
use crate::config::{Config, Kind};
use crate::review::Write;
use crate::util::Time;

pub struct Context<'a> {
    pub config: &'a Config,
    pub kind: &'a Kind,
    pub phase: Phase,
    pub lessons: &'a Lessons,
    pub now: Time,
}

pub fn judge(write: &Write, context: &Context) -> Outcome {
    let mut outcome = Outcome::default();
    if context.kind.metadata.keeps_revision() {
        revision::judge(write, context, &mut outcome);
    }
    keys::judge(write, context, &mut outcome);
    outcome
}
