//! The leader deletes spent VPA claims, and the Leases of pods that have died.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Preconditions};

use super::job::Job;
use super::leadership::Leadership;
use crate::k8s::{ApiError, LEASES, LeaseRole, Leases, with_timeout};
use crate::status::Renewal;

/// A claim must outlive the lag of every pod's cache, long after it has stopped binding.
const KEPT_FOR: Duration = Duration::from_secs(30);
const EVERY: Duration = Duration::from_secs(5);

pub struct LeaseCollector {
    pub leases: Leases,
    pub leadership: Arc<Leadership>,
}

/// When each Lease was first seen in its present version.
#[derive(Default)]
struct Ages(HashMap<String, Renewal>);

impl Ages {
    /// Returns those that have not changed for [`KEPT_FOR`], and forgets any that are not listed.
    fn spent<'a>(&mut self, listed: &'a [Lease], now: Instant) -> Vec<&'a Lease> {
        let mut former = std::mem::take(&mut self.0);
        let mut spent = Vec::new();
        for lease in listed {
            let Some(version) = lease.resource_version() else {
                continue;
            };
            let renewal = Renewal::of(&version, former.remove(&lease.name_any()), now);
            if renewal.age(now) >= KEPT_FOR {
                spent.push(lease);
            }
            self.0.insert(lease.name_any(), renewal);
        }
        spent
    }
}

impl Job for LeaseCollector {
    const NAME: &'static str = "Lease collector";

    async fn run(&mut self) {
        let mut ages = Ages::default();
        loop {
            if self.leadership.is_leader()
                && let Err(error) = self.collect(&mut ages).await
            {
                self.leases.server.report("delete", LEASES, &error);
            }
            tokio::time::sleep(EVERY).await;
        }
    }
}

impl LeaseCollector {
    /// What is past the first page has its turn once that has gone.
    async fn collect(&self, ages: &mut Ages) -> Result<(), ApiError> {
        let api = self.leases.api();
        let params = ListParams::default()
            .labels(&LeaseRole::selector(&[LeaseRole::VpaClaim, LeaseRole::Pod]));
        let listed = with_timeout(api.list(&params.limit(2_000))).await?.items;
        for lease in ages.spent(&listed, Instant::now()) {
            let unchanged = Preconditions {
                resource_version: lease.resource_version(),
                uid: lease.uid(),
            };
            match with_timeout(api.delete(
                &lease.name_any(),
                &DeleteParams::default().preconditions(unchanged),
            ))
            .await
            {
                Ok(_) | Err(ApiError::Conflict | ApiError::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::Span;

    #[test]
    fn only_a_lease_that_has_stood_still_is_spent() {
        let lease = |name, version: &str| {
            let mut lease = LeaseRole::Pod.lease(name, "", Span::ZERO);
            lease.metadata.resource_version = Some(version.to_owned());
            lease
        };
        let start = Instant::now();
        let mut ages = Ages::default();
        assert!(
            ages.spent(&[lease("dead", "1"), lease("live", "2")], start)
                .is_empty()
        );
        let later = [lease("dead", "1"), lease("live", "3")];
        assert_eq!(ages.spent(&later, start + KEPT_FOR), [&later[0]]);
    }
}
