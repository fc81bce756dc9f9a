//! The guard itself: it finds the object's breaker, and skips, paces or passes the write.

use std::sync::Arc;

use parking_lot::Mutex;

use super::breaker::{Breaker, BreakerState};
use super::notes::{MAY_BE_WORK, PERSON_TAKES_PART, only_reported};
use super::pacer::{Pass, Standing};
use super::sightings::Sighting;
use super::step::{Step, Update};
use super::table::{BreakerTable, Entry, Seen};
use crate::config::{BreakerAction, Config, Glob, LoopFacts};
use crate::detect::{Writer, WriterKind};
use crate::guards::author::Author;
use crate::guards::guard::{Context, Guard, Outcome, Stage};
use crate::json::{Change, Edit, Path};
use crate::model::{
    Action, Finding, MODE_LABEL, Rule, UNKNOWN_WRITER, Write, managed_fields, reported_writer,
    short_writer, writer_name, writer_parts,
};
use crate::util::{Span, Time, digest, list};

pub const BREAKER: Rule = Rule::new(
    "breakers",
    "breaker",
    "A writer keeps making the write of a reported loop",
);

/// A write that waits holds one of the API server's seats.
const MAX_WAITING: usize = 8;

pub struct BreakerGuard {
    table: Arc<BreakerTable>,
    /// When each write that waits in this pod is answered.
    waiting: Mutex<Vec<Time>>,
}

impl BreakerGuard {
    pub fn new(table: Arc<BreakerTable>) -> Self {
        BreakerGuard {
            table,
            waiting: Mutex::default(),
        }
    }

    fn take_seat(&self, wait: Span, now: Time) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.retain(|answered| *answered > now);
        let has_room = waiting.len() < MAX_WAITING;
        if has_room {
            waiting.push(now + wait);
        }
        has_room
    }
}

impl Guard for BreakerGuard {
    fn rules(&self) -> &'static [Rule] {
        &[BREAKER]
    }

    /// It must know of a side that it may not slow.
    fn sees_every_write(&self) -> bool {
        true
    }

    fn judge(&self, write: &Write, context: &Context) -> Outcome {
        let Some(Entry { breaker, seen }) = self.table.entry_for(write) else {
            return Outcome::default();
        };
        let seen = &mut *seen.lock();
        if write.subresource != "scale" && may_be_stored(write) {
            seen.is_opted_out = write.new.is_opted_out();
        }
        if let Some(reason) = why_not_judged(write, &breaker, seen, context) {
            tracing::debug!("the breaker passes the write: {reason}");
            return Outcome::default();
        }
        let update = Update {
            object: write.id(),
            old: &write.old,
            new: &write.new,
            subresource: &write.subresource,
            is_stored: &|part| is_stored(part, write, &breaker),
            time: context.now,
        };
        let changes = update.changes();
        if is_ignored(&changes, &breaker, context.config) {
            tracing::debug!(
                "the breaker passes the write: it changes no field that is not ignored"
            );
            return Outcome::default();
        }
        let manager = manager_of(write, &changes);
        let writer = Writer::new(&write.user, &manager, context.config).in_pod(&write.pod);
        let Some(step) = update.step(&changes, writer, context.config) else {
            tracing::debug!("the breaker passes the write: it changes nothing, or much");
            return Outcome::default();
        };
        let call = Call {
            guard: self,
            write,
            context,
            breaker: &breaker,
            manager: &manager,
            step: &step,
        };
        let action = match context.stage {
            Stage::Mutate => call.skip(seen),
            Stage::Simulate => call.skip(seen).or_else(|| call.pace(seen)),
            // Stale writes never come here, and it is not called twice.
            Stage::Validate => call.pace(seen),
            Stage::Preview => None,
        };
        action.map_or_else(Outcome::default, |action| call.outcome(action, &changes))
    }
}

fn may_be_stored(write: &Write) -> bool {
    !write.is_dry_run && !write.is_stale()
}

/// The leader has only the digest of a key that `loops.ignore` spells out, so it keeps the breaker.
fn is_ignored(changes: &[Change], breaker: &Breaker, config: &Config) -> bool {
    changes.iter().all(|change| {
        let facts = LoopFacts {
            fields: &[format!("{:#}", change.path)],
            ..breaker.report.facts()
        };
        config.loops.ignore.iter().any(|rule| rule.matches(&facts))
    })
}

fn why_not_judged(
    write: &Write,
    breaker: &Breaker,
    seen: &Seen,
    context: &Context,
) -> Option<&'static str> {
    let object = &breaker.report.object;
    if context.stage == Stage::Preview || !context.applies(BREAKER) {
        Some("another call decides")
    } else if context.config.breaker_action(object.group(), &object.kind) == BreakerAction::Report {
        Some("its action is report")
    } else if !may_be_stored(write) {
        Some("it will not be stored")
    } else if seen.is_opted_out || write.old.is_opted_out() {
        Some("the object is labelled off")
    } else {
        None
    }
}

/// `/mutate` is called before the API server drops the parts that the subresource cannot write.
fn is_stored(part: &str, write: &Write, breaker: &Breaker) -> bool {
    match &*write.subresource {
        "status" => part != "spec",
        "scale" => part == "spec",
        _ => !(breaker.has_status_subresource && part == "status"),
    }
}

fn manager_of(write: &Write, changes: &[Change]) -> String {
    if let Some(named) = &write.field_manager {
        return named.to_string();
    }
    managed_fields::writers_entry(&write.old, &write.new, changes)
        .map_or_else(String::new, |entry| entry.get("manager").text().into())
}

/// One call about a write to an object that has a breaker.
struct Call<'a> {
    guard: &'a BreakerGuard,
    write: &'a Write<'a>,
    context: &'a Context<'a>,
    breaker: &'a Breaker,
    manager: &'a str,
    step: &'a Step,
}

impl Call<'_> {
    fn skip(&self, seen: &mut Seen) -> Option<Action> {
        let plan = self.breaker.plan.skipping.as_ref()?;
        if !plan.covers(self.step) {
            tracing::debug!("the breaker does not skip the write: it is not only the loop's noise");
            return None;
        }
        let settings = &self.context.config.loops;
        let decision = match self.standing() {
            Standing::Controller => seen
                .skipper
                .judge(self.step, self.sighting(), plan, settings),
            _ => Err("its writer is never slowed"),
        };
        if let Err(reason) = decision {
            tracing::debug!("the breaker does not skip the write: {reason}");
        }
        self.count(seen, decision.ok().map(|()| Action::Absorb))
    }

    fn pace(&self, seen: &mut Seen) -> Option<Action> {
        let Call { step, context, .. } = *self;
        let plan = self.breaker.plan.pacing.as_ref()?;
        let Some(lead) = plan.lead_of(step) else {
            tracing::debug!("the breaker does not pace the write: it is no step of the loop");
            if plan.is_left_by(step) {
                seen.pacer.start_over();
            }
            return None;
        };
        let sighting = self.sighting();
        match (seen.pacer).judge(step, lead, sighting, self.standing(), plan, context.config) {
            Ok(wait) if self.only_reports() => Some(Action::Slow(wait)),
            Ok(wait) if self.guard.take_seat(wait, context.now) => {
                seen.pacer.wait(step, lead, wait);
                self.count(seen, Some(Action::Slow(wait)))
            }
            Ok(_) => {
                tracing::debug!("the breaker does not pace the write: too many wait already");
                self.count(seen, None)
            }
            // Its first attempt was counted.
            Err(Pass::Retry) => None,
            Err(pass) => {
                tracing::debug!(reason = ?pass, "the breaker does not pace the write");
                if let Some(note) = self.note_on(pass) {
                    seen.acts.set_note(note, context.now);
                }
                self.count(seen, None)
            }
        }
    }

    fn note_on(&self, pass: Pass) -> Option<String> {
        match pass {
            Pass::PersonTakesPart => Some(only_reported(PERSON_TAKES_PART)),
            Pass::MayBeWork => Some(only_reported(MAY_BE_WORK)),
            Pass::NeverSlowed => Some(format!(
                "{} is never slowed, so its value stands for more of the time while the other side waits.",
                short_writer(&self.writer_name())
            )),
            _ => None,
        }
    }

    fn count(&self, seen: &mut Seen, action: Option<Action>) -> Option<Action> {
        let Context { config, now, .. } = *self.context;
        let writer = self.writer_name();
        match action {
            _ if self.only_reports() => {}
            Some(action) => seen.acts.count_action(&writer, action, &config.loops, now),
            None => seen.acts.count_write(&writer, true, now),
        }
        action
    }

    fn only_reports(&self) -> bool {
        self.breaker.state == BreakerState::WouldOpen
    }

    fn writer_name(&self) -> String {
        reported_writer(&self.write.user, self.manager)
    }

    fn sighting(&self) -> Sighting {
        Sighting {
            writer: self.step.writer,
            version: digest(self.write.old.resource_version.raw()),
            time: self.step.time,
        }
    }

    fn standing(&self) -> Standing {
        let Context { config, author, .. } = *self.context;
        let user = &self.write.user;
        let kind = self.step.writer.kind;
        if kind == WriterKind::Person || matches!(author, Author::Person | Author::Terraform) {
            Standing::Person
        } else if kind == WriterKind::ControlPlane
            || self.context.is_exempt
            || Glob::any(&config.breakers.never_slow, user)
        {
            Standing::NeverSlowed
        } else if self.write.subresource == "scale"
            && self.manager.is_empty()
            && !user.starts_with("system:serviceaccount:")
        {
            Standing::MayBePerson
        } else {
            Standing::Controller
        }
    }

    fn outcome(&self, action: Action, changes: &[Change]) -> Outcome {
        let Some(first) = changes.first() else {
            return Outcome::default();
        };
        let who = writer_name(&self.write.user, self.manager);
        let names = list(changes.iter().map(|change| &change.path), 3);
        let problem = format!("{who} keeps changing {names} in a loop{}", self.rivals());
        let advice = format!(
            "A breaker is slowing the loop, and any other change passes at once. To keep breakers \
             away, label the object {MODE_LABEL}=off. {}",
            self.breaker.report.likely_fix()
        );
        let mut finding = Finding::new(BREAKER, action, Path::owned(&*first.path), problem, advice);
        finding.is_logged = false;
        Outcome {
            findings: vec![finding],
            edits: match action {
                Action::Absorb => keep_stored(self.write, changes),
                _ => Vec::new(),
            },
        }
    }

    fn rivals(&self) -> String {
        let own = writer_name(&self.write.user, self.manager);
        let mut rivals = self.breaker.report.writers.clone();
        rivals.retain(|name| {
            let is_only_a_part = writer_parts(&own).contains(&name.as_str());
            *name != own && name != UNKNOWN_WRITER && !is_only_a_part
        });
        if rivals.is_empty() {
            String::new()
        } else {
            format!(" with {}", list(rivals, 3))
        }
    }
}

/// The write is only noise, so each part that it changes can stay whole as it is stored.
fn keep_stored(write: &Write, changes: &[Change]) -> Vec<Edit> {
    let mut parts = vec![Path::of(&["metadata"])];
    parts.extend(
        changes
            .iter()
            .map(|change| Path::owned(change.path.first())),
    );
    parts.dedup();
    (parts.into_iter())
        .map(|part| Edit::copy(part.clone(), write.old.root.at(&part)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;

    #[test]
    fn at_most_eight_writes_wait_at_once() {
        let guard = BreakerGuard::new(Arc::default());
        let wait = Span::secs(1);
        for now in [START, START + wait] {
            assert_eq!((0..20).filter(|_| guard.take_seat(wait, now)).count(), 8);
        }
    }
}
