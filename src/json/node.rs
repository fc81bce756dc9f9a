//! Reading values out of checked JSON text.

use std::borrow::Cow;

use super::compact;
use super::extent::Extent;
use super::field_set;
use super::path::Step;
use super::scan;
use super::token;
use super::token::SyntaxError;
use super::twin::common_prefix;

/// JSON text that is known to be well formed.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) extents: Vec<Extent>,
}

impl<'a> Document<'a> {
    pub fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, SyntaxError> {
        let text = text.into();
        let extents = scan::index(text.as_bytes())?;
        Ok(Self { text, extents })
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            raw: self.text.trim_ascii(),
            extents: &self.extents,
        }
    }

    /// Drops it, and makes the next [`Self::parse`] cheaper.
    pub fn recycle(self) {
        compact::recycle(self.extents);
    }

    /// Gives back the room that it was made with and does not need.
    pub fn shrink_to_fit(&mut self) {
        self.extents.shrink_to_fit();
        if let Cow::Owned(text) = &mut self.text {
            text.shrink_to_fit();
        }
    }

    /// Of its text and its index.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.extents.as_slice())
    }

    /// Where one of this document's nodes starts in its text.
    pub fn offset_of(&self, node: Node) -> usize {
        node.raw
            .as_ptr()
            .addr()
            .saturating_sub(self.text.as_ptr().addr())
    }
}

/// One value. A missing value is a node too, so lookups chain, and a value of an unexpected type
/// reads as empty. The API server never repeats a key; if one is repeated, [`Node::get`] finds the
/// first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    raw: &'a str,
    /// Those within it.
    pub(super) extents: &'a [Extent],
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

    /// Whether it is a map or a list with nothing in it.
    pub fn is_empty(self) -> bool {
        let rest = self.raw.strip_prefix(['{', '[']);
        rest.is_some_and(|rest| rest.trim_ascii_start().len() == 1)
    }

    pub fn is_string(self) -> bool {
        self.raw.starts_with('"')
    }

    pub fn is_number(self) -> bool {
        self.raw
            .starts_with(|first: char| first == '-' || first.is_ascii_digit())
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
        Entries(self.members())
    }

    pub fn items(self) -> impl Iterator<Item = Node<'a>> {
        Items {
            array: if self.is_array() {
                self
            } else {
                Node::default()
            },
            at: 0,
            from: 0,
        }
    }

    pub fn get(self, key: &str) -> Node<'a> {
        self.members()
            .find(|member| member.has_key(key))
            .map(Member::value)
            .unwrap_or_default()
    }

    /// Looks up several keys in one pass.
    #[inline]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Node<'a>; N] {
        let mut found = [Node::default(); N];
        self.pick_into(&keys, &mut found);
        found
    }

    #[inline(never)]
    fn pick_into(self, keys: &[&str], found: &mut [Node<'a>]) {
        for member in self.members() {
            let place = keys.iter().position(|key| member.has_key(key));
            if let Some(slot) = place.and_then(|place| found.get_mut(place)) {
                *slot = member.value();
            }
        }
    }

    pub fn child(self, step: &Step) -> Node<'a> {
        match step {
            Step::Key(key) => Some(self.get(key)),
            Step::Index(index) => self.items().nth(*index),
            Step::Named { name } => self.items().find(|item| item.get("name").text() == *name),
            Step::Keyed(keyed) => keyed.split_once('=').and_then(|(key, value)| {
                self.items()
                    .find(|item| item.get(key).scalar_text() == value)
            }),
        }
        .unwrap_or_default()
    }

    /// A string without its quotes, or a number as it is written.
    pub fn scalar_text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.raw()))
    }

    pub fn at(self, steps: &[Step]) -> Node<'a> {
        steps.iter().fold(self, Node::child)
    }

    #[inline]
    pub(super) fn members(self) -> Members<'a> {
        let object = if self.is_object() {
            self
        } else {
            Node::default()
        };
        Members {
            object: object.raw,
            at: 0,
            extents: object.extents,
        }
    }
}

struct Entries<'a>(Members<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    /// Inlined, a caller that passes over an entry does not pay for its value.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let member = self.0.next()?;
        Some((member.key(), member.value()))
    }
}

#[derive(Clone)]
pub(super) struct Members<'a> {
    object: &'a str,
    at: usize,
    extents: &'a [Extent],
}

impl Members<'_> {
    /// Steps both over the members that they start with, as far as their texts are the same.
    #[inline(never)]
    pub fn skip_shared(&mut self, other: &mut Self) {
        if self.extents.is_empty() || other.extents.is_empty() {
            return;
        }
        let end = self.at + common_prefix(self.unread(), other.unread());
        // The byte after a member must be the same too, or a number could go on.
        while let Some(own) = self.extents.first()
            && let Some(others) = other.extents.first()
            && self.at + own.bytes() < end
        {
            self.step_over(*own);
            other.step_over(*others);
        }
    }

    fn unread(&self) -> &[u8] {
        self.object.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline(always)]
    fn step_over(&mut self, extent: Extent) {
        self.at += extent.bytes();
        self.extents = self.extents.get(1 + extent.within()..).unwrap_or_default();
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Member<'a>> {
        let (extent, rest) = match self.extents.split_first() {
            Some((extent, rest)) => (*extent, rest),
            None => match self.unread() {
                member @ [b'{' | b',', b'"', ..] => (extent_in_field_set(member)?, self.extents),
                _ => return None,
            },
        };
        let member = Member {
            object: self.object,
            at: self.at,
            extent,
            within: rest.get(..extent.within())?,
        };
        self.step_over(extent);
        Some(member)
    }
}

/// The scan has stepped over the set, so its members are measured when they are read.
#[cold]
fn extent_in_field_set(member: &[u8]) -> Option<Extent> {
    let value = token::key_end(member, 1).ok()?;
    let length = field_set::length(member.get(value..)?)?;
    Some(Extent::new(value + length, Extent::UNMEASURED, 0))
}

/// A key and its value, whose text is not looked at until it is asked for.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    object: &'a str,
    at: usize,
    pub extent: Extent,
    pub within: &'a [Extent],
}

impl<'a> Member<'a> {
    /// From the bracket or comma before it.
    #[inline(always)]
    pub fn raw(self) -> &'a str {
        self.part(0, self.extent.bytes())
    }

    #[inline(always)]
    pub fn has_key(self, key: &str) -> bool {
        match self.extent.key() {
            Some(length) if length != key.len() => false,
            Some(_) => {
                let own = self
                    .object
                    .as_bytes()
                    .get(self.at + 2..self.at + 2 + key.len());
                own.is_some_and(|own| are_equal(own, key.as_bytes()))
            }
            None => self.has_escaped_key(key),
        }
    }

    #[cold]
    fn has_escaped_key(self, key: &str) -> bool {
        self.key() == key
    }

    #[inline(always)]
    pub fn key(self) -> Cow<'a, str> {
        match self.extent.key() {
            Some(length) => self.part(2, length + 2).into(),
            None => unquote(split_member(self.raw()).0),
        }
    }

    #[inline(always)]
    pub fn value(self) -> Node<'a> {
        let raw = match self.extent.key() {
            Some(length) => self.part(length + 4, self.extent.bytes()),
            None => split_member(self.raw()).1,
        };
        Node {
            raw,
            extents: self.within,
        }
    }

    #[inline(always)]
    fn part(self, start: usize, end: usize) -> &'a str {
        self.object
            .get(self.at + start..self.at + end)
            .unwrap_or_default()
    }
}

/// For two keys of one length. Most are so short that a call of `memcmp` costs more than comparing them.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    match other.len() {
        4..=8 => have_same_ends::<4>(one, other),
        9..=16 => have_same_ends::<8>(one, other),
        _ => one == other,
    }
}

#[inline(always)]
fn have_same_ends<const BYTES: usize>(one: &[u8], other: &[u8]) -> bool {
    one.first_chunk::<BYTES>() == other.first_chunk()
        && one.last_chunk::<BYTES>() == other.last_chunk()
}

/// The quoted key and the value.
#[cold]
fn split_member(member: &str) -> (&str, &str) {
    fn after_mark(text: &str) -> &str {
        text.trim_ascii_start()
            .get(1..)
            .unwrap_or_default()
            .trim_ascii_start()
    }
    let rest = after_mark(member);
    let (key, rest) = rest
        .split_at_checked(token::string_end(rest.as_bytes(), 0).unwrap_or(0))
        .unwrap_or_default();
    (key, after_mark(rest))
}

struct Items<'a> {
    /// With only the extents that are still to come.
    array: Node<'a>,
    at: usize,
    /// Where the next extent starts.
    from: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline(never)]
    fn next(&mut self) -> Option<Node<'a>> {
        let bytes = self.array.raw.as_bytes();
        let start = token::skip_space(bytes, token::skip_space(bytes, self.at) + 1);
        let mut extents: &[Extent] = &[];
        self.at = match bytes.get(start)? {
            b']' => return None,
            b'"' => token::string_end(bytes, start).ok()?,
            b'{' | b'[' => {
                let (extent, rest) = self.array.extents.split_first()?;
                (extents, self.array.extents) = rest.split_at_checked(extent.within())?;
                self.from += extent.bytes();
                self.from
            }
            _ => token::literal_end(bytes, start).ok()?,
        };
        Some(Node {
            raw: self.array.raw.get(start..self.at)?,
            extents,
        })
    }
}

#[inline(never)]
fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = quoted
        .get(1..quoted.len().saturating_sub(1))
        .unwrap_or_default();
    if !inner.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(inner);
    }
    // Only a lone surrogate fails to decode. It stays as it was written.
    serde_json::from_str(quoted).map_or(Cow::Borrowed(inner), Cow::Owned)
}
