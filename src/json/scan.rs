//! Checks JSON text in one pass and records how far each object and array reaches.

use std::ops::Range;

/// Go's decoder, and so the API server, stops at 10,000 levels. A review wraps its objects in a
/// few more.
pub const MAX_DEPTH: usize = 10_100;

/// The size of one object or array. Both figures are relative, so a subtree's extents stand alone.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub bytes: u32,
    /// How many containers it spans, itself included.
    pub containers: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected {what} at byte {offset}")]
    Expected { what: &'static str, offset: usize },
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("longer than the limit of 4 GiB")]
    TooLong,
}

struct Open {
    start: usize,
    extent: usize,
    is_object: bool,
    /// The earlier containers that its children may repeat, in order.
    twins: Range<usize>,
}

/// A review holds an object and then its older version, which is nearly the same text. A container
/// that repeats its counterpart byte for byte was checked already, and has the same extents.
struct Twins {
    /// Where each of the first containers starts.
    starts: Vec<u32>,
    /// The container that closed last at [`Twins::DEPTH`].
    previous: Range<usize>,
}

impl Twins {
    /// That of `request.object` and `request.oldObject`.
    const DEPTH: usize = 2;
    /// Each level may compare the same bytes again, so only this many do.
    const MAX_DEPTH: usize = 12;
    const MAX_STARTS: usize = 4096;

    /// The extents of the counterpart of the container that opens next.
    #[inline(always)]
    fn next(&self, open: &mut [Open], extents: &[Extent]) -> Range<usize> {
        let depth = open.len();
        match open.last_mut() {
            Some(_) if depth == Twins::DEPTH => self.previous.clone(),
            Some(Open { twins, .. }) if twins.start < twins.end && depth <= Twins::MAX_DEPTH => {
                let first = twins.start;
                twins.start += extents.get(first).map_or(1, |extent| extent.containers as usize);
                first..twins.start
            }
            _ => 0..0,
        }
    }

    /// Its length, if the text at `at` repeats the container `twin`.
    #[inline(always)]
    fn repeated(&self, twin: &Range<usize>, extents: &[Extent], text: &[u8], at: usize) -> Option<usize> {
        let length = extents.get(twin.clone())?.first()?.bytes as usize;
        let start = *self.starts.get(twin.start)? as usize;
        (text.get(at..at + length)? == text.get(start..start + length)?).then_some(length)
    }
}

/// Returns the extent of every container, in the order in which they open. It does not recurse, so
/// no input can overflow the stack.
pub fn index(text: &[u8]) -> Result<Vec<Extent>, SyntaxError> {
    if u32::try_from(text.len()).is_err() {
        return Err(SyntaxError::TooLong);
    }
    let mut extents = Vec::with_capacity((text.len() / 24).min(4096));
    let mut open: Vec<Open> = Vec::with_capacity(24);
    let mut twins = Twins { starts: Vec::with_capacity(extents.capacity()), previous: 0..0 };
    let mut at = 0;
    'value: loop {
        at = skip_space(text, at);
        match text.get(at) {
            Some(b'"') => at = string_end(text, at)?,
            Some(&bracket @ (b'{' | b'[')) => 'container: {
                let twin = twins.next(&mut open, &extents);
                if let Some(length) = twins.repeated(&twin, &extents, text, at) {
                    extents.extend_from_within(twin);
                    at += length;
                    break 'container;
                }
                if extents.len() < Twins::MAX_STARTS {
                    // Copies have no start of their own, and so match nothing.
                    twins.starts.resize(extents.len(), u32::MAX);
                    twins.starts.push(at as u32);
                }
                if open.len() == MAX_DEPTH {
                    return Err(SyntaxError::TooDeep);
                }
                let (start, is_object) = (at, bracket == b'{');
                at = skip_space(text, at + 1);
                let extent = extents.len();
                extents.push(Extent { bytes: (at + 1 - start) as u32, containers: 1 });
                if text.get(at) == Some(if is_object { &b'}' } else { &b']' }) {
                    at += 1;
                } else {
                    open.push(Open { start, extent, is_object, twins: twin.start + 1..twin.end });
                    if is_object {
                        at = member_value(text, at)?;
                    }
                    continue 'value;
                }
            }
            _ => at = literal_end(text, at)?,
        }
        // A value has ended: close containers until one of them has a further member.
        loop {
            at = skip_space(text, at);
            let Some(parent) = open.last() else {
                return if at == text.len() { Ok(extents) } else { expected("the end", at) };
            };
            match (text.get(at), parent.is_object) {
                (Some(b','), true) => at = member_value(text, skip_space(text, at + 1))?,
                (Some(b','), false) => at += 1,
                (Some(b'}'), true) | (Some(b']'), false) => {
                    at += 1;
                    let containers = (extents.len() - parent.extent) as u32;
                    if let Some(extent) = extents.get_mut(parent.extent) {
                        *extent = Extent { bytes: (at - parent.start) as u32, containers };
                    }
                    if open.len() == Twins::DEPTH + 1 {
                        twins.previous = parent.extent..extents.len();
                    }
                    open.pop();
                    continue;
                }
                _ => return expected("a comma or a closing bracket", at),
            }
            break;
        }
    }
}

#[cold]
fn expected<T>(what: &'static str, offset: usize) -> Result<T, SyntaxError> {
    Err(SyntaxError::Expected { what, offset })
}

#[inline(always)]
pub fn skip_space(text: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = text.get(at)
        && byte <= b' '
        && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
    {
        at += 1;
    }
    at
}

/// Steps over a key and its colon.
#[inline(always)]
fn member_value(text: &[u8], at: usize) -> Result<usize, SyntaxError> {
    if text.get(at) != Some(&b'"') {
        return expected("a key", at);
    }
    let colon = skip_space(text, string_end(text, at)?);
    if text.get(colon) == Some(&b':') { Ok(colon + 1) } else { expected("a colon", colon) }
}

/// The offset just past the string that opens at `quote`.
#[inline(always)]
pub fn string_end(text: &[u8], quote: usize) -> Result<usize, SyntaxError> {
    let mut at = quote + 1;
    loop {
        at = next_special(text, at);
        match text.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') => at = escape_end(text, at)?,
            _ => return expected("a closing quote", at),
        }
    }
}

/// Finds the next quote, backslash or control character, eight bytes at a time.
#[inline(always)]
pub fn next_special(text: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Flipping bit 1 moves the quote to 0x20, next to the control characters.
        let found = (below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * 0x5c), 1)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while text.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
        at += 1;
    }
    at
}

fn escape_end(text: &[u8], at: usize) -> Result<usize, SyntaxError> {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    match text.get(at + 1) {
        Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => Ok(at + 2),
        Some(b'u') if text.get(at + 2..at + 6).is_some_and(is_hex) => Ok(at + 6),
        _ => expected("an escape sequence", at),
    }
}

/// The offset just past the number, `true`, `false` or `null` at `start`.
pub fn literal_end(text: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let rest = text.get(start..).unwrap_or_default();
    if rest.starts_with(b"true") || rest.starts_with(b"null") {
        return Ok(start + 4);
    }
    if rest.starts_with(b"false") {
        return Ok(start + 5);
    }
    let digits = |from: usize, what| {
        let rest = text.get(from..).unwrap_or_default();
        match rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => expected(what, from),
            count => Ok(from + count),
        }
    };
    let mut at = start + usize::from(rest.first() == Some(&b'-'));
    at = if text.get(at) == Some(&b'0') { at + 1 } else { digits(at, "a value")? };
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1, "a digit")?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        let sign = usize::from(matches!(text.get(at + 1), Some(b'+' | b'-')));
        at = digits(at + 1 + sign, "a digit")?;
    }
    Ok(at)
}
