//! What the detector tells the ledger.

use super::record::Source;
use crate::loops::streaks::Detection;
use crate::loops::writer::Writer;
use crate::model::{Object, ObjectId};
use crate::util::Time;

/// A streak has met a threshold on one object.
pub struct Finding<'a> {
    pub detection: &'a Detection,
    /// A flood's name is a prefix and `*`.
    pub object: ObjectId<'a>,
    /// As it was written, if that is known.
    pub content: &'a Object<'a>,
    pub now: Time,
    /// Stands for the object, or for all the objects of a flood.
    pub key: u64,
    pub writers: Vec<Writer>,
    pub source: Source,
    /// The streak's writes, less those that are about to be counted.
    pub earlier_writes: u32,
}
