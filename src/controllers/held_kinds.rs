//! The leader notes which kinds have had held restarts.
//!
//! A pod that starts after such a kind has left the config still watches it, so they still land.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::heartbeat::PodIdentity;
use super::job::Job;
use super::leadership::Leadership;
use crate::cluster::WatchedKinds;
use crate::config::LiveConfig;
use crate::json::to_json;
use crate::k8s::{ABSENT_LASTS, ApiError, Discovery, HELD_KINDS, LEASES, Leases};
use crate::model::GroupKind;
use crate::status::{HeldKind, Peers};

const TICK: Duration = Duration::from_millis(250);
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);
/// A kind may get another hold between the rendering of an upgrade and its rollout.
const NOTED_AFTER_LAST_HOLD: Duration = Duration::from_secs(60 * 60);

pub struct HeldKindsKeeper {
    pub leases: Leases,
    pub identity: PodIdentity,
    pub config: LiveConfig,
    pub discovery: Arc<Discovery>,
    pub kinds: Arc<WatchedKinds>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    /// For each noted kind. One that an earlier leader noted counts from when this pod read that.
    pub last_held: BTreeMap<GroupKind, Instant>,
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
    async fn update(&mut self) -> Result<(), ApiError> {
        let stored = self.peers.leases.read().held_kinds.clone();
        let now = Instant::now();
        let mut last_held = BTreeMap::new();
        for kind in &stored {
            let id = GroupKind::new(&kind.group, &kind.kind);
            let last = self.last_held.get(&id).copied().unwrap_or(now);
            let may_hold_again = self.is_workload(&id) && now - last < NOTED_AFTER_LAST_HOLD;
            if may_hold_again || self.kinds.synced(&id).is_none() {
                last_held.insert(id, last);
            }
        }
        last_held.extend(self.kinds.held.kinds().into_iter().map(|id| (id, now)));
        self.last_held = last_held.clone();

        let mut wanted = BTreeSet::new();
        for GroupKind { group, kind } in last_held.into_keys() {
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
