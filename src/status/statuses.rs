//! Reads the status that each churnguard pod publishes, for commands that run on another machine.

use anyhow::{Context as _, ensure};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::cluster_status::ClusterStatus;
use super::dry_run_ledger::DryRunLedger;
use super::peers::POD_LEASE_LASTS;
use super::pod_status::PodStatus;
use crate::guards::breakers::{Breaker, read_breakers};
use crate::k8s::{
    BREAKER_LIST, DRY_RUN, HISTORY, LeaseRole, POD_STATUS, Stored, StoredRecord, renewed_at,
    with_timeout,
};
use crate::loops::read_history;
use crate::model::{DEFAULT_NAMESPACE, HOME_ANNOTATION, INSTALL};
use crate::util::Time;

/// `home` is churnguard's namespace, if it is known. Anyone may make such Leases in a namespace of
/// their own, so no other is read.
pub async fn read_cluster_status(
    client: &kube::Client,
    home: Option<&str>,
) -> anyhow::Result<ClusterStatus> {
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
    let listed = with_timeout(api.list(&params)).await;
    let leases = listed
        .context("cannot list churnguard's Leases (`churnguard watch` needs none)")?
        .items;
    let now = server_time(client).await.unwrap_or_else(Time::now);
    let pods: Vec<&Lease> = (leases.iter())
        .filter(|lease| lease.annotations().contains_key(POD_STATUS.annotation))
        .filter(|lease| last_written(lease).is_some_and(|at| now - at <= POD_LEASE_LASTS))
        .collect();
    ensure!(
        !pods.is_empty(),
        "no churnguard pod has renewed its Lease in the last 15 s in the namespace {home}; is it running in \
         this cluster? If it runs in another, pass --churnguard-namespace. `churnguard watch` finds loops \
         with nothing installed"
    );
    let statuses = pods
        .iter()
        .map(|lease| PodStatus::read(POD_STATUS.read_lease(lease)).into_status());
    let mut view = ClusterStatus::of(statuses.collect());
    if let Some(stored) = record_in(&leases, &BREAKER_LIST, &mut view) {
        view.status.breakers = Breaker::listed(read_breakers(stored.format, &stored.text), now);
    }
    if let Some(stored) = record_in(&leases, &HISTORY, &mut view) {
        view.add_history(read_history(stored.format, &stored.text));
    }
    if let Some(stored) = record_in(&leases, &DRY_RUN, &mut view) {
        let names: Vec<&str> = pods
            .iter()
            .filter_map(|lease| lease.metadata.name.as_deref())
            .collect();
        view.add_dry_run(&DryRunLedger::read(&stored.text), &names);
    }
    Ok(view)
}

/// `view` gets a warning if it is there and cannot be read.
fn record_in(leases: &[Lease], record: &StoredRecord, view: &mut ClusterStatus) -> Option<Stored> {
    let lease = leases
        .iter()
        .find(|lease| lease.name_any() == record.lease)?;
    let read = record.read_lease(lease);
    read.map_err(|cause| view.status.warnings.push(format!("{cause}.")))
        .ok()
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
