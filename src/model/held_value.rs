//! The values that the rollouts guard holds on a workload, as anyone who reads the object sees them.

use serde::Deserialize;

use super::names::ROLLOUT_STATE;
use super::object::Object;
use crate::json::{Document, Path};

#[derive(Deserialize)]
pub struct HeldValue {
    pub field: Path<'static>,
    /// The live value.
    #[serde(default)]
    pub from: Option<String>,
    #[serde(default)]
    pub to: Option<String>,
}

pub fn held_values(object: &Object) -> Vec<HeldValue> {
    let Ok(state) = Document::parse(object.annotations.get(ROLLOUT_STATE).text()) else {
        return Vec::new();
    };
    // The Deployment controller copies the annotation to the ReplicaSet.
    if state.root().get("uid").raw() != object.uid.raw() {
        return Vec::new();
    }
    let changes = state.root().get("held").get("changes");
    serde_json::from_str(changes.raw()).unwrap_or_default()
}
