//! Runs that take too long for CI: `cargo test --release --test long -- --nocapture`.

#[path = "../harness/mod.rs"]
mod harness;
mod soak;
mod vmalert;
