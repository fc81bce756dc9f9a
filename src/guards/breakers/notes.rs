//! Why a loop is only reported, for its row in `top`.

use serde::{Deserialize, Serialize};

use crate::model::ObjectRef;

pub const PERSON_TAKES_PART: &str = "a person's tool takes part in it";
pub const MAY_BE_WORK: &str =
    "it may be real work, which is slowed only after 30 s above `breakers.ceiling`";

pub fn only_reported(reason: &str) -> String {
    format!("It is only reported, since {reason}.")
}

/// What one pod has learned about a breaker's loop, for the leader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BreakerNews {
    /// The breaker's first.
    pub object: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub is_heartbeat: bool,
}
