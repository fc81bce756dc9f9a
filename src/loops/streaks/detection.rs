//! What the streaks are given, and what they report.

use super::streak::Streak;
use crate::config::Config;
use crate::json::Step;
use crate::loops::classify::{Explanation, Label};
use crate::loops::ledger::Field;
use crate::loops::observation::Observation;
use crate::loops::writer::{LastWriters, WriterId};
use crate::model::{Evidence, ObjectRef, Pattern};
use crate::util::{Span, Time};

/// An observation, with the keys that the detector has made for it.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub observation: &'a Observation<'a>,
    pub object: u64,
    pub writer: WriterId,
    pub config: &'a Config,
    /// The observation's time.
    pub now: Time,
}

impl Sighting<'_> {
    /// What holds for every field of the write.
    pub fn explanation(&self) -> Option<Explanation> {
        Explanation::of_write(self.observation.object, self.writer, self.config)
    }
}

/// A streak that has met a threshold with its latest write.
#[derive(Clone)]
pub struct Detection {
    pub pattern: Pattern,
    pub evidence: Option<Evidence>,
    pub fields: Vec<Field>,
    pub writers: LastWriters,
    pub streak: Streak,
    /// It may be a loop, and is none yet or cannot be told from work.
    pub is_suspect: bool,
    /// Of a streak over a kind: how many objects it has, and how long this one waits between writes.
    pub objects: Option<(usize, Span)>,
    pub flood: Option<Box<Flood>>,
    /// Why the kubelet has failed the Pods of a `pod-churn`.
    pub reason: Option<String>,
}

#[derive(Clone)]
pub struct Flood {
    /// Stands for all of its objects.
    pub key: u64,
    /// What their names start with, and `*`.
    pub name: String,
    pub owner: Option<ObjectRef>,
    pub count: u32,
}

/// A detection whose fields still have their keys spelled out, for `loops.ignore`.
pub struct Found<'a> {
    pub detection: Detection,
    pub fields: Vec<(&'a [Step<'a>], Label)>,
}

impl Detection {
    pub fn by(writer: WriterId, pattern: Pattern, streak: Streak) -> Self {
        Detection {
            pattern,
            evidence: None,
            fields: Vec::new(),
            writers: LastWriters::only(writer),
            streak,
            is_suspect: false,
            objects: None,
            flood: None,
            reason: None,
        }
    }

    pub fn with_evidence(self, evidence: Option<Evidence>) -> Self {
        Detection { evidence, ..self }
    }

    pub fn on<'a>(self, fields: Vec<(&'a [Step<'a>], Label)>) -> Found<'a> {
        Found {
            detection: self,
            fields,
        }
    }
}
