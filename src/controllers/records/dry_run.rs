//! The dry-run summary of the whole cluster.

use std::sync::Arc;
use std::time::Instant;

use super::keeper::{Change, Record, RecordStore, STORED_BYTES};
use crate::config::BreakerAction;
use crate::k8s::{DRY_RUN, Namespaces, Stored, StoredRecord};
use crate::model::Mode;
use crate::status::{DryRunLedger, LivePod, StatusSource};
use crate::util::{Span, Time, digest};

/// After a crash, the next leader can tell to within this time how long no pod was running.
const BETWEEN_RENEWALS: Span = Span::secs(10 * 60);

pub struct DryRunRecord {
    source: StatusSource,
    store: RecordStore,
    namespaces: Arc<Namespaces>,
    ledger: DryRunLedger,
    last: Outline,
    renewed: Time,
}

#[derive(Default)]
struct Outline {
    /// The period, the pods that have entries, and how many objects those have.
    news: u64,
    counts: u64,
}

impl DryRunRecord {
    pub fn new(source: StatusSource, store: RecordStore, namespaces: Arc<Namespaces>) -> Self {
        DryRunRecord {
            source,
            store,
            namespaces,
            ledger: DryRunLedger::default(),
            last: Outline::default(),
            renewed: Time::EPOCH,
        }
    }

    /// What is in dry-run mode now.
    fn scopes(&self) -> Vec<String> {
        let config = self.source.config.borrow().clone();
        let mut scopes = Vec::new();
        if config.mode == Mode::DryRun {
            scopes.push("the cluster".to_owned());
        }
        if config.breakers.action == BreakerAction::Report {
            scopes.push("breakers".to_owned());
        }
        scopes.extend(
            config
                .rules
                .in_dry_run()
                .map(|rule| format!("the rule {rule}")),
        );
        let namespaces = self.namespaces.labelled(Mode::DryRun).into_iter();
        scopes.extend(namespaces.map(|name| format!("the namespace {name}")));
        scopes
    }

    fn outline(&self, pods: &[LivePod]) -> Outline {
        let covers = self.ledger.period.covers.iter();
        let mut outline = Outline {
            news: digest(Vec::from_iter(
                covers.map(|scope| (scope.since, scope.until)),
            )),
            counts: 0,
        };
        for pod in pods {
            for entry in pod.entries {
                let facts = (&entry.rule, &entry.action, &entry.object.namespace);
                outline.news ^= digest((pod.lease, facts, entry.objects.len()));
                outline.counts = outline.counts.wrapping_add(entry.count);
            }
        }
        outline
    }
}

impl Record for DryRunRecord {
    const STORED: StoredRecord = DRY_RUN;

    fn load(&mut self, stored: Option<Stored>, _now: Time) {
        self.ledger = DryRunLedger::read(&stored.map_or(String::new(), |stored| stored.text));
        self.last = Outline::default();
    }

    fn update(&mut self, now: Time) -> Change {
        let own_lease = &self.store.identity.lease;
        let own = self.source.status_without_loops(now);
        let others = self
            .store
            .peers
            .leases
            .read()
            .statuses_of_others(own_lease, Instant::now());
        let of_others = others.iter().map(|(lease, pod)| (lease, &pod.status));
        let live = [(own_lease, &own)]
            .into_iter()
            .chain(of_others)
            .map(|(lease, status)| LivePod {
                lease,
                started: status.reviewing.as_ref().map(|reviewing| reviewing.since),
                entries: &status.dry_run,
            });
        let live: Vec<LivePod> = live.collect();
        self.ledger.update(&live, &self.scopes(), now);
        let outline = self.outline(&live);
        let former = std::mem::replace(&mut self.last, outline);
        if former.news != self.last.news || now - self.renewed >= BETWEEN_RENEWALS {
            self.renewed = now;
            Change::News
        } else if former.counts != self.last.counts {
            Change::Counts
        } else {
            Change::None
        }
    }

    fn to_stored(&self) -> Option<String> {
        self.ledger.to_stored(STORED_BYTES)
    }
}
