//! The fields that a block is about.

use anyhow::Context;

use super::write_log::SeenWrite;
use crate::json::{Path, Step};
use crate::loops::{Field, FieldPath, Label, Loop};
use crate::model::{Evidence, managed_fields};

#[derive(Clone, Debug, PartialEq)]
pub struct BlockedField {
    pub path: Path<'static>,
    /// It is a list, and only a new order of the same items counts.
    pub is_order: bool,
}

impl BlockedField {
    /// It stands for the writes in which no field moves.
    pub fn managed_fields() -> Self {
        BlockedField {
            path: managed_fields::path(),
            is_order: false,
        }
    }

    pub fn is_managed_fields(&self) -> bool {
        self.path == BlockedField::managed_fields().path
    }

    pub fn is_finalizers(&self) -> bool {
        self.path
            .starts_with(&Path::of(&["metadata", "finalizers"]))
    }

    /// As reports show it.
    pub fn name(&self) -> String {
        FieldPath::of(&self.path).to_string()
    }

    pub fn is_changed_by(&self, write: &SeenWrite) -> bool {
        if self.is_managed_fields() {
            return write.changes.as_ref().is_some_and(Vec::is_empty);
        }
        write.changes.iter().flatten().any(|change| {
            change.path.starts_with(&self.path) && (change.is_order || !self.is_order)
        })
    }
}

/// Reads a path as reports print it, or as someone who knows kubectl would write it.
pub fn field_path(text: &str) -> Result<Path<'static>, String> {
    let field = FieldPath::from(text.replace("\\.", ".").replace(['\'', '"'], ""));
    let steps = field.steps();
    if steps.first().and_then(Step::key).is_none() || text.contains(['*', '{', ' ']) {
        return Err(
            "write a path such as status.lastSeen or spec.ports[name=http].port".to_owned(),
        );
    }
    if text.contains("[#") || text.contains("=#") {
        return Err("a digest stands for a key there. Write the key itself".to_owned());
    }
    // The key of an annotation or a label may have dots in it.
    let is_flat = |length: &usize| {
        steps
            .get(..*length)
            .is_some_and(crate::json::is_annotations_or_labels)
    };
    Ok(
        match (2..steps.len())
            .find(is_flat)
            .map(|length| steps.split_at(length))
        {
            Some((map, key)) => {
                Path::owned(map).key(&Vec::from_iter(key.iter().filter_map(Step::key)).join("."))
            }
            None => Path::owned(steps),
        },
    )
}

/// Those that the record names. `writes` supply the keys for which it has a digest.
pub fn fields_of(found: &Loop, writes: &[SeenWrite]) -> anyhow::Result<Vec<BlockedField>> {
    if found.evidence == Some(Evidence::ManagedFields) && found.fields.is_empty() {
        return Ok(vec![BlockedField::managed_fields()]);
    }
    let mut fields = Vec::new();
    for field in found.fields.iter().chain(&found.other_fields) {
        let path = real_path(field, writes).with_context(|| {
            format!("{} has a digest for a key that no write has shown. Name it with --user and --field", field.path)
        })?;
        fields.push(BlockedField {
            path,
            is_order: field.label == Label::Order,
        });
    }
    let all = fields.clone();
    fields.retain(|inner| {
        let mut outer = all
            .iter()
            .filter(|outer| !outer.is_order && outer.path != inner.path);
        !outer.any(|outer| inner.path.starts_with(&outer.path))
    });
    Ok(fields)
}

fn real_path(field: &Field, writes: &[SeenWrite]) -> Option<Path<'static>> {
    let steps = field.path.steps();
    if field.path.is_exact() {
        return Some(Path::owned(steps));
    }
    let changes = writes
        .iter()
        .flat_map(|write| write.changes.iter().flatten());
    let mut starts = changes.filter_map(|change| change.path.get(..steps.len()));
    starts
        .find(|start| field.path.covers(start))
        .map(Path::owned)
}
