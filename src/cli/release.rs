//! `churnguard release`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Args;

use super::{COULD_NOT_WORK, ClusterArgs, note, print};
use crate::cluster::api::Collection;
use crate::cluster::catalog::Catalog;
use crate::cluster::error::{ApiError, timely};
use crate::cluster::release::{Released, When, release};
use crate::config::Config;
use crate::guards::rollouts::State;
use crate::loops::Subject;
use crate::review::Object;
use crate::util::text::{count, printable};

/// Apply every held rollout now
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard release
  churnguard release -n shop")]
pub struct Release {
    /// Only in this namespace
    #[arg(short, long, value_name = "NS", value_parser = super::namespace_name)]
    namespace: Option<String>,
    /// Look only at this config's workload kinds [default: every kind that could be one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Release {
    pub async fn run(self) -> anyhow::Result<u8> {
        release_all(&self.cluster.connect().await?, self.config, self.namespace.as_deref().unwrap_or_default()).await
    }
}

/// Without the server's config any kind could be a workload, save those of Kubernetes's own machinery.
async fn other_kinds(client: &kube::Client, catalog: &Catalog) -> Result<Vec<Arc<Collection>>, ApiError> {
    let mut kinds = Vec::new();
    for group in timely(client.list_api_groups()).await?.groups {
        if !group.name.ends_with(".k8s.io") && !matches!(group.name.as_str(), "autoscaling" | "policy") {
            let served = catalog.group(&group.name).await.unwrap_or_default();
            kinds.extend(
                served
                    .iter()
                    .filter(|kind| !matches!(kind.resource.kind.as_str(), "ReplicaSet" | "ControllerRevision"))
                    .cloned(),
            );
        }
    }
    Ok(kinds)
}

pub async fn release_all(client: &kube::Client, config_file: Option<PathBuf>, namespace: &str) -> anyhow::Result<u8> {
    let (config, catalog) = (Config::load(config_file.as_deref())?, Catalog::new(client.clone()));
    let mut kinds = Vec::new();
    for kind in config.resources.iter().filter(|kind| kind.template().is_some()) {
        kinds.extend(
            catalog.find(&kind.group, &kind.kind, Duration::MAX).await.context("cannot look up the cluster's kinds")?,
        );
    }
    let configured = kinds.len();
    if config_file.is_none() {
        let mut others = other_kinds(client, &catalog).await?;
        others.retain(|other| kinds.iter().all(|known| known.resource != other.resource));
        kinds.append(&mut others);
    }

    let (mut released, mut failures, mut unlisted) = (0, 0, Vec::new());
    for (position, kind) in kinds.iter().enumerate().filter(|(_, kind)| kind.is_namespaced || namespace.is_empty()) {
        let mut held = Vec::new();
        let keep = |object: &Object| {
            held.extend(
                State::of(object)
                    .and_then(|state| state.held)
                    .map(|held| (held.since, Subject::stored(&kind.resource, object))),
            )
        };
        match kind.list::<true>(namespace, keep).await {
            Ok(()) => held.sort(),
            Err(_) if position >= configured => unlisted.push(kind.name()),
            Err(error) => {
                failures += 1;
                note(&format!("error: cannot list {}: {error}", kind.name()));
            }
        }
        for (_, subject) in held {
            match release(kind, &subject.namespace, &subject.name, &config.rollouts, When::Now).await {
                Ok(Released::Applied) => {
                    released += 1;
                    print(&format!("released {}\n", printable(&subject.describe(), 400)))?;
                }
                Ok(Released::Overtaken | Released::Nothing) => {}
                Err(error) => {
                    failures += 1;
                    note(&format!("error: cannot release {}: {error}", subject.describe()));
                }
            }
        }
    }
    if !unlisted.is_empty() {
        note(&format!("note: could not look at {}", crate::util::text::list(unlisted, 5)));
    }
    print(&format!("{} released\n", count(released, "held rollout")))?;
    Ok(if failures > 0 { COULD_NOT_WORK } else { 0 })
}
