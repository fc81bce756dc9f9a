//! What the classifier is given.

use crate::model::{Object, ObjectId};
use crate::util::Time;

/// An update that a watch or an audit log has shown, or that a review asks about.
pub struct Update<'a> {
    pub object: ObjectId<'a>,
    pub old: &'a Object<'a>,
    pub new: &'a Object<'a>,
    pub subresource: &'a str,
    /// Whether the API server stores this top-level key of the write.
    pub is_stored: &'a dyn Fn(&str) -> bool,
    pub time: Time,
}
