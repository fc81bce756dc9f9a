//! The other replicas: how many there are, which one leads, and what each has seen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::api::Collection;
use super::error::{ApiError, by, timely};
use super::trouble::Trouble;
use super::watch::{Selection, Update, Watch};
use super::{Cluster, leases};
use crate::loops::Status;
use crate::names::{FIELD_MANAGER, ROLE_LABEL};
use crate::util::{Span, Time, digest, stable_digest};

const LEADER_LEASE: &str = "churnguard-leader";
const LEADER_LASTS: Span = Span::secs(10);
/// A leader that cannot renew stops well before another may start.
const LEADS_FOR: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const REPLICA_LASTS: Span = Span::secs(15);
const HEARTBEAT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_secs(1);
const STATUS_ANNOTATION: &str = "churnguard.dev/status";
const STATUS_BYTES: usize = 96 << 10;

#[derive(Default)]
struct Seen {
    /// When each replica last renewed its Lease.
    replicas: HashMap<String, Time>,
    leader_renewed: Option<Time>,
}

pub struct Peers {
    pub(super) identity: String,
    own_lease: String,
    pub(super) watch: Watch,
    seen: Arc<Mutex<Seen>>,
    vacated: Arc<Notify>,
    leads_until: Mutex<Option<Instant>>,
    /// Leases cannot be used at all, so there will never be a leader.
    is_leaderless: AtomicBool,
    has_announced: AtomicBool,
    leaving: CancellationToken,
    /// Held during a write of the leader's Lease or the replica's own, so that leaving comes last.
    writing: [tokio::sync::Mutex<()>; 2],
}

impl Peers {
    pub(super) fn start(client: &kube::Client, namespace: &str, trouble: Arc<Trouble>) -> Self {
        let (seen, vacated) = (Arc::<Mutex<Seen>>::default(), Arc::new(Notify::new()));
        let (shared, notify) = (seen.clone(), vacated.clone());
        let update = move |update: Update| {
            let (name, renewed) = match update {
                Update::Put(lease) => {
                    let renewed = lease.spec.get("renewTime").text().parse::<jiff::Timestamp>().ok().map(Time::from);
                    (lease.name.text(), renewed.filter(|_| !lease.spec.get("holderIdentity").text().is_empty()))
                }
                Update::Remove { name, .. } => (name.into(), None),
            };
            let mut seen = shared.lock();
            match (name == LEADER_LEASE, renewed) {
                (true, _) => seen.leader_renewed = renewed,
                (false, Some(renewed)) => drop(seen.replicas.insert(name.into_owned(), renewed)),
                (false, None) => drop(seen.replicas.remove(&*name)),
            }
            if seen.leader_renewed.is_none() {
                notify.notify_one();
            }
        };
        let labels = Some(format!("{ROLE_LABEL} in ({},{})", leases::LEADER, leases::REPLICA));
        let selection = Selection { namespace, labels, name: None };
        let watch = Watch::start::<false>(Arc::new(Collection::of::<Lease>(client, true)), selection, trouble, update);

        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "churnguard".to_owned());
        let unique: String = stable_digest(&format!("{host} {} {}", std::process::id(), jiff::Timestamp::now()))
            .chars()
            .take(10)
            .collect();
        Peers {
            identity: format!("{}_{unique}", crate::util::text::printable(&host, 100)),
            own_lease: format!("churnguard-replica-{unique}"),
            watch,
            seen,
            vacated,
            leads_until: Mutex::default(),
            is_leaderless: AtomicBool::new(false),
            has_announced: AtomicBool::new(false),
            leaving: CancellationToken::new(),
            writing: Default::default(),
        }
    }

    pub(super) fn is_leader(&self) -> bool {
        !self.leaving.is_cancelled() && self.leads_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// Held changes must land even with no leader. Their preconditions make that safe.
    pub(super) fn may_release(&self) -> bool {
        self.is_leader() || self.is_leaderless.load(Relaxed)
    }

    pub(super) fn wake(&self) {
        self.vacated.notify_one();
    }

    pub(super) fn has_announced(&self) -> bool {
        self.has_announced.load(Relaxed)
    }

    pub(super) fn count(&self, now: Time) -> usize {
        1 + self
            .seen
            .lock()
            .replicas
            .iter()
            .filter(|(name, renewed)| **name != self.own_lease && now - **renewed < REPLICA_LASTS)
            .count()
    }
}

impl Cluster {
    /// Renews the replica's Lease, which carries its status for `top`.
    pub(super) async fn announce(self: Arc<Self>) {
        let peers = &self.peers;
        let mut last: Option<(u64, Instant)> = None;
        loop {
            let now = Time::now();
            let status = self.status(now);
            // Rates and times move all the while, and can wait for the next heartbeat.
            let loops: Vec<_> =
                status.loops.iter().map(|found| digest((found.pattern, &found.subject, &found.writers))).collect();
            let outline = digest((
                loops.iter().fold(0, |all, one| all ^ one),
                status.held.len(),
                status.dry_run.len(),
                status.orphans.len(),
            ));
            if last.is_none_or(|(known, sent)| known != outline || sent.elapsed() >= HEARTBEAT) {
                let mut lease = leases::new(&peers.own_lease, leases::REPLICA, &peers.identity, REPLICA_LASTS, now);
                lease.annotations_mut().insert(STATUS_ANNOTATION.to_owned(), status.to_json_within(STATUS_BYTES));
                let _writing = peers.writing[0].lock().await;
                if peers.leaving.is_cancelled() {
                    return;
                }
                let (api, params, patch) =
                    (self.leases(), PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(&lease));
                let mut result = timely(api.patch(&peers.own_lease, &params, &patch)).await;
                if matches!(result, Err(ApiError::NotFound)) {
                    self.create_namespace().await;
                    result = timely(api.patch(&peers.own_lease, &params, &patch)).await;
                }
                if let Err(error) = result {
                    self.trouble.report("patch", leases::RESOURCE, &error);
                }
                last = Some((outline, Instant::now()));
                peers.has_announced.store(true, Relaxed);
            }
            tokio::time::sleep(TICK).await;
        }
    }

    pub(super) async fn campaign(self: Arc<Self>) {
        let peers = &self.peers;
        let mut renewed: Option<Instant> = None;
        while !peers.leaving.is_cancelled() {
            let was_leader = self.replica.metrics.leader.get() == 1;
            let is_due = match peers.is_leader() {
                true => renewed.is_none_or(|at| at.elapsed() >= RENEW_EVERY),
                false => {
                    was_leader
                        || peers
                            .seen
                            .lock()
                            .leader_renewed
                            .is_none_or(|at| (Time::now() - at).max(at - Time::now()) >= LEADER_LASTS)
                }
            };
            // A leader that is not synced could release nothing.
            if is_due && self.is_synced.load(Relaxed) {
                let (_writing, started) = (peers.writing[1].lock().await, Instant::now());
                let result = by(tokio::time::Instant::now() + RENEW_EVERY, self.try_to_lead()).await;
                peers.is_leaderless.store(matches!(result, Err(ApiError::Forbidden(_) | ApiError::NotFound)), Relaxed);
                match result {
                    Ok(true) => (renewed, *peers.leads_until.lock()) = (Some(started), Some(started + LEADS_FOR)),
                    Ok(false) | Err(ApiError::Conflict) => *peers.leads_until.lock() = None,
                    Err(error) => self.trouble.report("update", leases::RESOURCE, &error),
                }
            }
            let is_leader = peers.is_leader();
            if is_leader != was_leader {
                self.replica.metrics.leader.set(is_leader.into());
                self.held_changed.notify_one();
                tracing::info!(identity = peers.identity, is_leader, "the leader changed");
            }
            let _ = tokio::time::timeout(TICK, peers.vacated.notified()).await;
        }
    }

    async fn try_to_lead(&self) -> Result<bool, ApiError> {
        let former = self.leases().get_opt(LEADER_LEASE).await?;
        let (identity, now) = (self.peers.identity.as_str(), Time::now());
        let is_taken =
            |lease: &Lease| !["", identity].contains(&leases::holder(lease)) && leases::age(lease, now) < LEADER_LASTS;
        if former.as_ref().is_some_and(is_taken) || self.peers.leaving.is_cancelled() {
            return Ok(false);
        }
        self.swap_lease(former.as_ref(), leases::new(LEADER_LEASE, leases::LEADER, identity, LEADER_LASTS, now))
            .await
            .map(|_| true)
    }

    /// Hands over at once, so that no replica has to wait for a Lease to run out.
    pub async fn leave(&self) {
        let peers = &self.peers;
        peers.leaving.cancel();
        self.replica.metrics.leader.set(0);
        let hand_over = async {
            let _writing = (peers.writing[0].lock().await, peers.writing[1].lock().await);
            let api = self.leases();
            if let Some(lease) =
                api.get_opt(LEADER_LEASE).await?.filter(|lease| leases::holder(lease) == peers.identity)
            {
                self.swap_lease(Some(&lease), leases::new(LEADER_LEASE, leases::LEADER, "", LEADER_LASTS, Time::now()))
                    .await?;
            }
            api.delete(&peers.own_lease, &DeleteParams::default()).await?;
            Ok::<_, ApiError>(())
        };
        if let Err(error) = by(tokio::time::Instant::now() + RENEW_EVERY, hand_over).await {
            self.trouble.report("update", leases::RESOURCE, &error);
        }
    }
}

/// The status that each live replica has published. `home` is churnguard's namespace, if known.
pub async fn statuses(client: &kube::Client, home: Option<&str>) -> Result<Vec<Status>, ApiError> {
    let params = ListParams::default().labels(&format!("{ROLE_LABEL}={}", leases::REPLICA));
    let within = |namespace| Api::<Lease>::namespaced(client.clone(), namespace);
    let mut listed = timely(home.map_or_else(|| Api::all(client.clone()), within).list(&params)).await;
    if home.is_none() && matches!(listed, Err(ApiError::Forbidden(_))) {
        listed = timely(within(crate::names::DEFAULT_NAMESPACE).list(&params)).await;
    }
    let is_live = |lease: &&Lease| leases::age(lease, Time::now()) < REPLICA_LASTS;
    let read = |lease: &Lease| serde_json::from_str(lease.annotations().get(STATUS_ANNOTATION)?).ok();
    Ok(listed?.items.iter().filter(is_live).filter_map(read).collect())
}
