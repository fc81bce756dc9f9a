//! Reads the status that each churnguard pod publishes, for commands that run on another machine.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::error::{ApiError, with_timeout};
use super::leases::{BREAKER_LIST, DRY_RUN, HISTORY, LeaseRole, StoredRecord, renewed_at};
use super::peers::{POD_LEASE_LASTS, STATUS_ANNOTATION, breakers_in};
use crate::guards::breakers::Breaker;
use crate::model::{DEFAULT_NAMESPACE, HOME_ANNOTATION, INSTALL};
use crate::util::Time;

pub struct Published {
    /// The namespace that was read.
    pub home: String,
    /// The JSON of each live pod's status, by the name of its Lease.
    pub statuses: Vec<(String, String)>,
    pub breakers: Vec<Breaker>,
    pub history: Option<String>,
    pub dry_run: Option<String>,
}

/// `home` is churnguard's namespace, if it is known. Anyone may make such Leases in a namespace of
/// their own, so no other is read.
pub async fn read_published(
    client: &kube::Client,
    home: Option<&str>,
) -> Result<Published, ApiError> {
    let roles = LeaseRole::selector(&[
        LeaseRole::Pod,
        LeaseRole::Breakers,
        LeaseRole::History,
        LeaseRole::DryRun,
    ]);
    let params = ListParams::default().labels(&roles);
    let home = match home {
        Some(named) => named.to_owned(),
        None => registered_home(client)
            .await
            .unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()),
    };
    let api = Api::<Lease>::namespaced(client.clone(), &home);
    let leases = with_timeout(api.list(&params)).await?.items;
    let now = server_time(client).await.unwrap_or_else(Time::now);
    let live = leases
        .iter()
        .filter(|lease| last_written(lease).is_some_and(|at| now - at <= POD_LEASE_LASTS));
    let status = |lease: &Lease| {
        let status = lease.annotations().get(STATUS_ANNOTATION)?;
        Some((lease.name_any(), status.clone()))
    };
    let stored = |record: StoredRecord| {
        let mut all = leases.iter().map(ResourceExt::annotations);
        all.find_map(|annotations| annotations.get(record.annotation).cloned())
    };
    Ok(Published {
        statuses: live.filter_map(status).collect(),
        history: stored(HISTORY),
        dry_run: stored(DRY_RUN),
        breakers: Breaker::listed(breakers_in(&stored(BREAKER_LIST).unwrap_or_default()), now),
        home,
    })
}

/// Only an administrator can write the registration. `None` if it is gone, or may not be read.
async fn registered_home(client: &kube::Client) -> Option<String> {
    let registrations = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let registration = with_timeout(registrations.get(INSTALL)).await.ok()?;
    let annotated = registration.annotations().get(HOME_ANNOTATION).cloned();
    let service = registration
        .webhooks?
        .into_iter()
        .next()?
        .client_config
        .service;
    service.map(|service| service.namespace).or(annotated)
}

/// By the API server's clock, where `managedFields` has it.
fn last_written(lease: &Lease) -> Option<Time> {
    let times = lease
        .managed_fields()
        .iter()
        .filter_map(|entry| entry.time.as_ref());
    times
        .map(|time| Time::from(time.0))
        .max()
        .or_else(|| renewed_at(lease))
}

/// This machine's clock may be a laptop's.
async fn server_time(client: &kube::Client) -> Option<Time> {
    let request = http::Request::get("/version")
        .body(Vec::new().into())
        .ok()?;
    let response = with_timeout(client.send(request)).await.ok()?;
    let date = response.headers().get(http::header::DATE)?.to_str().ok()?;
    Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp().into())
}
