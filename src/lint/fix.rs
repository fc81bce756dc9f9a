//! `check --fix`: respells quantities in place, and changes no other byte.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::inputs::{Input, unreadable};
use super::report::Report;
use crate::json::Node;
use crate::yaml;
use crate::yaml::{Parsed, Source};

pub struct Respelling {
    input: Arc<Input>,
    span: Range<usize>,
    text: String,
    /// Which of the places that aliases put the scalar in this is, and how many there are.
    place: usize,
    places: usize,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unfixable {
    #[error("it is a block scalar or has a tag")]
    NotSimple,
    #[error("an alias also puts it where no quantity is")]
    Shared,
    #[error("it cannot tell which patch, template or value sets it")]
    SetElsewhere,
    #[error("the edit would change something else in what is rendered")]
    HasSideEffect,
    #[error("its folder renders differently in a copy, where the edit would be tried")]
    CannotBeTried,
}

impl Respelling {
    pub fn of(
        input: &Arc<Input>,
        parsed: &Parsed,
        value: Node,
        canonical: &str,
    ) -> Result<Self, Unfixable> {
        let span = parsed.span_of(value);
        let text = replacement(input, parsed, value, canonical).ok_or(Unfixable::NotSimple)?;
        let has_anchors = input
            .source
            .text()
            .get(parsed.range.clone())
            .is_some_and(|text| text.contains('&'));
        Ok(Respelling {
            input: input.clone(),
            place: value.raw().as_ptr().addr() - parsed.root().raw().as_ptr().addr(),
            places: if has_anchors {
                parsed.spans().filter(|other| *other == span).count()
            } else {
                1
            },
            span,
            text,
        })
    }

    /// Of a value in a template or a patch, without its quotes.
    pub fn of_literal(input: &Arc<Input>, span: Range<usize>, canonical: &str) -> Self {
        let before = input.source.text().get(..span.start).unwrap_or("");
        let is_quoted = before.ends_with(['"', '\'']);
        let is_json = before.trim_end().ends_with("\":");
        let needs_quotes = !is_quoted && (is_json || !yaml::is_bare_string(canonical));
        let quote = if needs_quotes { "\"" } else { "" };
        Respelling {
            input: input.clone(),
            span,
            text: format!("{quote}{canonical}{quote}"),
            place: 0,
            places: 1,
        }
    }

    /// The same after other edits, which add no line.
    pub fn line(&self) -> (Option<PathBuf>, usize) {
        (
            self.input.path.clone(),
            self.input.source.line_of(self.span.start),
        )
    }

    /// The file, and the place in it.
    pub fn scalar(&self) -> (Option<PathBuf>, usize) {
        (self.input.path.clone(), self.span.start)
    }
}

/// `None` where the source is more than a simple scalar, and is better left to a person.
fn replacement(input: &Input, parsed: &Parsed, value: Node, canonical: &str) -> Option<String> {
    let span = parsed.span_of(value);
    let source = input.source.text();
    let written = source.get(span.clone())?;
    let before = source.get(..span.start)?.trim_end();
    let is_tagged_or_block = ["!!float", "!!int", "|", "|-", ">", ">-"]
        .iter()
        .any(|token| before.ends_with(token));
    let is_json = source
        .get(parsed.span_of(parsed.root()).start..)?
        .starts_with(['{', '[']);
    match written.chars().next()? {
        quote @ ('"' | '\'') if written.len() > 1 && written.ends_with(quote) => {
            Some(format!("{quote}{canonical}{quote}"))
        }
        _ if is_tagged_or_block
            || written.contains(char::is_whitespace)
            || (value.is_string() && value.text() != written) =>
        {
            None
        }
        // Bare, `2` would be a number, which a field that takes only strings refuses.
        _ if is_json || !yaml::is_bare_string(canonical) => Some(format!("\"{canonical}\"")),
        _ => Some(canonical.to_owned()),
    }
}

/// Gives up on each scalar that an alias also puts where no quantity is.
pub fn spare_shared(respellings: Vec<&mut Result<Respelling, Unfixable>>) {
    let mut respelled: HashMap<_, HashSet<usize>> = HashMap::default();
    for respelling in respellings.iter().filter_map(|slot| slot.as_ref().ok()) {
        respelled
            .entry(respelling.scalar())
            .or_default()
            .insert(respelling.place);
    }
    let is_shared = |one: &Respelling| {
        respelled
            .get(&one.scalar())
            .is_none_or(|places| places.len() < one.places)
    };
    for slot in respellings {
        if slot.as_ref().is_ok_and(is_shared) {
            *slot = Err(Unfixable::Shared);
        }
    }
}

/// What each file of `all` holds with the respellings in `wanted`.
pub fn texts_with<'a>(all: &[&'a Respelling], wanted: &[&Respelling]) -> Vec<(&'a Input, String)> {
    let mut by_file: IndexMap<_, (&Input, Vec<&Respelling>)> = (all.iter())
        .map(|Respelling { input, .. }| (&input.path, (&**input, Vec::new())))
        .collect();
    for respelling in wanted {
        if let Some((_, of_file)) = by_file.get_mut(&respelling.input.path) {
            of_file.push(respelling);
        }
    }
    (by_file.into_values())
        .map(|(input, of_file)| (input, respelled(input.source.text(), of_file)))
        .collect()
}

/// Edits the user's own files, each in one step.
pub fn write_fixes(respellings: &[&Respelling], report: &mut Report) {
    for (input, text) in texts_with(respellings, respellings) {
        let of_file = respellings
            .iter()
            .filter(|one| one.input.path == input.path);
        match rewrite(input, text) {
            Ok(()) => report.fixed += of_file.count(),
            Err(error) => {
                let cause = format!("cannot write the fixes: {error}");
                report
                    .not_checked
                    .push(unreadable(&input.name, None, cause));
            }
        }
    }
}

fn respelled(source: &str, mut respellings: Vec<&Respelling>) -> String {
    respellings.sort_by_key(|respelling| respelling.span.start);
    let mut fixed = String::with_capacity(source.len());
    let mut copied = 0;
    for Respelling { span, text, .. } in respellings {
        fixed.extend([source.get(copied..span.start).unwrap_or(""), text]);
        copied = span.end;
    }
    fixed + source.get(copied..).unwrap_or("")
}

/// Replaces the file in one step, if it still holds what was read.
fn rewrite(input: &Input, fixed: String) -> io::Result<()> {
    // Through a symlink it is the target that changes, and the link stays one.
    let path = input
        .path
        .as_ref()
        .filter(|path| path.is_file())
        .ok_or_else(|| io::Error::other("it is no regular file"))?
        .canonicalize()?;
    let metadata = path.metadata()?;
    let mut draft = tempfile::Builder::new()
        .prefix(".churnguard")
        .tempfile_in(path.parent().unwrap_or(&path))?;
    draft.write_all(&input.source.encode(fixed))?;
    // Only root may give a file away, and anyone else's edit would make it theirs too.
    let _ = std::os::unix::fs::fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    if !Source::read(std::fs::File::open(&path)?).is_ok_and(|now| now.text() == input.source.text())
    {
        return Err(io::Error::other("it changed while it was being checked"));
    }
    draft.persist(&path)?;
    Ok(())
}
