//! The writes that a block refuses.

use super::loop_fields::LoopFields;
use super::sides::Side;
use crate::loops::Loop;
use crate::model::Object;
use crate::util::list;

pub enum Refusal {
    /// Updates that change nothing but the loop's fields.
    Updates {
        fields: LoopFields,
        /// Its writes pass. `None` unless the loop is a fight over values.
        kept: Option<Side>,
    },
    /// Creates of the object's name.
    Recreates,
    /// Creates under one owner, or else with one `generateName`.
    Siblings {
        prefix: String,
        owner_uid: Option<String>,
    },
}

impl Refusal {
    pub fn of_flood(found: &Loop) -> Self {
        Refusal::Siblings {
            prefix: found.object.name.trim_end_matches('*').to_owned(),
            owner_uid: found.owner().map(|owner| owner.uid.clone()),
        }
    }

    /// Whether the policy holds some of the object's values.
    pub fn holds_values(&self) -> bool {
        matches!(self, Refusal::Updates { fields, .. } if fields.contested().next().is_some())
    }

    pub fn refuses_create_of(&self, object: &Object) -> bool {
        match self {
            Refusal::Updates { .. } => false,
            Refusal::Recreates => true,
            Refusal::Siblings {
                prefix,
                owner_uid: Some(uid),
            } => {
                let mut owners = object.owners.items();
                object.name.text().starts_with(prefix)
                    && owners.any(|owner| owner.get("uid").text() == *uid)
            }
            Refusal::Siblings { prefix, .. } => {
                object.root.get("metadata").get("generateName").text() == *prefix
            }
        }
    }

    /// One sentence to a line, with no value in any.
    pub fn in_words(&self, found: &Loop) -> Vec<String> {
        let object = found.object.describe();
        match self {
            Refusal::Updates { fields, kept } => {
                let names = list(fields.names(), 8);
                let mut lines = vec![format!(
                    "It will refuse a write to {object} that changes nothing but {names}."
                )];
                lines.push(match kept {
                    Some(side) => format!(
                        "The value from {} stays, and may be written again. A value that the fight has not had passes.",
                        side.writer()
                    ),
                    None => "These fields will then move only along with another change, even if one is a heartbeat.".to_owned(),
                });
                lines.push("Any other write passes, and so does a dry run.".to_owned());
                lines
            }
            Refusal::Recreates => vec![
                format!("It will refuse to create {object}, whoever asks."),
                "Once the object is deleted again, it stays away until you unblock it.".to_owned(),
            ],
            Refusal::Siblings { .. } => {
                let bond = match found.owner() {
                    Some(owner) => format!("under {} {}", owner.kind, owner.name),
                    None => "with that generateName".to_owned(),
                };
                vec![
                    format!("It will refuse to create {object} {bond}, whoever asks."),
                    "The objects that exist are left as they are.".to_owned(),
                ]
            }
        }
    }
}
