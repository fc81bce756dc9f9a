//! Finds the first undo of a fight in `managedFields`, where the change before it was not seen whole.

use std::borrow::Cow;

use super::detection::Sighting;
use crate::json::Path;
use crate::model::{Object, managed_fields};

/// The manager from which the update takes the field, if that one has written within `loops.window`,
/// and after the update's own manager last did.
pub fn taken_back_from<'a>(
    field: &Path,
    old: &Object<'a>,
    update: Sighting,
) -> Option<Cow<'a, str>> {
    let manager = update.observation.manager;
    let last_own_write = managed_fields::last_write_by(old, manager)?;
    let mut others =
        (old.managed_fields.items()).filter(|entry| entry.get("manager").text() != manager);
    let rival = others.find(|entry| {
        // An entry for `scale` has no time.
        let is_later = managed_fields::time_of(*entry).is_none_or(|time| {
            time > last_own_write && update.now - time <= update.config.loops.window
        });
        is_later && managed_fields::owns_exactly(*entry, field)
    })?;
    let rival = rival.get("manager").text();
    let mut owners = managed_fields::owners(update.observation.content, field);
    (!owners.any(|entry| entry.get("manager").text() == rival)).then_some(rival)
}
