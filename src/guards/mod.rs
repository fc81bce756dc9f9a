//! The guards: pure functions from a write, the config, facts about the cluster and the time to
//! findings. None does I/O, and none knows the mode.

mod finding;
pub mod metadata;
pub mod orphans;
pub mod quantities;
pub mod rollouts;
mod rule;
pub mod vpa;

pub use finding::{Action, Finding, Notice, Outcome, Uncertainty, describe};
pub use rule::Rule;

/// Whether a guard's edits can reach the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}
