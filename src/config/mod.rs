//! The config file: its keys, its defaults and its validation.

mod kind;
mod load;
mod settings;
#[cfg(test)]
mod tests;
mod validate;
mod values;

use serde::Deserialize;

pub use kind::*;
pub use settings::*;
pub use values::{Glob, Mode, PathPattern, Segment};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
pub struct Config {
    /// The format of the file. There is one so far.
    version: Option<u32>,
    pub mode: Mode,
    pub exempt: Exempt,
    /// After loading, this holds the built-in kinds too.
    pub resources: Vec<Kind>,
    pub rollouts: Rollouts,
    pub vpa: Vpa,
    pub loops: Loops,
}

impl Config {
    pub fn kind(&self, group: &str, kind: &str) -> Option<&Kind> {
        self.resources.iter().find(|entry| entry.is(group, kind))
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        !namespace.is_empty() && Glob::any(&self.exempt.namespaces, namespace)
    }
}
