//! Runs the guards that need no cluster, each on what the one before it has left.

use parking_lot::Mutex;

use crate::config::{Config, Kind};
use crate::guards::metadata::{self, Learner, Lessons};
use crate::guards::{Finding, Outcome, Phase, Uncertainty, quantities, rollouts};
use crate::json::{self, Document, Edit, Node, Path};
use crate::quantity::Fields;
use crate::review::{Object, Write, ownership};
use crate::util::Time;

/// The API server refuses an object whose annotations total more.
const ANNOTATION_BYTES: usize = 256 << 10;

/// What one replica remembers between calls.
pub struct Memory {
    pub learner: Mutex<Learner>,
    pub rollouts: Mutex<rollouts::Memory>,
}

impl Memory {
    pub fn new(now: Time) -> Self {
        Memory { learner: Mutex::default(), rollouts: Mutex::new(rollouts::Memory::new(now)) }
    }
}

/// The phase in which each guard runs. Dry-run mode mixes them, to learn what would have happened.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// For the guards that need nothing but the write.
    pub stateless: Phase,
    pub rollouts: Option<Phase>,
    pub learns: bool,
}

impl Plan {
    pub const fn of(phase: Phase) -> Self {
        Plan { stateless: phase, rollouts: Some(phase), learns: matches!(phase, Phase::Mutate) }
    }
}

pub struct Pipeline<'a> {
    pub config: &'a Config,
    pub kind: &'a Kind,
    pub schema: Option<&'a Fields>,
    pub memory: &'a Memory,
    pub can_release: bool,
    pub is_exempt: bool,
    pub now: Time,
}

#[derive(Debug, Default)]
pub struct Judged {
    pub findings: Vec<Finding>,
    /// JSON Patch operations, each as JSON text.
    pub patch: Vec<String>,
    draft: Option<Document<'static>>,
}

impl Pipeline<'_> {
    pub fn run(&self, write: &Write, plan: Plan) -> Judged {
        let Pipeline { config, kind, memory, now, .. } = *self;
        let mut judged = Judged::default();
        let is_release =
            kind.template().is_some_and(|template| rollouts::is_release(write, template, &config.rollouts));
        if !self.is_exempt && !is_release {
            let learns = plan.learns && !write.is_dry_run && !write.is_stale();
            let lessons = if learns { memory.learner.lock().observe(write, now) } else { Lessons::default() };
            let context = metadata::Context { config, kind, phase: plan.stateless, lessons: &lessons, now };
            judged.step(write, |write| metadata::judge(write, &context));
            judged.step(write, |write| quantities::judge(write, &kind.quantities, self.schema, plan.stateless));
        }
        if let Some((template, phase)) = kind.template().zip(plan.rollouts) {
            let Pipeline { can_release, is_exempt, .. } = *self;
            let context = rollouts::Context { config: &config.rollouts, template, can_release, is_exempt, now };
            judged.step(write, |write| match rollouts::is_concerned(write, template) {
                true => rollouts::judge(write, &context, phase, &memory.rollouts),
                false => Outcome::default(),
            });
        }

        let kept = judged.draft.as_ref().map(|draft| Object::new(draft.root()));
        let owners = match kept {
            _ if !write.old.exists() => Vec::new(),
            _ if is_release && plan.stateless == Phase::Mutate => {
                ownership::after_release(&write.old, &write.new, &write.new)
            }
            Some(kept) => ownership::after_edits(&write.old, &write.new, &kept),
            None => Vec::new(),
        };
        if !owners.is_empty() {
            // No guard edits `managedFields`, so these hold for the draft as well.
            judged.patch.extend(json::apply(write.new.root, &owners).operations);
        }
        judged
    }
}

impl Judged {
    fn step(&mut self, write: &Write, guard: impl FnOnce(&Write) -> Outcome) {
        let revised = self.draft.as_ref().map(|draft| write.with_object(draft.root()));
        let write = revised.as_ref().unwrap_or(write);
        let Outcome { mut findings, edits } = guard(write);
        if !edits.is_empty() {
            let edited = json::apply(write.new.root, &edits);
            if has_room(edited.document.root(), &edits) {
                self.patch.extend(edited.operations);
                self.draft = Some(edited.document);
            } else if let Some(first) = findings.first() {
                findings =
                    vec![Finding::undecided(first.rule, Uncertainty::Shape, "its annotations have no room left")];
            }
        }
        self.findings.append(&mut findings);
    }
}

/// A patch must never make an object invalid.
fn has_room(object: Node, edits: &[Edit]) -> bool {
    if object.raw().len() <= ANNOTATION_BYTES {
        return true;
    }
    let fits = |map: Node| {
        map.raw().len() <= ANNOTATION_BYTES
            || map.entries().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() <= ANNOTATION_BYTES
    };
    let mut maps: Vec<Path> = (edits.iter().filter(|edit| edit.value.is_some()))
        .filter_map(|edit| edit.path.split_last().map(|(_, map)| map))
        .filter(|map| map.last().is_some_and(|step| step.is("annotations")))
        .map(Path::owned)
        .collect();
    maps.dedup();
    maps.iter().all(|map| fits(object.at(map)))
}
