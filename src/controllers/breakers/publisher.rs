//! Puts the leader's list of breakers where the other pods, and the next leader, find it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::DeleteParams;

use super::webhook::BreakerWebhook;
use crate::config::Config;
use crate::controllers::heartbeat::PodIdentity;
use crate::controllers::leadership::Leadership;
use crate::guards::breakers::{Breaker, BreakerNews};
use crate::json::to_json;
use crate::k8s::{ApiError, BREAKER_LIST, LEASES, Leases, Namespaces, with_timeout};
use crate::loops::Probe;
use crate::model::BREAKERS;
use crate::status::Peers;
use crate::util::digest;

/// Each write stores the whole list again, so news is gathered for this long. Any faster, and the
/// Lease itself would be a storm.
const BETWEEN_WRITES: Duration = Duration::from_millis(700);
/// A breaker's last activity moves all the while, and is stored this often.
const BETWEEN_REFRESHES: Duration = Duration::from_secs(60);

pub struct BreakerPublisher {
    pub leases: Leases,
    pub identity: PodIdentity,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub namespaces: Arc<Namespaces>,
    pub webhook: BreakerWebhook,
    pub last_write: Option<Instant>,
}

impl BreakerPublisher {
    pub(super) fn start_leading(&mut self) {
        self.last_write = None;
        self.webhook.forget_what_was_applied();
    }

    pub(super) fn news_of_others(&self) -> Vec<BreakerNews> {
        let peers = self.peers.leases.read();
        let others = peers.statuses_of_others(&self.identity.lease, Instant::now());
        others
            .iter()
            .flat_map(|(_, pod)| pod.breaker_news.clone())
            .collect()
    }

    /// Notes on each breaker whether it has a rule. Returns a warning if one that needs a rule has none.
    pub(super) async fn publish(
        &mut self,
        breakers: &mut [Breaker],
        probes: &[Probe],
        config: &Config,
    ) -> Option<String> {
        let warning = self.webhook.keep(breakers, probes, config).await;
        let stored = self.peers.leases.read().breakers.clone();
        let pause = if outline_of(breakers) == outline_of(&stored) {
            BETWEEN_REFRESHES
        } else {
            BETWEEN_WRITES
        };
        let is_due = self.last_write.is_none_or(|last| last.elapsed() >= pause);
        if is_due && to_json(&*breakers) != to_json(&*stored) {
            if let Err(error) = self.store(breakers).await {
                self.leases.server.report("patch", LEASES, &error);
            }
            self.last_write = Some(Instant::now());
        }
        warning
    }

    async fn store(&self, breakers: &[Breaker]) -> Result<(), ApiError> {
        let api = self.leases.api();
        if breakers.is_empty() {
            return match with_timeout(api.delete(BREAKERS, &DeleteParams::default())).await {
                Ok(_) | Err(ApiError::NotFound) => Ok(()),
                Err(error) => Err(error),
            };
        }
        let holder = &self.identity.name;
        self.leases
            .store(&BREAKER_LIST, holder, to_json(breakers))
            .await
    }
}

/// What the other pods need at once.
fn outline_of(breakers: &[Breaker]) -> u64 {
    let outlines = breakers.iter().map(|breaker| {
        let report = &breaker.report;
        let objects = (
            &report.object,
            report.members.len(),
            report.is_cut(),
            &report.namespaces,
        );
        let cause = (report.pattern, &report.fields, &report.writers);
        let rule = (breaker.has_rule, breaker.has_status_subresource);
        let plan = (
            breaker.state,
            to_json(&breaker.plan),
            breaker.heartbeat_until,
        );
        digest((objects, cause, rule, plan))
    });
    outlines.fold(0, |all, one| all ^ one)
}
