//! A controller with a workqueue and a fixed number of workers, as controller-runtime makes them.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use indexmap::IndexSet;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::Api;
use super::storms::write;

/// Runs until it is dropped.
pub struct Workers(AbortOnDropHandle<()>);

impl Workers {
    /// Reconciles each object of the collection once, and again on each version. It writes if
    /// `reconcile` edits the object. No two workers have one object at a time.
    pub async fn start(
        api: Api,
        collection: &str,
        workers: usize,
        reconcile: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        let list = api.read(collection).await.ok();
        let newer = api.watch_all(collection, "", &list).await;
        // A list's items do not say what they are.
        let kind = list["kind"].as_str().unwrap().trim_end_matches("List");
        let mut listed = list["items"].as_array().unwrap().clone();
        for item in &mut listed {
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = kind.into();
        }
        let mut versions = futures::stream::iter(listed).chain(newer);
        Workers(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut cache = BTreeMap::new();
            let mut queue = IndexSet::new();
            let mut busy = BTreeSet::new();
            let mut under_way = FuturesUnordered::new();
            loop {
                tokio::select! {
                    version = versions.next() => {
                        let Some(version) = version else { return };
                        let name = version["metadata"]["name"].to_string();
                        queue.insert(name.clone());
                        cache.insert(name, version);
                    }
                    Some(name) = under_way.next() => {
                        busy.remove(&name);
                    }
                }
                while busy.len() < workers
                    && let Some(position) = queue.iter().position(|name| !busy.contains(name))
                {
                    let name: String = queue.shift_remove_index(position).unwrap();
                    let mut desired = cache[&name].clone();
                    reconcile(&mut desired);
                    if desired != cache[&name] {
                        busy.insert(name.clone());
                        let api = api.clone();
                        let cached = cache[&name].clone();
                        // A conflict means a newer version, which queues the object again.
                        under_way.push(async move {
                            write(&api, &cached, &desired).await;
                            name
                        });
                    }
                }
            }
        })))
    }
}
