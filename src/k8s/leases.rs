//! The Leases in churnguard's namespace, and the form that they share.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};

use super::api_server::ApiServer;
use super::error::{ApiError, with_timeout};
use crate::model::{BREAKERS, FIELD_MANAGER, FORMAT, ROLE_LABEL};
use crate::util::{Span, Time};

pub const LEASES: &str = "leases.coordination.k8s.io";

/// A Lease in which the leader keeps one JSON value for the next leader, and for `top`.
pub struct StoredRecord {
    pub role: LeaseRole,
    pub lease: &'static str,
    pub annotation: &'static str,
}

/// What a Lease holds, and the version of its format.
pub struct Stored {
    pub format: u32,
    pub text: String,
}

impl StoredRecord {
    /// `annotation` reads one of the Lease's annotations. The error is that a later release wrote it.
    pub fn read(&self, annotation: impl Fn(&str) -> Option<String>) -> Result<Stored, String> {
        let format = annotation(FORMAT).map_or(Ok(1), |format| format.parse());
        match format {
            Ok(format) if format <= self.role.format() => Ok(Stored {
                format,
                text: annotation(self.annotation).unwrap_or_default(),
            }),
            _ => Err(format!(
                "a later release of churnguard has written the Lease {}, so it is not read",
                self.lease
            )),
        }
    }

    pub fn read_lease(&self, lease: &Lease) -> Result<Stored, String> {
        self.read(|key| lease.annotations().get(key).cloned())
    }
}

pub const BREAKER_LIST: StoredRecord = StoredRecord {
    role: LeaseRole::Breakers,
    lease: BREAKERS,
    annotation: "churnguard.dev/breakers",
};
pub const HISTORY: StoredRecord = StoredRecord {
    role: LeaseRole::History,
    lease: "churnguard-history",
    annotation: "churnguard.dev/history",
};
pub const DRY_RUN: StoredRecord = StoredRecord {
    role: LeaseRole::DryRun,
    lease: "churnguard-dry-run",
    annotation: "churnguard.dev/dry-run",
};
/// Each pod has one, whose name starts like this.
pub const POD_STATUS: StoredRecord = StoredRecord {
    role: LeaseRole::Pod,
    lease: "churnguard-replica",
    annotation: "churnguard.dev/status",
};
pub const HELD_KINDS: StoredRecord = StoredRecord {
    role: LeaseRole::HeldKinds,
    lease: "churnguard-held-kinds",
    annotation: "churnguard.dev/kinds",
};

/// The value of a Lease's `churnguard.dev/role` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseRole {
    Leader,
    /// One churnguard pod's heartbeat and status.
    Pod,
    /// The objects that Argo CD manages, and that stay respelled.
    Respelled,
    /// The list of breakers.
    Breakers,
    /// The loops of the last week.
    History,
    /// What dry-run mode would have done.
    DryRun,
    /// The kinds that may have held restarts.
    HeldKinds,
    VpaClaim,
}

impl LeaseRole {
    pub fn name(self) -> &'static str {
        match self {
            LeaseRole::Leader => "leader",
            LeaseRole::Pod => "replica",
            LeaseRole::Respelled => "respelled",
            LeaseRole::Breakers => "breakers",
            LeaseRole::History => "history",
            LeaseRole::DryRun => "dry-run",
            LeaseRole::HeldKinds => "held-kinds",
            LeaseRole::VpaClaim => "vpa-claim",
        }
    }

    /// The version of the format that this release writes. It reads every earlier one.
    pub fn format(self) -> u32 {
        match self {
            LeaseRole::Pod | LeaseRole::Breakers | LeaseRole::History => 2,
            _ => 1,
        }
    }

    pub fn selector(roles: &[LeaseRole]) -> String {
        let names: Vec<_> = roles.iter().map(|role| role.name()).collect();
        format!("{ROLE_LABEL} in ({})", names.join(","))
    }

    /// A Lease that is renewed now.
    pub fn lease(self, name: &str, holder: &str, lasts: Span) -> Lease {
        Lease {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                labels: Some([(ROLE_LABEL.to_owned(), self.name().to_owned())].into()),
                annotations: Some([(FORMAT.to_owned(), self.format().to_string())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(holder.to_owned()),
                lease_duration_seconds: Some(lasts.as_secs_f64() as i32),
                renew_time: Some(MicroTime(Time::now().into())),
                ..LeaseSpec::default()
            }),
        }
    }
}

/// Empty if nobody holds it.
pub fn holder_of(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or("")
}

/// By its holder's clock.
pub fn renewed_at(lease: &Lease) -> Option<Time> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0.into())
}

#[derive(Clone)]
pub struct Leases {
    pub server: ApiServer,
    pub namespace: String,
}

impl Leases {
    pub fn api(&self) -> Api<Lease> {
        Api::namespaced(self.server.client.clone(), &self.namespace)
    }

    pub async fn get(&self, name: &str) -> Result<Option<Lease>, ApiError> {
        with_timeout(self.api().get_opt(name)).await
    }

    /// Stores one annotation, whoever wrote the Lease before.
    pub async fn store(
        &self,
        record: &StoredRecord,
        holder: &str,
        text: String,
    ) -> Result<(), ApiError> {
        let mut lease = record.role.lease(record.lease, holder, Span::secs(3600));
        let annotations = lease.annotations_mut();
        annotations.insert(record.annotation.to_owned(), text);
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let patch = Patch::Apply(&lease);
        with_timeout(self.api().patch(record.lease, &params, &patch)).await?;
        Ok(())
    }

    /// Stores the Lease if what is stored is still `former`.
    pub async fn swap(&self, former: Option<&Lease>, mut lease: Lease) -> Result<Lease, ApiError> {
        let params = PostParams::default();
        let Some(former) = former else {
            return with_timeout(self.api().create(&params, &lease)).await;
        };
        lease.metadata.resource_version = former.resource_version();
        // With the UID, the API server does not create a Lease that has been deleted meanwhile.
        lease.metadata.uid = former.uid();
        with_timeout(self.api().replace(&lease.name_any(), &params, &lease)).await
    }

    /// Outside a cluster nothing else makes the namespace.
    pub async fn create_namespace(&self) {
        let metadata = ObjectMeta {
            name: Some(self.namespace.clone()),
            ..ObjectMeta::default()
        };
        let namespace = Namespace {
            metadata,
            ..Namespace::default()
        };
        let namespaces = Api::<Namespace>::all(self.server.client.clone());
        match with_timeout(namespaces.create(&PostParams::default(), &namespace)).await {
            Ok(_) => tracing::info!(
                namespace = self.namespace,
                "created the namespace for its Leases and Secret"
            ),
            Err(ApiError::Conflict) => {}
            Err(error) => self.server.report("create", "namespaces", &error),
        }
    }
}
