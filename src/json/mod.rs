//! A borrowed view of JSON text. Subtrees are compared as bytes and read only where they differ.

mod compact;
mod diff;
mod edit;
mod extent;
mod node;
mod path;
mod scan;
#[cfg(test)]
mod tests;
mod token;
mod twin;
mod write;

pub use diff::{Change, Diff, differing_children};
pub use edit::{Edit, apply};
pub use node::{Document, Node};
pub use path::{Path, Step};

/// The text as a JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + text.len() / 4 + 2);
    push_quoted(&mut quoted, text);
    quoted
}

pub fn push_quoted(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some((plain, rest)) = text.split_at_checked(token::plain_length(text.as_bytes())) {
        out.push_str(plain);
        match rest.bytes().next() {
            None => break,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(control) => out.push_str(&format!("\\u{control:04x}")),
        }
        text = rest.get(1..).unwrap_or_default();
    }
    out.push('"');
}
