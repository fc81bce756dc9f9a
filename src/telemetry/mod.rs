//! Metrics, logs and Events.

mod events;
pub mod logs;
mod metrics;
mod spool;

pub use events::{Events, Reason};
pub use metrics::Metrics;
