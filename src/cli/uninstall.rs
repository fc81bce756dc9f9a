//! `churnguard uninstall`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;

use super::args::ClusterArgs;
use super::exit::Exit;
use super::release::release_all;
use super::terminal::print;
use crate::controllers::registrations_of;
use crate::k8s::{ApiError, with_timeout};
use crate::model::{BREAKERS, INSTALL, Phase, TIMEOUT_SECONDS};

/// Remove the webhook registrations, then apply every held rollout
///
/// Run it before removing the Deployment. `helm uninstall` runs it by itself.
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard uninstall && kubectl delete -k manifests/kustomize/production")]
pub struct UninstallCommand {
    /// Look only at this config's workload kinds [default: every kind that could be one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl UninstallCommand {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = self.cluster.connect().await?;
        let mut was_registered = false;
        // `/validate` goes first, since alone it is the stricter install. The breakers' webhooks go
        // last, when no pod will make them again.
        let configurations = [
            (Phase::Validate, INSTALL),
            (Phase::Mutate, INSTALL),
            (Phase::Validate, BREAKERS),
            (Phase::Mutate, BREAKERS),
        ];
        for (phase, name) in configurations {
            let collection = registrations_of(&client, phase);
            let kind = &collection.resource.kind;
            let api = collection.api::<false>("");
            match with_timeout(api.delete(name, &Default::default())).await {
                Err(ApiError::NotFound) => continue,
                // An account from before the breakers. The garbage collector follows the owners.
                Err(ApiError::Forbidden(_)) if name == BREAKERS => continue,
                other => other.with_context(|| format!("cannot delete the {kind} {name}"))?,
            };
            was_registered = true;
            print(&format!("deleted {kind} {name}\n"))?;
        }
        if was_registered {
            // A write that is in the webhook at this moment may yet be held.
            tokio::time::sleep(Duration::from_secs(TIMEOUT_SECONDS.into())).await;
        }
        release_all(&client, self.config, "").await
    }
}
