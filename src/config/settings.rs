//! The sections of the config that hold for the whole cluster.

use serde::{Deserialize, Deserializer, de};

use super::values::{Glob, word_or_off};
use crate::guards::Rule;
use crate::util::Span;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exempt {
    pub namespaces: Vec<Glob>,
    pub users: Vec<Glob>,
}

impl Default for Exempt {
    fn default() -> Self {
        Exempt { namespaces: vec!["kube-system".to_owned().into()], users: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RolloutAction {
    Hold,
    Reject,
}

/// A pod-template field whose only job is to force a rollout.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Annotation(Glob),
    Env(Glob),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollouts {
    pub action: RolloutAction,
    pub min_interval: Span,
    pub max_interval: Span,
    pub rate: f64,
    pub burst: u32,
    pub triggers: Vec<Trigger>,
}

impl Default for Rollouts {
    fn default() -> Self {
        let glob = |text: &str| Glob::from(text.to_owned());
        Rollouts {
            action: RolloutAction::Hold,
            min_interval: Span::secs(10),
            max_interval: Span::secs(300),
            rate: 1.0,
            burst: 100,
            triggers: vec![
                Trigger::Annotation(glob("wave.pusher.com/config-hash")),
                Trigger::Annotation(glob("reloader.stakater.com/last-reloaded-from")),
                Trigger::Env(glob("STAKATER_*")),
            ],
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Vpa {
    pub allow_off_duplicates: bool,
    pub contract: Contract,
    pub exemptions: Vec<Exemption>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Contract {
    pub update_modes: Option<Vec<UpdateMode>>,
    pub min_replicas: Option<u32>,
    pub controlled_values: Option<ControlledValues>,
    pub require_max_allowed: bool,
    pub require_coverage: bool,
}

#[derive(Clone, Debug)]
pub struct UpdateMode(pub String);

impl<'de> Deserialize<'de> for UpdateMode {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const MODES: &[&str] = &["Off", "Initial", "Recreate", "InPlaceOrRecreate", "InPlace", "Auto"];
        match word_or_off(input, "Off")? {
            mode if MODES.contains(&mode.as_str()) => Ok(UpdateMode(mode)),
            other => Err(de::Error::unknown_variant(&other, MODES)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ControlledValues {
    RequestsOnly,
    RequestsAndLimits,
}

impl ControlledValues {
    pub fn name(self) -> &'static str {
        match self {
            ControlledValues::RequestsOnly => "RequestsOnly",
            ControlledValues::RequestsAndLimits => "RequestsAndLimits",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    pub rule: Rule,
    pub kind: Option<Glob>,
    pub namespace: Option<Glob>,
    pub name: Option<Glob>,
    #[serde(default)]
    pub reason: String,
    /// Where it stands in the config file.
    #[serde(skip)]
    pub line: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Loops {
    /// The longest pause between two steps of one `fight` or `recreate`.
    pub window: Span,
    /// The longest pause between two writes of one `no-op` or `hot-writer`.
    pub max_gap: Span,
    /// Nothing shorter is a loop.
    pub min_duration: Span,
    pub fight_cycles: u32,
    pub no_op_writes: u32,
    pub hot_writes: u32,
    pub recreations: u32,
}

impl Default for Loops {
    fn default() -> Self {
        Loops {
            window: Span::secs(20 * 60),
            max_gap: Span::secs(3),
            min_duration: Span::secs(5),
            fight_cycles: 3,
            no_op_writes: 35,
            hot_writes: 35,
            recreations: 4,
        }
    }
}
