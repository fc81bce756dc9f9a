//! The kinds of loop, and the writers in them.

use serde::{Deserialize, Serialize};

use crate::util::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    Fight,
    NoOp,
    HotWriter,
    Recreate,
    Flood,
    Conflict,
    PodChurn,
}

impl Pattern {
    pub const ALL: [Pattern; 7] = [
        Pattern::Fight,
        Pattern::NoOp,
        Pattern::HotWriter,
        Pattern::Recreate,
        Pattern::Flood,
        Pattern::Conflict,
        Pattern::PodChurn,
    ];

    /// Those in which the updates of an object change its fields.
    pub const OVER_FIELDS: [Pattern; 2] = [Pattern::Fight, Pattern::HotWriter];

    /// Whether its writes leave no version, so that no watch sees them.
    pub fn stores_nothing(self) -> bool {
        matches!(self, Pattern::NoOp | Pattern::Conflict)
    }

    pub fn name(self) -> &'static str {
        match self {
            Pattern::Fight => "fight",
            Pattern::NoOp => "no-op",
            Pattern::HotWriter => "hot-writer",
            Pattern::Recreate => "recreate",
            Pattern::Flood => "flood",
            Pattern::Conflict => "conflict",
            Pattern::PodChurn => "pod-churn",
        }
    }

    /// For a loop that no entry of `loops.fixes` fits.
    pub fn likely_fix(self, has_several_writers: bool) -> &'static str {
        match self {
            Pattern::Fight if !has_several_writers => {
                "The writer undoes its own change. Look for two parts of it, or two replicas, that want different values."
            }
            Pattern::Fight => {
                "Give the field one owner: drop it from the other writer's desired state, and merge into maps."
            }
            Pattern::NoOp => {
                "Have the writer compare before it writes, ignoring defaults and fields that it does not own."
            }
            Pattern::HotWriter => {
                "Have the writer set the field only on a real change, and not wake on its own writes."
            }
            Pattern::Recreate => {
                "Something deletes what this writer creates. Look for a GitOps prune or a wrong owner reference."
            }
            Pattern::Flood => {
                "Have the writer look for the object that it made before, by a fixed name or a label, before it creates one."
            }
            Pattern::PodChurn => {
                "Find what removes the Pods. Their Events usually say, and the audit log does."
            }
            Pattern::Conflict => {
                "Have the writer read the object again after a 409, or send a patch."
            }
        }
    }
}

/// What marks a loop out, beyond its pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// Only the order of a list changes.
    Order,
    /// A condition's `lastTransitionTime` moves, and its `status` does not.
    TransitionTime,
    Timestamp,
    /// A condition's `message` changes.
    Message,
    /// The object leaves a settled state as soon as it reaches it.
    NeverRests,
    /// Each change starts a rollout.
    Rollout,
    /// The owner's `status.collisionCount` is rising.
    Collisions,
    /// The control plane creates the objects, because their owner keeps changing.
    OwnerChanges,
    /// New versions are stored, and no field changes.
    ManagedFields,
    /// A list keeps getting longer.
    Grows,
    /// A list's items keep getting new names.
    Renames,
    /// A Secret's value keeps being replaced by another of the same length.
    Regenerates,
    /// The values are two spellings of one quantity.
    Quantity,
    /// The objects are the revisions of one Helm release.
    Revisions,
    /// The kubelet refuses to run the Pods.
    Rejected,
    /// Through the Eviction API, or by a kubelet under pressure.
    Evicted,
    Preempted,
    Deleted,
}

/// Stands for a writer that left no trace.
pub const UNKNOWN_WRITER: &str = "unknown";

/// `user (field manager)`, or whichever of the two is known.
pub fn writer_name(user: &str, manager: &str) -> String {
    match (user, manager) {
        ("", "") => UNKNOWN_WRITER.to_owned(),
        (only, "") | ("", only) => only.to_owned(),
        _ => format!("{user} ({manager})"),
    }
}

/// The same, fit to be kept and shown.
pub fn reported_writer(user: &str, manager: &str) -> String {
    writer_name(&printable(user, 120), &printable(manager, 60))
}

/// The user and the field manager. A name with only one of the two is given for both.
pub fn writer_parts(name: &str) -> [&str; 2] {
    let both = name
        .strip_suffix(')')
        .and_then(|rest| rest.split_once(" ("));
    both.map_or([name; 2], <[&str; 2]>::from)
}

/// `ops/tuner` for `system:serviceaccount:ops:tuner`.
pub fn short_writer(name: &str) -> String {
    match name.strip_prefix("system:serviceaccount:") {
        Some(account) => account.replacen(':', "/", 1),
        None => name.to_owned(),
    }
}

/// Each name by which a person may ask for this writer.
pub fn writer_aliases(name: &str) -> [String; 4] {
    let [user, manager] = writer_parts(name);
    [
        name.to_owned(),
        user.to_owned(),
        manager.to_owned(),
        short_writer(user),
    ]
}
