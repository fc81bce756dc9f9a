//! The small languages that config values are written in.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Patch, hold and deny
    #[default]
    Enforce,
    /// Change and deny nothing; report what would have been done
    DryRun,
    /// Only a namespace label can say this.
    #[serde(skip)]
    #[value(skip)]
    Off,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Enforce => "enforce",
            Mode::DryRun => "dry-run",
            Mode::Off => "off",
        }
    }

    pub fn from_label(value: &str) -> Option<Self> {
        [Mode::Enforce, Mode::DryRun, Mode::Off].into_iter().find(|mode| mode.name() == value)
    }
}

/// `*` matches any run of characters, and `?` any one.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Glob {
    text: String,
    wildcards: Option<WildMatch>,
}

impl Glob {
    pub fn matches(&self, candidate: &str) -> bool {
        self.wildcards.as_ref().map_or_else(|| self.text == candidate, |glob| glob.matches(candidate))
    }

    pub fn any(globs: &[Glob], candidate: &str) -> bool {
        globs.iter().any(|glob| glob.matches(candidate))
    }

    pub fn is_exact(&self) -> bool {
        self.wildcards.is_none()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        Glob { wildcards: text.contains(['*', '?']).then(|| WildMatch::new(&text)), text }
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    AnyKey,
    AnyItem,
}

/// A set of fields: `spec.pools[].size`, `spec.limits.*`, `spec["example.com/size"]`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(pub Vec<Segment>);

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const MAX_SEGMENTS: usize = 32;
        let fail = |cause: &str| format!("`{text}` is not a path such as spec.pools[].size: {cause}");
        let mut segments = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() || segments.is_empty() {
            if segments.len() == MAX_SEGMENTS {
                return Err(fail("it has more than 32 steps"));
            }
            let segment;
            (segment, rest) = if let Some(after) = rest.strip_prefix("[]").or(rest.strip_prefix("[*]")) {
                (Segment::AnyItem, after)
            } else if let Some(quoted) = rest.strip_prefix("[\"") {
                let (key, after) = quoted.split_once("\"]").ok_or_else(|| fail("`[\"` is not closed"))?;
                (Segment::Key(key.to_owned()), after)
            } else {
                let name = match rest.strip_prefix('.') {
                    Some(name) => name,
                    None if segments.is_empty() => rest,
                    None => return Err(fail("expected `.`, `[]` or `[\"key\"]`")),
                };
                match name.split_at(name.find(['.', '[']).unwrap_or(name.len())) {
                    ("", _) => return Err(fail("a field name is missing")),
                    ("*", after) => (Segment::AnyKey, after),
                    (key, _) if key.contains([']', '*', ' ', '$', '{']) => {
                        return Err(fail(&format!("`{key}` is not a field name")));
                    }
                    (key, after) => (Segment::Key(key.to_owned()), after),
                }
            };
            segments.push(segment);
        }
        match segments.first() {
            Some(Segment::Key(key)) if key != "status" && key != "metadata" => Ok(PathPattern(segments)),
            _ => Err(fail("it must start with a field other than `status` and `metadata`")),
        }
    }
}

/// Takes a parent's name out of a label value.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NamePattern(regex::Regex);

impl NamePattern {
    pub fn capture<'a>(&self, value: &'a str) -> Option<&'a str> {
        Some(self.0.captures(value)?.get(1)?.as_str())
    }
}

impl TryFrom<String> for NamePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = regex::Regex::new(&text).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("the pattern `{text}` does not compile: {cause}")
        })?;
        if regex.captures_len() < 2 {
            return Err(format!("the pattern `{text}` has no capture group for the parent's name"));
        }
        Ok(NamePattern(regex))
    }
}

/// Helm reads YAML 1.1, and so renders a bare `off` in its values as `false`.
pub(super) fn word_or_off<'de, D: Deserializer<'de>>(input: D, off: &str) -> Result<String, D::Error> {
    match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(word) => Ok(word),
        serde_json::Value::Bool(false) => Ok(off.to_owned()),
        other => Err(de::Error::custom(format!("expected a word, found `{other}`"))),
    }
}
