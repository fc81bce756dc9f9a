//! The one ledger of loops.
//!
//! ```text
//!  finding ─► suspected ─► active ◄─► slowed
//!     │           │        ▲   │        │
//!     └───────────┼────────┘   ▼        │
//!                 ▼          ended ◄────┘
//!             forgotten
//! ```
//!
//! A finding is about one object. It goes to that object's loop, or joins a group of objects that
//! loop alike, or opens a loop. From then on each of the loop's writes is counted there once, and
//! every figure that is shown anywhere comes from that count.

mod book;
mod causes;
mod counting;
mod entries;
mod finding;
mod fixes;
mod history;
mod live;
mod members;
mod meter;
mod order;
mod other_fields;
mod parties;
mod record;
mod relatives;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;
mod upkeep;

pub use book::Ledger;
pub use entries::{LoopEntry, as_entries, readable};
pub use finding::Finding;
pub use fixes::fix_for;
pub use history::read_history;
pub use live::Remark;
pub use order::{causes_among, put_effects_beneath, rank_by_bytes};
pub use record::{Blocked, Field, Loop, Member, Source, State};
pub use timeline::{Lane, SAMPLES_PER_LANE, Timeline};
