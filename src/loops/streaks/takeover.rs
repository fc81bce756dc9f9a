//! Finds the first undo of a fight in `managedFields`, where the change before it was not seen whole.

use std::borrow::Cow;

use crate::json::{Node, Path};
use crate::model::{Object, managed_fields};
use crate::util::{Span, Time};

/// The manager from which `manager` takes the field, if that one wrote after `manager` last did and
/// within `window`.
pub fn taken_back_from<'a>(
    field: &Path,
    manager: &str,
    [old, new]: [&Object<'a>; 2],
    window: Span,
    now: Time,
) -> Option<Cow<'a, str>> {
    let entries = old.managed_fields.items();
    let (own, others): (Vec<Node>, Vec<Node>) =
        entries.partition(|entry| entry.get("manager").text() == manager);
    let last_own_write = own.into_iter().filter_map(managed_fields::time_of).max()?;
    let rival = others.into_iter().find(|entry| {
        // An entry for `scale` has no time.
        let is_later = managed_fields::time_of(*entry)
            .is_none_or(|time| time > last_own_write && now - time <= window);
        is_later && managed_fields::owns_exactly(*entry, field)
    })?;
    let rival = rival.get("manager").text();
    let mut owners = managed_fields::owners(new, field);
    (!owners.any(|entry| entry.get("manager").text() == rival)).then_some(rival)
}
