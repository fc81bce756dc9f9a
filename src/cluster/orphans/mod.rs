//! Looks up the parents of federated copies, in this cluster or another.

mod survey;
mod sweeper;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use survey::survey;

use super::api::{Collection, Metadata};
use super::catalog::Catalog;
use super::error::{ApiError, by};
use crate::config::{Orphans, Parent};
use crate::guards::orphans::{self, ParentRef, Presence};
use crate::guards::{Finding, Rule, Uncertainty};
use crate::review::Write;
use crate::util::digest;

/// Paths come from the config, which a reload can change any number of times.
const MAX_CLUSTERS: usize = 32;

pub struct Parents {
    local: Arc<Catalog>,
    /// With a fingerprint of each kubeconfig, so that a rotated one is picked up.
    remote: Mutex<HashMap<PathBuf, (u64, Arc<Catalog>)>>,
}

impl Parents {
    pub fn new(client: kube::Client) -> Self {
        Parents { local: Arc::new(Catalog::new(client)), remote: Mutex::default() }
    }

    async fn catalog(&self, rule: &Parent) -> Result<Arc<Catalog>, ApiError> {
        let Some(file) = &rule.kubeconfig else { return Ok(self.local.clone()) };
        let version = digest(tokio::fs::read(file).await.ok());
        if let Some((_, catalog)) = self.remote.lock().get(file).filter(|(known, _)| *known == version) {
            return Ok(catalog.clone());
        }
        let client =
            super::client::from_file(file, None).await.map_err(|error| ApiError::Other(format!("{error:#}")))?;
        let catalog = Arc::new(Catalog::new(client));
        let mut remote = self.remote.lock();
        if remote.len() >= MAX_CLUSTERS {
            remote.clear();
        }
        remote.insert(file.clone(), (version, catalog.clone()));
        Ok(catalog)
    }

    /// A kind that is not served is an error: it says nothing about any one parent.
    async fn collection(&self, rule: &Parent) -> Result<Arc<Collection>, ApiError> {
        self.catalog(rule).await?.find(&rule.group, &rule.kind, Duration::from_secs(1)).await?.ok_or(ApiError::NotFound)
    }

    /// Always a live read, so a parent that was created a moment ago is never taken for gone.
    async fn look_up(
        &self,
        rule: &Parent,
        copy_namespace: &str,
        name: String,
    ) -> Result<(ParentRef, Presence), ApiError> {
        let collection = self.collection(rule).await?;
        let found: Option<Metadata> = collection.get(copy_namespace, &name).await?;
        let presence = match found {
            Some(parent) if parent.object().is_deleting() => Presence::Terminating,
            Some(_) => Presence::Present,
            None => Presence::Gone,
        };
        Ok((reference(&collection, copy_namespace, name), presence))
    }

    pub(super) async fn judge(&self, write: &Write<'_>, config: &Orphans, deadline: Instant) -> Vec<Finding> {
        let judge = async |rule: &Parent| {
            let Some(name) = orphans::parent_name(&write.new, rule) else {
                let cause = format!("the label {} names no possible {}", rule.label, rule.kind);
                return write
                    .new
                    .labels
                    .get(&rule.label)
                    .exists()
                    .then(|| Finding::undecided(Rule::Orphan, Uncertainty::Shape, &cause));
            };
            match by(deadline, self.look_up(rule, &write.namespace, name)).await {
                Ok((parent, presence)) => orphans::judge(&write.new, rule, &parent, presence),
                Err(error) => Some(error.undecided(Rule::Orphan, &format!("its parent {}", rule.kind))),
            }
        };
        let mut lookups = Vec::new();
        for rule in &config.parents {
            lookups.push(judge(rule));
        }
        join_all(lookups).await.into_iter().flatten().collect()
    }
}

fn reference(parents: &Collection, copy_namespace: &str, name: String) -> ParentRef {
    let namespace = if parents.is_namespaced { copy_namespace } else { "" };
    ParentRef { kind: parents.resource.kind.clone(), namespace: namespace.to_owned(), name }
}
