//! A Kubernetes admission webhook that stops reconcile loops at the API server.
//!
//! This crate is a program, and [`run`] is its only public item.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing))]

mod admission;
mod audit;
mod certs;
mod cli;
mod cluster;
mod config;
mod guards;
#[doc(hidden)]
pub mod internals;
mod json;
mod loops;
mod names;
mod quantity;
mod replica;
mod review;
mod server;
mod telemetry;
#[cfg(test)]
mod testing;
mod util;
mod yaml;

pub use cli::run;
