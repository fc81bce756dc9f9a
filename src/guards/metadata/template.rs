//! What the marker in a pod template needs beyond the others.

use serde::{Deserialize, Serialize};

use crate::guards::guard::Context;
use crate::guards::note::Note;
use crate::guards::rollouts::{Templates, is_trigger};
use crate::json::{Edit, Path};
use crate::model::{MARKER, Write};

/// The writer removed the last protected key by name, and churnguard removed the marker with it.
/// Without this note, later calls would take that for an overwrite of the whole map.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MarkerRemoved {
    pub marker_removed: bool,
}

impl Note for MarkerRemoved {}

/// Whether the template changes in something other than the marker, the keys that `restores` put
/// back, and triggers, which may yet be held.
pub fn rolls_out_anyway(
    write: &Write,
    template: &Path<'static>,
    context: &Context,
    restores: &[Edit],
) -> bool {
    let templates = Templates::of(write, template);
    templates.diff().changes.iter().any(|change| {
        let field = templates.path_of(&change.path);
        let is_marker = change.path.last().is_some_and(|step| step.is(MARKER));
        let is_restored = restores.iter().any(|edit| edit.path == field);
        !is_marker && !is_restored && !is_trigger(change, &context.config.rollouts)
    })
}
