//! Kubernetes Events, few enough that they are no churn themselves.

use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::loops::Subject;
use crate::util::text::printable;
use crate::util::{Bucket, Span, Table, Time, digest};

/// For each reason, over all objects.
const PER_SECOND: f64 = 1.0;
const BURST: f64 = 50.0;
const QUEUE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    LoopDetected,
    KeyRestored,
    RolloutHeld,
    Orphaned,
    OrphanDeleted,
}

impl Reason {
    /// The least time between two Events on one object. The second is folded into the first.
    fn interval(self) -> Span {
        if self == Reason::Orphaned { Span::secs(30 * 60) } else { Span::secs(60) }
    }
}

type Queued = (Event, ObjectReference);

struct Limits {
    sent: Table<Time>,
    buckets: HashMap<Reason, Bucket>,
}

pub struct Events {
    limits: Mutex<Limits>,
    queue: mpsc::Sender<Queued>,
    queued: tokio::sync::Mutex<mpsc::Receiver<Queued>>,
}

impl Default for Events {
    fn default() -> Self {
        let (queue, queued) = mpsc::channel(QUEUE);
        Events {
            limits: Mutex::new(Limits { sent: Table::new(7_000), buckets: HashMap::default() }),
            queue,
            queued: queued.into(),
        }
    }
}

impl Events {
    /// Never waits. What is over a limit is dropped.
    pub fn publish(&self, subject: &Subject, reason: Reason, action: &str, note: impl FnOnce() -> String, now: Time) {
        let key = digest((subject, reason, action));
        let Limits { sent, buckets } = &mut *self.limits.lock();
        if sent.get(key).is_some_and(|last| now - *last < reason.interval())
            || buckets.entry(reason).or_insert(Bucket::full(now)).take(PER_SECOND, BURST, now).is_err()
        {
            return;
        }
        *sent.entry(key, |last| *last, || now) = now;
        let some = |text: &String| (!text.is_empty()).then(|| text.clone());
        let reference = ObjectReference {
            api_version: some(&subject.api_version),
            kind: some(&subject.kind),
            namespace: some(&subject.namespace),
            name: some(&subject.name),
            uid: some(&subject.uid),
            ..ObjectReference::default()
        };
        let (reason, note) = (format!("{reason:?}"), Some(printable(&note(), 1000)));
        let _ = self.queue.try_send((
            Event { type_: EventType::Warning, reason, note, action: action.to_owned(), secondary: None },
            reference,
        ));
    }

    /// Sends what is published, for as long as it is polled.
    pub async fn deliver(&self, client: kube::Client, instance: &str, failed: impl Fn(kube::Error)) {
        let reporter =
            Reporter { controller: "churnguard.dev/webhook".to_owned(), instance: Some(instance.to_owned()) };
        let recorder = Recorder::new(client, reporter);
        let mut queued = self.queued.lock().await;
        while let Some((event, reference)) = queued.recv().await {
            if let Ok(Err(error)) =
                tokio::time::timeout(Duration::from_secs(10), recorder.publish(&event, &reference)).await
            {
                failed(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_events_per_object_and_per_reason() {
        let events = Events::default();
        let publish = |name: usize, reason, secs| {
            let subject = Subject { name: name.to_string(), ..Subject::default() };
            events.publish(&subject, reason, "act", String::new, Time::from_secs(secs));
            QUEUE - events.queue.capacity()
        };
        assert_eq!((0..60).map(|secs| publish(0, Reason::KeyRestored, secs)).max(), Some(1));
        assert_eq!(publish(0, Reason::KeyRestored, 60), 2);
        assert_eq!((0..1000).map(|name| publish(name, Reason::RolloutHeld, 60)).max(), Some(52));
        assert_eq!(publish(0, Reason::LoopDetected, 60), 53);
    }
}
