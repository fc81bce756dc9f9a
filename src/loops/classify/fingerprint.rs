//! Stands for a value or a writer, neither of which is kept. It never leaves the process.

use std::hash::Hash;

use crate::json::Node;
use crate::util::digest;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// It equals no fingerprint of anything.
    pub const NONE: Fingerprint = Fingerprint(0);
    /// The value of a field that is not there.
    pub const ABSENT: Fingerprint = Fingerprint(2);

    pub fn of(value: impl Hash) -> Self {
        Fingerprint(digest(value) | 1)
    }

    pub fn of_value(value: Node) -> Self {
        if value.exists() {
            Fingerprint::of(value.raw())
        } else {
            Fingerprint::ABSENT
        }
    }

    pub fn is_known_to_differ(self, other: Fingerprint) -> bool {
        self != other && self != Fingerprint::NONE && other != Fingerprint::NONE
    }

    /// An empty name is one that is not known.
    pub fn of_name(name: &str) -> Self {
        if name.is_empty() {
            Fingerprint::NONE
        } else {
            Fingerprint::of(name)
        }
    }
}
