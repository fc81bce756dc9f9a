//! churnguard's own writes to a workload: a release, or putting back a state that was removed.

use super::state::{Held, RolloutState};
use super::triggers::{TemplateChange, TriggerChange};
use crate::json;
use crate::json::{Change, Edit, Path};
use crate::model::{Object, Write, after_release};
use crate::util::Time;

/// Whether the write is one, and does nothing else.
pub fn is_own_write(write: &Write, template: &Path<'static>) -> bool {
    let is_part =
        |change: &Change| change.path.starts_with(template) || change.path == RolloutState::path();
    RolloutState::sent_by_churnguard(write).is_some()
        && write
            .new
            .changes_from(&write.old)
            .changes
            .iter()
            .all(is_part)
}

/// The edits that leave every field of such a write with its former owner.
pub fn own_write_owners(write: &Write) -> Vec<Edit> {
    // churnguard has taken over even the held fields that another webhook has reset since.
    let reset = RolloutState::of(&write.old).and_then(|state| state.still_held(&write.new));
    let changes = reset
        .iter()
        .flat_map(|held| &held.changes)
        .filter(|change| change.to.is_some());
    let as_sent = json::apply(
        write.new.root,
        &changes.map(TriggerChange::apply).collect::<Vec<_>>(),
    )
    .document;
    after_release(&write.old, &Object::new(as_sent.root()), &write.new)
}

/// The write passes. Wave's webhook may have set the trigger in it to the config's current hash.
pub fn own_write_edits(
    write: &Write,
    change: &TemplateChange,
    sent: RolloutState,
    now: Time,
) -> Vec<Edit> {
    match (change, sent.held) {
        (TemplateChange::None, None) => {
            tracing::debug!(
                "the trigger is back at its live value, so the hold ends with no restart"
            );
            let backoff =
                RolloutState::of(&write.old).map_or(sent.backoff, |stored| stored.backoff);
            vec![RolloutState::edit(&write.old, backoff, None)]
        }
        // Putting the state back must not restart the workload.
        (TemplateChange::Triggers(changes), held @ Some(_)) => {
            let state = RolloutState::edit(
                &write.old,
                sent.backoff,
                Some(Held::with(held, changes, now)),
            );
            let reverts = changes
                .iter()
                .map(|change| change.revert(write.old.root, write.new.root));
            reverts.chain([state]).collect()
        }
        _ => Vec::new(),
    }
}
