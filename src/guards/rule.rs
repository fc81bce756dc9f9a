//! The name of every finding. Users' exemptions, alerts and scripts rely on these.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! rules {
    ($($variant:ident = $name:literal, $guard:literal, $summary:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Rule {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Rule::$variant => $name,)* }
            }

            pub fn guard(self) -> &'static str {
                match self { $(Rule::$variant => $guard,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Rule::$variant => $summary,)* }
            }
        }
    };
}

rules! {
    ProtectedKey = "protected-key", "metadata", "A write strips or changes a protected key";
    LearnedKey = "learned-key", "metadata", "A write strips a key that writers have fought over";
    DeploymentRevision = "deployment-revision", "metadata", "A write drops or changes a Deployment's revision";
    QuantitySpelling = "quantity-spelling", "quantities", "A quantity is not in its canonical spelling";
    QuantityInvalid = "quantity-invalid", "quantities", "A quantity cannot be read, or cannot be stored exactly";
    RestartTrigger = "restart-trigger", "rollouts", "A restart trigger changes too soon";
    TemplateChurn = "template-churn", "rollouts", "One writer keeps changing a pod template";
    VpaDuplicateTarget = "vpa-duplicate-target", "vpa", "Two VPAs have one target";
    VpaHpaOverlap = "vpa-hpa-overlap", "vpa", "A VPA sets a request that a horizontal autoscaler divides by";
    VpaMissingTarget = "vpa-missing-target", "vpa", "A VPA's target does not exist";
    VpaUpdateMode = "vpa-update-mode", "vpa", "A VPA's update mode is not allowed";
    VpaMinReplicas = "vpa-min-replicas", "vpa", "A VPA's minReplicas breaks the contract";
    VpaControlledValues = "vpa-controlled-values", "vpa", "A VPA's controlledValues breaks the contract";
    VpaMaxAllowed = "vpa-max-allowed", "vpa", "A VPA controls a resource with no ceiling";
    VpaWildcardCeiling = "vpa-wildcard-ceiling", "vpa", "A * ceiling applies to each of several containers";
    VpaUnknownContainer = "vpa-unknown-container", "vpa", "A policy names a container that the target lacks";
    VpaCoverage = "vpa-coverage", "vpa", "A workload has no VPA";
    PdbBlocksDrain = "pdb-blocks-drain", "vpa", "A disruption budget allows no disruption";
    StaleExemption = "stale-exemption", "vpa", "An exemption matches nothing";
    Orphan = "orphan", "orphans", "A federated copy's parent is gone";
    NotChecked = "not-checked", "none", "Something could not be read or judged";
}

impl Rule {
    pub fn can_be_exempted(self) -> bool {
        self.guard() == "vpa" && self != Rule::StaleExemption
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
