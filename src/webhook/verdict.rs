//! Turns findings into an answer, by the mode.

use super::pipeline::Judged;
use super::response::{Denial, Response, Retry};
use crate::config::Config;
use crate::model::{Action, Finding, Mode, Notice, Phase, Write, any_refusal};
use crate::util::{list, printable};

#[derive(Default)]
pub struct Verdict {
    pub response: Response,
    /// The findings that this call, and no other call about the same write, reports.
    pub reported: Vec<Finding>,
}

impl Verdict {
    pub fn of(write: &Write, phase: Phase, mode: Mode, judged: Judged, config: &Config) -> Self {
        let Judged {
            mut findings,
            patch,
            ..
        } = judged;
        if findings.is_empty() && patch.is_empty() {
            return Verdict::default();
        }
        let enforces = mode == Mode::Enforce;
        if any_refusal(&findings) && must_pass(write, config) {
            findings.iter_mut().for_each(Finding::soften);
        }
        if write.is_stale() && phase == Phase::Mutate {
            // The 409 that is coming tells the client what it needs to know.
            findings.clear();
        }
        if enforces && any_refusal(&findings) {
            findings.retain(|finding| finding.action.refuses());
        } else if enforces && phase == Phase::Mutate {
            // `/validate` will see the same thing.
            findings.retain(|finding| finding.action != Action::Warn);
        }

        let mut response = answer(write, &findings, enforces);
        if enforces {
            response.patch = patch;
        } else if phase == Phase::Mutate {
            // `/validate` reports, and the API server shows a repeated warning once.
            findings.clear();
        }
        for group in by_action(&findings) {
            let Some(first) = group.first() else { continue };
            let entry = response.audit.entry(first.rule.name).or_default();
            let would = if enforces { "" } else { "would " };
            let separator = if entry.is_empty() { "" } else { "; " };
            entry.push_str(
                format!(
                    "{separator}{would}{} {}",
                    first.action.name(),
                    fields_of(&group)
                )
                .trim_end(),
            );
        }
        Verdict {
            response,
            reported: findings,
        }
    }
}

/// Refusing the removal of a finalizer wedges a delete, and a backup tool would not retry.
fn must_pass(write: &Write, config: &Config) -> bool {
    write.removes_finalizer() || (!write.old.exists() && config.is_restored_from_backup(&write.new))
}

fn answer(write: &Write, findings: &[Finding], enforces: bool) -> Response {
    let mut response = Response::default();
    let subject = write.describe();
    for finding in findings {
        let message = message(&subject, finding, enforces);
        if enforces && let Action::Slow(wait) = finding.action {
            response.delay = wait;
        }
        if enforces && finding.action.refuses() {
            response
                .denial
                .get_or_insert_with(Denial::default)
                .messages
                .push(message);
        } else if finding.notice == Notice::Always
            || (finding.notice == Notice::InDryRun && !enforces)
        {
            response.warnings.push(message);
        }
    }
    if let Some(denial) = &mut response.denial {
        denial.retry = retry_for(findings);
    }
    response
}

fn retry_for(refusals: &[Finding]) -> Retry {
    let retry = |finding: &Finding| match finding.action {
        Action::Throttle(wait) => Retry::After(wait),
        _ => Retry::Never,
    };
    // Waiting is of no use if anything else is wrong too.
    refusals.iter().map(retry).max().unwrap_or(Retry::Never)
}

/// Findings of one rule and action, which count as one action on several fields.
pub fn by_action(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        let is_like = |other: &&Finding| {
            other.rule == finding.rule && other.action.name() == finding.action.name()
        };
        match groups
            .iter_mut()
            .find(|group| group.first().is_some_and(is_like))
        {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

pub fn fields_of(group: &[&Finding]) -> String {
    printable(&list(group.iter().map(|finding| &finding.field), 4), 600)
}

fn message(subject: &str, finding: &Finding, enforces: bool) -> String {
    let (done, would) = match finding.action {
        Action::Restore => ("; restored it", "; would restore it"),
        Action::Respell => ("; respelled it", "; would respell it"),
        Action::Hold => ("; holding the change", "; would hold the change"),
        Action::Learn => ("", "; would guard it"),
        Action::Deny => ("", "; would deny the write"),
        Action::Throttle(_) => ("", "; would answer 429"),
        Action::Slow(_) => ("; made the write wait", "; would make the write wait"),
        Action::Absorb => ("; kept what is stored", "; would keep what is stored"),
        Action::Warn | Action::NotHeld | Action::Release | Action::Undecided(_) => ("", ""),
    };
    let mode = if enforces { "" } else { " (dry-run)" };
    let verb = if enforces { done } else { would };
    // Advice on what comes next would mislead where nothing was done.
    let advice = match finding.action {
        Action::Hold | Action::Learn | Action::Slow(_) | Action::Absorb if !enforces => {
            "Nothing was changed."
        }
        _ => &finding.advice,
    };
    format!(
        "churnguard{mode}: {subject}: {}{verb}. {advice} [{}]",
        finding.problem, finding.rule
    )
}
