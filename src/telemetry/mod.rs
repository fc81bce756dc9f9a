//! Metrics, logs and Events.

mod events;
pub mod logs;
mod metrics;

pub use events::{Events, Reason};
pub use metrics::Metrics;
