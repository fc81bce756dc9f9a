//! Turns findings into log lines, metrics, Events and what `top` shows. None of these gets a value.

use std::borrow::Cow;

use super::verdict::{by_action, fields_of};
use crate::config::{Config, Glob};
use crate::model::{Action, Finding, Mode, Notice, ObjectRef, Write, reported_writer};
use crate::status::{Recorder, Taken};
use crate::telemetry::Reason;
use crate::util::{Time, printable};

const DRIFT_CURE: &str = "To cure it, run `churnguard check --fix` on the file in Git. To hide it, annotate \
    the Application with argocd.argoproj.io/compare-options: \
    ServerSideDiff=true,IncludeMutationWebhook=true.";

pub fn record_findings(
    recorder: &Recorder,
    write: &Write,
    mode: Mode,
    findings: &[Finding],
    config: &Config,
) {
    if findings.is_empty() {
        return;
    }
    let object = write.id().to_ref();
    let ObjectRef {
        kind,
        namespace,
        name,
        ..
    } = &object;
    let group = object.group();
    let user = printable(&write.user, 200);
    for alike in by_action(findings) {
        let Some(&&Finding {
            rule,
            action,
            is_logged,
            is_counted,
            ..
        }) = alike.first()
        else {
            continue;
        };
        if let Action::Undecided(why) = action {
            recorder.metrics.undecided(rule, why);
            tracing::warn!(
                guard = rule.guard,
                rule = rule.name,
                reason = why.name(),
                group,
                kind,
                namespace,
                name,
                user,
                "could not decide, and allowed the write"
            );
            continue;
        }
        // A request's own dry run changes nothing, and a GitOps tool sends one on every sync.
        if write.is_dry_run || !is_counted {
            continue;
        }
        let taken = Taken {
            object: &object,
            rule,
            action: action.name(),
            mode,
            times: 1,
            writers: &[reported_writer(&write.user, &manager_behind(write, &alike))],
            causes_drift: alike
                .iter()
                .any(|finding| causes_drift(finding, write, config)),
        };
        recorder.action(&taken, config);
        if !is_logged {
            continue;
        }
        let fields = fields_of(&alike);
        tracing::info!(
            guard = rule.guard,
            rule = rule.name,
            action = action.name(),
            mode = mode.name(),
            group,
            kind,
            namespace,
            name,
            fields,
            user,
            "action"
        );
        if mode == Mode::Enforce
            && let Some(reason) = event_reason(action, &alike)
        {
            recorder.events.publish(
                &object,
                reason,
                action.name(),
                || event_note(reason, &fields, &user),
                Time::now(),
            );
        }
    }
}

fn manager_behind<'a>(write: &Write<'a>, findings: &[&Finding]) -> Cow<'a, str> {
    // A field that the write leaves as it was is someone else's.
    let mut fields = findings.iter().map(|finding| &*finding.field);
    write.manager_of(fields.find(|field| {
        let sent = write.new.root.at(field);
        sent.exists() && sent.raw() != write.old.root.at(field).raw()
    }))
}

fn causes_drift(finding: &Finding, write: &Write, config: &Config) -> bool {
    let is_by_argo_cd = || {
        Glob::any(
            &config.field_managers.argocd,
            &manager_behind(write, &[finding]),
        )
    };
    finding.causes_drift || (finding.action == Action::Hold && is_by_argo_cd())
}

fn event_reason(action: Action, findings: &[&Finding]) -> Option<Reason> {
    match action {
        _ if findings
            .iter()
            .all(|finding| finding.notice == Notice::Never) =>
        {
            None
        }
        Action::Restore => Some(Reason::KeyRestored),
        Action::Hold => Some(Reason::RolloutHeld),
        Action::Respell if findings.iter().any(|finding| finding.causes_drift) => {
            Some(Reason::QuantityRespelled)
        }
        _ => None,
    }
}

fn event_note(reason: Reason, fields: &str, user: &str) -> String {
    match reason {
        Reason::KeyRestored => {
            format!("Restored {fields}, which a write by {user} dropped or changed.")
        }
        Reason::RolloutHeld => format!(
            "Holding a change of {fields} by {user}. It lands when due, or with `churnguard release`."
        ),
        _ => format!(
            "Argo CD shows this as OutOfSync, since churnguard respelled {fields}, so that its operator does not loop. {DRIFT_CURE}"
        ),
    }
}
