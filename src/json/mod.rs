//! A borrowed view of JSON text. Subtrees are compared as bytes and read only where they differ.

mod diff;
mod edit;
mod node;
mod path;
mod scan;
#[cfg(test)]
mod tests;

pub use diff::{Change, Diff, differing_children};
pub use edit::{Edit, apply};
pub use node::{Document, Node};
pub use path::{Path, Step};

/// The text as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
