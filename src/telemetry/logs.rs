//! Structured logs on standard error.

use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::spool::Spool;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

/// The caller must flush the result before it exits.
pub fn init(format: Format, level: Level) -> std::io::Result<Arc<Spool>> {
    let report = |lines| tracing::warn!(lines, "dropped log lines, since standard error took them too slowly");
    let spool = Spool::start(std::io::stderr(), report)?;
    // Libraries stay silent, since they may log the bodies of requests.
    let ours = Targets::new().with_target("churnguard", level);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(spool.clone()).with_target(false).log_internal_errors(false);
    let layer = match format {
        Format::Json => layer.json().flatten_event(true).boxed(),
        Format::Text => layer.boxed(),
    };
    let _ = tracing_subscriber::registry().with(layer).with(ours).try_init();
    // A panic's message may quote the text that caused it.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(location = panic.location().map(ToString::to_string), "panicked; please report this");
    }));
    Ok(spool)
}
