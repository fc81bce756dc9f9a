//! The leader watches every kind for loops, and adds up the shares of loops that the pods publish.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::job::Job;
use super::leadership::Leadership;
use crate::config::{Config, Kind, LiveConfig};
use crate::detect::{Loop, add_up};
use crate::guards::breakers::StoredSteps;
use crate::k8s::{ApiServer, Namespaces, Peers};
use crate::model::Mode;
use crate::report::LeaderView;
use crate::sources::watch::{ClusterWatch, Scope};
use crate::util::Time;

const TICK: Duration = Duration::from_millis(250);

pub struct LoopWatcher {
    pub api: ApiServer,
    pub config: LiveConfig,
    pub leadership: Arc<Leadership>,
    pub peers: Arc<Peers>,
    pub namespaces: Arc<Namespaces>,
    pub view: Arc<Mutex<LeaderView>>,
    pub stored_steps: Arc<Mutex<StoredSteps>>,
}

impl Job for LoopWatcher {
    const NAME: &'static str = "loop watcher";

    async fn run(&mut self) {
        loop {
            *self.view.lock() = LeaderView::default();
            while !self.leadership.is_leader() {
                tokio::time::sleep(TICK).await;
            }
            *self.stored_steps.lock() = StoredSteps::default();
            let scope = scope_of(&self.config.borrow());
            let stored_steps = self.stored_steps.clone();
            let config = self.config.clone();
            let watch = ClusterWatch::new(
                self.api.client.clone(),
                scope.clone(),
                self.config.clone(),
                self.api.liveness.clone(),
                move |write| write.add_to(&mut stored_steps.lock(), &config.borrow()),
            );
            tokio::select! {
                () = watch.run() => {}
                () = self.publish_while_leading(&watch, &scope) => {}
            }
        }
    }
}

/// No breaker opens on reviews alone, so the configured kinds are watched in any case.
fn scope_of(config: &Config) -> Scope {
    let configured = config
        .resources
        .iter()
        .filter(|kind| !kind.is("", "Secret"));
    Scope {
        exclude: config.watch.exclude.clone(),
        only_kinds: (!config.watch.enabled).then(|| configured.map(Kind::id).collect()),
        ..Scope::default()
    }
}

impl LoopWatcher {
    /// Returns when another pod leads or the scope changes. A leader that only cannot renew its
    /// Lease goes on, since a struggling API server is when loops matter.
    async fn publish_while_leading(&self, watch: &ClusterWatch, scope: &Scope) {
        let mut last_led = Instant::now();
        let of_every_kind = scope.only_kinds.is_none().then_some(watch);
        while scope_of(&self.config.borrow()) == *scope {
            if self.leadership.is_leader() {
                last_led = Instant::now();
            } else if self
                .peers
                .leases
                .read()
                .has_leader_renewed_since(last_led + TICK)
            {
                return;
            }
            let now = Time::now();
            let mut loops = add_up(self.peers.leases.read().suspects(Instant::now()));
            loops.extend(watch.loops(now));
            loops.retain(|found| !self.is_switched_off(found));
            *self.view.lock() = LeaderView {
                loops,
                watching: of_every_kind.map(ClusterWatch::watching),
                not_watched: of_every_kind.map_or(Vec::new(), ClusterWatch::not_watched),
            };
            tokio::time::sleep(TICK).await;
        }
    }

    fn is_switched_off(&self, found: &Loop) -> bool {
        self.namespaces.cached_label(&found.object.namespace) == Some(Mode::Off)
    }
}
