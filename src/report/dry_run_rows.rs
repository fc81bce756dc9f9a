//! The dry-run summary as text: the period that it covers, and then the worst first.

use std::collections::BTreeMap;

use super::page::Page;
use crate::model::short_writer;
use crate::status::{Impact, Period, WouldHave, effect_of};
use crate::util::{Span, Time, list};

/// The rows under one rule and action that mean the same for their owners.
type Sections<'a> = BTreeMap<(Impact, &'a str, &'a str), Vec<[String; 4]>>;

pub fn add_dry_run(page: &mut Page, entries: &[WouldHave], period: Option<&Period>, now: Time) {
    if entries.is_empty() && period.is_none() {
        return;
    }
    page.section();
    page.line(if entries.is_empty() {
        "Dry-run mode would have done nothing."
    } else {
        "Dry-run mode would have done this, worst first."
    });
    match period {
        Some(period) => period_lines(period, now)
            .iter()
            .for_each(|line| page.line(line)),
        None => page.line("This covers only the time since the pods started."),
    }
    for ((impact, rule, action), rows) in sections_of(entries, now) {
        page.section();
        let effect = effect_of(action, impact == Impact::Drift);
        page.line(&format!("{} [{rule}]: {effect}", impact.title()));
        let header = ["OBJECT", "WRITERS", "TIMES", "LAST"];
        if !page.table_if_it_fits(header, rows.iter().cloned()) {
            for [object, writers, times, last] in rows {
                page.detail(
                    &format!("{times}x"),
                    &format!("{object}, by {writers}, last {last}"),
                );
            }
        }
    }
}

fn period_lines(period: &Period, now: Time) -> Vec<String> {
    let mut by_time: BTreeMap<(Time, Option<Time>), Vec<&str>> = BTreeMap::new();
    for scope in &period.covers {
        let names = by_time.entry((scope.since, scope.until)).or_default();
        names.push(&scope.name);
    }
    let mut lines = Vec::new();
    for ((since, until), names) in by_time {
        let names = list(names, 5);
        let lasted = (until.unwrap_or(now) - since).rounded();
        lines.push(match until {
            Some(until) => format!("This covers {names} from {since} to {until} ({lasted})."),
            None => format!("This covers {names} since {since} ({lasted})."),
        });
    }
    if period.missed > Span::ZERO {
        let missed = period.missed.rounded();
        lines.push(format!(
            "For up to {missed} of that, no churnguard pod was running."
        ));
    }
    lines
}

fn sections_of(entries: &[WouldHave], now: Time) -> Sections<'_> {
    let ago = |time: Time| format!("{} ago", (now - time).rounded());
    let mut sections = Sections::new();
    for entry in entries {
        let mut add = |causes_drift: bool, row: [String; 4]| {
            let impact = Impact::of(&entry.action, causes_drift);
            let section = sections.entry((impact, &entry.rule, &entry.action));
            section.or_default().push(row);
        };
        let mut unlisted = entry.count;
        for affected in &entry.objects {
            unlisted = unlisted.saturating_sub(affected.count);
            let writers = match affected.writers.as_slice() {
                [] => "-".to_owned(),
                names => list(names.iter().map(|name| short_writer(name)), 3),
            };
            let times = affected.count.to_string();
            let row = [
                affected.object.describe(),
                writers,
                times,
                ago(affected.last),
            ];
            add(affected.causes_drift, row);
        }
        if unlisted > 0 {
            let others = match (entry.objects.is_empty(), entry.object.namespace.as_str()) {
                (true, _) => format!("{}, or others like it", entry.object.describe()),
                (false, "") => "others".to_owned(),
                (false, namespace) => format!("others in {namespace}"),
            };
            let row = [
                others,
                "-".to_owned(),
                unlisted.to_string(),
                ago(entry.last),
            ];
            add(entry.impact == Impact::Drift, row);
        }
    }
    sections
}
