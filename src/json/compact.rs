//! The fast way through JSON as the API server writes it: with no spaces, and not very deep. It gives
//! up on anything else, wrong text included, and leaves that to the `scan` module.

use std::cell::Cell;

use super::extent::Extent;
use super::field_set;
use super::token::{key_end, literal_end, plain_length, string_end};
use super::twin::{Repeats, Twin};

/// Bounds the recursion.
const MAX_DEPTH: usize = 64;
/// That of `request.object` and `request.oldObject`.
const TWIN_DEPTH: usize = 2;
const MAX_RESERVED: usize = 4096;

thread_local! {
    static SPARE_EXTENTS: Cell<Vec<Extent>> = const { Cell::new(Vec::new()) };
}

/// Keeps the memory for this thread's next index, which spares a review its largest allocation.
pub fn recycle(mut extents: Vec<Extent>) {
    if extents.capacity() <= MAX_RESERVED {
        extents.clear();
        SPARE_EXTENTS.set(extents);
    }
}

pub fn index(text: &[u8]) -> Option<Vec<Extent>> {
    let mut extents = SPARE_EXTENTS.take();
    extents.reserve_exact((text.len() / 12).min(MAX_RESERVED));
    let mut scanner = Scanner {
        text,
        extents,
        previous: Twin::NONE,
        repeats: Repeats::default(),
    };
    let rest = scanner.container(text, Twin::NONE, 0)?;
    matches!(rest, [] | [b'\n']).then_some(scanner.extents)
}

/// Each method takes the rest of the text, and returns what is left of it.
struct Scanner<'a> {
    text: &'a [u8],
    extents: Vec<Extent>,
    /// The container that closed last at [`TWIN_DEPTH`].
    previous: Twin,
    repeats: Repeats,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn container(&mut self, rest: &'a [u8], twin: Twin, depth: usize) -> Option<&'a [u8]> {
        let bracket = *rest.first().filter(|_| depth < MAX_DEPTH)?;
        match (bracket, twin.is_opened_by(bracket, self.text)) {
            (b'{', false) => self.children::<true, false>(rest, &mut { Twin::NONE }, depth),
            (b'[', false) => self.children::<false, false>(rest, &mut { Twin::NONE }, depth),
            (b'{', true) => self.children::<true, true>(rest, &mut { twin }, depth),
            (b'[', true) => self.children::<false, true>(rest, &mut { twin }, depth),
            _ => None,
        }
    }

    fn children<const IS_OBJECT: bool, const HAS_TWIN: bool>(
        &mut self,
        mut rest: &'a [u8],
        twin: &mut Twin,
        depth: usize,
    ) -> Option<&'a [u8]> {
        // How much was left where the next extent starts.
        let mut from = rest.len();
        // Each turn starts on the bracket or comma before a child.
        loop {
            if HAS_TWIN
                && rest.len() == from
                && let Some(bytes) =
                    self.repeats
                        .copy(self.text, self.text.len() - from, twin, &mut self.extents)
            {
                rest = rest.get(bytes..)?;
                from = rest.len();
            } else {
                let (key, value) = if IS_OBJECT {
                    after_key(rest)?
                } else {
                    (Extent::UNMEASURED, rest.get(1..)?)
                };
                let is_container = matches!(value, [b'{' | b'[', ..]);
                let inner = if HAS_TWIN && (IS_OBJECT || is_container) {
                    twin.step(&self.extents)
                } else {
                    Twin::NONE
                };
                if let Some(after) = after_leaf(value) {
                    rest = after;
                    if IS_OBJECT || is_container {
                        self.extents.push(Extent::new(from - rest.len(), key, 0));
                        from = rest.len();
                    }
                } else {
                    let place = self.extents.len();
                    self.extents.push(Extent::new(0, 0, 0));
                    rest = match depth + 1 {
                        TWIN_DEPTH => self.candidate(value)?,
                        depth => self.container(value, inner, depth)?,
                    };
                    *self.extents.get_mut(place)? =
                        Extent::new(from - rest.len(), key, self.extents.len() - place - 1);
                    from = rest.len();
                }
            }
            match rest.split_first()? {
                (b',', _) => {}
                (b'}', after) if IS_OBJECT => return Some(after),
                (b']', after) if !IS_OBJECT => return Some(after),
                _ => return None,
            }
        }
    }

    /// A container that may repeat the one before it, and be repeated by the next.
    #[cold]
    fn candidate(&mut self, rest: &'a [u8]) -> Option<&'a [u8]> {
        let first = self.extents.len();
        let after = self.container(rest, self.previous, TWIN_DEPTH)?;
        self.previous = Twin::new(self.text.len() - rest.len(), first..self.extents.len());
        Some(after)
    }
}

/// The key's length, and the text from its value on.
#[inline(always)]
fn after_key(member: &[u8]) -> Option<(usize, &[u8])> {
    let [_, b'"', key @ ..] = member else {
        return None;
    };
    let length = plain_length(key);
    match key.get(length..)? {
        [b'"', b':', value @ ..] => Some((length, value)),
        _ => Some((Extent::UNMEASURED, member.get(key_end(member, 1).ok()?..)?)),
    }
}

/// The text after a value that has no extents within it.
#[inline(always)]
fn after_leaf(value: &[u8]) -> Option<&[u8]> {
    match value {
        [b'"', string @ ..] => match string.get(plain_length(string)..)? {
            [b'"', after @ ..] => Some(after),
            _ => value.get(string_end(value, 0).ok()?..),
        },
        [b'{', b'}', after @ ..] | [b'[', b']', after @ ..] => Some(after),
        _ if field_set::is_likely(value) => value.get(field_set::length(value)?..),
        [b'{' | b'[', ..] => None,
        _ => value.get(literal_end(value, 0).ok()?..),
    }
}
