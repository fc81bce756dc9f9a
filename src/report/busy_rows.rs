//! What is busy, and what gets updates that store nothing, as text.

use super::page::Page;
use crate::loops::{Busy, Loop, Unstored};

pub fn add_unstored(page: &mut Page, all: &[Unstored]) {
    let Some(first) = all.first() else {
        return;
    };
    page.section();
    page.line("Updates that store nothing, in all namespaces, from one API server's /metrics:");
    let row = |unstored: &Unstored| {
        [
            unstored.pattern.name().to_owned(),
            format!("{:.0}/min", unstored.requests_per_minute),
            format!("{:.0}/min", unstored.stored_per_minute),
            match unstored.until {
                Some(_) => format!("{} (ended)", unstored.resource),
                None => unstored.resource.clone(),
            },
        ]
    };
    let header = ["PATTERN", "REQUESTS", "STORED", "RESOURCE"];
    page.table(header, all.iter().map(row));
    page.line(&first.find_the_writer);
}

/// An object that is in one of `loops` has its rate there.
pub fn add_busiest(page: &mut Page, busiest: &[Busy], loops: &[Loop]) {
    let (resources, mut objects): (Vec<&Busy>, Vec<&Busy>) =
        busiest.iter().partition(|busy| busy.object.name.is_empty());
    objects.retain(|busy| !loops.iter().any(|found| found.lists(&busy.object)));
    let rate = |busy: &Busy| format!("{:>10.1}", busy.writes_per_minute);
    if !resources.is_empty() {
        page.section();
        let rows = resources
            .iter()
            .map(|busy| [rate(busy), busy.resource.clone()]);
        page.table(["WRITES/MIN", "BUSIEST RESOURCES"], rows);
    }
    if !objects.is_empty() {
        page.section();
        let rows = objects
            .iter()
            .map(|busy| [rate(busy), busy.object.describe()]);
        let title = if loops.is_empty() {
            "BUSIEST OBJECTS"
        } else {
            "BUSIEST OTHER OBJECTS"
        };
        page.table(["WRITES/MIN", title], rows);
    }
}
