//! A borrowed view of JSON text. Subtrees are compared as bytes, and read only where they differ.
//!
//! A review spends more time fetching code than running it. So a function with many callers, here and
//! in `model`, is marked `#[inline(never)]`, and a step of an inner loop `#[inline(always)]`.

mod compact;
mod diff;
mod edit;
mod extent;
mod field_set;
mod node;
mod path;
mod quote;
mod scan;
#[cfg(test)]
mod tests;
mod token;
mod twin;
mod write;

pub use diff::{
    Change, Diff, differing_children, first_differs_outside, is_annotations_or_labels, same,
};
pub use edit::{Edit, apply};
pub use node::{Document, Node};
pub use path::{Path, Step, key_or_digest};
pub use quote::{push_quoted, quote, to_json, to_pretty_json};
pub use token::SyntaxError;
