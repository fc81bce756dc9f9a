//! A map with a fixed capacity, for whatever is remembered about passing writes.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// Keys are fingerprints. When it is full, the half of lower priority goes at once, so that an insertion
/// is cheap on average.
#[derive(Debug)]
pub struct BoundedMap<V, const CAPACITY: usize> {
    /// Dense, so that it takes memory only for what it holds, and can be ranked in place.
    entries: IndexMap<u64, V, RandomState>,
}

impl<V, const CAPACITY: usize> Default for BoundedMap<V, CAPACITY> {
    fn default() -> Self {
        BoundedMap {
            entries: IndexMap::default(),
        }
    }
}

impl<V, const CAPACITY: usize> BoundedMap<V, CAPACITY> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.entries.get(&key)
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.entries.get_mut(&key)
    }

    /// The entry for `key`. If room must be made, those of the lowest `priority` go.
    pub fn entry<P: Ord>(
        &mut self,
        key: u64,
        priority: impl Fn(&V) -> P,
        new: impl FnOnce() -> V,
    ) -> &mut V {
        self.make_room_for(key, priority);
        self.entries.entry(key).or_insert_with(new)
    }

    pub fn entry_or_default<P: Ord>(&mut self, key: u64, priority: impl Fn(&V) -> P) -> &mut V
    where
        V: Default,
    {
        self.entry(key, priority, V::default)
    }

    pub fn insert<P: Ord>(&mut self, key: u64, priority: impl Fn(&V) -> P, value: V) {
        self.make_room_for(key, priority);
        self.entries.insert(key, value);
    }

    fn make_room_for<P: Ord>(&mut self, key: u64, priority: impl Fn(&V) -> P) {
        if self.entries.len() >= CAPACITY && !self.entries.contains_key(&key) {
            self.entries
                .sort_by_cached_key(|_, value| Reverse(priority(value)));
            // Keeping less than half rebuilds the index. Tombstones in it would make it grow.
            self.entries.truncate(CAPACITY.saturating_sub(1) / 2);
        }
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.entries.swap_remove(&key)
    }

    pub fn retain(&mut self, mut stays: impl FnMut(&V) -> bool) {
        self.entries.retain(|_, value| stays(value));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_its_capacity_and_keeps_the_highest_priority() {
        let mut table = BoundedMap::<u64, 100>::default();
        table.insert(0, |value| *value, u64::MAX);
        for key in 1..10_000 {
            table.entry(key, |value| *value, || key);
            assert!(table.values().count() <= 100);
        }
        assert!(table.get(0).is_some() && table.get(9_999).is_some() && table.get(1).is_none());
    }
}
