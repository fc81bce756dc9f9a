//! Reading values out of checked JSON text.

use std::borrow::Cow;

use super::scan::{self, Extent, SyntaxError};
use super::{Diff, Step};

/// JSON text that is known to be well formed.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    text: Cow<'a, str>,
    extents: Vec<Extent>,
}

impl<'a> Document<'a> {
    pub fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, SyntaxError> {
        let text = text.into();
        let extents = scan::index(text.as_bytes())?;
        Ok(Self { text, extents })
    }

    pub fn root(&self) -> Node<'_> {
        Node { raw: self.text.trim_ascii(), extents: &self.extents }
    }

    /// Where one of this document's nodes starts in its text.
    pub fn offset_of(&self, node: Node) -> usize {
        node.raw.as_ptr().addr().saturating_sub(self.text.as_ptr().addr())
    }
}

/// One value. A missing value is a node too, so lookups chain, and a value of an unexpected type
/// reads as empty. The API server never repeats a key; if one is repeated, [`Node::get`] finds the
/// first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    raw: &'a str,
    extents: &'a [Extent],
}

impl<'a> Node<'a> {
    /// The value's own text, or `""` if it is missing.
    pub fn raw(self) -> &'a str {
        self.raw
    }

    /// Kubernetes treats `null` as missing, and so does this.
    pub fn exists(self) -> bool {
        !self.raw.is_empty() && self.raw != "null"
    }

    pub fn is_object(self) -> bool {
        self.raw.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.raw.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.raw.starts_with('"')
    }

    pub fn is_number(self) -> bool {
        self.raw.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    pub fn is_true(self) -> bool {
        self.raw == "true"
    }

    pub fn as_i64(self) -> Option<i64> {
        self.raw.parse().ok()
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| unquote(self.raw))
    }

    /// The string, or `""` for any other value.
    pub fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, Node<'a>)> {
        let mut cursor = self.cursor(self.is_object());
        std::iter::from_fn(move || Some((cursor.key()?, cursor.next()?)))
    }

    pub fn items(self) -> impl Iterator<Item = Node<'a>> {
        self.cursor(self.is_array())
    }

    pub fn get(self, key: &str) -> Node<'a> {
        self.entries().find(|(name, _)| name == key).map(|(_, value)| value).unwrap_or_default()
    }

    /// Looks up several keys in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Node<'a>; N] {
        let mut found = [Node::default(); N];
        for (name, value) in self.entries() {
            if let Some((_, slot)) = keys.iter().zip(&mut found).find(|(key, _)| **key == name) {
                *slot = value;
            }
        }
        found
    }

    pub fn child(self, step: &Step) -> Node<'a> {
        match step {
            Step::Key(key) => Some(self.get(key)),
            Step::Index(index) => self.items().nth(*index),
            Step::Named { name } => self.items().find(|item| item.get("name").text() == *name),
        }
        .unwrap_or_default()
    }

    pub fn at(self, steps: &[Step]) -> Node<'a> {
        steps.iter().fold(self, Node::child)
    }

    /// Equality that ignores key order, and takes an empty map or list for a missing one.
    pub fn same(self, other: Node) -> bool {
        self.raw == other.raw || !Diff::any(self, other)
    }

    fn cursor(self, enter: bool) -> Cursor<'a> {
        Cursor {
            rest: if enter { self.raw.get(1..).unwrap_or_default() } else { "" },
            extents: self.extents.get(1..).unwrap_or_default(),
        }
    }
}

/// Yields the keys and values of one container, stepping over nested ones by their extents.
struct Cursor<'a> {
    rest: &'a str,
    extents: &'a [Extent],
}

impl<'a> Cursor<'a> {
    /// Nearly every key has no escape, and is then read in one pass.
    #[inline(always)]
    fn key(&mut self) -> Option<Cow<'a, str>> {
        let bytes = self.rest.as_bytes();
        let quote = usize::from(bytes.first() == Some(&b','));
        if bytes.get(quote) == Some(&b'"') {
            let end = scan::next_special(bytes, quote + 1);
            if bytes.get(end) == Some(&b'"') {
                let key = self.rest.get(quote + 1..end)?;
                self.rest = self.rest.get(end + 1..)?;
                return Some(Cow::Borrowed(key));
            }
        }
        self.next().map(|key| unquote(key.raw))
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let bytes = self.rest.as_bytes();
        let mut start = scan::skip_space(bytes, 0);
        if matches!(bytes.get(start)?, b',' | b':') {
            start = scan::skip_space(bytes, start + 1);
        }
        let (end, containers) = match bytes.get(start)? {
            b'}' | b']' => return None,
            b'"' => (scan::string_end(bytes, start).ok()?, 0),
            b'{' | b'[' => {
                let extent = self.extents.first()?;
                (start + extent.bytes as usize, extent.containers as usize)
            }
            _ => (scan::literal_end(bytes, start).ok()?, 0),
        };
        let (extents, later) = self.extents.split_at_checked(containers)?;
        let raw = self.rest.get(start..end)?;
        (self.rest, self.extents) = (self.rest.get(end..)?, later);
        Some(Node { raw, extents })
    }
}

#[inline]
fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    if !inner.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(inner);
    }
    // Only a lone surrogate fails to decode. It stays as it was written.
    serde_json::from_str(quoted).map_or(Cow::Borrowed(inner), Cow::Owned)
}
