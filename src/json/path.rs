//! The address of one field.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::util::keyed_digest;

/// The longest name of an object, with the longest key of a label after it.
const LONGEST_IDENTIFIER: usize = 253 + 1 + 63;
/// So many letters and digits with no break are a token or a hash, and no word.
const SHORTEST_TOKEN: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
    /// The list item with this `name`, wherever it stands.
    Named {
        name: Cow<'a, str>,
    },
    /// The list item with another key, such as `type=Ready`. Only reports have such steps.
    #[serde(skip)]
    Keyed(Cow<'a, str>),
}

impl Step<'_> {
    pub fn key(&self) -> Option<&str> {
        match self {
            Step::Key(key) => Some(key),
            _ => None,
        }
    }

    pub fn is(&self, key: &str) -> bool {
        self.key() == Some(key)
    }

    pub fn borrowed(&self) -> Step<'_> {
        match self {
            Step::Key(key) => Step::Key(Cow::Borrowed(key)),
            Step::Index(index) => Step::Index(*index),
            Step::Named { name } => Step::Named {
                name: Cow::Borrowed(name),
            },
            Step::Keyed(item) => Step::Keyed(Cow::Borrowed(item)),
        }
    }

    fn to_static(&self) -> Step<'static> {
        match self {
            Step::Key(key) => Step::Key(key.to_string().into()),
            Step::Index(index) => Step::Index(*index),
            Step::Named { name } => Step::Named {
                name: name.to_string().into(),
            },
            Step::Keyed(item) => Step::Keyed(item.to_string().into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path<'a>(pub Vec<Step<'a>>);

impl Path<'static> {
    pub fn of(keys: &[&'static str]) -> Self {
        Path(
            keys.iter()
                .map(|key| Step::Key(Cow::Borrowed(key)))
                .collect(),
        )
    }

    pub fn owned<'s, 'a: 's>(steps: impl IntoIterator<Item = &'s Step<'a>>) -> Self {
        Path(steps.into_iter().map(Step::to_static).collect())
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Step::Key(key.to_owned().into()));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Step::Index(index));
        self
    }
}

impl<'a> std::ops::Deref for Path<'a> {
    type Target = [Step<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A key that is no plain identifier may be a URL with a password, or someone's address. So `{}`
/// shows a digest in its place, as in `targets[url=#3fa9c21b]`. `{:#}` shows the key itself.
impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_verbatim = out.alternate();
        for (position, step) in self.iter().enumerate() {
            match step {
                Step::Key(key) => match shown(key, is_verbatim) {
                    key if !is_one_word(&key) => write!(out, "[{key}]")?,
                    key if position == 0 => out.write_str(&key)?,
                    key => write!(out, ".{key}")?,
                },
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Named { name } => write!(out, "[name={}]", shown(name, is_verbatim))?,
                Step::Keyed(item) => {
                    let (key, value) = item.split_once('=').unwrap_or(("", item));
                    write!(out, "[{key}={}]", shown(value, is_verbatim))?;
                }
            }
        }
        Ok(())
    }
}

fn shown(key: &str, is_verbatim: bool) -> Cow<'_, str> {
    if is_verbatim {
        key.into()
    } else {
        key_or_digest(key)
    }
}

/// A key of a map or a list, as a report may show it.
pub fn key_or_digest(key: &str) -> Cow<'_, str> {
    if is_plain_identifier(key) {
        key.into()
    } else {
        format!("#{}", keyed_digest(key)).into()
    }
}

fn is_one_word(key: &str) -> bool {
    key.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

/// Whether it looks like a name in Kubernetes: `Ready`, `443`, `tls.crt` or `example.com/Synced`.
fn is_plain_identifier(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    let mut parts = prefix.split('.').chain(name.split('.'));
    let mut words = key.split(|letter: char| !letter.is_ascii_alphanumeric());
    key.len() <= LONGEST_IDENTIFIER
        && parts.all(is_one_word)
        && !words.any(is_token)
        && ![prefix, name].into_iter().any(is_address_or_uuid)
}

fn is_token(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    word.len() >= SHORTEST_TOKEN && (digits > 2 || capitals * 3 > word.len())
}

fn is_address_or_uuid(text: &str) -> bool {
    text.parse::<std::net::Ipv4Addr>().is_ok() || text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths_with(key: &'static str) -> [Path<'static>; 3] {
        let steps = [
            Step::Key(key.into()),
            Step::Named { name: key.into() },
            Step::Keyed(format!("url={key}").into()),
        ];
        steps.map(|step| Path(vec![Step::Key("targets".into()), step]))
    }

    #[test]
    fn shows_a_plain_identifier() {
        for key in [
            "Ready",
            "443",
            "tls.crt",
            "example.com/Synced",
            "STAKATER_TLS_SECRET",
            "unhealthyPodEvictionPolicy",
            "disableHTTP2ForIPv6Clients",
        ] {
            for path in paths_with(key) {
                assert!(path.to_string().contains(key), "{path}");
            }
        }
    }

    #[test]
    fn shows_a_digest_for_any_other_key() {
        for key in [
            "https://app:hunter2@db/",
            "someone@example.com",
            "Jane Doe",
            "hooks.example.com/services/T01",
            "10.0.0.7",
            "10.0.0.7/32",
            "123e4567-e89b-12d3-a456-426614174000",
            "key-AbCdEfGhIjKlMnOpQrStUvWx",
            "tok_4eC39HqLyjWDarjtT1zdp7dc",
        ] {
            for (path, other) in paths_with(key).iter().zip(paths_with("other key")) {
                let shown = path.to_string();
                assert!(shown.contains('#') && !shown.contains(key), "{shown}");
                assert_ne!(shown, other.to_string());
                assert!(format!("{path:#}").contains(key));
            }
        }
    }
}
