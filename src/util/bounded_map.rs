//! A map with a fixed capacity, for whatever is remembered about passing writes.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// Keys are fingerprints. When it is full, the less valuable half goes at once, so that an insertion
/// is cheap on average.
#[derive(Debug)]
pub struct BoundedMap<V> {
    /// Dense, so that it takes memory only for what it holds, and can be ranked in place.
    entries: IndexMap<u64, V, RandomState>,
    capacity: usize,
}

impl<V> BoundedMap<V> {
    pub fn new(capacity: usize) -> Self {
        BoundedMap {
            entries: IndexMap::default(),
            capacity,
        }
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.entries.get(&key)
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.entries.get_mut(&key)
    }

    /// The entry for `key`. If room must be made, entries of the lowest `worth` go.
    pub fn entry<W: Ord>(
        &mut self,
        key: u64,
        worth: impl Fn(&V) -> W,
        new: impl FnOnce() -> V,
    ) -> &mut V {
        if self.entries.len() >= self.capacity && !self.entries.contains_key(&key) {
            self.entries
                .sort_by_cached_key(|_, value| Reverse(worth(value)));
            // Keeping less than half rebuilds the index. Tombstones in it would make it grow.
            self.entries.truncate(self.capacity.saturating_sub(1) / 2);
        }
        self.entries.entry(key).or_insert_with(new)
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
    fn stays_within_its_capacity_and_keeps_what_is_worth_most() {
        let mut table = BoundedMap::new(100);
        table.entry(0, |worth| *worth, || u64::MAX);
        for key in 1..10_000 {
            table.entry(key, |worth| *worth, || key);
            assert!(table.values().count() <= 100);
        }
        assert!(table.get(0).is_some() && table.get(9_999).is_some() && table.get(1).is_none());
    }
}
