//! The leader keeps the ledger of loops. Every other pod copies it.

mod announcer;
mod bookkeeper;
mod keeper;
mod prober;

pub use keeper::{LocalLoopKeeper, LoopKeeper};
