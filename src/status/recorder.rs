//! The places where an action shows, apart from the log.

use std::sync::Arc;

use parking_lot::Mutex;

use super::activity::{Activity, Taken};
use crate::config::Config;
use crate::telemetry::{CountedAction, Events, Metrics};
use crate::util::Time;

#[derive(Clone)]
pub struct Recorder {
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub activity: Arc<Mutex<Activity>>,
}

impl Recorder {
    /// Counts it in the metrics, and lists it for `top`.
    pub fn action(&self, taken: &Taken, config: &Config) {
        let object = taken.object;
        let now = Time::now();
        let kind = config
            .kind(object.group(), &object.kind)
            .map_or(String::new(), |kind| config.label_of(kind));
        self.metrics.action(
            &CountedAction {
                rule: taken.rule,
                action: taken.action,
                kind: &kind,
                namespace: &object.namespace,
                mode: taken.mode,
                times: taken.times,
            },
            now,
        );
        self.activity.lock().note(taken, now);
    }
}
