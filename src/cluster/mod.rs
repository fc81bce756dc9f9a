//! All that talks to Kubernetes.

pub mod api;
mod autoscalers;
pub mod catalog;
mod claims;
pub mod client;
pub mod error;
mod index;
pub mod install;
mod leases;
pub mod namespaces;
pub mod orphans;
pub mod peers;
pub mod registration;
pub mod release;
mod releaser;
pub mod schemas;
mod supervisor;
mod trouble;
mod violations;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use crate::config::{Config, GroupKind, Kind, Mode, QuantityAction};
use crate::guards::Finding;
use crate::guards::vpa::{HPA, PDB, SCALED_OBJECT, VPA};
use crate::loops::{OrphanSince, Question, Status};
use crate::quantity::{self, Fields};
use crate::replica::Replica;
use crate::review::{Operation, Write};
use crate::util::Time;
use api::{Collection, Metadata};
use catalog::Catalog;
use error::{ApiError, by};
use watch::{Health, Watch};

/// How long "this kind is not served" is believed within a review.
const ABSENT_LASTS: Duration = Duration::from_secs(10);
/// Reviews that may wait on the API server at once, so that a storm is not passed on to it.
const CONCURRENT_LOOKUPS: usize = 64;

pub struct Cluster {
    client: kube::Client,
    replica: Arc<Replica>,
    trouble: Arc<trouble::Trouble>,
    catalog: Catalog,
    schemas: schemas::Schemas,
    namespaces: namespaces::Namespaces,
    index: Arc<RwLock<index::Index>>,
    watches: RwLock<HashMap<GroupKind, Watch>>,
    /// The configured kinds that the cluster serves. `None` until discovery has answered.
    served: tokio::sync::watch::Sender<Option<Vec<Arc<Collection>>>>,
    held_changed: Arc<Notify>,
    peers: peers::Peers,
    parents: orphans::Parents,
    orphans: Mutex<HashMap<GroupKind, Vec<OrphanSince>>>,
    lookups: Semaphore,
    questions: Arc<Semaphore>,
    /// Once true it stays so: an API server that is down is no reason to stop answering it.
    is_synced: AtomicBool,
    is_installed: AtomicBool,
    /// Its registration was there, and has been deleted.
    is_switched_off: AtomicBool,
}

/// Whether [`Cluster::judge`] has anything to do for this write.
pub fn has_rules_for(write: &Write, kind: &Kind) -> bool {
    let is_create = write.operation == Operation::Create;
    (is_create && !kind.orphans.parents.is_empty())
        || (is_autoscaling(kind) && (is_create || write.old.spec.raw() != write.new.spec.raw()))
}

pub fn is_autoscaling(kind: &Kind) -> bool {
    [VPA, HPA, SCALED_OBJECT, PDB].contains(&(&kind.group, &kind.kind))
}

impl Cluster {
    pub fn start(client: kube::Client, replica: Arc<Replica>) -> Arc<Self> {
        let trouble = Arc::new(trouble::Trouble::new(replica.clone()));
        let cluster = Arc::new(Cluster {
            catalog: Catalog::new(client.clone()),
            schemas: schemas::Schemas::new(&client),
            namespaces: namespaces::Namespaces::start(&client, trouble.clone()),
            index: Arc::default(),
            watches: RwLock::default(),
            served: Default::default(),
            held_changed: Arc::default(),
            peers: peers::Peers::start(&client, &replica.namespace, trouble.clone()),
            parents: orphans::Parents::new(client.clone()),
            orphans: Mutex::default(),
            lookups: Semaphore::new(CONCURRENT_LOOKUPS),
            questions: Arc::new(Semaphore::new(4)),
            is_synced: AtomicBool::new(false),
            is_installed: AtomicBool::new(false),
            is_switched_off: AtomicBool::new(false),
            client,
            replica,
            trouble,
        });
        tokio::spawn(cluster.clone().supervise());
        tokio::spawn(cluster.clone().announce());
        tokio::spawn(cluster.clone().campaign());
        tokio::spawn(cluster.clone().release_when_due());
        tokio::spawn(cluster.clone().collect_leases());
        tokio::spawn(cluster.clone().count_violations());
        tokio::spawn(cluster.clone().sweep_when_due());
        tokio::spawn(cluster.clone().deliver_events());
        cluster
    }

    async fn deliver_events(self: Arc<Self>) {
        let failed = |error: kube::Error| self.trouble.report("create", "events.events.k8s.io", &error.into());
        self.replica.events.deliver(self.client.clone(), &self.peers.identity, failed).await;
    }

    /// What the caches still wait for.
    fn why_unsynced(&self) -> Option<String> {
        if self.served.borrow().is_none() {
            return Some("waiting for discovery".to_owned());
        }
        let watches = self.watches.read();
        let unsettled =
            watches.values().chain([&self.namespaces.watch, &self.peers.watch]).find(|watch| !watch.is_settled())?;
        Some(format!("waiting for the cache of {}", unsettled.collection.name()))
    }

    pub fn why_unready(&self) -> Option<String> {
        if !self.is_synced.load(Relaxed) {
            return self.why_unsynced().or_else(|| Some("waiting for the other replicas".to_owned()));
        }
        (!self.is_installed.load(Relaxed)).then(|| "waiting for the certificate and the registration".to_owned())
    }

    pub async fn mode_label(&self, namespace: &str, deadline: Instant) -> Result<Option<Mode>, ApiError> {
        self.namespaces.mode_label(namespace, deadline).await
    }

    /// The quantity fields that the kind's CRD declares, if it has one that can be read.
    pub async fn schema(&self, write: &Write<'_>, kind: &Kind, deadline: Instant) -> Option<Arc<Fields>> {
        if !quantity::is_custom(&kind.group) || kind.quantities.action == QuantityAction::Off {
            return None;
        }
        let known = || self.schemas.get(&kind.group, &kind.kind, &write.version);
        if known().is_none() {
            // The first object may follow its CRD at once.
            let _ = Box::pin(by(deadline, self.schemas.load(&self.catalog, &kind.group, &kind.kind))).await;
        }
        known().flatten()
    }

    /// A change can be held only if it will be found again.
    pub fn can_release(&self, kind: &Kind) -> bool {
        let is_forbidden = |watch: &Watch| matches!(watch.health(), Health::Failing(ApiError::Forbidden(_)));
        !self.watches.read().iter().any(|(id, watch)| kind.is(&id.group, &id.kind) && is_forbidden(watch))
    }

    /// The guards that must look at other objects.
    pub async fn judge(&self, write: &Write<'_>, config: &Config, kind: &Kind, deadline: Instant) -> Vec<Finding> {
        let _turn = tokio::time::timeout_at(deadline, self.lookups.acquire()).await;
        let mut findings = Vec::new();
        if write.operation == Operation::Create {
            findings = self.parents.judge(write, &kind.orphans, deadline).await;
        }
        if is_autoscaling(kind) && !findings.iter().any(|finding| finding.action.refuses()) {
            findings.extend(self.judge_autoscaling(write, config, deadline).await);
        }
        findings
    }

    pub fn kind_of_plural(&self, group: &str, plural: &str) -> Option<String> {
        self.catalog.kind_of_plural(group, plural)
    }

    /// Answers the detector in the background, if there is room to.
    pub fn ask_stored_uid(self: &Arc<Self>, write: &Write, question: Question) {
        let Ok(turn) = self.questions.clone().try_acquire_owned() else { return };
        let [group, kind, namespace, name] =
            [&write.group, &write.kind, &write.namespace, &write.name].map(|part| part.to_string());
        let cluster = self.clone();
        tokio::spawn(async move {
            let _turn = turn;
            let collection = cluster.catalog.find(&group, &kind, ABSENT_LASTS).await.ok()??;
            let stored: Metadata = collection.get(&namespace, &name).await.ok()??;
            cluster.replica.detector.answer(question, &stored.object().uid.text());
            Some(())
        });
    }

    pub fn status(&self, now: Time) -> Status {
        let (config, held) = (self.replica.config(), self.index.read().held());
        Status {
            held: held.iter().map(|waiting| waiting.describe(&config.rollouts, now)).collect(),
            orphans: self.orphans.lock().values().flatten().cloned().collect(),
            ..self.replica.status(now)
        }
    }
}
