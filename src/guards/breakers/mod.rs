//! Breakers change when a write of a loop is stored, and never what is stored.
//!
//! ```text
//!            the leader                                   every pod
//! watch ─► StoredSteps ─► Plan ─► BreakerList ─► Lease ─► BreakerTable ─┬► /mutate:   Skipper
//!                           ▲                                           └► /validate: Pacer
//!                     the ledger's loop
//! ```
//!
//! A **step** is one write, with fingerprints in place of its values. The leader makes a breaker's
//! **plan** from the steps that its watch saw stored, so no breaker opens on reviews alone. A pod
//! acts only on a write that fits the plan, by a writer that it has seen make three such writes.
//!
//! A loop on many objects has one breaker. Each pod remembers what it has seen of each object.
//!
//! To **skip** is to keep what is stored, and is done only to noise. To **pace** is to answer late.

mod breaker;
mod breaker_guard;
mod eligibility;
mod entries;
mod list;
#[cfg(test)]
mod list_tests;
mod notes;
mod pacer;
mod plan;
#[cfg(test)]
mod property_tests;
mod proposals;
mod rivalry;
mod sightings;
mod skipper;
mod step;
mod stored_steps;
mod table;
#[cfg(test)]
mod tests;
mod trial;

pub use breaker::{Breaker, BreakerState};
pub use breaker_guard::{BREAKER, BreakerGuard};
pub use eligibility::{Eligibility, is_never_added};
pub use entries::{breakers_as_entries, read_breakers};
pub use list::{BreakerList, Transition};
pub use notes::BreakerNews;
pub use stored_steps::StoredSteps;
pub use table::BreakerTable;
