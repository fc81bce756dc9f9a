//! Builds what a pod has with or without a cluster. Each user is handed only its own parts.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::cluster::WatchedKinds;
use crate::config::LiveConfig;
use crate::guards::Guards;
use crate::guards::breakers::{BreakerTable, StoredSteps};
use crate::guards::rollouts::SharedBudget;
use crate::k8s::StandingBlocks;
use crate::loops::{Detector, ReviewCounter, SharedDetector};
use crate::status::{LeaderView, Recorder, StatusSource};
use crate::telemetry::{Events, Liveness, Metrics, QueuedEvent};
use crate::util::Time;
use crate::webhook::lookups::Lookups;
use crate::webhook::{Admission, Attempts, Observer, Shutdown};

pub struct LocalParts {
    pub config: LiveConfig,
    pub liveness: Liveness,
    pub recorder: Recorder,
    pub detector: SharedDetector,
    pub counter: Arc<ReviewCounter>,
    pub breakers: Arc<BreakerTable>,
    pub stored_steps: Arc<Mutex<StoredSteps>>,
    pub blocks: Arc<StandingBlocks>,
    pub leader_view: Arc<Mutex<LeaderView>>,
    pub started: Time,
    pub kinds: Arc<WatchedKinds>,
    pub budget: SharedBudget,
    pub dry_run_budget: SharedBudget,
    pub is_validating_only: bool,
    pub shutdown: Shutdown,
}

impl LocalParts {
    /// Also returns the queue of Events that are to be sent.
    pub fn new(
        config: LiveConfig,
        is_validating_only: bool,
    ) -> (Self, mpsc::Receiver<QueuedEvent>) {
        let (events, queued) = Events::new();
        let recorder = Recorder {
            metrics: Arc::new(Metrics::new(&Guards::default().rules())),
            events: Arc::new(events),
            activity: Arc::default(),
        };
        let parts = LocalParts {
            config,
            liveness: Liveness::default(),
            recorder,
            detector: Arc::new(Mutex::new(Detector::for_serve())),
            counter: Arc::default(),
            breakers: Arc::default(),
            stored_steps: Arc::default(),
            blocks: Arc::default(),
            leader_view: Arc::default(),
            started: Time::now(),
            kinds: Arc::default(),
            budget: SharedBudget::default(),
            dry_run_budget: SharedBudget::default(),
            is_validating_only,
            shutdown: Shutdown::default(),
        };
        (parts, queued)
    }

    pub fn status_source(&self) -> StatusSource {
        StatusSource {
            config: self.config.clone(),
            detector: self.detector.clone(),
            breakers: self.breakers.clone(),
            blocks: self.blocks.clone(),
            leader_view: self.leader_view.clone(),
            counter: self.counter.clone(),
            started: self.started,
            activity: self.recorder.activity.clone(),
            kinds: self.kinds.clone(),
        }
    }

    pub fn admission(&self, lookups: Option<Lookups>, has_probes: bool) -> Admission {
        let discovery = lookups.as_ref().map(|lookups| lookups.discovery.clone());
        Admission {
            config: self.config.clone(),
            guards: Guards::new(self.budget.clone(), self.breakers.clone()),
            dry_run_guards: Guards::new(self.dry_run_budget.clone(), self.breakers.clone()),
            lookups,
            observer: Observer {
                counter: self.counter.clone(),
                metrics: self.recorder.metrics.clone(),
                has_probes: has_probes && discovery.is_some(),
                discovery,
            },
            recorder: self.recorder.clone(),
            attempts: Attempts::default(),
            is_validating_only: self.is_validating_only,
            leaving: self.shutdown.leaving.clone(),
        }
    }
}
