//! Applies one held change. What is written comes from the stored object, and never from a review.

use kube::api::{Patch, PatchParams};

use super::api::{Collection, Whole};
use super::error::{ApiError, timely};
use crate::config::Rollouts;
use crate::guards::rollouts::State;
use crate::json::{self, Edit};
use crate::names::RELEASE_MANAGER;
use crate::review::{Object, ownership};
use crate::util::{Span, Time};

/// Its controller may be writing the workload's status at the same time.
const ATTEMPTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Due,
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Released {
    Applied,
    /// Something newer got past, so the held value was dropped.
    Overtaken,
    Nothing,
}

pub async fn release(
    collection: &Collection,
    namespace: &str,
    name: &str,
    config: &Rollouts,
    when: When,
) -> Result<Released, ApiError> {
    for _ in 0..ATTEMPTS {
        let Some(stored): Option<Whole> = collection.get(namespace, name).await? else {
            return Ok(Released::Nothing);
        };
        let (stored, now) = (stored.object(), Time::now());
        let is_ready =
            |state: &State| state.held.is_some() && (when == When::Now || state.pace.wait(config, now) == Span::ZERO);
        let Some(state) = State::of(&stored).filter(is_ready).filter(|_| !stored.is_deleting()) else {
            return Ok(Released::Nothing);
        };
        // The state goes along, since `/mutate` may be off, in dry-run mode or uninstalled.
        match patch(collection, &stored, &state.release(&stored, config, now)).await {
            Err(ApiError::Conflict) => continue,
            Ok(released) if State::of(&released.object()).is_some_and(|state| state.held.is_some()) => {
                return Err(ApiError::Other("a webhook held the release itself".to_owned()));
            }
            other => return_ownership(collection, &stored, other?).await,
        }
        return Ok(if state.still_held(&stored).is_some() { Released::Applied } else { Released::Overtaken });
    }
    Err(ApiError::Conflict)
}

/// `/mutate` does this within the release itself. Without it, a second write must.
async fn return_ownership(collection: &Collection, stored: &Object<'_>, released: Whole) {
    let mut latest = released.clone();
    for _ in 0..ATTEMPTS {
        let object = latest.object();
        let is_ours = object.managers().any(|manager| manager == RELEASE_MANAGER);
        let edits = ownership::after_release(stored, &released.object(), &object);
        if !is_ours || edits.is_empty() || !matches!(patch(collection, &object, &edits).await, Err(ApiError::Conflict))
        {
            return;
        }
        let Ok(Some(newer)) = collection.get(&object.namespace.text(), &object.name.text()).await else {
            return;
        };
        latest = newer;
    }
}

async fn patch(collection: &Collection, stored: &Object<'_>, edits: &[Edit]) -> Result<Whole, ApiError> {
    let mut operations = json::apply(stored.root, edits).operations;
    operations.push(format!(
        r#"{{"op":"replace","path":"/metadata/resourceVersion","value":{}}}"#,
        stored.resource_version.raw()
    ));
    let operations: json_patch::Patch = serde_json::from_str(&format!("[{}]", operations.join(",")))
        .map_err(|_| ApiError::Other("the patch is nested too deeply".to_owned()))?;
    let params = PatchParams { field_manager: Some(RELEASE_MANAGER.to_owned()), ..PatchParams::default() };
    timely(collection.api(&stored.namespace.text()).patch(&stored.name.text(), &params, &Patch::Json::<()>(operations)))
        .await
}
