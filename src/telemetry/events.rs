//! Kubernetes Events, few enough that they are no churn themselves.

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::model::ObjectRef;
use crate::util::{BoundedMap, Span, Time, TokenBucket, digest, printable};

/// For each reason, over all objects.
const PER_SECOND: f64 = 1.0;
const BURST: f64 = 50.0;
const QUEUE: usize = 256;
const MAX_SERIES: usize = 7_000;
/// A repeat within this time is counted in the first Event.
const FOLDED_WITHIN: Span = Span::secs(6 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    LoopDetected,
    LoopEnded,
    BreakerOpened,
    BreakerClosed,
    KeyRestored,
    RolloutHeld,
    QuantityRespelled,
    QuantityMisspelled,
    Orphaned,
    OrphanDeleted,
}

impl Reason {
    pub fn event_type(self) -> &'static str {
        match self {
            Reason::LoopEnded => "Normal",
            _ => "Warning",
        }
    }

    /// The least time between two Events on one object.
    fn interval(self) -> Span {
        if self == Reason::Orphaned {
            Span::secs(30 * 60)
        } else {
            Span::secs(60)
        }
    }
}

/// The occurrences of one Event.
#[derive(Clone, Copy, Debug)]
pub struct Series {
    pub first: Time,
    pub last: Time,
    pub count: i32,
}

pub struct QueuedEvent {
    pub object: ObjectRef,
    pub reason: Reason,
    pub action: String,
    pub note: String,
    pub series: Series,
}

struct RateLimits {
    series: BoundedMap<Series, MAX_SERIES>,
    by_reason: HashMap<Reason, TokenBucket>,
}

pub struct Events {
    limits: Mutex<RateLimits>,
    queue: mpsc::Sender<QueuedEvent>,
}

impl Events {
    /// Whoever sends the Events reads them from the receiver.
    pub fn new() -> (Self, mpsc::Receiver<QueuedEvent>) {
        let (queue, queued) = mpsc::channel(QUEUE);
        let limits = RateLimits {
            series: BoundedMap::default(),
            by_reason: HashMap::default(),
        };
        (
            Events {
                limits: Mutex::new(limits),
                queue,
            },
            queued,
        )
    }

    /// Never waits. What is over a limit is dropped.
    pub fn publish(
        &self,
        object: &ObjectRef,
        reason: Reason,
        action: &str,
        note: impl FnOnce() -> String,
        now: Time,
    ) {
        let key = digest((object, reason, action));
        let mut limits = self.limits.lock();
        let earlier = limits.series.get(key).copied();
        if earlier.is_some_and(|series| now - series.last < reason.interval()) {
            return;
        }
        let bucket = limits
            .by_reason
            .entry(reason)
            .or_insert(TokenBucket::full(now));
        if bucket.take(PER_SECOND, BURST, now).is_err() {
            return;
        }
        let series = match earlier {
            Some(series) if now - series.last < FOLDED_WITHIN => Series {
                last: now,
                count: series.count.saturating_add(1),
                ..series
            },
            _ => Series {
                first: now,
                last: now,
                count: 1,
            },
        };
        *limits.series.entry(key, |series| series.last, || series) = series;
        let note = printable(&note(), 1000);
        let _ = self.queue.try_send(QueuedEvent {
            object: object.clone(),
            reason,
            action: action.to_owned(),
            note,
            series,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_events_per_object_and_per_reason() {
        let (events, queued) = Events::new();
        let publish = |name: usize, reason, secs| {
            let object = ObjectRef {
                name: name.to_string(),
                ..ObjectRef::default()
            };
            events.publish(&object, reason, "act", String::new, Time::from_secs(secs));
            queued.len()
        };
        assert_eq!(
            (0..60)
                .map(|secs| publish(0, Reason::KeyRestored, secs))
                .max(),
            Some(1)
        );
        assert_eq!(publish(0, Reason::KeyRestored, 60), 2);
        assert_eq!(
            (0..1000)
                .map(|name| publish(name, Reason::RolloutHeld, 60))
                .max(),
            Some(52)
        );
        assert_eq!(publish(0, Reason::LoopDetected, 60), 53);
    }

    #[test]
    fn counts_repeats_in_one_series_until_they_pause() {
        let (events, mut queued) = Events::new();
        let counts = [0, 60, 120, 1000].map(|secs| {
            events.publish(
                &ObjectRef::default(),
                Reason::KeyRestored,
                "act",
                String::new,
                Time::from_secs(secs),
            );
            queued.try_recv().unwrap().series.count
        });
        assert_eq!(counts, [1, 2, 3, 1]);
    }
}
