//! The numbers that decide whether some writes are a loop. docs/loops.md gives the rules in words.

use crate::config::LoopSettings;
use crate::util::Span;

/// A little under two, so that a writer with a period of 500 ms is not missed for its jitter.
pub const STORM_PER_SECOND: f64 = 1.8;
/// How many writes ahead of that pace count, which lets a storm come in bursts.
pub const LONGEST_LEAD: f64 = 5.0;

/// Whether writes that come so far apart are a storm.
pub fn is_storm(mean_gap: Span) -> bool {
    mean_gap.as_secs_f64() * STORM_PER_SECOND <= 1.0
}

/// What a run of writes on one object may turn out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    /// Changes of a field that is undone, by a rival or in a way that is never work.
    ContestedField,
    /// The same, by a writer that never pauses.
    RestlessField,
    /// New values, or new objects, at a storm's pace.
    Storm,
    /// Writes that are no progress: a timestamp, a message, a rollout, a growing list, or nothing.
    NoProgress,
    /// A `lastTransitionTime` that moves while its `status` does not.
    FalseTransitions,
    /// A Secret's value that is replaced by another of its length.
    Regenerations,
    /// Rollouts with no new image, or the changes of config behind them.
    Restarts,
    HelmRevisions,
    NoOpsOrConflicts,
    /// Different template changes that the rollouts guard has limited.
    LimitedRollouts,
    Recreations,
}

pub struct Threshold {
    pub writes: u32,
    /// A longer pause starts the count again.
    pub longest_gap: Span,
    pub longest_mean_gap: Span,
    pub lasting: Span,
}

impl Run {
    #[rustfmt::skip]
    pub fn threshold(self, config: &LoopSettings) -> Threshold {
        let LoopSettings { window, max_gap, hot_writes, fight_cycles, .. } = *config;
        // A cycle is there and back, and the first change only starts one.
        let fight_changes = fight_cycles.saturating_mul(2).saturating_add(1);
        let storm_gap = Span::from_secs_f64(1.0 / STORM_PER_SECOND);
        let (writes, longest_gap, longest_mean_gap) = match self {
            // With the default config:                                               writes  gap   mean
            Run::ContestedField   => (fight_changes, window, window),                 //  7   20m
            Run::RestlessField    => (fight_changes, max_gap, max_gap),               //  7    3s
            Run::Storm            => (hot_writes.div_ceil(4), max_gap, storm_gap),    //  9         0.5s
            Run::NoProgress       => (hot_writes, max_gap, max_gap.times(0.5)),       // 35    3s   1.5s
            Run::FalseTransitions => (fight_cycles, window, window),                  //  3   20m
            Run::Regenerations    => (10, Span::secs(45), Span::secs(45)),            // 10   45s
            Run::Restarts         => (6, Span::secs(45), Span::secs(45)),             //  6   45s
            Run::HelmRevisions    => (10, Span::secs(45), Span::secs(45)),            // 10   45s
            Run::NoOpsOrConflicts => (config.no_op_writes, max_gap, max_gap),         // 35    3s
            Run::LimitedRollouts  => (fight_cycles, window, window),                  //  3   20m
            Run::Recreations      => (config.recreations, window, window),            //  4   20m
        };
        Threshold { writes, longest_gap, longest_mean_gap, lasting: config.min_duration }
    }
}

impl Threshold {
    /// A person's script can be quick, but it ends. So it must keep going for a minute.
    pub fn for_people(mut self, are_people: bool) -> Self {
        if are_people {
            self.lasting = self.lasting.times(12.0);
        }
        self
    }
}

/// The changes of one field.
pub mod on_a_field {
    use crate::util::Span;

    /// Undos that come closer together than this are one burst, and count once.
    pub const BETWEEN_UNDOS: Span = Span::secs(1);
    /// A change is an undo if it brings back one of the last so many values.
    pub const VALUES_OF_A_FIELD: usize = 4;
    /// A dozen owners may each put themselves into one list.
    pub const VALUES_OF_A_LIST: usize = 16;
    /// One side of a fight may write a new value each time. After so many in a row it is no fight.
    pub const NEW_VALUES_IN_A_ROW: u8 = 2;
}

/// Writes that achieve nothing, added up over the objects of a kind.
pub mod over_a_kind {
    use crate::util::Span;

    pub const LASTING: Span = Span::secs(10);
    /// So many a second are a loop if each object is written this often, and otherwise a suspect.
    pub const PER_SECOND: f64 = 4.0;
    pub const OBJECT_GAP: Span = Span::secs(5);
    /// So many a second are a loop, however long each object waits.
    pub const PER_SECOND_AT_ANY_GAP: f64 = 50.0;
    /// [`OBJECT_GAP`], with room for jitter.
    pub const LONGEST_GAP: Span = Span::millis(7_500);
    /// An object has dropped out once it has been silent for so many of its gaps.
    pub const GAPS_TO_DROP_OUT: f64 = 2.5;
    /// An object that is written so many times as often as before has a new pace.
    pub const SPEED_UP: f64 = 4.0;
}

/// An unsampled object may be this much slower than a loop's own, and still be taken for one of them.
pub const SLOWER_MEMBER: f64 = 3.0;

/// So many objects under one owner are a flood, at any pace.
pub const PILE: u32 = 100;
/// How many of a workload's Pods must be replaced within `loops.window` to be a `pod-churn`.
pub fn replaced_pods(size: u32) -> u32 {
    size.saturating_mul(4).max(5)
}

/// A loop has ended after a silence of so many of its gaps. Argo CD triples its wait each time.
pub const GAPS_OF_SILENCE: f64 = 4.0;
pub const SHORTEST_SILENCE: Span = Span::secs(10);
/// A suspected fight stays listed for this long after an undo.
pub const SUSPECTED_FOR: Span = Span::secs(5 * 60);
/// A loop that starts again within this time is the same loop.
pub const SHORTEST_PAUSE: Span = Span::secs(60);
