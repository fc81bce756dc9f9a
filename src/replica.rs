//! What one running `serve` process holds, with or without a cluster.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::admission::pipeline::Memory;
use crate::config::Config;
use crate::loops::{Activity, Detector, Status};
use crate::telemetry::{Events, Metrics};
use crate::util::Time;

pub struct Replica {
    pub config: watch::Sender<Arc<Config>>,
    /// Where it keeps its Leases and its Secret.
    pub namespace: String,
    pub memory: Memory,
    pub detector: Detector,
    pub activity: Mutex<Activity>,
    pub metrics: Metrics,
    pub events: Events,
}

impl Replica {
    pub fn new(config: Config, namespace: String) -> Self {
        Replica {
            config: watch::Sender::new(Arc::new(config)),
            namespace,
            memory: Memory::new(Time::now()),
            detector: Detector::default(),
            activity: Mutex::default(),
            metrics: Metrics::new(),
            events: Events::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn exempts_namespace(&self, config: &Config, namespace: &str) -> bool {
        namespace == self.namespace || config.exempts_namespace(namespace)
    }

    /// What this replica has seen by itself. A cluster adds the held rollouts and the orphans.
    pub fn status(&self, now: Time) -> Status {
        let mut status = Status { loops: self.detector.active(now), ..Status::default() };
        self.activity.lock().describe(&mut status, now);
        status.name_actions();
        status
    }
}
