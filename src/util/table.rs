//! A map with a fixed capacity, for whatever is remembered about passing writes.

use foldhash::HashMap;

/// Keys are fingerprints. When it is full, the less valuable half goes in one pass, so that an
/// insertion costs a constant on average.
#[derive(Debug)]
pub struct Table<V> {
    entries: HashMap<u64, V>,
    capacity: usize,
}

impl<V> Table<V> {
    pub fn new(capacity: usize) -> Self {
        Table { entries: HashMap::default(), capacity }
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.entries.get(&key)
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.entries.get_mut(&key)
    }

    /// The entry for `key`. If room must be made, entries of the lowest `worth` go.
    pub fn entry<W: Ord>(&mut self, key: u64, worth: impl Fn(&V) -> W, new: impl FnOnce() -> V) -> &mut V {
        if self.entries.len() >= self.capacity && !self.entries.contains_key(&key) {
            let mut ranked: Vec<_> = self.entries.drain().collect();
            let half = ranked.len() / 2;
            ranked.select_nth_unstable_by_key(half, |(_, value)| worth(value));
            // Refilling the drained map leaves no tombstones, which would make it grow.
            self.entries.extend(ranked.into_iter().skip(half));
        }
        self.entries.entry(key).or_insert_with(new)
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
        let mut table = Table::new(100);
        table.entry(0, |worth| *worth, || u64::MAX);
        for key in 1..10_000 {
            table.entry(key, |worth| *worth, || key);
            assert!(table.values().count() <= 100);
        }
        assert!(table.get(0).is_some() && table.get(9_999).is_some() && table.get(1).is_none());
    }
}
