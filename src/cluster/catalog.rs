//! Which kinds a cluster serves, under which names, from discovery.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::Client;
use kube::api::ApiResource;
use parking_lot::Mutex;

use super::api::{Collection, is_path_segment};
use super::error::{ApiError, timely};
use crate::review::api_version;

const FOUND_LASTS: Duration = Duration::from_secs(60);
/// Group names come from VPAs' targets too, which users choose.
const MAX_GROUPS: usize = 128;

type Group = Arc<[Arc<Collection>]>;

pub struct Catalog {
    client: Client,
    groups: Mutex<HashMap<String, (Instant, Group)>>,
}

impl Catalog {
    pub fn new(client: Client) -> Self {
        Catalog { client, groups: Mutex::default() }
    }

    /// `None` if the kind is not served. That answer may be as old as `absent_lasts`.
    pub async fn find(
        &self,
        group: &str,
        kind: &str,
        absent_lasts: Duration,
    ) -> Result<Option<Arc<Collection>>, ApiError> {
        let pick = |kinds: &Group| kinds.iter().find(|known| known.resource.kind == kind).cloned();
        let cached = self.groups.lock().get(group).map(|(read, kinds)| (read.elapsed(), pick(kinds)));
        match cached {
            Some((age, found)) if age < if found.is_some() { FOUND_LASTS } else { absent_lasts } => Ok(found),
            _ => Ok(pick(&self.group(group).await?)),
        }
    }

    pub fn kind_of_plural(&self, group: &str, plural: &str) -> Option<String> {
        let groups = self.groups.lock();
        groups
            .get(group)?
            .1
            .iter()
            .find(|known| known.resource.plural == plural)
            .map(|known| known.resource.kind.clone())
    }

    pub fn forget(&self, group: &str) {
        self.groups.lock().remove(group);
    }

    /// Reads a group afresh. Each kind comes in its most preferred version.
    pub async fn group(&self, group: &str) -> Result<Group, ApiError> {
        let mut kinds: Vec<Arc<Collection>> = Vec::new();
        for version in self.versions(group).await? {
            let listed = match group {
                "" => timely(self.client.list_core_api_resources(&version)).await,
                _ => timely(self.client.list_api_group_resources(&api_version(group, &version))).await,
            };
            let resources = match listed {
                Err(ApiError::NotFound) => continue,
                other => other?.resources,
            };
            for resource in resources
                .iter()
                .filter(|resource| !resource.name.contains('/') && resource.verbs.iter().any(|verb| verb == "list"))
            {
                if kinds.iter().all(|known| known.resource.kind != resource.kind) {
                    kinds.push(Arc::new(self.collection(group, &version, resource, &resources)));
                }
            }
        }
        let kinds: Group = kinds.into();
        let mut groups = self.groups.lock();
        if groups.len() >= MAX_GROUPS {
            groups.clear();
        }
        groups.insert(group.chars().take(253).collect(), (Instant::now(), kinds.clone()));
        Ok(kinds)
    }

    fn collection(&self, group: &str, version: &str, resource: &APIResource, all: &[APIResource]) -> Collection {
        let has = |subresource: &&str| all.iter().any(|other| other.name == format!("{}/{subresource}", resource.name));
        Collection {
            client: self.client.clone(),
            resource: ApiResource {
                group: group.to_owned(),
                version: version.to_owned(),
                api_version: api_version(group, version),
                kind: resource.kind.clone(),
                plural: resource.name.clone(),
            },
            is_namespaced: resource.namespaced,
            subresources: ["status", "scale"].into_iter().filter(has).collect(),
        }
    }

    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(vec!["v1".to_owned()]);
        }
        let request = http::Request::get(format!("/apis/{group}")).body(Vec::new());
        let Some(request) = request.ok().filter(|_| is_path_segment(group)) else {
            return Ok(Vec::new());
        };
        match timely(self.client.request::<APIGroup>(request)).await {
            Err(ApiError::NotFound) => Ok(Vec::new()),
            other => {
                let found = other?;
                let mut versions: Vec<String> = found.versions.into_iter().map(|version| version.version).collect();
                versions.sort_by_key(|version| {
                    found.preferred_version.as_ref().is_none_or(|preferred| preferred.version != *version)
                });
                Ok(versions)
            }
        }
    }
}
