//! Tells writers that fight from writers that take turns, by whose changes each of them undoes.

use std::collections::VecDeque;

use super::step::Step;
use crate::loops::WriterId;

const MAX_REPLACEMENTS: usize = 24;
const UNDOS_OF_A_RIVAL: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// Some writer keeps undoing the changes of others, and hardly ever its own.
    Rivals,
    /// Several writers each undo their own change, as with a lock.
    TakingTurns,
    /// As far as is known, there is one writer.
    Alone,
}

/// A step that replaced what the step before it had set.
struct Replacement {
    writer: WriterId,
    undoes_itself: bool,
}

#[derive(Default)]
pub struct Rivalry {
    last: Option<Step>,
    replacements: VecDeque<Replacement>,
}

impl Rivalry {
    /// Returns whether the step follows the last one. Otherwise that was not stored, or the steps
    /// between the two went to another pod.
    pub fn add(&mut self, step: &Step) -> bool {
        let Some(last) = self.last.replace(step.clone()) else {
            return false;
        };
        let follows = last.fields.iter().any(|field| step.replaces(field));
        if follows && may_be_told_apart(&last) && may_be_told_apart(step) {
            let undoes_itself = !step.writer.is_known_to_differ(last.writer);
            let is_known_by_last = undoes_itself && !step.writer.has_manager();
            self.replacements.truncate(MAX_REPLACEMENTS - 1);
            self.replacements.push_front(Replacement {
                writer: if is_known_by_last {
                    last.writer
                } else {
                    step.writer
                },
                undoes_itself,
            });
        }
        follows
    }

    pub fn relation(&self) -> Relation {
        let undoing_itself = self.replacements.iter().filter(|one| one.undoes_itself);
        if self
            .replacements
            .iter()
            .any(|one| self.is_rival(one.writer))
        {
            Relation::Rivals
        } else if are_several(undoing_itself) {
            Relation::TakingTurns
        } else {
            Relation::Alone
        }
    }

    fn is_rival(&self, writer: WriterId) -> bool {
        let replacements =
            (self.replacements.iter()).filter(|one| !one.writer.is_known_to_differ(writer));
        let (own, of_others): (Vec<_>, Vec<_>) = replacements.partition(|one| one.undoes_itself);
        of_others.len() >= UNDOS_OF_A_RIVAL * (1 + own.len())
    }
}

/// A removal never names its field manager. Any other write that names none says nothing.
fn may_be_told_apart(step: &Step) -> bool {
    !step.writer.is_unknown() || step.is_removal()
}

fn are_several<'a>(replacements: impl Iterator<Item = &'a Replacement> + Clone) -> bool {
    let others = replacements.clone();
    replacements.into_iter().any(|one| {
        let mut others = others.clone();
        others.any(|other| other.writer.is_known_to_differ(one.writer))
    })
}
