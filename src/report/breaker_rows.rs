//! Breakers as text.

use indexmap::IndexMap;

use super::loop_rows::what_changes;
use super::page::Page;
use crate::detect::Loop;
use crate::guards::breakers::{Breaker, BreakerState};
use crate::util::{Span, Time};

const SMALLEST_GROUP: usize = 5;

pub fn add_breakers(page: &mut Page, breakers: &[Breaker], loops: &[Loop], now: Time) {
    if breakers.is_empty() {
        return;
    }
    let mut alike: IndexMap<_, Vec<&Breaker>> = IndexMap::new();
    for breaker in breakers {
        let report = &breaker.report;
        let likeness = (&report.object.kind, &report.fields, breaker.state);
        alike.entry(likeness).or_default().push(breaker);
    }
    let groups = alike.values().flat_map(|members| {
        let size = if members.len() < SMALLEST_GROUP {
            1
        } else {
            members.len()
        };
        members.chunks(size)
    });
    let rows: Vec<_> = groups.filter_map(|group| row(group, loops, now)).collect();
    page.section();
    page.line("Breakers:");
    let header = [
        "OBJECT", "FIELD", "ACTION", "STATE", "BEFORE", "SENT", "STORED",
    ];
    if !page.table_if_it_fits(header, rows.iter().cloned()) {
        for [object, field, action, state, before, sent, stored] in rows {
            page.line(&format!("{object}: {action}, {state}"));
            page.detail("field", &field);
            page.detail(
                "rate",
                &format!("{before} before; now {sent} sent, {stored} stored"),
            );
        }
    }
}

fn row(group: &[&Breaker], loops: &[Loop], now: Time) -> Option<[String; 7]> {
    let latest = group.iter().max_by_key(|breaker| breaker.last_active)?;
    let report = &latest.report;
    let object = match group.len() {
        1 => report.object.describe(),
        many => format!("{many} {} objects", report.object.kind),
    };
    let is_member = |found: &&Loop| {
        let mut members = group.iter().map(|breaker| &breaker.report);
        let is_its_loop =
            |member: &Loop| member.object.is(&found.object) && member.pattern == found.pattern;
        members.any(is_its_loop)
    };
    let running: Vec<&Loop> = loops.iter().filter(is_member).collect();
    let acting = running.iter().find(|found| found.has_breaker);
    let likely = report.actions.join(", ");
    let action = match (latest.state, acting) {
        (BreakerState::WouldOpen, _) => format!("would {likely}"),
        (_, Some(found)) if found.actions.is_empty() => "no effect".to_owned(),
        (_, Some(found)) => found.actions.join(", "),
        _ => likely,
    };
    let state = match latest.state {
        BreakerState::Observing => "observing".to_owned(),
        BreakerState::WouldOpen => "only reporting".to_owned(),
        BreakerState::Open if acting.is_some() => "open".to_owned(),
        BreakerState::Open => format!("armed for {}", in_minutes(latest.closes() - now)),
    };
    let before = group.iter().map(|breaker| breaker.report.writes_per_minute);
    let sent = running.iter().map(|found| found.writes_per_minute);
    let stored =
        (running.iter()).map(|found| found.stored_per_minute.unwrap_or(found.writes_per_minute));
    Some([
        object,
        what_changes(report),
        action,
        state,
        total(before),
        total(sent),
        total(stored),
    ])
}

fn total(rates: impl Iterator<Item = f64>) -> String {
    format!("{:.1}/min", rates.fold(0.0, |sum, rate| sum + rate))
}

fn in_minutes(span: Span) -> String {
    format!("{}m", (span.as_secs_f64() / 60.0).ceil())
}
