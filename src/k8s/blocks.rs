//! The policies and bindings of `churnguard block`.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::Client;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::collection::Collection;
use super::error::{ApiError, with_timeout};
use super::event_stream::{EventStream, EventType, Selection};
use super::reconnects::Reconnects;
use crate::json::to_json;
use crate::model::{BLOCK, BLOCK_MANAGER, Block, Object, ROLE_LABEL};

pub const BLOCK_ROLE: &str = "block";
const MAX_BLOCKS: usize = 200;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Blocks {
    pub policies: Collection,
    pub bindings: Collection,
}

fn selector() -> String {
    format!("{ROLE_LABEL}={BLOCK_ROLE}")
}

fn block_in(object: &Object) -> Option<Block> {
    let stored = object.annotations.get(BLOCK).as_str()?;
    Some(Block {
        policy: object.name.text().into_owned(),
        ..serde_json::from_str(&stored).ok()?
    })
}

impl Blocks {
    pub fn new(client: &Client) -> Self {
        Blocks {
            policies: Collection::of::<ValidatingAdmissionPolicy>(client, false),
            bindings: Collection::of::<ValidatingAdmissionPolicyBinding>(client, false),
        }
    }

    pub async fn list(&self) -> Result<Vec<Block>, ApiError> {
        let policies = labelled_in(&self.policies).await?;
        Ok(policies.into_values().flatten().collect())
    }

    /// By name, with bindings that have lost their policy. `None` if the annotation is unreadable.
    pub async fn list_with_remains(&self) -> Result<BTreeMap<String, Option<Block>>, ApiError> {
        let mut all = labelled_in(&self.bindings).await?;
        all.extend(labelled_in(&self.policies).await?);
        Ok(all)
    }

    /// The binding is owned by the policy, so that deleting the policy by hand removes both.
    pub async fn create(&self, policy: &Value, binding: &Value) -> Result<(), ApiError> {
        let stored = create_in(&self.policies, policy).await?;
        let owner = json!({
            "apiVersion": stored.get("apiVersion"),
            "kind": stored.get("kind"),
            "name": stored.pointer("/metadata/name"),
            "uid": stored.pointer("/metadata/uid"),
        });
        let mut binding = binding.clone();
        json_patch::merge(
            &mut binding,
            &json!({"metadata": {"ownerReferences": [owner]}}),
        );
        create_in(&self.bindings, &binding).await.map(drop)
    }

    pub async fn remove(&self, name: &str) -> Result<(), ApiError> {
        for collection in [&self.bindings, &self.policies] {
            let api = collection.api::<true>("");
            match with_timeout(api.delete(name, &DeleteParams::default())).await {
                Ok(_) | Err(ApiError::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

async fn labelled_in(collection: &Collection) -> Result<BTreeMap<String, Option<Block>>, ApiError> {
    let mut found = BTreeMap::new();
    let add = |object: &Object| {
        found.insert(object.name.text().into_owned(), block_in(object));
    };
    let params = ListParams::default().labels(&selector());
    collection.list_matching::<true>("", params, add).await?;
    Ok(found)
}

async fn create_in(collection: &Collection, object: &Value) -> Result<Value, ApiError> {
    let params = PostParams {
        field_manager: Some(BLOCK_MANAGER.to_owned()),
        ..PostParams::default()
    };
    let request = Request::new(collection.api::<false>("").resource_url())
        .create(&params, to_json(object).into_bytes())
        .map_err(kube::Error::BuildRequest)?;
    with_timeout(collection.client.request(request)).await
}

/// Kept current by a watch, and empty for a user who may not watch policies.
#[derive(Default)]
pub struct StandingBlocks(Mutex<BTreeMap<String, Block>>);

impl StandingBlocks {
    /// Oldest first.
    pub fn all(&self) -> Vec<Block> {
        let mut all: Vec<Block> = self.0.lock().values().cloned().collect();
        all.sort_by_key(|block| block.since);
        all
    }

    /// Never returns.
    pub async fn follow(&self, client: &Client) {
        let policies = Blocks::new(client).policies;
        let selection = Selection {
            labels: Some(selector()),
            ..Selection::default()
        };
        let mut stream = EventStream::with_objects(&policies, selection);
        let mut reconnects = Reconnects::up_to(LONGEST_PAUSE);
        loop {
            let outcome = self.read(&mut stream).await;
            if let Err(error) = &outcome {
                tracing::debug!(cause = %error, "cannot watch the policies of blocks");
            }
            reconnects.pause_after(&outcome).await;
        }
    }

    async fn read(&self, stream: &mut EventStream) -> Result<(), ApiError> {
        stream.open().await?;
        if stream.is_at_its_start() {
            self.0.lock().clear();
        }
        while let Some(event) = stream.next().await? {
            let policy = event.object();
            let mut blocks = self.0.lock();
            blocks.remove(&*policy.name.text());
            if event.event_type != EventType::Deleted
                && blocks.len() < MAX_BLOCKS
                && let Some(block) = block_in(&policy)
            {
                blocks.insert(block.policy.clone(), block);
            }
        }
        Ok(())
    }
}
