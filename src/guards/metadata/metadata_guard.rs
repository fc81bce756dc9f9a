//! The guard itself: it learns from the write, and then judges the revision and the keys.

use super::keys::judge_keys;
use super::learner::Learner;
use super::revision::judge_revision;
use super::rules::{DEPLOYMENT_REVISION, LEARNED_KEY, PROTECTED_KEY};
use crate::guards::author::Author;
use crate::guards::guard::{Context, Guard, Outcome};
use crate::model::{Rule, Write};

#[derive(Default)]
pub struct MetadataGuard {
    learner: Learner,
}

impl Guard for MetadataGuard {
    fn rules(&self) -> &'static [Rule] {
        &[PROTECTED_KEY, LEARNED_KEY, DEPLOYMENT_REVISION]
    }

    fn judge(&self, write: &Write, context: &Context) -> Outcome {
        let fought = self.learner.observe(write, context);
        // Terraform does not strip a key again the moment that it is back.
        let controller = context.author.corrected_to(Author::Controller);
        let mut context = *context;
        if !fought.stripped_again.is_empty() {
            context.author = &controller;
        }

        let mut outcome = Outcome::default();
        if context.kind.metadata.keeps_revision() && context.applies(DEPLOYMENT_REVISION) {
            judge_revision(write, &context, &mut outcome);
        }
        judge_keys(write, &context, &fought, &mut outcome);
        outcome
    }
}
