//! Tells when a review is about an attempt that the API server will have to make again.
//!
//! The API server tries a PATCH on its cached copy first. If that is behind, it tries once more, and
//! calls each webhook twice. Dry-run mode must count that as one write.

use parking_lot::Mutex;

use crate::model::Write;
use crate::util::{BoundedMap, Time, digest};

const MAX_OBJECTS: usize = 4_000;

struct Admitted {
    over_version: u64,
    at: Time,
}

/// The last admitted update of each object.
#[derive(Default)]
pub struct Attempts(Mutex<BoundedMap<Admitted, MAX_OBJECTS>>);

impl Attempts {
    /// Whether another write has been admitted over the same version. Only one of the two is stored.
    pub fn is_surplus(&self, write: &Write, now: Time) -> bool {
        let version = write.old.resource_version;
        if !version.exists() || write.is_dry_run || write.changes_nothing() {
            return false;
        }
        let mut all = self.0.lock();
        let unknown = || Admitted {
            over_version: 0,
            at: now,
        };
        let last = all.entry(write.id().key(), |last| last.at, unknown);
        let over_version = digest(version.raw());
        last.at = now;
        std::mem::replace(&mut last.over_version, over_version) == over_version
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{START, merged, object, review};

    #[test]
    fn of_two_writes_over_one_version_one_counts() {
        let attempts = Attempts::default();
        let calls = [("1", 1), ("1", 2), ("2", 2), ("3", 0), ("3", 0)];
        let surplus = calls.map(|(version, size)| {
            let rest = json!({"metadata": {"resourceVersion": version}, "spec": {"size": 0}});
            let old = object("v1", "Widget", rest);
            let new = merged(&old, json!({"spec": {"size": size}}));
            let review = review(&old, &new, &json!({}));
            attempts.is_surplus(&Write::from_review(review.root()).unwrap(), START)
        });
        assert_eq!(surplus, [false, true, false, false, false]);
    }
}
