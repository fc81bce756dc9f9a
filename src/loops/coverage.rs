//! What has been looked at, what has not, and what is busy. "No loops" means nothing without it.

use serde::{Deserialize, Serialize};

use crate::model::{ObjectRef, Pattern};
use crate::util::Time;

/// The watches of every kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watching {
    pub since: Time,
    pub resources: usize,
    /// Empty for all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NotWatched {
    pub resource: String,
    pub cause: String,
    /// It is the watch that finds held rollouts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hides_held: bool,
}

impl NotWatched {
    pub const NO_PERMISSION: &str = "no permission to list and watch";
    pub const EXCLUDED: &str = "under `watch.exclude`";
    pub const SAMPLED: &str = "only sampled, since so much is written";
    /// In place of a resource.
    pub const METRICS: &str = "/metrics";

    pub fn new(resource: &str, cause: String) -> Self {
        NotWatched {
            resource: resource.to_owned(),
            cause,
            hides_held: false,
        }
    }

    /// Whether someone should mend it. The chart leaves Secrets out on purpose.
    pub fn is_fault(&self) -> bool {
        !self.is_secrets()
            && self.cause != NotWatched::EXCLUDED
            && self.cause != NotWatched::SAMPLED
    }

    pub fn is_secrets(&self) -> bool {
        self.resource == "secrets" && self.cause == NotWatched::NO_PERMISSION
    }
}

/// A resource, or one object if it has a name.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Busy {
    pub resource: String,
    #[serde(flatten)]
    pub object: ObjectRef,
    pub writes_per_minute: f64,
}

/// A resource with many updates that store nothing, as the API server's `/metrics` shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unstored {
    pub resource: String,
    pub pattern: Pattern,
    pub requests_per_minute: f64,
    pub stored_per_minute: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    pub find_the_writer: String,
}

impl Unstored {
    pub fn new(resource: &str, pattern: Pattern, requests: f64, stored: f64) -> Self {
        Unstored {
            resource: resource.to_owned(),
            pattern,
            requests_per_minute: requests,
            stored_per_minute: stored,
            until: None,
            find_the_writer: "To find the writer, run `churnguard replay` on the API server's audit log. \
                Where churnguard is installed, `churnguard top` names a writer that keeps at the same objects."
                .to_owned(),
        }
    }
}
