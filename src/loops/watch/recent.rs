//! How often each object is written, as far as its metadata shows.

use std::sync::Arc;

use super::resource::WatchedResource;
use crate::loops::coverage::Busy;
use crate::loops::streaks::Streak;
use crate::model::{Object, ObjectId};
use crate::util::{BoundedMap, Rate, Span, Time};

const MAX_OBJECTS: usize = 17_500;
/// From then on an object's name is kept, for the list of the busiest.
const VERSIONS_UNTIL_NAMED: u32 = 3;
const LONGEST_GAP: Span = Span::secs(60);

#[derive(Default)]
struct RecentObject {
    versions: Streak,
    metadata_bytes: usize,
    generation: i64,
    named: Option<Box<Named>>,
}

struct Named {
    resource: Arc<WatchedResource>,
    namespace: String,
    name: String,
    rate: Rate,
}

pub struct RecentObjects(BoundedMap<RecentObject>);

impl Default for RecentObjects {
    fn default() -> Self {
        RecentObjects(BoundedMap::new(MAX_OBJECTS))
    }
}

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

    /// Returns the object's latest versions, this one included.
    pub fn add(
        &mut self,
        resource: &Arc<WatchedResource>,
        id: ObjectId,
        content: &Object,
        now: Time,
    ) -> Streak {
        let object = self.0.entry(
            id.key(),
            |object| {
                (
                    now - object.versions.last <= LONGEST_GAP,
                    object.versions.count,
                    object.versions.last,
                )
            },
            RecentObject::default,
        );
        object.metadata_bytes = metadata_bytes(content);
        object.generation = content.generation();
        object.versions.add(LONGEST_GAP, now);
        if let Some(named) = &mut object.named {
            named.rate.add(1.0, now);
        } else if object.versions.count >= VERSIONS_UNTIL_NAMED {
            object.named = Some(Box::new(Named {
                resource: resource.clone(),
                namespace: id.namespace.to_owned(),
                name: id.name.to_owned(),
                rate: Rate::new(object.versions.started, (object.versions.count - 1).into()),
            }));
        }
        object.versions
    }

    pub fn remove(&mut self, key: u64) {
        self.0.remove(key);
    }

    pub fn forget_written_before(&mut self, time: Time) {
        self.0.retain(|object| object.versions.last >= time);
    }

    pub fn busiest(&self, most: usize, now: Time) -> Vec<Busy> {
        let mut all: Vec<&Named> = self
            .0
            .values()
            .filter_map(|object| object.named.as_deref())
            .collect();
        all.sort_by(|one, two| {
            two.rate
                .per_minute(now)
                .total_cmp(&one.rate.per_minute(now))
        });
        let busiest = all.into_iter().take(most);
        busiest
            .map(|named| {
                named
                    .resource
                    .busy(&named.namespace, &named.name, named.rate.per_minute(now))
            })
            .collect()
    }
}
