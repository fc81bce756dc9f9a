//! Takes and renews the leader's Lease, which also tells the other pods of a backlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::job::Job;
use super::leadership::Leadership;
use crate::k8s::{ApiError, LEASES, LeaseRole, Leases, by_deadline, holder_of};
use crate::status::{BACKLOG_ANNOTATION, LEADER_LEASE, Peers, Renewal};
use crate::telemetry::Metrics;
use crate::util::Span;

const LEASE_LASTS: Span = Span::secs(10);
/// A leader that cannot renew stops well before another may start.
const LEADS_FOR: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_secs(1);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(200);

pub struct Elector {
    pub leases: Leases,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub metrics: Arc<Metrics>,
    pub identity: String,
}

/// Whether another pod's hold on the Lease has run out, or nobody holds it.
fn is_vacant(renewal: Option<&Renewal>, now: Instant) -> bool {
    renewal.is_none_or(|renewal| renewal.age(now) >= Duration::from(LEASE_LASTS))
}

impl Job for Elector {
    const NAME: &'static str = "elector";

    async fn run(&mut self) {
        let mut renewed = Instant::now();
        let mut was_leader = false;
        loop {
            let is_due = if self.leadership.is_leader() {
                renewed.elapsed() >= RENEW_EVERY
                    || self.has_backlog() != self.peers.leases.read().has_backlog
            } else {
                was_leader || is_vacant(self.peers.leases.read().leader.as_ref(), Instant::now())
            };
            let started = Instant::now();
            if is_due && self.campaign(started).await {
                renewed = started;
            }
            let is_leader = self.leadership.is_leader();
            if is_leader != was_leader {
                was_leader = is_leader;
                self.metrics.leader.set(is_leader.into());
                tracing::info!(identity = self.identity, is_leader, "the leader changed");
            }
            tokio::time::sleep(BETWEEN_ROUNDS).await;
            tokio::select! {
                () = self.peers.vacated.notified() => {}
                () = self.leadership.backlog_changed.notified() => {}
                () = tokio::time::sleep(TICK - BETWEEN_ROUNDS) => {}
            }
        }
    }

    /// Hands over at once, so that no pod has to wait for the Lease to run out.
    async fn stop(&mut self) {
        self.leadership.lead_until(None);
        self.metrics.leader.set(0);
        let mut outcome = self.hand_over().await;
        // A renewal that was cut short may have landed in between.
        if outcome == Err(ApiError::Conflict) {
            outcome = self.hand_over().await;
        }
        if let Err(error) = outcome {
            self.leases.server.report("update", LEASES, &error);
        }
    }
}

impl Elector {
    /// Until a new leader has looked for itself, its predecessor's word holds.
    fn has_backlog(&self) -> bool {
        self.leadership
            .has_backlog()
            .unwrap_or_else(|| self.peers.leases.read().has_backlog)
    }

    /// Returns whether the Lease was taken or renewed.
    async fn campaign(&self, started: Instant) -> bool {
        let outcome = by_deadline((started + RENEW_EVERY).into(), self.try_to_lead()).await;
        self.leadership.set_leaderless(matches!(
            outcome,
            Err(ApiError::Forbidden(_) | ApiError::NotFound)
        ));
        match &outcome {
            Ok(true) => self.leadership.lead_until(Some(started + LEADS_FOR)),
            Ok(false) | Err(ApiError::Conflict) => self.leadership.lead_until(None),
            Err(error) => self.leases.server.report("update", LEASES, error),
        }
        outcome == Ok(true)
    }

    async fn try_to_lead(&self) -> Result<bool, ApiError> {
        let former = self.leases.get(LEADER_LEASE).await?;
        if let Some(lease) = &former
            && !["", &self.identity].contains(&holder_of(lease))
        {
            // The watch may be behind, so what was just read counts too.
            let now = Instant::now();
            let seen = &mut self.peers.leases.write().leader;
            *seen = lease
                .resource_version()
                .map(|version| Renewal::of(&version, seen.take(), now));
            if !is_vacant(seen.as_ref(), now) {
                return Ok(false);
            }
        }
        self.leases
            .swap(former.as_ref(), self.lease(&self.identity))
            .await?;
        Ok(true)
    }

    async fn hand_over(&self) -> Result<(), ApiError> {
        let stored = self.leases.get(LEADER_LEASE).await?;
        if stored
            .as_ref()
            .is_some_and(|lease| holder_of(lease) == self.identity)
        {
            self.leases.swap(stored.as_ref(), self.lease("")).await?;
        }
        Ok(())
    }

    fn lease(&self, holder: &str) -> k8s_openapi::api::coordination::v1::Lease {
        let mut lease = LeaseRole::Leader.lease(LEADER_LEASE, holder, LEASE_LASTS);
        if self.has_backlog() {
            lease
                .annotations_mut()
                .insert(BACKLOG_ANNOTATION.to_owned(), "true".to_owned());
        }
        lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_vacant_only_once_its_version_has_stood_still_for_longer_than_a_leader_leads() {
        let start = Instant::now();
        let first = Renewal::of("1", None, start);
        let later = start + LEADS_FOR + Duration::from_secs(2);
        assert!(is_vacant(None, start));
        assert!(!is_vacant(Some(&first), start + LEADS_FOR));
        assert!(is_vacant(
            Some(&Renewal::of("1", Some(first.clone()), later)),
            later
        ));
        assert!(!is_vacant(
            Some(&Renewal::of("2", Some(first), later)),
            later
        ));
    }
}
