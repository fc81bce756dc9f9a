//! Observations from audit logs.
//!
//! The first pass reads every file, on all cores, and puts the writes into sorted runs in temporary
//! files. The second merges the runs, and shows the writes to the detector in the order of their times.

mod chunks;
mod entry;
mod exports;
mod gke;
mod inputs;
mod kinds;
mod layouts;
mod observer;
mod reader;
mod replayer;
mod runs;
mod sent;
mod tally;
mod write;

pub use inputs::Input;
pub use reader::AuditLog;
pub use replayer::{Replayed, replay};
pub use tally::{Read, Unused};
