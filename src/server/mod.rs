//! HTTP, TLS, limits and shutdown.

pub mod admin;
mod body;
mod connection;
pub mod limits;
mod listener;
pub mod tls;
pub mod webhook;

pub use listener::{Shutdown, serve};
