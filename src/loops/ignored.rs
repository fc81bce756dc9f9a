//! Tells whether `loops.ignore` or `loops.handshakes` covers something before it becomes a loop.

use super::writer::Writer;
use crate::config::{Config, LoopFacts};
use crate::json::{Path, Step};
use crate::model::{Evidence, ObjectId, Pattern};

/// What is known of something that may become a loop.
pub struct Candidate<'a> {
    pub object: ObjectId<'a>,
    pub pattern: Pattern,
    pub evidence: Option<Evidence>,
    pub writers: &'a [Writer],
}

impl<'a> Candidate<'a> {
    pub fn new(object: ObjectId<'a>, pattern: Pattern) -> Self {
        Candidate {
            object,
            pattern,
            evidence: None,
            writers: &[],
        }
    }

    pub fn is_ignored(&self, field: Option<&[Step]>, config: &Config) -> bool {
        let object = self.object;
        let rules = config.loops.ignore.iter().chain(&config.loops.handshakes);
        let mut rules = rules
            .filter(|rule| rule.may_match_kind(object.group, object.kind))
            .peekable();
        if rules.peek().is_none() {
            return false;
        }
        let facts = LoopFacts {
            group: object.group,
            kind: object.kind,
            namespace: object.namespace,
            name: object.name,
            // A rule may spell out a key that a report shows as a digest.
            fields: Vec::from_iter(field.map(|path| format!("{:#}", Path::owned(path)))),
            writers: self.writers.iter().map(Writer::to_string).collect(),
            pattern: self.pattern,
            evidence: self.evidence,
        };
        rules.any(|rule| rule.matches(&facts))
    }
}
