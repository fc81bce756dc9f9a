//! Structured logs on standard error.

use std::io::{self, BufWriter, Stderr};
use std::time::Duration;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::util::{Time, TokenBucket};

/// Lines past this are dropped and counted, so that a stalled log collector holds up no review.
const QUEUED_LINES: usize = 4_000;
const LINGER: Duration = Duration::from_millis(5);

/// Keeps the news of thousands of loops from filling the log.
#[derive(Default)]
pub struct LineBudget(TokenBucket);

impl LineBudget {
    const PER_SECOND: f64 = 0.5;
    const AT_ONCE: f64 = 20.0;

    pub fn allows_one(&mut self, now: Time) -> bool {
        self.0.take(Self::PER_SECOND, Self::AT_ONCE, now).is_ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// Writes what is queued when it is dropped.
pub struct Logs {
    _worker: WorkerGuard,
    dropped: ErrorCounter,
}

impl Logs {
    pub fn start(format: LogFormat, level: Level) -> Self {
        let builder = NonBlockingBuilder::default()
            .buffered_lines_limit(QUEUED_LINES)
            .thread_name("logs");
        let (writer, worker) =
            builder.finish(Batched(BufWriter::with_capacity(64 << 10, io::stderr())));
        let dropped = writer.error_counter();
        let layer = tracing_subscriber::fmt::layer()
            .with_writer(writer)
            .with_target(false)
            .log_internal_errors(false);
        let layer = match format {
            LogFormat::Json => layer
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
            LogFormat::Text => layer.boxed(),
        };
        // Libraries stay silent, since they may log the bodies of requests.
        let ours = Targets::new().with_target("churnguard", level);
        let _ = tracing_subscriber::registry()
            .with(layer)
            .with(ours)
            .try_init();
        // A panic's message may quote the text that caused it.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(
                location = panic.location().map(ToString::to_string),
                "panicked; please report this"
            );
        }));
        Logs {
            _worker: worker,
            dropped,
        }
    }

    /// Says how many lines were dropped, once the queue has had room for a second.
    pub fn report_dropped_lines(&self) -> impl Future<Output = ()> + use<> {
        let dropped = self.dropped.clone();
        async move {
            let mut reported = 0;
            loop {
                let before = dropped.dropped_lines();
                tokio::time::sleep(Duration::from_secs(1)).await;
                if before == reported || dropped.dropped_lines() != before {
                    continue;
                }
                tracing::warn!(
                    lines = before - reported,
                    "dropped log lines, since standard error took them too slowly"
                );
                if dropped.dropped_lines() == before {
                    reported = before;
                }
            }
        }
    }
}

/// Pauses after each batch of lines, so that a storm of actions costs few system calls.
struct Batched(BufWriter<Stderr>);

impl io::Write for Batched {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.0.flush();
        std::thread::sleep(LINGER);
        flushed
    }
}
