//! The Leases in churnguard's namespace: their common form, and their removal once they are spent.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use super::Cluster;
use super::error::{ApiError, timely};
use crate::names::{FORMAT, ROLE_LABEL};
use crate::util::{Span, Time};

pub const RESOURCE: &str = "leases.coordination.k8s.io";
pub const LEADER: &str = "leader";
pub const REPLICA: &str = "replica";
pub const CLAIM: &str = "vpa-claim";

/// A claim must outlive the lag of every replica's cache, long after it has stopped binding.
const KEPT_FOR: Span = Span::secs(30);
const COLLECT_EVERY: Duration = Duration::from_secs(5);

pub fn new(name: &str, role: &str, holder: &str, lasts: Span, now: Time) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some([(ROLE_LABEL.to_owned(), role.to_owned())].into()),
            annotations: Some([(FORMAT.to_owned(), "1".to_owned())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(lasts.as_secs_f64() as i32),
            renew_time: Some(MicroTime(now.into())),
            ..LeaseSpec::default()
        }),
    }
}

pub fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// How far its last renewal is from now, in either direction, so that a wrong clock cannot make a
/// Lease last for ever.
pub fn age(lease: &Lease, now: Time) -> Span {
    let renewed = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.renew_time.as_ref())
        .map(|time| Time::from(time.0))
        .unwrap_or_default();
    (now - renewed).max(renewed - now)
}

impl Cluster {
    pub(super) fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), &self.replica.namespace)
    }

    /// Stores the Lease if what is stored is still `former`.
    pub(super) async fn swap_lease(&self, former: Option<&Lease>, mut lease: Lease) -> Result<Lease, ApiError> {
        let (api, params) = (self.leases(), PostParams::default());
        let Some(former) = former else { return timely(api.create(&params, &lease)).await };
        lease.metadata.resource_version = former.resource_version();
        // With the UID, the API server does not create a Lease that has been deleted meanwhile.
        lease.metadata.uid = former.uid();
        timely(api.replace(&lease.name_any(), &params, &lease)).await
    }

    /// Outside a cluster nothing else makes the namespace.
    pub(super) async fn create_namespace(&self) {
        let metadata = ObjectMeta { name: Some(self.replica.namespace.clone()), ..ObjectMeta::default() };
        let namespaces = Api::<Namespace>::all(self.client.clone());
        match timely(namespaces.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() })).await {
            Ok(_) => {
                tracing::info!(namespace = self.replica.namespace, "created the namespace for its Leases and Secret")
            }
            Err(ApiError::Conflict) => {}
            Err(error) => self.trouble.report("create", "namespaces", &error),
        }
    }

    pub(super) async fn collect_leases(self: Arc<Self>) {
        loop {
            tokio::time::sleep(COLLECT_EVERY).await;
            if self.peers.is_leader()
                && let Err(error) = self.collect_spent().await
            {
                self.trouble.report("delete", RESOURCE, &error);
            }
        }
    }

    async fn collect_spent(&self) -> Result<(), ApiError> {
        let api = self.leases();
        let mut params = ListParams::default().labels(&format!("{ROLE_LABEL} in ({CLAIM},{REPLICA})")).limit(500);
        loop {
            let page = timely(api.list(&params)).await?;
            for lease in page.items.iter().filter(|lease| age(lease, Time::now()) > KEPT_FOR) {
                let unchanged = Preconditions { resource_version: lease.resource_version(), uid: lease.uid() };
                match timely(api.delete(&lease.name_any(), &DeleteParams::default().preconditions(unchanged))).await {
                    Ok(_) | Err(ApiError::Conflict | ApiError::NotFound) => {}
                    Err(error) => return Err(error),
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}
