//! The leader notes which kinds have had held restarts.
//!
//! A pod that starts after such a kind has left the config still watches it, so they still land.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::heartbeat::PodIdentity;
use super::job::Job;
use super::leadership::Leadership;
use crate::config::LiveConfig;
use crate::json::to_json;
use crate::k8s::{
    ABSENT_LASTS, ApiError, Discovery, HELD_KINDS, HeldKind, LEASES, Leases, Peers, WatchedKinds,
};
use crate::model::GroupKind;

const TICK: Duration = Duration::from_millis(250);
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);

pub struct HeldKindsKeeper {
    pub leases: Leases,
    pub identity: PodIdentity,
    pub config: LiveConfig,
    pub discovery: Arc<Discovery>,
    pub kinds: Arc<WatchedKinds>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
}

impl Job for HeldKindsKeeper {
    const NAME: &'static str = "held kinds keeper";

    async fn run(&mut self) {
        loop {
            if self.leadership.is_leader()
                && let Err(error) = self.update().await
            {
                self.leases.server.report("patch", LEASES, &error);
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

impl HeldKindsKeeper {
    async fn update(&self) -> Result<(), ApiError> {
        let stored = self.peers.leases.read().held_kinds.clone();
        let mut ids: BTreeSet<GroupKind> = (stored.iter())
            .map(|kind| GroupKind::new(&kind.group, &kind.kind))
            .filter(|id| self.is_workload(id) || self.kinds.synced(id).is_none())
            .collect();
        ids.extend(self.kinds.held.kinds());

        let mut wanted = BTreeSet::new();
        for GroupKind { group, kind } in ids {
            if let Some(served) = self.discovery.find(&group, &kind, ABSENT_LASTS).await? {
                let resource = served.resource.plural.clone();
                wanted.insert(HeldKind {
                    group,
                    kind,
                    resource,
                });
            }
        }
        if wanted == stored {
            return Ok(());
        }
        let holder = &self.identity.name;
        self.leases
            .store(&HELD_KINDS, holder, to_json(&wanted))
            .await
    }

    fn is_workload(&self, id: &GroupKind) -> bool {
        let config = self.config.borrow();
        let kind = config.kind(&id.group, &id.kind);
        kind.is_some_and(|kind| kind.template().is_some())
    }
}
