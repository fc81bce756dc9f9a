//! Looks up the parents of federated copies, in this cluster or another.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::config::ParentRule;
use crate::guards::ParentLookup;
use crate::k8s::{ApiError, Collection, Discovery, MetadataOnly, client_from_file};
use crate::model::{ParentRef, Presence};
use crate::util::digest;

/// Paths come from the config, which a reload can change any number of times.
const MAX_CLUSTERS: usize = 32;

struct RemoteCluster {
    /// So that a rotated kubeconfig is picked up.
    kubeconfig_digest: u64,
    discovery: Arc<Discovery>,
}

pub struct Parents {
    local: Arc<Discovery>,
    remote: Mutex<HashMap<PathBuf, RemoteCluster>>,
}

impl Parents {
    pub fn new(client: kube::Client) -> Self {
        Parents {
            local: Arc::new(Discovery::new(client)),
            remote: Mutex::default(),
        }
    }

    /// A kind that is not served is an error: it says nothing about any one parent.
    pub async fn collection(&self, rule: &ParentRule) -> Result<Arc<Collection>, ApiError> {
        let discovery = self.discovery(rule).await?;
        discovery
            .find(&rule.group, &rule.kind, Duration::from_secs(1))
            .await?
            .ok_or(ApiError::NotFound)
    }

    /// Always a live read, so a parent that was created a moment ago is never taken for gone.
    pub async fn look_up(
        &self,
        rule: &ParentRule,
        copy_namespace: &str,
        name: &str,
    ) -> Result<ParentLookup, ApiError> {
        let collection = self.collection(rule).await?;
        let found: Option<MetadataOnly> = collection.get(copy_namespace, name).await?;
        let presence = match found {
            Some(parent) if parent.object().is_deleting() => Presence::Terminating,
            Some(_) => Presence::Present,
            None => Presence::Gone,
        };
        Ok(ParentLookup {
            rule: rule.clone(),
            parent: parent_in(&collection, copy_namespace, name),
            presence,
        })
    }

    async fn discovery(&self, rule: &ParentRule) -> Result<Arc<Discovery>, ApiError> {
        let Some(file) = &rule.kubeconfig else {
            return Ok(self.local.clone());
        };
        let kubeconfig_digest = digest(tokio::fs::read(file).await.ok());
        if let Some(cluster) = self.remote.lock().get(file)
            && cluster.kubeconfig_digest == kubeconfig_digest
        {
            return Ok(cluster.discovery.clone());
        }
        let client = client_from_file(file)
            .await
            .map_err(|error| ApiError::Other(format!("{error:#}")))?;
        let discovery = Arc::new(Discovery::new(client));
        let mut remote = self.remote.lock();
        if remote.len() >= MAX_CLUSTERS {
            remote.clear();
        }
        remote.insert(
            file.clone(),
            RemoteCluster {
                kubeconfig_digest,
                discovery: discovery.clone(),
            },
        );
        Ok(discovery)
    }
}

/// A parent is cluster-scoped, or in its copy's namespace.
pub fn parent_in(parents: &Collection, copy_namespace: &str, name: &str) -> ParentRef {
    let namespace = if parents.is_namespaced {
        copy_namespace
    } else {
        ""
    };
    ParentRef {
        kind: parents.resource.kind.clone(),
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    }
}
