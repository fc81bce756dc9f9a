//! Applies the mode to the findings. This is the only place that does.

use crate::config::Mode;
use crate::guards::{Action, Finding, Notice, Phase};
use crate::review::{Denial, Response, Write};
use crate::util::text::{list, printable};

pub struct Verdict {
    pub response: Response,
    /// The findings that this call, and no other call about the same write, reports.
    pub reported: Vec<Finding>,
}

pub fn decide(write: &Write, phase: Phase, mode: Mode, mut findings: Vec<Finding>, mut patch: Vec<String>) -> Verdict {
    if findings.is_empty() && patch.is_empty() {
        return Verdict { response: Response::default(), reported: findings };
    }
    let enforces = mode == Mode::Enforce;
    let refuses = |finding: &Finding| finding.action.refuses();
    if findings.iter().any(refuses)
        && (write.removes_finalizer() || (!write.old.exists() && write.new.is_from_backup()))
    {
        findings.iter_mut().for_each(Finding::soften);
    }
    if write.is_stale() && phase == Phase::Mutate {
        // The 409 that is coming tells the client what it needs to know.
        findings.clear();
    }
    if enforces && findings.iter().any(refuses) {
        findings.retain(refuses);
    } else if enforces && phase == Phase::Mutate {
        // `/validate` will see the same thing.
        findings.retain(|finding| finding.action != Action::Warn);
    }
    if !enforces {
        patch.clear();
    }

    let mut response = Response { patch, ..Response::default() };
    let subject = write.subject();
    for finding in &findings {
        let message = message(&subject, finding, enforces);
        if enforces && refuses(finding) {
            response.denial.get_or_insert_with(Denial::default).messages.push(message);
        } else if finding.notice == Notice::Always || (finding.notice == Notice::InDryRun && !enforces) {
            response.warnings.push(message);
        }
    }
    if let Some(denial) = &mut response.denial {
        let wait = |finding: &Finding| {
            if let Action::Throttle(wait) = finding.action { Some(wait) } else { None }
        };
        // Waiting is of no use if anything else is wrong too.
        denial.retry_after =
            findings.iter().map(wait).collect::<Option<Vec<_>>>().and_then(|waits| waits.into_iter().max());
    }
    // In dry-run mode `/validate` reports. `/mutate` only warns, for a write that fails its schema
    // in between, and the API server shows a repeated warning once.
    if !enforces && phase == Phase::Mutate {
        findings.clear();
    }
    for group in by_action(&findings) {
        let Some(first) = group.first() else { continue };
        let entry = response.audit.entry(first.rule.name()).or_default();
        let (would, separator) = (if enforces { "" } else { "would " }, if entry.is_empty() { "" } else { "; " });
        entry.push_str(format!("{separator}{would}{} {}", first.action.name(), fields(&group)).trim_end());
    }
    Verdict { response, reported: findings }
}

/// Findings of one rule and action, which count as one action on several fields.
pub fn by_action(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        let is_like = |other: &&Finding| other.rule == finding.rule && other.action.name() == finding.action.name();
        match groups.iter_mut().find(|group| group.first().is_some_and(is_like)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

pub fn fields(group: &[&Finding]) -> String {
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
        Action::Warn | Action::Release | Action::Undecided(_) => ("", ""),
    };
    let (mode, verb) = if enforces { ("", done) } else { (" (dry-run)", would) };
    // Advice on what comes next would mislead where nothing was done.
    let advice = match finding.action {
        Action::Hold | Action::Learn if !enforces => "Nothing was changed.",
        _ => &finding.advice,
    };
    format!("churnguard{mode}: {subject}: {}{verb}. {advice} [{}]", finding.problem, finding.rule)
}
