//! Helpers for the unit tests: writes as plain JSON, and a clock that the test moves.

mod breaker_rig;
pub mod cast;
mod rig;
mod simulation;
mod values;
mod workload;

pub use breaker_rig::{BreakerRig, Routing, Success, Wakes};
pub use rig::{Answer, Rig, actions};
pub use simulation::{Simulation, Who};
pub use values::{START, config, document, merged, object, review, seeded};
pub use workload::hash;
