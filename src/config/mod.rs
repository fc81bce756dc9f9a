//! The config file: its keys, its defaults and its validation.

mod breakers;
mod kind;
mod load;
mod loops;
mod metadata;
mod orphans;
mod overlay;
mod quantities;
mod root;
mod rules;
mod settings;
#[cfg(test)]
mod tests;
mod validate;
mod values;
mod vpa;

pub use breakers::BreakerAction;
pub use kind::{FailurePolicy, Kind};
pub use load::{load_config, read_config, reread_config};
pub use loops::{LoopFacts, LoopRule, LoopSettings};
pub use metadata::{KeyMap, MetadataAction, Protection};
pub use orphans::{OrphanAction, OrphanSettings, ParentRule};
pub use quantities::QuantityAction;
pub use root::{Config, LiveConfig};
pub use rules::RuleSeverity;
#[cfg(test)]
pub use rules::rule_names;
pub use settings::{FieldManagers, RolloutAction, Rollouts, Trigger};
pub use values::Glob;
#[cfg(test)]
pub use vpa::EXEMPTIBLE_RULES;
pub use vpa::{Contract, Exemption, VpaSettings};
