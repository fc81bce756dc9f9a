//! HTTP, the limits on callers, and a review's way through the guards.

mod admission;
mod attempts;
mod body;
mod connection;
mod limits;
mod listener;
pub mod lookups;
mod observer;
mod pipeline;
mod record;
mod response;
mod routes;
mod shutdown;
#[cfg(test)]
mod tests;
mod verdict;

pub use admission::Admission;
pub use attempts::Attempts;
pub use listener::accept_connections;
#[cfg(test)]
pub use observer::Answered;
pub use observer::Observer;
pub use pipeline::{Judged, stage_of};
pub use response::Response;
pub use routes::webhook_routes;
pub use shutdown::Shutdown;
pub use verdict::Verdict;
