//! Finds where a string, a number or a literal ends.

use wide::u8x16;

/// Go's decoder, and so the API server, stops at 10,000 levels. A review wraps its objects in a
/// few more.
pub const MAX_DEPTH: usize = 10_100;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected {what} at byte {offset}")]
    Expected { what: &'static str, offset: usize },
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("longer than the limit of 4 GiB or 67 million fields")]
    TooLong,
}

#[cold]
pub fn expected<T>(what: &'static str, offset: usize) -> Result<T, SyntaxError> {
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

/// Steps over a key, its colon and any space before either.
pub fn key_end(text: &[u8], at: usize) -> Result<usize, SyntaxError> {
    let at = skip_space(text, at);
    if text.get(at) != Some(&b'"') {
        return expected("a key", at);
    }
    let colon = skip_space(text, string_end(text, at)?);
    if text.get(colon) == Some(&b':') {
        Ok(colon + 1)
    } else {
        expected("a colon", colon)
    }
}

/// The offset just past the string that opens at `quote`.
pub fn string_end(text: &[u8], quote: usize) -> Result<usize, SyntaxError> {
    let mut at = quote + 1;
    loop {
        at += plain_length(text.get(at..).unwrap_or_default());
        match text.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') => at = escape_end(text, at)?,
            _ => return expected("a closing quote", at),
        }
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub fn plain_length(text: &[u8]) -> usize {
    let mut rest = text;
    while let Some((chunk, after)) = rest.split_first_chunk() {
        if let Some(offset) = first_special(chunk) {
            return text.len() - rest.len() + offset;
        }
        rest = after;
    }
    text.len() - rest.len() + short_plain_length(rest)
}

#[cold]
fn short_plain_length(text: &[u8]) -> usize {
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..0x20);
    text.iter().take_while(is_plain).count()
}

#[inline(always)]
fn first_special(chunk: &[u8; 16]) -> Option<usize> {
    let chunk = u8x16::from_array(*chunk);
    // Flipping bit 1 moves the quote to 0x20, next to the control characters.
    let flipped = chunk ^ u8x16::splat(2);
    let found = (flipped.min(u8x16::splat(0x20)).simd_eq(flipped)
        | chunk.simd_eq(u8x16::splat(b'\\')))
    .to_bitmask();
    (found != 0).then(|| found.trailing_zeros() as usize)
}

#[inline(always)]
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
    at = if text.get(at) == Some(&b'0') {
        at + 1
    } else {
        digits(at, "a value")?
    };
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1, "a digit")?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        let sign = usize::from(matches!(text.get(at + 1), Some(b'+' | b'-')));
        at = digits(at + 1 + sign, "a digit")?;
    }
    Ok(at)
}
