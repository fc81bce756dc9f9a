//! Which writers a pod has seen make the loop's write three times in a row. It touches no others.

use crate::loops::{GAPS_OF_SILENCE, SHORTEST_SILENCE, WriterId};
use crate::util::{Span, Time};

const IN_A_ROW: u8 = 3;
const MAX_WRITERS: usize = 16;
/// The calls about one write are over within this time.
const CALLS_LAST: Span = Span::secs(2);

/// One call about a write of the loop.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub writer: WriterId,
    /// The `resourceVersion` that the write found.
    pub version: u64,
    pub time: Time,
}

/// What counts as "in a row".
#[derive(Clone, Copy)]
pub struct Rhythm {
    /// Between two writes of the loop, as the leader has measured it.
    pub gap: Span,
    pub longest_gap: Span,
    /// A pause after which the loop came back once is not taken for its end again.
    pub learns_pauses: bool,
}

#[derive(Default)]
struct Run {
    writer: WriterId,
    writes: u8,
    last: Time,
    last_counted: Time,
    version: u64,
    longest_pause: Span,
}

/// The writer that was seen last is at the end.
#[derive(Default)]
pub struct Sightings(Vec<Run>);

impl Sightings {
    /// Returns whether three of the writer's writes came before this one. Every call about one write
    /// gets the same answer.
    pub fn add(&mut self, sighting: Sighting, rhythm: Rhythm) -> bool {
        let Sighting { version, time, .. } = sighting;
        let mut run = self.take_run_of(sighting.writer);
        let pause = time - run.last;
        let is_regular = run.writes > IN_A_ROW;
        let longest = if is_regular {
            SHORTEST_SILENCE.max(rhythm.gap.max(run.longest_pause).times(GAPS_OF_SILENCE))
        } else {
            rhythm.longest_gap.max(rhythm.gap.times(GAPS_OF_SILENCE))
        };
        if rhythm.learns_pauses && pause <= rhythm.longest_gap {
            run.longest_pause = run.longest_pause.max(pause);
        }
        if pause > longest {
            run.writes = 0;
        }
        // While something else refuses the loop's writes, the version stays.
        if run.version != version || time - run.last_counted >= CALLS_LAST {
            run.writes = run.writes.saturating_add(1);
            run.last_counted = time;
        }
        run.last = time;
        run.version = version;
        let is_regular = run.writes > IN_A_ROW;
        self.0.push(run);
        is_regular
    }

    pub fn knows(&self, writer: WriterId) -> bool {
        self.position_of(writer).is_some()
    }

    /// Every writer must make its three writes again.
    pub fn start_over(&mut self) {
        self.0.iter_mut().for_each(|run| run.writes = 0);
    }

    /// Not every write shows its field manager.
    fn position_of(&self, writer: WriterId) -> Option<usize> {
        self.0
            .iter()
            .rposition(|run| !run.writer.is_known_to_differ(writer))
    }

    fn take_run_of(&mut self, writer: WriterId) -> Run {
        let mut run = match self.position_of(writer) {
            Some(position) => self.0.remove(position),
            None => Run::default(),
        };
        if !run.writer.has_manager() {
            run.writer = writer;
        }
        if self.0.len() >= MAX_WRITERS {
            self.0.remove(0);
        }
        run
    }
}
