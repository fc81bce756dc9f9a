//! The reasons for which a sweep deletes nothing.

use crate::cluster::{OrphanList, ParentList};
use crate::config::{OrphanAction, OrphanSettings};

/// Up to this many orphans are deleted whatever their share.
const ALWAYS_FEW: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    pub is_unreadable: bool,
    pub has_no_parents: bool,
    /// So many copies are orphans at once that the parents' cluster is more likely the wrong one.
    pub has_too_many: bool,
    /// Deleting the registration is the emergency switch.
    pub is_unregistered: bool,
}

impl Blocks {
    pub fn of(list: &OrphanList, settings: &OrphanSettings, is_registered: bool) -> Self {
        let deletes = settings.action == OrphanAction::Delete;
        let orphans = list
            .orphans
            .iter()
            .filter(|orphan| !orphan.is_kept && !orphan.is_deleting)
            .count();
        let mut missing = list.orphans.iter().flat_map(|orphan| &orphan.missing);
        Blocks {
            is_unreadable: list.unreadable(&settings.parents).next().is_some(),
            has_no_parents: missing.any(|missing| {
                matches!(
                    list.parents.get(missing.rule),
                    Some(ParentList::Empty { .. })
                )
            }),
            has_too_many: deletes
                && orphans > ALWAYS_FEW
                && orphans as f64 > settings.max_share * list.deletable_copies as f64,
            is_unregistered: deletes && orphans > 0 && !is_registered,
        }
    }

    /// With the value of the metric's `reason` label.
    pub fn by_reason(self) -> [(&'static str, bool); 4] {
        [
            ("unreadable", self.is_unreadable),
            ("no-parents", self.has_no_parents),
            ("too-many", self.has_too_many),
            ("unregistered", self.is_unregistered),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Orphan;
    use crate::model::ObjectRef;

    #[test]
    fn stops_at_more_than_half_of_the_copies_and_more_than_twenty() {
        let orphan = |_| Orphan {
            object: ObjectRef::default(),
            missing: Vec::new(),
            is_kept: false,
            is_deleting: false,
            is_doubtful: false,
        };
        for (orphans, copies, max_share, expected) in [
            (20, 20, 0.5, false),
            (21, 42, 0.5, false),
            (21, 41, 0.5, true),
            (99, 99, 1.0, false),
        ] {
            let list = OrphanList {
                orphans: (0..orphans).map(orphan).collect(),
                deletable_copies: copies,
                parents: Vec::new(),
            };
            let settings = OrphanSettings {
                action: OrphanAction::Delete,
                max_share,
                ..OrphanSettings::default()
            };
            assert_eq!(
                Blocks::of(&list, &settings, true).has_too_many,
                expected,
                "{orphans} of {copies}"
            );
            assert!(Blocks::of(&list, &settings, false).is_unregistered);
        }
    }
}
