//! The leader turns reported loops into breakers. Every other pod copies its list.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::notices::Notices;
use super::publisher::BreakerPublisher;
use crate::controllers::job::Job;
use crate::guards::breakers::{Breaker, BreakerList, Eligibility, StoredSteps};
use crate::status::{Recorder, StatusSource};
use crate::util::Time;

const TICK: Duration = Duration::from_millis(200);

pub struct BreakerKeeper {
    pub source: StatusSource,
    pub recorder: Recorder,
    pub stored_steps: Arc<Mutex<StoredSteps>>,
    pub is_validating_only: bool,
    pub publisher: BreakerPublisher,
}

impl Job for BreakerKeeper {
    const NAME: &'static str = "breaker keeper";

    async fn run(&mut self) {
        loop {
            self.follow().await;
            self.lead().await;
        }
    }
}

impl BreakerKeeper {
    /// Returns once this pod leads, with the last list in its table.
    async fn follow(&self) {
        let mut copied: Arc<Vec<Breaker>> = Arc::default();
        loop {
            let stored = self.publisher.peers.leases.read().breakers.clone();
            if !Arc::ptr_eq(&stored, &copied) {
                self.source.breakers.replace(&stored);
                copied = stored;
            }
            if self.publisher.leadership.is_leader() {
                return;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn lead(&mut self) {
        let mut list = BreakerList::new(self.source.breakers.breakers());
        let mut counted = HashMap::default();
        self.publisher.start_leading();
        while self.publisher.leadership.is_leader() {
            self.update(&mut list, &mut counted);
            // Before the API server is asked for anything, since it may be slow to answer.
            self.source.breakers.replace(&list.breakers);
            let config = self.source.config.borrow().clone();
            let probes = self.source.leader_view.lock().probes.clone();
            let warning = self
                .publisher
                .publish(&mut list.breakers, &probes, &config)
                .await;
            self.recorder.activity.lock().breaker_warning = warning;
            self.source.breakers.replace(&list.breakers);
            tokio::time::sleep(TICK).await;
        }
        self.recorder.activity.lock().breaker_warning = None;
    }

    /// `counted` has, by the loops' ids, the writes that dry-run mode has counted.
    fn update(&self, list: &mut BreakerList, counted: &mut HashMap<u64, u64>) {
        let now = Time::now();
        let config = self.source.config.borrow().clone();
        let loops = self.source.detector.lock().ledger.loops_and_heartbeats();
        let mut news = self.source.breakers.news(now);
        news.extend(self.publisher.news_of_others());
        let rules = Eligibility {
            config: &config,
            namespace_label: &|name| self.publisher.namespaces.cached_label(name),
            is_registered: !self.recorder.activity.lock().is_unregistered,
            can_add_rules: self.publisher.webhook.is_enabled,
            is_validating_only: self.is_validating_only,
        };
        let transitions = list.update(&loops, &news, &self.stored_steps.lock(), &rules, now);
        self.source
            .detector
            .lock()
            .ledger
            .set_remarks(std::mem::take(&mut list.remarks));
        let notices = Notices {
            recorder: &self.recorder,
            config: &config,
            now,
        };
        transitions
            .iter()
            .for_each(|transition| notices.give(transition));
        notices.count_what_would_be_slowed(&list.breakers, &loops, counted);
    }
}
