//! Finds loops in the stream of writes, in bounded memory. It reports and never denies.

mod activity;
mod detector;
mod status;
#[cfg(test)]
mod tests;
mod track;

pub use activity::Activity;
pub use detector::{Detector, Question};
pub use status::{HeldRollout, OrphanSince, Pattern, Status, Subject};
