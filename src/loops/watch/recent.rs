//! How often each object is written, as far as its metadata shows.

use crate::loops::streaks::Streak;
use crate::model::Object;
use crate::util::{BoundedMap, Span, Time};

const MAX_OBJECTS: usize = 17_500;
const LONGEST_GAP: Span = Span::secs(60);

#[derive(Default)]
struct RecentObject {
    versions: Streak,
    metadata_bytes: usize,
    /// When it was last seen whole.
    whole_bytes: Option<usize>,
    generation: i64,
}

#[derive(Default)]
pub struct RecentObjects(BoundedMap<RecentObject, MAX_OBJECTS>);

fn metadata_bytes(object: &Object) -> usize {
    let parts = [object.annotations, object.labels, object.managed_fields];
    parts.iter().map(|part| part.raw().len()).sum()
}

impl RecentObjects {
    pub fn has_shrunk(&self, key: u64, content: &Object) -> bool {
        let known = self.0.get(key);
        known.is_some_and(|known| metadata_bytes(content) < known.metadata_bytes)
    }

    pub fn has_new_generation(&self, key: u64, content: &Object) -> bool {
        let known = self.0.get(key);
        known.is_some_and(|known| content.generation() > known.generation)
    }

    pub fn whole_bytes(&self, key: u64) -> Option<usize> {
        self.0.get(key)?.whole_bytes
    }

    /// Returns the object's latest versions, this one included.
    pub fn add(&mut self, key: u64, content: &Object, is_whole: bool, now: Time) -> Streak {
        let object = (self.0).entry_or_default(key, |object| {
            (
                object.versions.priority(LONGEST_GAP, now),
                object.versions.last,
            )
        });
        object.metadata_bytes = metadata_bytes(content);
        if is_whole {
            object.whole_bytes = Some(content.root.raw().len());
        }
        object.generation = content.generation();
        object.versions.add(LONGEST_GAP, now);
        object.versions
    }

    pub fn remove(&mut self, key: u64) {
        self.0.remove(key);
    }

    pub fn forget_written_before(&mut self, time: Time) {
        self.0.retain(|object| object.versions.last >= time);
    }
}
