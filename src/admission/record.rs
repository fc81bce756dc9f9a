//! Turns findings into log lines, metrics, Events and what `top` shows. None of these gets a value.

use super::verdict::{by_action, fields};
use crate::config::{Kind, Mode};
use crate::guards::{Action, Finding, Notice};
use crate::loops::Subject;
use crate::replica::Replica;
use crate::review::Write;
use crate::telemetry::Reason;
use crate::util::Time;
use crate::util::text::printable;

pub fn actions(replica: &Replica, write: &Write, kind: Option<&Kind>, mode: Mode, findings: &[Finding], now: Time) {
    if findings.is_empty() {
        return;
    }
    let (subject, user) = (Subject::of(write), printable(&write.user, 200));
    for group in by_action(findings) {
        let Some(&&Finding { rule, action, .. }) = group.first() else { continue };
        let fields = fields(&group);
        let Subject { namespace, name, .. } = &subject;
        if let Action::Undecided(why) = action {
            replica.metrics.undecided(rule, why);
            let (guard, reason, kind) = (rule.guard(), why.name(), &subject.kind);
            tracing::warn!(
                guard,
                rule = rule.name(),
                reason,
                kind,
                namespace,
                name,
                user,
                "could not decide, and allowed the write"
            );
            continue;
        }
        // A request's own dry run changes nothing, and a GitOps tool sends one on every sync.
        if write.is_dry_run {
            continue;
        }
        replica.metrics.action(rule, action.name(), kind.map_or("", |kind| &kind.kind), namespace, mode);
        let (guard, verb, kind) = (rule.guard(), action.name(), &subject.kind);
        tracing::info!(
            guard,
            rule = rule.name(),
            action = verb,
            mode = mode.name(),
            kind,
            namespace,
            name,
            fields,
            user,
            "action"
        );
        replica.activity.lock().note(&subject, rule, verb, mode, now);
        if mode != Mode::Enforce || group.iter().all(|finding| finding.notice == Notice::Never) {
            continue;
        }
        if action == Action::Restore {
            let note = || format!("Restored {fields}, which a write by {user} dropped or changed.");
            replica.events.publish(&subject, Reason::KeyRestored, verb, note, now);
        } else if action == Action::Hold {
            let note =
                || format!("Holding a change of {fields} by {user}. It lands when due, or with `churnguard release`.");
            replica.events.publish(&subject, Reason::RolloutHeld, verb, note, now);
        }
    }
}
