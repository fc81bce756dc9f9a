//! From a file to a [`Config`], or to an error with its file, line and cause.

use std::fmt;
use std::io::Read;

use serde::de::DeserializeOwned;

use super::{Config, Kind, validate};
use crate::json::{self, Edit, Node, Path};
use crate::quantity::Fields;
use crate::util::text::printable;
use crate::yaml::{self, Dialect, Parsed, Problem, Source};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(out, "{}{line}: {}", self.file, printable(&self.cause, 1000))
    }
}

impl Config {
    /// Reads the file, or gives the built-in defaults if there is none.
    pub fn load(file: Option<&std::path::Path>) -> Result<Config, ConfigError> {
        let Some(file) = file else { return Config::read("", &b""[..]) };
        let name = file.display().to_string();
        match std::fs::File::open(file) {
            Ok(input) => Config::read(&name, input),
            Err(error) => Err(ConfigError { file: name, line: None, cause: error.to_string() }),
        }
    }

    pub fn read(name: &str, input: impl Read) -> Result<Config, ConfigError> {
        let built_in =
            read_typed::<Vec<Kind>>("built-in kinds", &include_bytes!("built-in.yaml")[..], |_, _, _| Ok(()))?;
        let mut config = read_typed::<Config>(name, input, |config, parsed, source| {
            let offset_of = |path: &Path| parsed.locate(parsed.root(), path).start;
            for (index, exemption) in config.vpa.exemptions.iter_mut().enumerate() {
                exemption.line = source.line_of(offset_of(&Path::of(&["vpa", "exemptions"]).index(index)));
            }
            validate::config(config, &built_in).map_err(|(path, cause)| Problem { offset: offset_of(&path), cause })
        })?;

        let mut listed = std::mem::take(&mut config.resources);
        for kind in built_in {
            let entry = listed.extract_if(.., |entry| entry.is(&kind.group, &kind.kind)).next();
            config.resources.push(match entry {
                Some(entry) => entry.over(kind),
                None => kind,
            });
        }
        config.resources.append(&mut listed);
        config.resources.retain(|kind| kind.enabled != Some(false));
        for kind in &mut config.resources {
            kind.quantities.fields = Fields::of_kind(&kind.group, &kind.kind, &kind.quantities.paths);
        }
        Ok(config)
    }
}

fn read_typed<T: DeserializeOwned + Default>(
    name: &str,
    input: impl Read,
    finish: impl FnOnce(&mut T, &Parsed, &Source) -> Result<(), Problem>,
) -> Result<T, ConfigError> {
    let fail = |line, cause| ConfigError { file: name.to_owned(), line, cause };
    let source = Source::read(input).map_err(|error| fail(error.line(), error.to_string()))?;
    let mut documents = yaml::documents(&source, Dialect::Strict);
    let Some(first) = documents.next() else { return Ok(T::default()) };
    let typed = first.and_then(|parsed| {
        if let Some(second) = documents.next() {
            let second = second?;
            let offset = second.span_of(second.root()).start;
            return Err(Problem { offset, cause: "the config must be one document, and a second starts here".into() });
        }
        let mut value = deserialize(&parsed)?;
        finish(&mut value, &parsed, &source)?;
        Ok(value)
    });
    typed.map_err(|problem| fail(Some(source.line_of(problem.offset)), problem.cause))
}

fn deserialize<T: DeserializeOwned>(parsed: &Parsed) -> Result<T, Problem> {
    let text = with_empty_sections(parsed.root());
    serde_json::from_str(&text).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        let cause = cause.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
        // serde_json reports a wrong map or list just before its bracket.
        let is_at_bracket = cause.starts_with("invalid type: map") || cause.starts_with("invalid type: sequence");
        let offset = parsed.span_before(error.column() + usize::from(is_at_bracket)).start;
        Problem { offset, cause }
    })
}

/// A section whose lines are all commented out is `null` in YAML, and means an empty one. The
/// replacement is as long as `null`, so offsets still hold.
fn with_empty_sections(root: Node) -> String {
    fn find(node: Node, path: &Path<'static>, edits: &mut Vec<Edit>) {
        const DEEPEST_SECTION: usize = 5;
        if path.len() >= DEEPEST_SECTION {
            return;
        }
        for (index, item) in node.items().enumerate() {
            find(item, &path.clone().index(index), edits);
        }
        for (key, value) in node.entries() {
            let path = path.clone().key(&key);
            let empty = match (value.exists(), key.as_ref()) {
                (true, _) => {
                    find(value, &path, edits);
                    continue;
                }
                (_, "exempt" | "rollouts" | "vpa" | "loops" | "contract" | "metadata" | "quantities" | "orphans") => {
                    "{  }"
                }
                (_, "resources" | "namespaces" | "users" | "exemptions" | "paths" | "parents") => "[  ]",
                _ => continue,
            };
            edits.push(Edit { path, value: Some(empty.to_owned()) });
        }
    }
    let mut edits = Vec::new();
    find(root, &Path::default(), &mut edits);
    json::apply(root, &edits).document.root().raw().to_owned()
}
