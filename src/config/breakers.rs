//! The `breakers` section, and the same section of a kind.

use serde::Deserialize;

use super::values::{Glob, null_as_empty};
use crate::util::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BreakerAction {
    Slow,
    Report,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BreakerSettings {
    pub action: BreakerAction,
    /// The most that waits may add to one pass over a controller's looping objects.
    pub interval: Span,
    /// Versions a second on one object, for what may be real work.
    pub ceiling: f64,
    /// The lists of a pod spec whose order means nothing, such as `containers[].ports`.
    #[serde(deserialize_with = "null_as_empty")]
    pub unordered_lists: Vec<String>,
    /// Users.
    #[serde(deserialize_with = "null_as_empty")]
    pub never_slow: Vec<Glob>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KindBreakerSettings {
    pub action: Option<BreakerAction>,
}
