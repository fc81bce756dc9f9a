//! One write, with fingerprints in place of its values. A watch and a review give the same ones.

use crate::json::Path;
use crate::loops::{Changes, FieldChange, FieldPath, Fingerprint, Noise, WriterId};
use crate::util::{Time, digest};

#[derive(Clone, Debug)]
pub struct Step {
    /// Empty if only the times in `managedFields` move.
    pub fields: Vec<FieldStep>,
    pub writer: WriterId,
    /// `None` if the write must be stored.
    pub noise: Option<Noise>,
    pub time: Time,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldStep {
    /// Stands for the [`FieldPath`] of its `place`.
    pub recorded_as: u64,
    /// The path, except that a write through `scale` always has `spec.replicas`.
    pub field: u64,
    /// The field, or the list if a whole item comes or goes. Such items may have ever-new names.
    pub place: u64,
    pub old: Fingerprint,
    pub new: Fingerprint,
    /// What the write finds at that place, and what it leaves there.
    pub found: Fingerprint,
    pub left: Fingerprint,
    pub is_order: bool,
    pub is_removal: bool,
    pub is_in_status: bool,
    pub is_current_time: bool,
}

impl Step {
    /// `None` if the write changes too much, or only what churnguard keeps on the object.
    pub fn of(changes: &Changes, writer: WriterId, time: Time) -> Option<Self> {
        let live = changes.fields.iter().filter(|change| !change.is_held);
        let fields: Vec<_> = live
            .map(|change| FieldStep::of(change, changes.subresource))
            .collect();
        let noise = changes.noise.filter(|noise| !noise.is_overdue);
        let is_step =
            !changes.is_cut && (!fields.is_empty() || (changes.is_nothing && noise.is_some()));
        is_step.then_some(Step {
            fields,
            writer,
            noise,
            time,
        })
    }

    /// Whether it changes a value that `earlier` has set.
    pub fn replaces(&self, earlier: &FieldStep) -> bool {
        let mut fields = self.fields.iter();
        fields.any(|field| field.field == earlier.field && field.old == earlier.new)
    }

    /// Whether it shows that `earlier` was stored.
    pub fn builds_on(&self, earlier: &FieldStep) -> bool {
        let mut fields = self.fields.iter();
        self.replaces(earlier)
            || fields.any(|field| field.place == earlier.place && field.found == earlier.left)
    }

    pub fn is_removal(&self) -> bool {
        !self.fields.is_empty() && self.fields.iter().all(|field| field.is_removal)
    }
}

impl FieldStep {
    fn of(change: &FieldChange, subresource: &str) -> Self {
        let field = match subresource {
            "scale" => digest(&*Path::of(&["spec", "replicas"])),
            _ => digest(&*change.path),
        };
        let list = change.list_path();
        let [found, left] = change.list.unwrap_or([change.old, change.new]);
        FieldStep {
            recorded_as: digest(FieldPath::of(list.unwrap_or(&change.path))),
            field,
            place: list.map_or(field, |list| digest((list, "item"))),
            old: change.old,
            new: change.new,
            found,
            left,
            is_order: change.is_order(),
            is_removal: change.is_removal(),
            is_in_status: change.is_in("status"),
            is_current_time: change.is_current_time,
        }
    }

    /// The field with the value that it gets. A new order is no new value.
    pub fn new_value(&self) -> u64 {
        digest((self.field, (!self.is_order).then_some(self.new)))
    }

    pub fn old_value(&self) -> u64 {
        digest((self.field, (!self.is_order).then_some(self.old)))
    }
}
