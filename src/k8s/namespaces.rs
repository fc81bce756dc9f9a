//! The mode label of each namespace.

use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::api_server::ApiServer;
use super::collection::Collection;
use super::error::{ApiError, by_deadline};
use super::event_stream::Selection;
use super::raw::MetadataOnly;
use super::watch::{CacheUpdate, Watch};
use crate::config::Glob;
use crate::model::{MODE_LABEL, Mode, Object};
use crate::util::printable;

/// Reviews may name namespaces that do not exist, and each is remembered up to this many.
const MAX_ABSENT: usize = 1_000;

#[derive(Default)]
struct Labels {
    existing: HashMap<Box<str>, Option<Mode>>,
    absent: foldhash::HashSet<Box<str>>,
}

pub struct Namespaces {
    labels: Arc<RwLock<Labels>>,
    pub watch: Watch,
}

/// Whoever sets the label wants something other than the default, so a misspelled value must not
/// lead to enforcement.
fn mode_of(namespace: &Object) -> Option<Mode> {
    let value = namespace.labels.get(MODE_LABEL).as_str()?;
    Mode::from_label(&value).or_else(|| {
        let namespace = printable(&namespace.name.text(), 63);
        tracing::warn!(
            namespace,
            label = MODE_LABEL,
            "the label is none of enforce, dry-run and off; using dry-run"
        );
        Some(Mode::DryRun)
    })
}

impl Namespaces {
    pub fn start(api: &ApiServer) -> Self {
        let labels = Arc::<RwLock<Labels>>::default();
        let shared = labels.clone();
        let update = move |update: CacheUpdate| match update {
            CacheUpdate::Put(namespace) => {
                shared
                    .write()
                    .existing
                    .insert(namespace.name.text().into(), mode_of(namespace));
            }
            CacheUpdate::Remove { name, .. } => _ = shared.write().existing.remove(name),
        };
        let collection = Arc::new(Collection::of::<Namespace>(&api.client, false));
        Namespaces {
            labels,
            watch: Watch::start::<true>(api, collection, Selection::default(), update),
        }
    }

    /// `None` also for a namespace that the watch has not shown.
    pub fn cached_label(&self, name: &str) -> Option<Mode> {
        self.labels.read().existing.get(name).copied().flatten()
    }

    pub fn has_any(&self, glob: &Glob) -> bool {
        let labels = self.labels.read();
        labels.existing.keys().any(|name| glob.matches(name))
    }

    pub fn labelled(&self, mode: Mode) -> Vec<String> {
        let labels = self.labels.read();
        let labelled = (labels.existing.iter()).filter(|(_, label)| **label == Some(mode));
        let mut names: Vec<String> = labelled.map(|(name, _)| name.to_string()).collect();
        names.sort();
        names
    }

    /// The label as it is now, for what cannot be undone.
    pub async fn read_live(&self, name: &str) -> Result<Option<Mode>, ApiError> {
        let found: Option<MetadataOnly> = if name.is_empty() {
            None
        } else {
            self.watch.collection.get("", name).await?
        };
        Ok(found.and_then(|namespace| mode_of(&namespace.object())))
    }

    pub async fn mode_label(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Option<Mode>, ApiError> {
        {
            let labels = self.labels.read();
            if let Some(label) = labels.existing.get(name) {
                return Ok(*label);
            }
            if name.is_empty() || labels.absent.contains(name) {
                return Ok(None);
            }
        }
        // It may have been created a moment ago. If the watch fails, so would a request per write.
        if let Some(error) = self.watch.health().failure() {
            return Err(error.clone());
        }
        let found: Option<MetadataOnly> =
            Box::pin(by_deadline(deadline, self.watch.collection.get("", name))).await?;
        if found.is_none() {
            let absent = &mut self.labels.write().absent;
            if absent.len() >= MAX_ABSENT {
                absent.clear();
            }
            absent.insert(name.into());
        }
        Ok(found.and_then(|namespace| mode_of(&namespace.object())))
    }
}
