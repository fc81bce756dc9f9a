//! The latest versions of one object.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::json::{Change, Document, Node};
use crate::loops::changes_between;
use crate::model::{Object, managed_fields};
use crate::util::digest;

const MAX_VERSIONS: usize = 40;

#[derive(Default)]
pub struct Recording {
    versions: VecDeque<Document<'static>>,
}

pub struct RecordedWrite<'a> {
    pub new: Object<'a>,
    pub changes: Vec<Change<'a>>,
    /// Empty if the write left no trace of it.
    pub manager: String,
    pub subresource: String,
}

impl Recording {
    pub fn add(&mut self, object: &Object) {
        if self.versions.len() == MAX_VERSIONS {
            self.versions.pop_front();
        }
        let version = Document::parse(object.root.raw().to_owned());
        self.versions.extend(version);
    }

    pub fn versions(&self) -> impl DoubleEndedIterator<Item = Node<'_>> {
        self.versions.iter().map(Document::root)
    }

    pub fn writes(&self) -> impl Iterator<Item = RecordedWrite<'_>> {
        let pairs = self.versions().zip(self.versions().skip(1));
        pairs.map(|(old, new)| {
            let old = Object::new(old);
            let new = Object::new(new);
            let changes = changes_between(&old, &new);
            let entry = managed_fields::writers_entry(&old, &new, &changes).unwrap_or_default();
            RecordedWrite {
                manager: entry.get("manager").text().into_owned(),
                subresource: entry.get("subresource").text().into_owned(),
                new,
                changes,
            }
        })
    }

    /// Whether a field has gone back to a value that it had, as it does early in a slow fight.
    pub fn has_undone_change(&self) -> bool {
        let mut replaced = HashSet::default();
        self.writes().flat_map(|write| write.changes).any(|change| {
            replaced.insert(digest((&change.path, change.old.raw())));
            replaced.contains(&digest((&change.path, change.new.raw())))
        })
    }
}
