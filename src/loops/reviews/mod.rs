//! What reviews add to the watches: users, and the writes that store nothing.
//!
//! Each pod counts, and publishes its counts in its Lease. The leader reads what each count has
//! gained, and shows that to its detector. Where the registration does not send the writes that it
//! needs to know about, it adds a rule for a few seconds: a probe.

mod counter;
mod probes;
mod reader;

pub use counter::{Count, ReviewCounter, Reviewed};
pub use probes::{Probe, Probes};
pub use reader::CountReader;
