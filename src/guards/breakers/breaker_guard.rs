//! The guard itself: it finds the object's breaker, and skips, paces or passes the write.

use std::sync::Arc;

use parking_lot::Mutex;

use super::breaker::{Breaker, BreakerState};
use super::notes::{MAY_BE_WORK, PERSON_TAKES_PART, only_reported};
use super::pacer::{Pass, Standing};
use super::plan::Skipping;
use super::sightings::Sighting;
use super::step::Step;
use super::table::{BreakerTable, Learned, LocalBreaker, Seen};
use crate::config::{BreakerAction, Config, Glob, LoopFacts};
use crate::guards::author::Author;
use crate::guards::guard::{Context, Guard, Outcome, Stage};
use crate::json::{Edit, Path};
use crate::loops::{Changes, Update, Writer, WriterId, WriterKind};
use crate::model::{Action, Finding, MODE_LABEL, OnLoop, Rule, Write, managed_fields, writer_name};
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

    fn asks_for(&self, write: &Write) -> bool {
        !self.table.covering(write).is_empty()
    }

    fn judge(&self, write: &Write, context: &Context) -> Outcome {
        let mut covering = self.table.covering(write).into_iter();
        covering
            .find_map(|local| self.judge_under(&local, write, context))
            .unwrap_or_default()
    }
}

impl BreakerGuard {
    /// `None` if this breaker passes the write.
    fn judge_under(
        &self,
        local: &LocalBreaker,
        write: &Write,
        context: &Context,
    ) -> Option<Outcome> {
        let breaker = &*local.breaker;
        let (object, seen) = self.table.seen_of(breaker, write, context.now);
        let seen = &mut *seen.lock();
        if write.subresource != "scale" && may_be_stored(write) {
            seen.is_opted_out = write.new.is_opted_out();
        }
        if let Some(reason) = why_not_judged(write, breaker, seen, context) {
            tracing::debug!("the breaker passes the write: {reason}");
            return None;
        }
        let update = Update {
            object: write.id(),
            old: &write.old,
            new: &write.new,
            subresource: &write.subresource,
            is_stored: &|part| is_stored(part, write, breaker),
            time: context.now,
        };
        let differences = update.differences();
        let changes = update.classify(&differences, context.config);
        if is_ignored(&changes, write, breaker, context.config) {
            tracing::debug!(
                "the breaker passes the write: it changes no field that is not ignored"
            );
            return None;
        }
        let manager = write.manager_as_watched(&differences);
        if !breaker.report.has_member(&write.namespace, &write.name)
            && !may_be_of_loop(&manager, breaker, context.stage)
        {
            tracing::debug!("the breaker passes the write: it only shares the loop's kind");
            return None;
        }
        let writer = WriterId::new(&write.user, &manager, context.config).in_pod(&write.pod);
        let Some(step) = Step::of(&changes, writer, context.now) else {
            tracing::debug!("the breaker passes the write: it changes nothing, or much");
            return None;
        };
        let call = Call {
            guard: self,
            write,
            context,
            breaker,
            object,
            manager: &manager,
            step: &step,
        };
        let learned = &mut *local.learned.lock();
        let action = match context.stage {
            Stage::Mutate => call.skip(seen, learned),
            Stage::Simulate => call
                .skip(seen, learned)
                .or_else(|| call.pace(seen, learned)),
            // Stale writes never come here, and it is not called twice.
            Stage::Validate => call.pace(seen, learned),
            Stage::Preview => None,
        };
        Some(call.outcome(action?, &changes))
    }
}

/// For an object that the breaker covers and does not name. Its namespace may be in another mode.
fn may_be_of_loop(manager: &str, breaker: &Breaker, stage: Stage) -> bool {
    let mut writers = breaker.report.writers.iter();
    (breaker.state != BreakerState::WouldOpen || stage == Stage::Simulate)
        && writers.any(|writer| manager.is_empty() || writer.manager == manager)
}

fn may_be_stored(write: &Write) -> bool {
    !write.is_dry_run && !write.is_stale()
}

/// The leader has only the digest of a key that `loops.ignore` spells out, so it keeps the breaker.
/// And a breaker may cover an object that is ignored by its name.
fn is_ignored(changes: &Changes, write: &Write, breaker: &Breaker, config: &Config) -> bool {
    let ignored = &config.loops.ignore;
    if ignored.is_empty() {
        return false;
    }
    let mut facts = LoopFacts {
        namespace: &write.namespace,
        name: &write.name,
        fields: Vec::new(),
        ..breaker.report.facts()
    };
    if changes.fields.is_empty() {
        return ignored.iter().any(|rule| rule.matches(&facts));
    }
    changes.fields.iter().all(|change| {
        facts.fields = vec![format!("{:#}", change.path)];
        ignored.iter().any(|rule| rule.matches(&facts))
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
    } else if !may_be_stored(write) || write.changes_nothing() {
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

/// One call about a write to an object that has a breaker.
struct Call<'a> {
    guard: &'a BreakerGuard,
    write: &'a Write<'a>,
    context: &'a Context<'a>,
    breaker: &'a Breaker,
    /// Stands for the write's object.
    object: u64,
    manager: &'a str,
    step: &'a Step,
}

impl Call<'_> {
    fn skip(&self, seen: &mut Seen, learned: &mut Learned) -> Option<Action> {
        let plan = self.breaker.plan.skipping.as_ref()?;
        let decision = if !plan.covers(self.step) {
            Err("it is not only the loop's noise")
        } else if self.standing() != Standing::Controller {
            Err("its writer is never slowed")
        } else {
            self.judge_noise(plan, seen, learned)
        };
        if let Err(reason) = decision {
            tracing::debug!("the breaker does not skip the write: {reason}");
        }
        decision.ok().map(|()| Action::Absorb)
    }

    fn judge_noise(
        &self,
        plan: &Skipping,
        seen: &mut Seen,
        learned: &mut Learned,
    ) -> Result<(), &'static str> {
        let Context { config, now, .. } = *self.context;
        let sighting = self.sighting();
        if !self.breaker.report.is_many() {
            let decision = seen
                .skipper
                .judge(self.step, sighting, plan, false, &config.loops);
            if seen.skipper.has_found_heartbeat(now) {
                learned.found_heartbeat = now;
            }
            return decision;
        }
        let trial = &mut learned.trial;
        let is_known_writer =
            trial.knows_writer(sighting, plan, &config.loops) && !self.breaker.is_only_armed(now);
        if !trial.allows(self.object, plan, now) {
            if trial.has_found_heartbeat() {
                learned.found_heartbeat = now;
            }
            seen.skipper.note_write(now);
            return Err("it is tried on a few other objects first");
        }
        seen.skipper
            .judge(self.step, sighting, plan, is_known_writer, &config.loops)?;
        trial.note_skipped(self.object, now);
        Ok(())
    }

    fn pace(&self, seen: &mut Seen, learned: &mut Learned) -> Option<Action> {
        let Call { step, context, .. } = *self;
        let plan = self.breaker.plan.pacing.as_ref()?;
        let Some(lead) = seen.pacer.lead_of(step, plan) else {
            tracing::debug!("the breaker does not pace the write: it is no step of the loop");
            return None;
        };
        let sighting = self.sighting();
        match (seen.pacer).judge(step, lead, sighting, self.standing(), plan, context.config) {
            Ok(wait) if self.only_reports() => Some(Action::Slow(wait)),
            Ok(wait) if self.guard.take_seat(wait, context.now) => {
                seen.pacer.wait(step, lead, wait);
                Some(Action::Slow(wait))
            }
            Ok(_) => {
                tracing::debug!("the breaker does not pace the write: too many wait already");
                None
            }
            Err(pass) => {
                tracing::debug!(reason = ?pass, "the breaker does not pace the write");
                if let Some(note) = self.note_on(pass) {
                    learned.note = Some((note, context.now));
                }
                None
            }
        }
    }

    fn note_on(&self, pass: Pass) -> Option<String> {
        match pass {
            Pass::PersonTakesPart => Some(only_reported(PERSON_TAKES_PART)),
            Pass::MayBeWork => Some(only_reported(MAY_BE_WORK)),
            Pass::NeverSlowed => Some(format!(
                "{} is never slowed, so its value stands for more of the time while the other side waits.",
                self.writer().short_name()
            )),
            _ => None,
        }
    }

    /// A breaker on many objects may have some in a namespace that is in dry-run mode.
    fn only_reports(&self) -> bool {
        self.breaker.state == BreakerState::WouldOpen || self.context.stage == Stage::Simulate
    }

    fn writer(&self) -> Writer {
        Writer::new(&self.write.user, self.manager)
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
        if kind == WriterKind::Person || matches!(author.get(), Author::Person | Author::Terraform)
        {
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

    fn outcome(&self, action: Action, changes: &Changes) -> Outcome {
        let paths = changes.fields.iter().map(|change| &change.path);
        let field = paths
            .clone()
            .next()
            .map_or(managed_fields::path(), |path| Path::owned(&**path));
        let names = if changes.is_nothing {
            field.to_string()
        } else {
            list(paths, 3)
        };
        let who = writer_name(&self.write.user, self.manager);
        let problem = format!("{who} keeps changing {names} in a loop{}", self.rivals());
        let advice = format!(
            "A breaker is slowing the loop, and any other change passes at once. To keep breakers \
             away, label the object {MODE_LABEL}=off. {}",
            self.breaker.report.fix
        );
        let mut outcome = Outcome::default();
        outcome.findings.push(Finding {
            is_logged: false,
            is_counted: self.breaker.state != BreakerState::WouldOpen,
            on_loop: Some(OnLoop::ByBreaker(Box::new(
                self.breaker.report.object.clone(),
            ))),
            ..Finding::new(BREAKER, action, field, problem, advice)
        });
        if action == Action::Absorb {
            outcome.edits = keep_stored(self.write, changes);
            // It has all of its `metadata` back.
            outcome.owners = Some(Vec::new());
        }
        outcome
    }

    fn rivals(&self) -> String {
        let own = self.writer();
        let mut rivals = self
            .breaker
            .report
            .writers
            .iter()
            .filter(|writer| !writer.may_be(&own))
            .peekable();
        match rivals.peek() {
            Some(_) => format!(" with {}", list(rivals, 3)),
            None => String::new(),
        }
    }
}

/// The write is only noise, so each part that it changes can stay whole as it is stored.
fn keep_stored(write: &Write, changes: &Changes) -> Vec<Edit> {
    let mut parts = vec![Path::of(&["metadata"])];
    parts.extend(
        changes
            .fields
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
