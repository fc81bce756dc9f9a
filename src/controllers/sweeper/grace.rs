//! The grace periods of one kind's orphans.
//!
//! They run on this process's monotonic clock and are stored nowhere. A period runs only while the
//! copy could be deleted, and starts again after any break, so nothing can shorten it.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::cluster::{MissingParent, Orphan};
use crate::model::Mode;
use crate::util::{Span, Time, digest};

/// The mode in which a grace period runs, and since when.
#[derive(Clone, Copy)]
struct Running {
    mode: Mode,
    since: Instant,
}

#[derive(Clone, Copy)]
pub struct Absence {
    pub first_seen: Time,
    running: Option<Running>,
    /// Dry-run mode has said that it would delete the copy.
    pub is_foretold: bool,
}

impl Absence {
    /// `mode` is `None` while the copy could not be deleted.
    pub fn after_sweep(former: Option<Absence>, mode: Option<Mode>, now: Instant) -> Self {
        let mut absence = former.unwrap_or(Absence {
            first_seen: Time::now(),
            running: None,
            is_foretold: false,
        });
        if absence.running.map(|running| running.mode) != mode {
            absence.running = mode.map(|mode| Running { mode, since: now });
        }
        absence
    }

    /// The mode in which the whole period has passed, if it has.
    pub fn is_over(&self, period: Span, now: Instant) -> Option<Mode> {
        let running = self.running?;
        (now - running.since >= Duration::from(period)).then_some(running.mode)
    }

    pub fn restart(&mut self) {
        self.running = None;
    }
}

/// By copy and parent.
pub type Absences = HashMap<u64, Absence>;

pub fn absence_key(orphan: &Orphan, missing: &MissingParent) -> u64 {
    digest((&orphan.object, missing))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_counts_only_the_time_in_which_the_copy_could_be_deleted() {
        let enforce = Some(Mode::Enforce);
        let start = Instant::now();
        for (before, expected) in [(enforce, enforce), (None, None), (Some(Mode::DryRun), None)] {
            let later = start + Duration::from_secs(60);
            let absence = Absence::after_sweep(
                Some(Absence::after_sweep(None, before, start)),
                enforce,
                later,
            );
            assert_eq!(
                absence.is_over(Span::secs(60), later),
                expected,
                "{before:?}"
            );
            assert_eq!(
                absence.is_over(Span::secs(60), later + Duration::from_secs(60)),
                enforce
            );
        }
    }
}
