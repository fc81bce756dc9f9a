//! What the other churnguard pods say in their Leases.
//!
//! A Lease's own times come from another machine's clock. So a Lease counts as renewed when this
//! process sees a new version of it, by this process's own monotonic clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::pod_status::PodStatus;
use crate::guards::breakers::{Breaker, read_breakers};
use crate::k8s::{
    BREAKER_LIST, CacheUpdate, Collection, HELD_KINDS, LeaseRole, Leases, POD_STATUS, Selection,
    Stored, StoredRecord, Watch,
};
use crate::model::{BREAKERS, Object};
use crate::util::{Span, digest};

pub const LEADER_LEASE: &str = "churnguard-leader";
pub const RESPELLED_LEASE: &str = "churnguard-respelled";
/// On the leader's Lease: restarts are waiting for the budget.
pub const BACKLOG_ANNOTATION: &str = "churnguard.dev/backlog";
/// On [`RESPELLED_LEASE`]: the objects' UIDs, oldest first, with a space between two.
pub const UIDS_ANNOTATION: &str = "churnguard.dev/uids";
pub const POD_LEASE_LASTS: Span = Span::secs(15);

/// A Lease's version, and when this process first saw it.
#[derive(Clone, Debug)]
pub struct Renewal {
    version: String,
    seen: Instant,
}

impl Renewal {
    /// `former` is what was known of the same Lease.
    pub fn of(version: &str, former: Option<Renewal>, now: Instant) -> Self {
        former
            .filter(|former| former.version == version)
            .unwrap_or(Renewal {
                version: version.to_owned(),
                seen: now,
            })
    }

    pub fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.seen)
    }
}

struct Peer {
    renewal: Renewal,
    status: Arc<PodStatus>,
}

impl Peer {
    fn is_live(&self, now: Instant) -> bool {
        self.renewal.age(now) < Duration::from(POD_LEASE_LASTS)
    }
}

#[derive(Default)]
pub struct PeerLeases {
    pods: HashMap<String, Peer>,
    /// `None` if nobody holds the leader's Lease.
    pub leader: Option<Renewal>,
    pub has_backlog: bool,
    respelled: HashSet<u64>,
    pub breakers: Arc<Vec<Breaker>>,
    pub held_kinds: BTreeSet<HeldKind>,
}

/// A kind that may have held restarts. The chart reads `resource`, to keep the right to land them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeldKind {
    pub group: String,
    pub kind: String,
    pub resource: String,
}

fn read(record: &StoredRecord, lease: &Object) -> Result<Stored, String> {
    record.read(|key| lease.annotations.get(key).as_str().map(Into::into))
}

impl PeerLeases {
    fn put(&mut self, lease: &Object, now: Instant) {
        let name = lease.name.text();
        let version = lease.resource_version.text();
        match &*name {
            LEADER_LEASE => {
                let is_held = !lease.spec.get("holderIdentity").text().is_empty();
                self.leader = is_held.then(|| Renewal::of(&version, self.leader.take(), now));
                self.has_backlog = lease.annotations.get(BACKLOG_ANNOTATION).exists();
            }
            BREAKERS => {
                let stored = read(&BREAKER_LIST, lease);
                self.breakers = Arc::new(stored.map_or(Vec::new(), |stored| {
                    read_breakers(stored.format, &stored.text)
                }));
            }
            name if name == HELD_KINDS.lease => {
                let listed = read(&HELD_KINDS, lease)
                    .ok()
                    .and_then(|stored| serde_json::from_str(&stored.text).ok());
                self.held_kinds = listed.unwrap_or_default();
            }
            RESPELLED_LEASE => {
                self.respelled = lease
                    .annotations
                    .get(UIDS_ANNOTATION)
                    .text()
                    .split_whitespace()
                    .map(digest)
                    .collect();
            }
            _ => {
                let renewal = Renewal::of(
                    &version,
                    self.pods.remove(&*name).map(|peer| peer.renewal),
                    now,
                );
                self.pods.insert(
                    name.into_owned(),
                    Peer {
                        renewal,
                        status: Arc::new(PodStatus::read(read(&POD_STATUS, lease))),
                    },
                );
            }
        }
    }

    fn remove(&mut self, name: &str) {
        match name {
            LEADER_LEASE => {
                self.leader = None;
                self.has_backlog = false;
            }
            BREAKERS => self.breakers = Arc::default(),
            RESPELLED_LEASE => self.respelled.clear(),
            name if name == HELD_KINDS.lease => self.held_kinds.clear(),
            _ => drop(self.pods.remove(name)),
        }
    }

    /// How many pods are running, the one that owns `own_lease` included.
    pub fn pods(&self, own_lease: &str, now: Instant) -> usize {
        1 + self.others(own_lease, now).count()
    }

    fn others(&self, own_lease: &str, now: Instant) -> impl Iterator<Item = (&String, &Peer)> {
        let peers = self.pods.iter();
        peers.filter(move |(name, peer)| *name != own_lease && peer.is_live(now))
    }

    /// Each other live pod's status, with the name of its Lease.
    pub fn statuses_of_others(
        &self,
        own_lease: &str,
        now: Instant,
    ) -> Vec<(String, Arc<PodStatus>)> {
        self.others(own_lease, now)
            .map(|(name, peer)| (name.clone(), peer.status.clone()))
            .collect()
    }

    pub fn has_leader_renewed_since(&self, since: Instant) -> bool {
        self.leader
            .as_ref()
            .is_some_and(|leader| leader.seen > since)
    }

    pub fn stays_respelled(&self, object: &Object) -> bool {
        !self.respelled.is_empty() && self.respelled.contains(&digest(&*object.uid.text()))
    }
}

pub struct Peers {
    pub leases: Arc<RwLock<PeerLeases>>,
    /// Notified when nobody leads.
    pub vacated: Arc<Notify>,
    pub watch: Watch,
}

impl Peers {
    pub fn start(own: &Leases) -> Self {
        let leases = Arc::<RwLock<PeerLeases>>::default();
        let vacated = Arc::new(Notify::new());
        let update = {
            let leases = leases.clone();
            let vacated = vacated.clone();
            move |update: CacheUpdate| {
                let mut leases = leases.write();
                match update {
                    CacheUpdate::Put(lease) => leases.put(lease, Instant::now()),
                    CacheUpdate::Remove { name, .. } => leases.remove(name),
                }
                if leases.leader.is_none() {
                    vacated.notify_one();
                }
            }
        };
        let labels = Some(LeaseRole::selector(&[
            LeaseRole::Leader,
            LeaseRole::Pod,
            LeaseRole::Respelled,
            LeaseRole::Breakers,
            LeaseRole::HeldKinds,
        ]));
        let selection = Selection {
            namespace: own.namespace.clone(),
            labels,
            fields: None,
        };
        let collection = Arc::new(Collection::of::<Lease>(&own.server.client, true));
        Peers {
            leases,
            vacated,
            watch: Watch::start::<false>(&own.server, collection, selection, update),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::document;

    #[test]
    fn a_lease_ages_by_this_clock_whatever_its_own_time_says() {
        let start = Instant::now();
        let at = |secs| start + Duration::from_secs(secs);
        for renewed in ["2001-01-01T00:00:00Z", "2099-01-01T00:00:00Z"] {
            let mut leases = PeerLeases::default();
            let mut see = |version: &str, secs| {
                for name in [LEADER_LEASE, "churnguard-replica-a"] {
                    let spec = json!({"holderIdentity": "a", "renewTime": renewed});
                    let lease = document(
                        &json!({"metadata": {"name": name, "resourceVersion": version}, "spec": spec}),
                    );
                    leases.put(&Object::new(lease.root()), at(secs));
                }
                (
                    leases.leader.as_ref().unwrap().age(at(secs)).as_secs(),
                    leases.pods("own", at(secs)),
                )
            };
            assert_eq!(
                [see("1", 0), see("1", 20), see("2", 21)],
                [(0, 2), (20, 1), (0, 2)]
            );
        }
    }
}
