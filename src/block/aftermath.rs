//! Watches whether a loop goes on after it has been blocked.

use std::time::Duration;

use tokio::time::Instant;

use super::observer::Observed;
use super::refusal::Refusal;
use crate::k8s::{ApiError, EventStream, EventType, Selection, WatchEvent};
use crate::loops::changes_between;

/// Each API server has to load the policy.
const TAKES_EFFECT_WITHIN: Duration = Duration::from_secs(8);
const SHORTEST_QUIET: Duration = Duration::from_secs(3);
const LONGEST_QUIET: Duration = Duration::from_secs(60);
/// The loop has ended once it has missed this many of its writes.
const MISSED_WRITES: f64 = 3.0;

pub struct Aftermath {
    /// Zero if the loop has ended.
    pub writes_per_minute: f64,
    /// The time that the rate is over.
    pub period: Duration,
}

impl Aftermath {
    pub async fn watch(observed: &Observed, refusal: &Refusal) -> Result<Self, ApiError> {
        let object = &observed.found.object;
        let mut stream = match refusal {
            Refusal::Siblings { .. } => {
                EventStream::from_now(&observed.collection, Selection::within(&object.namespace))
            }
            _ => EventStream::with_objects(
                &observed.collection,
                Selection::named(&object.namespace, &object.name),
            ),
        };
        let gap = 60.0 / observed.found.writes_per_minute.max(1.0);
        let period = Duration::from_secs_f64((gap * MISSED_WRITES).ceil())
            .clamp(SHORTEST_QUIET, LONGEST_QUIET);

        match stream.open().await {
            Ok(()) | Err(ApiError::Busy) => {}
            Err(error) => return Err(error),
        }
        let mut event = None;
        let in_effect = Instant::now() + TAKES_EFFECT_WITHIN;
        let mut last_write = Instant::now();
        let mut late_writes = 0;
        loop {
            let end = last_write.min(in_effect) + period;
            let Ok(next) = tokio::time::timeout_at(end, stream.next_reopening()).await else {
                return Ok(Aftermath {
                    writes_per_minute: f64::from(late_writes) * 60.0 / period.as_secs_f64(),
                    period,
                });
            };
            let next = next?;
            if is_write_of_loop(event.as_ref(), &next, refusal) {
                last_write = Instant::now();
                late_writes += u32::from(last_write > in_effect);
            }
            event = Some(next);
        }
    }
}

fn is_write_of_loop(previous: Option<&WatchEvent>, event: &WatchEvent, refusal: &Refusal) -> bool {
    match (event.event_type, refusal, previous) {
        (EventType::Added, ..) => refusal.refuses_create_of(&event.object()),
        (EventType::Modified, Refusal::Updates { fields, kept }, Some(previous)) => {
            let new = event.object();
            // The kept side may answer the other's last write at its own pace.
            let restores_kept = kept
                .as_ref()
                .is_some_and(|side| side.is_stored_in(new.root));
            !restores_kept && fields.are_changed_by(&changes_between(&previous.object(), &new))
        }
        _ => false,
    }
}
