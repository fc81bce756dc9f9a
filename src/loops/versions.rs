//! The last version of each object that was written lately, to compare its next one with.
//!
//! They fit in a number of bytes. Where that is too little, those that stay are a sample.

use foldhash::HashMap;

use crate::json::Document;
use crate::util::{Span, Time};

/// Its place in the map, roughly.
const OVERHEAD_BYTES: usize = 200;
/// An object that has been written once is taken for one that is written this seldom.
const UNKNOWN_GAP: Span = Span::secs(60);

pub struct Version {
    pub document: Document<'static>,
    /// Whatever the owner groups its objects by.
    pub group: u64,
    written: Time,
    gap: Span,
    /// The object is in a loop, or suspected of one.
    pub is_wanted: bool,
}

impl Version {
    fn bytes(&self) -> usize {
        self.document.bytes() + OVERHEAD_BYTES
    }
}

pub struct LastVersions {
    by_key: HashMap<u64, Version>,
    bytes: usize,
    max_bytes: usize,
    pub dropped_for_room: usize,
}

impl LastVersions {
    pub fn new(max_bytes: usize) -> Self {
        LastVersions {
            by_key: HashMap::default(),
            bytes: 0,
            dropped_for_room: 0,
            max_bytes,
        }
    }

    pub fn get(&self, key: u64) -> Option<&Document<'static>> {
        Some(&self.by_key.get(&key)?.document)
    }

    pub fn take(&mut self, key: u64) -> Option<Version> {
        let version = self.by_key.remove(&key)?;
        self.bytes -= version.bytes();
        Some(version)
    }

    pub fn put(&mut self, key: u64, mut document: Document<'static>, now: Time) -> &mut Version {
        document.shrink_to_fit();
        let version = Version {
            document,
            group: 0,
            written: now,
            gap: self
                .take(key)
                .map_or(UNKNOWN_GAP, |former| now - former.written),
            is_wanted: false,
        };
        if self.bytes + version.bytes() > self.max_bytes {
            self.drop_half(now);
        }
        self.bytes += version.bytes();
        self.by_key.entry(key).or_insert(version)
    }

    pub fn forget_group(&mut self, group: u64) {
        self.retain(|version| version.group != group);
    }

    pub fn forget_written_before(&mut self, time: Time) {
        self.retain(|version| version.written >= time);
    }

    fn retain(&mut self, stays: impl Fn(&Version) -> bool) {
        self.by_key.retain(|_, version| stays(version));
        self.bytes = self.by_key.values().map(Version::bytes).sum();
    }

    /// Those that are written most often stay. Between equals the key decides, so that the same ones
    /// stay each time. Dropping the oldest would keep none of a loop that goes round its objects.
    fn drop_half(&mut self, now: Time) {
        let mut ranked: Vec<_> = (self.by_key.iter())
            .map(|(key, version)| {
                let seconds = version.gap.max(now - version.written).as_secs_f64();
                let slowness = (seconds as u32 + 1).ilog2();
                (!version.is_wanted, slowness, *key)
            })
            .collect();
        ranked.sort_unstable();
        while self.bytes > self.max_bytes / 2
            && let Some((.., key)) = ranked.pop()
        {
            self.take(key);
            self.dropped_for_room += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;
    use crate::util::digest;

    #[test]
    fn keeps_a_sample_of_a_loop_that_goes_round_more_objects_than_fit() {
        let mut versions = LastVersions::new(100 * (OVERHEAD_BYTES + 2));
        let mut found = 0;
        for write in 0..4_000 {
            let key = digest(write % 1_000);
            found += usize::from(write >= 3_000 && versions.get(key).is_some());
            versions.put(
                key,
                Document::parse("{}").unwrap(),
                START + Span::millis(10 * write),
            );
            assert!(versions.by_key.len() <= 100);
        }
        assert!(found >= 25, "{found}");
    }
}
