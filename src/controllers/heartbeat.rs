//! Renews this pod's Lease, which carries its status for `top`.
//!
//! Each renewal writes the whole Lease to etcd again, so it holds only what `top` needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};

use super::job::Job;
use super::leadership::Leadership;
use crate::config::Config;
use crate::detect::{Loop, Source, arrange};
use crate::k8s::{
    ApiError, LEASES, LeaseRole, Leases, POD_LEASE_LASTS, Peers, STATUS_ANNOTATION, with_timeout,
};
use crate::model::{FIELD_MANAGER, Pattern};
use crate::report::{Status, StatusSource};
use crate::util::{Time, digest, printable, stable_digest};

const HEARTBEAT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_secs(1);
const STATUS_BYTES: usize = 96 << 10;
const MAX_SUSPECTS: usize = 20;
const MAX_HELD_LISTED: usize = 20;
/// Up to this many held rollouts, a change of their number is published at once.
const FEW_HELD: usize = 3;

/// The names by which the other pods know this one.
#[derive(Clone)]
pub struct PodIdentity {
    pub name: String,
    pub lease: String,
}

impl PodIdentity {
    pub fn generate() -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "churnguard".to_owned());
        let mut unique = stable_digest(&format!(
            "{host} {} {}",
            std::process::id(),
            jiff::Timestamp::now()
        ));
        unique.truncate(10);
        PodIdentity {
            name: format!("{}_{unique}", printable(&host, 100)),
            lease: format!("churnguard-replica-{unique}"),
        }
    }
}

pub struct Heartbeat {
    pub leases: Leases,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub source: StatusSource,
    pub identity: PodIdentity,
}

impl Job for Heartbeat {
    const NAME: &'static str = "heartbeat";

    async fn run(&mut self) {
        let mut published: Option<(u64, Instant)> = None;
        loop {
            let status = self.status();
            let outline = outline_of(&status);
            if published.is_none_or(|(known, at)| known != outline || at.elapsed() >= HEARTBEAT) {
                if let Err(error) = self.publish(status).await {
                    self.leases.server.report("patch", LEASES, &error);
                }
                published = Some((outline, Instant::now()));
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn stop(&mut self) {
        if let Err(error) = with_timeout(
            self.leases
                .api()
                .delete(&self.identity.lease, &DeleteParams::default()),
        )
        .await
        {
            self.leases.server.report("delete", LEASES, &error);
        }
    }
}

impl Heartbeat {
    fn status(&self) -> Status {
        let now = Time::now();
        let config = self.source.config.borrow().clone();
        let mut status = self.source.unmerged_status(now);
        place_loops(&mut status, &config);
        let peers = self.peers.leases.read();
        if peers.pods(&self.identity.lease, Instant::now()) > 1 {
            status.suspects = self.source.detector.suspects(&config, now);
            status.suspects.sort_by(|one, two| {
                two.share
                    .writes_per_minute
                    .total_cmp(&one.share.writes_per_minute)
            });
            status.suspects.truncate(MAX_SUSPECTS);
        }
        // Every pod sees the same held rollouts, so only the leader lists them.
        let lists_held = self.leadership.is_leader() || peers.leader.is_none();
        for_lease(status, lists_held, &peers.looping())
    }

    async fn publish(&self, status: Status) -> Result<(), ApiError> {
        let PodIdentity {
            name,
            lease: lease_name,
        } = &self.identity;
        let mut lease = LeaseRole::Pod.lease(lease_name, name, POD_LEASE_LASTS);
        lease.annotations_mut().insert(
            STATUS_ANNOTATION.to_owned(),
            status.to_json_within(STATUS_BYTES),
        );
        let api = self.leases.api();
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let patch = Patch::Apply(&lease);
        let mut outcome = with_timeout(api.patch(lease_name, &params, &patch)).await;
        if matches!(outcome, Err(ApiError::NotFound)) {
            self.leases.create_namespace().await;
            outcome = with_timeout(api.patch(lease_name, &params, &patch)).await;
        }
        outcome.map(drop)
    }
}

/// The first release's `top` reads only `loops`. It shows nothing of a pod that has an unknown pattern
/// there, and it adds up the rates of two entries for one loop.
fn place_loops(status: &mut Status, config: &Config) {
    let is_readable = |found: &Loop| {
        let is_only_entry = match found.source {
            Source::Admission => !found.has_breaker,
            Source::AllPods | Source::AuditLog => false,
            Source::Watch => config.kind(&found.group, &found.object.kind).is_none(),
        };
        is_only_entry && !matches!(found.pattern, Pattern::Flood | Pattern::Conflict)
    };
    let (readable, others) = std::mem::take(&mut status.loops)
        .into_iter()
        .partition(is_readable);
    status.loops = arrange(readable);
    status.more_loops = arrange(others);
}

/// `looping` has the keys of the objects that any pod reports. Actions on others show nowhere.
fn for_lease(mut status: Status, lists_held: bool, looping: &HashSet<u64>) -> Status {
    status
        .recent_actions
        .retain(|recent| looping.contains(&recent.object.key()));
    // They have a Lease of their own.
    status.breakers.clear();
    status.truncated |= status.held.len() > MAX_HELD_LISTED;
    status
        .held
        .truncate(if lists_held { MAX_HELD_LISTED } else { 0 });
    status
}

/// Changes when `top` has news. Rates and times move all the while, and wait for the next heartbeat.
fn outline_of(status: &Status) -> u64 {
    let loops = status.loops.iter().chain(&status.more_loops).map(|found| {
        digest((
            found.pattern,
            found.source,
            [
                found.has_breaker,
                found.is_opted_out,
                found.is_heartbeat,
                found.is_storm(),
            ],
            &found.object,
            &found.writers,
            &found.fix,
            &found.note,
        ))
    });
    digest((
        loops.fold(0, |all, one| all ^ one),
        status.held.len().min(FEW_HELD + 1),
        [
            (status.dry_run.iter())
                .map(|entry| 1 + entry.objects.len())
                .sum(),
            status.orphans.len(),
            status
                .not_watched
                .iter()
                .filter(|entry| entry.is_fault())
                .count(),
            status.recent_actions.len(),
            status.warnings.len(),
            usize::from(status.watching.is_some()),
        ],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ObjectRef;
    use crate::report::{HeldRollout, RecentAction};
    use crate::testing::START;

    fn backlog(count: usize) -> Status {
        let object = |number: usize| ObjectRef {
            name: format!("web-{number}"),
            ..ObjectRef::default()
        };
        let held = |number| HeldRollout {
            object: object(number),
            triggers: Vec::new(),
            since: START,
            due: START,
        };
        let recent = |number| RecentAction {
            object: object(number),
            action: "hold".to_owned(),
            last: START,
        };
        Status {
            held: (0..count).map(held).collect(),
            held_total: count,
            recent_actions: (0..count).map(recent).collect(),
            ..Status::default()
        }
    }

    #[test]
    fn a_backlog_neither_grows_the_lease_nor_renews_it_early() {
        let [large, larger] =
            [200, 2000].map(|count| for_lease(backlog(count), true, &HashSet::default()));
        assert_eq!(outline_of(&large), outline_of(&larger));
        assert_eq!(
            (larger.held.len(), larger.held_total, larger.truncated),
            (20, 2000, true)
        );
        assert!(larger.recent_actions.is_empty());
    }

    #[test]
    fn a_follower_lists_only_its_actions_on_looping_objects() {
        let status = backlog(5);
        let looping = HashSet::from_iter([status.held[3].object.key()]);
        let published = for_lease(status, false, &looping);
        assert!(published.held.is_empty());
        assert_eq!(published.recent_actions.len(), 1);
    }
}
