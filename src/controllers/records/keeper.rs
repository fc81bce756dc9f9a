//! Loads a record when this pod starts to lead, keeps it up to date, and stores it sparingly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::DeleteParams;

use crate::controllers::heartbeat::PodIdentity;
use crate::controllers::job::Job;
use crate::controllers::leadership::Leadership;
use crate::k8s::{ApiError, LEASES, Leases, Stored, StoredRecord, with_timeout};
use crate::status::{Peers, WEEK};
use crate::util::{Span, Time, TokenBucket};

const TICK: Duration = Duration::from_secs(1);
/// An annotation holds 256 KiB.
pub const STORED_BYTES: usize = 128 << 10;
/// Counts move all the while, and are stored less than once a minute.
const BETWEEN_REFRESHES: Span = Span::secs(75);
/// Each write stores the whole record again, so a large one is refreshed less often.
const REFRESHED_BYTES_PER_SECOND: f64 = 300.0;
const NEWS_PER_SECOND: f64 = 1.0 / 30.0;
const NEWS_AT_ONCE: f64 = 8.0;

/// How a record differs from what is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    None,
    Counts,
    News,
}

pub trait Record: Send + Sync + 'static {
    const STORED: StoredRecord;

    /// Replaces all that it has.
    fn load(&mut self, stored: Option<Stored>, now: Time);

    fn update(&mut self, now: Time) -> Change;

    /// `None` if there is nothing to keep.
    fn to_stored(&self) -> Option<String>;
}

#[derive(Clone)]
pub struct RecordStore {
    pub leases: Leases,
    pub identity: PodIdentity,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
}

/// One term of this pod as the leader.
struct Term {
    /// What was last read or written. A write that does not follow it fails.
    lease: Option<Lease>,
    unsaved: Change,
    last_saved: Time,
    saved_bytes: usize,
    /// A later release has written it, so it is left as it is.
    is_read_only: bool,
    news: TokenBucket,
}

pub struct RecordKeeper<R> {
    record: R,
    /// `None` with no cluster, where the record lasts as long as the process.
    store: Option<RecordStore>,
    term: Option<Term>,
}

impl<R: Record> Job for RecordKeeper<R> {
    const NAME: &'static str = R::STORED.lease;

    async fn run(&mut self) {
        loop {
            tokio::time::sleep(TICK).await;
            match self.store.clone() {
                Some(store) => self.step(&store).await,
                None => _ = self.record.update(Time::now()),
            }
        }
    }

    async fn stop(&mut self) {
        let Some(store) = self.store.clone() else {
            return;
        };
        if self.term.is_some() {
            self.record.update(Time::now());
            self.save(&store).await;
        }
    }
}

impl<R: Record> RecordKeeper<R> {
    pub fn new(record: R, store: Option<RecordStore>) -> Self {
        RecordKeeper {
            record,
            store,
            term: None,
        }
    }

    async fn step(&mut self, store: &RecordStore) {
        if !store.leadership.is_leader() {
            // One that only cannot renew its Lease goes on, since a struggling API server is when
            // loops matter.
            let since = Instant::now() - TICK;
            if store.peers.leases.read().has_leader_renewed_since(since)
                && self.term.take().is_some()
            {
                self.record.load(None, Time::now());
            }
        } else if self.term.is_none() {
            self.load(store).await;
        }
        if self.term.is_none() {
            return;
        }
        let change = self.record.update(Time::now());
        if self
            .term
            .as_mut()
            .is_some_and(|term| term.is_save_due(change, Time::now()))
        {
            self.save(store).await;
        }
    }

    async fn load(&mut self, store: &RecordStore) {
        let lease = match store.leases.get(R::STORED.lease).await {
            Ok(lease) => lease,
            Err(error) => return store.leases.server.report("get", LEASES, &error),
        };
        let now = Time::now();
        let stored = lease
            .as_ref()
            .map(|lease| R::STORED.read_lease(lease))
            .transpose();
        let is_read_only = stored
            .as_ref()
            .inspect_err(|cause| tracing::warn!("{cause}"))
            .is_err();
        self.record.load(stored.ok().flatten(), now);
        self.term = Some(Term {
            lease,
            unsaved: Change::None,
            last_saved: now,
            saved_bytes: 0,
            is_read_only,
            news: TokenBucket::full(now),
        });
    }

    async fn save(&mut self, store: &RecordStore) {
        let Some(term) = self.term.as_mut().filter(|term| !term.is_read_only) else {
            return;
        };
        let text = self.record.to_stored();
        term.last_saved = Time::now();
        term.saved_bytes = text.as_ref().map_or(0, String::len);
        match write(store, &R::STORED, term.lease.as_ref(), text).await {
            Ok(lease) => {
                term.lease = lease;
                term.unsaved = Change::None;
            }
            // The former leader has saved once more, or someone has deleted it. It is read again.
            Err(ApiError::Conflict | ApiError::NotFound) => self.term = None,
            Err(error) => store.leases.server.report("update", LEASES, &error),
        }
    }
}

impl Term {
    fn is_save_due(&mut self, change: Change, now: Time) -> bool {
        self.unsaved = self.unsaved.max(change);
        match self.unsaved {
            Change::None => false,
            Change::Counts => {
                let by_size =
                    Span::from_secs_f64(self.saved_bytes as f64 / REFRESHED_BYTES_PER_SECOND);
                now - self.last_saved >= BETWEEN_REFRESHES.max(by_size)
            }
            Change::News => self.news.take(NEWS_PER_SECOND, NEWS_AT_ONCE, now).is_ok(),
        }
    }
}

async fn write(
    store: &RecordStore,
    record: &StoredRecord,
    former: Option<&Lease>,
    text: Option<String>,
) -> Result<Option<Lease>, ApiError> {
    let Some(text) = text else {
        if former.is_some() {
            with_timeout(
                store
                    .leases
                    .api()
                    .delete(record.lease, &DeleteParams::default()),
            )
            .await?;
        }
        return Ok(None);
    };
    let mut lease = record.role.lease(record.lease, &store.identity.name, WEEK);
    lease
        .annotations_mut()
        .insert(record.annotation.to_owned(), text);
    store.leases.swap(former, lease).await.map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    fn saves_in_an_hour(change: Change) -> usize {
        let mut term = Term {
            lease: None,
            unsaved: Change::None,
            last_saved: START,
            saved_bytes: 0,
            is_read_only: false,
            news: TokenBucket::full(START),
        };
        let is_saved = |second: &u32| {
            let now = START + Span::secs(*second);
            let is_due = term.is_save_due(change, now);
            if is_due {
                term.last_saved = now;
                term.unsaved = Change::None;
            }
            is_due
        };
        (0..3600).filter(is_saved).count()
    }

    #[test]
    fn writes_nothing_when_quiet_and_little_when_busy() {
        assert_eq!(saves_in_an_hour(Change::None), 0);
        assert_eq!(saves_in_an_hour(Change::Counts), 47);
        assert!((120..=128).contains(&saves_in_an_hour(Change::News)));
    }
}
