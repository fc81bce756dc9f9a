//! Steps over a set of fields in `managedFields`, such as `{".":{},"f:name":{}}`, 64 bytes at a time.
//!
//! Such sets have nearly half of an object's keys and are hardly ever read, so they get no extents. They
//! hold nothing but objects. So one is well formed if its brackets balance and each mark follows one
//! that it may follow. With a bit for each byte, a few operations check that for a whole block.

use wide::u8x16;

const BLOCK: usize = 64;
/// Far more than any set has, and far less than the limit on a whole text.
const MAX_DEPTH: u32 = 1_000;

/// Whether the text starts as a set does.
#[inline(always)]
pub fn is_likely(text: &[u8]) -> bool {
    matches!(
        text,
        [b'{', b'"', b'f' | b'k', b':', ..] | [b'{', b'"', b'.', b'"', ..]
    )
}

/// Of the set that the text starts with. `None` if it is none, or has an escape other than `\"`.
pub fn length(text: &[u8]) -> Option<usize> {
    // A set comes after a colon.
    let mut previous = Marks {
        colons: 1 << 63,
        ..Marks::default()
    };
    let mut depth = 0u32;
    for (index, bytes) in text.chunks(BLOCK).enumerate() {
        let marks = match bytes.first_chunk() {
            Some(block) => Marks::of(block, &previous),
            None => Marks::of(&padded(bytes), &previous),
        };
        let wrong = marks.wrong_bytes(&previous);
        let empty_sets = marks.opening & (marks.closing >> 1);
        let mut brackets = (marks.opening | marks.closing) & !(empty_sets | empty_sets << 1);
        if index == 0 && empty_sets & 1 == 1 {
            return Some("{}".len());
        }
        while brackets != 0 {
            let offset = brackets.trailing_zeros();
            let opens = (marks.opening >> offset & 1) as u32;
            depth = (depth + 2 * opens).checked_sub(1)?;
            if depth == 0 {
                let is_right = wrong.trailing_zeros() > offset;
                return is_right.then_some(index * BLOCK + offset as usize + 1);
            }
            brackets &= brackets - 1;
        }
        if wrong != 0 || depth > MAX_DEPTH {
            return None;
        }
        previous = marks;
    }
    None
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; BLOCK] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(b' '))
}

/// What a block's bytes are. The first byte has the lowest bit.
#[derive(Default)]
struct Marks {
    /// From a key's first quote up to its last, but without that.
    in_keys: u64,
    key_starts: u64,
    key_ends: u64,
    backslashes: u64,
    /// Control characters, and what a backslash escapes unless that is a quote.
    unexpected: u64,
    // These four leave out what is in a key.
    opening: u64,
    closing: u64,
    colons: u64,
    commas: u64,
}

/// The bytes that come right after those in `bits`. `previous` are those of the block before.
#[inline(always)]
fn after(bits: u64, previous: u64) -> u64 {
    bits << 1 | previous >> 63
}

#[inline(always)]
fn bytes_where(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let mut bits = 0;
    for (index, chunk) in block.as_chunks::<16>().0.iter().enumerate() {
        bits |= u64::from(test(u8x16::from_array(*chunk)).to_bitmask()) << (16 * index);
    }
    bits
}

#[inline(always)]
fn places_of(byte: u8, block: &[u8; BLOCK]) -> u64 {
    bytes_where(block, |chunk| chunk.simd_eq(u8x16::splat(byte)))
}

impl Marks {
    #[inline(always)]
    fn of(block: &[u8; BLOCK], previous: &Marks) -> Self {
        let backslashes = places_of(b'\\', block);
        let escaped = after(backslashes, previous.backslashes);
        let all_quotes = places_of(b'"', block);
        let quotes = all_quotes & !escaped;
        // A byte is in a key if the quotes up to it are odd in number.
        let mut in_keys = quotes ^ (previous.in_keys >> 63);
        for shift in [1, 2, 4, 8, 16, 32] {
            in_keys ^= in_keys << shift;
        }
        let controls = bytes_where(block, |chunk| chunk.min(u8x16::splat(0x1f)).simd_eq(chunk));
        Marks {
            in_keys,
            key_starts: quotes & in_keys,
            key_ends: quotes & !in_keys,
            backslashes,
            unexpected: controls | (escaped & !all_quotes),
            opening: places_of(b'{', block) & !in_keys,
            closing: places_of(b'}', block) & !in_keys,
            colons: places_of(b':', block) & !in_keys,
            commas: places_of(b',', block) & !in_keys,
        }
    }

    #[inline(always)]
    fn wrong_bytes(&self, previous: &Marks) -> u64 {
        let after_opening = after(self.opening, previous.opening);
        let after_closing = after(self.closing, previous.closing);
        let right = (self.in_keys & !self.key_starts)
            | self.key_ends
            | (self.key_starts & (after_opening | after(self.commas, previous.commas)))
            | (self.colons & after(self.key_ends, previous.key_ends))
            | (self.opening & after(self.colons, previous.colons))
            | (self.closing & (after_opening | after_closing))
            | (self.commas & after_closing);
        !right | self.unexpected
    }
}
