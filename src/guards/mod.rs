//! The guards. Each turns a write into findings and edits, with no I/O, mode or clock of its own.

mod author;
pub mod breakers;
mod guard;
mod list;
pub mod metadata;
mod note;
mod orphans;
pub mod quantities;
mod related;
pub mod rollouts;
pub mod vpa;

pub use author::LazyAuthor;
pub use guard::{ClusterFacts, Context, Guard, Inspected, Outcome, RuleSet, Stage};
pub use list::Guards;
pub use orphans::{ORPHAN, is_marked_to_keep, orphan_finding, parent_name};
pub use related::{Autoscaling, ParentLookup, Related, TargetLookup};
