//! A loop's whole life: from the first write that is seen to the entry in the history.
//!
//! ```text
//! watch/ ──► observation ─► classify/ ─► streaks/ ──► ledger/ ─► breakers, block, history
//! audit/ ──┘      ▲          (labels)       │        (records)└► top, watch, replay
//!                 │                   thresholds.rs      │
//! reviews/ ── users, and what was not stored ◄─ probes ◄─┘
//! ```
//!
//! Only a watch or an audit log shows what was stored, so only they find a loop of stored writes.
//! A review shows an attempt. It adds what a watch cannot see: users, no-ops, conflicts, and what
//! churnguard has held, paced or skipped.
//!
//! Each write becomes an [`Observation`]. The classifier labels what it changes. Streaks count the
//! writes that are alike, on one field, one object or a whole kind, until a threshold is met. From
//! then on the ledger keeps one record of the cause, however many objects it has.
//!
//! The [`Detector`] holds the streaks and the ledger. It does no I/O, and is told the time.

pub mod audit;
#[cfg(test)]
mod cause_tests;
mod classify;
mod coverage;
mod detector;
#[cfg(test)]
mod healthy_tests;
mod ignored;
mod ledger;
#[cfg(test)]
mod loop_tests;
#[cfg(test)]
mod many_objects_tests;
mod observation;
#[cfg(test)]
mod pace_tests;
#[cfg(test)]
mod pod_tests;
mod reviews;
mod streaks;
mod thresholds;
mod versions;
pub mod watch;
mod writer;

#[cfg(test)]
pub use classify::changes_between;
pub use classify::{Changes, FieldChange, FieldPath, Fingerprint, Label, Noise, Update};
pub use coverage::{NotWatched, Watching};
pub use detector::{Detector, SharedDetector};
pub use ledger::Field;
pub use ledger::{
    Blocked, Lane, Loop, LoopEntry, Member, Remark, SAMPLES_PER_LANE, Source, State, Timeline,
    as_entries, causes_among, fix_for, put_effects_beneath, rank_by_bytes, read_history, readable,
};
pub use observation::{Effect, Observation, Outcome};
pub use reviews::{Count, CountReader, Probe, Probes, ReviewCounter, Reviewed};
pub use thresholds::{GAPS_OF_SILENCE, SHORTEST_SILENCE, is_storm};
pub use writer::{Writer, WriterId, WriterKind};
