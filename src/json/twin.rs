//! A review holds an object and then its older version, which is nearly the same text. Children that
//! repeat their counterparts byte for byte were checked already, and have the same extents.

use std::ops::Range;

use super::extent::Extent;

/// What is left of the children of an earlier container, which the current one may repeat.
#[derive(Clone, Copy)]
pub struct Twin {
    /// Where the next child's extent starts in the text.
    at: usize,
    /// Their places among the extents.
    next: usize,
    end: usize,
}

impl Twin {
    pub const NONE: Twin = Twin {
        at: 0,
        next: 0,
        end: 0,
    };

    pub fn new(bracket: usize, extents: Range<usize>) -> Self {
        Twin {
            at: bracket,
            next: extents.start,
            end: extents.end,
        }
    }

    #[inline(always)]
    fn has_more(&self) -> bool {
        self.next < self.end
    }

    /// An array cannot repeat an object's members, nor the other way round.
    #[inline(always)]
    pub fn is_opened_by(&self, bracket: u8, text: &[u8]) -> bool {
        self.has_more() && text.get(self.at) == Some(&bracket)
    }

    /// Steps over one child, and returns the twin for what is within it.
    #[inline(always)]
    pub fn step(&mut self, extents: &[Extent]) -> Twin {
        let Some(extent) = extents.get(self.next).filter(|_| self.has_more()) else {
            return Twin::NONE;
        };
        let (value, first) = (
            self.at + extent.key().map_or(1, |key| key + 4),
            self.next + 1,
        );
        (self.at, self.next) = (self.at + extent.bytes(), first + extent.within());
        Twin {
            at: value,
            next: first,
            end: self.next,
        }
    }
}

/// The stretch of text that was last found to repeat, so that no level compares it again.
#[derive(Default)]
pub struct Repeats {
    distance: usize,
    end: usize,
}

impl Repeats {
    /// Copies the extents of the children that repeat from `at` on, and returns their length.
    pub fn copy(
        &mut self,
        text: &[u8],
        at: usize,
        twin: &mut Twin,
        extents: &mut Vec<Extent>,
    ) -> Option<usize> {
        if !twin.has_more() {
            return None;
        }
        if at >= self.end || at - twin.at != self.distance {
            *self = Repeats {
                distance: at - twin.at,
                end: at + common_prefix(text.get(at..)?, text.get(twin.at..)?),
            };
        }
        let first = *twin;
        // The byte after a child must repeat too, or a number could go on.
        while twin.has_more()
            && twin.at + self.distance + extents.get(twin.next)?.bytes() < self.end
        {
            twin.step(extents);
        }
        if twin.at == first.at {
            return None;
        }
        extents.extend_from_within(first.next..twin.next);
        Some(twin.at - first.at)
    }
}

#[inline(never)]
pub fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    let length = skip_equal::<512>(one, other, 0);
    let length = skip_equal::<32>(one, other, length);
    let length = skip_equal::<4>(one, other, length);
    skip_equal::<1>(one, other, length)
}

/// Where the first chunk from `start` on differs.
#[inline(always)]
fn skip_equal<const CHUNK: usize>(one: &[u8], other: &[u8], start: usize) -> usize {
    let (ones, _) = one.get(start..).unwrap_or_default().as_chunks::<CHUNK>();
    let (others, _) = other.get(start..).unwrap_or_default().as_chunks::<CHUNK>();
    let pairs = ones.iter().zip(others);
    start + CHUNK * pairs.take_while(|(one, other)| one == other).count()
}
