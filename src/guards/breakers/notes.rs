//! Why a loop is only reported, for its row in `top`.

use foldhash::HashMap;

use crate::detect::Loop;
use crate::model::Pattern;

pub const PERSON_TAKES_PART: &str = "a person's tool takes part in it";
pub const MAY_BE_WORK: &str =
    "it may be real work, which is slowed only after 30 s above `breakers.ceiling`";

pub fn only_reported(reason: &str) -> String {
    format!("It is only reported, since {reason}.")
}

/// The leader's reasons, by object and pattern.
#[derive(Default)]
pub struct Notes(HashMap<(u64, Pattern), &'static str>);

impl Notes {
    pub fn add(&mut self, found: &Loop, reason: &'static str) {
        self.0.insert((found.object.key(), found.pattern), reason);
    }

    pub fn remove(&mut self, found: &Loop) {
        self.0.remove(&(found.object.key(), found.pattern));
    }

    pub fn of(&self, found: &Loop) -> Option<String> {
        let reason = match found.pattern {
            Pattern::Fight | Pattern::HotWriter => {
                self.0.get(&(found.object.key(), found.pattern))?
            }
            _ => "no breaker slows a loop of this pattern",
        };
        Some(only_reported(reason))
    }
}
