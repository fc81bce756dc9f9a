//! Breakers as text.

use super::loop_rows::{objects_of, what_changes};
use super::page::Page;
use crate::guards::breakers::{Breaker, BreakerState};
use crate::loops::{Loop, State};
use crate::util::{Span, Time};

pub fn add_breakers(page: &mut Page, breakers: &[Breaker], loops: &[Loop], now: Time) {
    if breakers.is_empty() {
        return;
    }
    let rows: Vec<_> = breakers
        .iter()
        .map(|breaker| row(breaker, loops, now))
        .collect();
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

fn row(breaker: &Breaker, loops: &[Loop], now: Time) -> [String; 7] {
    let report = &breaker.report;
    let running: Vec<&Loop> = loops
        .iter()
        .filter(|found| found.is_over_fields() && breaker.is_for(found))
        .collect();
    let acting = running.iter().find(|found| found.state == State::Slowed);
    let likely = report.actions.join(", ");
    let action = match (breaker.state, acting) {
        (BreakerState::WouldOpen, _) => format!("would {likely}"),
        (_, Some(found)) if found.actions.is_empty() => "no effect".to_owned(),
        (_, Some(found)) => found.actions.join(", "),
        _ => likely,
    };
    let state = match breaker.state {
        BreakerState::Observing => "observing".to_owned(),
        BreakerState::WouldOpen => "only reporting".to_owned(),
        BreakerState::Open if acting.is_some() => "open".to_owned(),
        BreakerState::Open => format!("armed for {}", in_minutes(breaker.closes() - now)),
    };
    let sent = running.iter().map(|found| found.writes_per_minute);
    let stored =
        (running.iter()).map(|found| found.stored_per_minute.unwrap_or(found.writes_per_minute));
    [
        objects_of(report, []),
        what_changes(report),
        action,
        state,
        total([report.writes_per_minute].into_iter()),
        total(sent),
        total(stored),
    ]
}

fn total(rates: impl Iterator<Item = f64>) -> String {
    format!("{:.1}/min", rates.fold(0.0, |sum, rate| sum + rate))
}

fn in_minutes(span: Span) -> String {
    format!("{}m", (span.as_secs_f64() / 60.0).ceil())
}
