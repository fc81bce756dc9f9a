//! What `churnguard watch` shows.

use serde::Serialize;

use super::block_rows::{add_block_commands, add_blocks};
use super::busy_rows::{add_busiest, add_unstored};
use super::coverage::{describe_watching, not_watched_lines};
use super::html::HtmlReport;
use super::loop_rows::{add_loops, add_suspects};
use super::page::Page;
use crate::loops::{Busy, Loop, NotWatched, Unstored, Watching, as_entries};
use crate::model::Block;
use crate::util::{Span, Time};

const STORM_SHOWS_WITHIN: Span = Span::secs(15);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchReport {
    #[serde(with = "as_entries")]
    pub loops: Vec<Loop>,
    #[serde(with = "as_entries")]
    pub suspects: Vec<Loop>,
    pub blocks: Vec<Block>,
    pub busiest: Vec<Busy>,
    pub not_watched: Vec<NotWatched>,
    pub unstored: Vec<Unstored>,
    pub watching: Watching,
}

impl WatchReport {
    pub fn to_text(&self, width: Option<usize>, now: Time) -> String {
        let mut page = Page::new(width);
        if self.loops.is_empty() && self.watching.resources == 0 {
            page.line("Nothing is watched, so loops cannot be seen.");
        } else if self.loops.is_empty() && !self.unstored.is_empty() {
            page.line("No loops among the stored writes.");
        } else {
            add_loops(&mut page, &self.loops, false, now);
        }
        add_block_commands(&mut page, &self.loops);
        add_blocks(&mut page, &self.blocks, now);
        add_suspects(&mut page, &self.suspects, now);
        add_unstored(&mut page, &self.unstored);
        add_busiest(&mut page, &self.busiest, &self.loops);
        page.section();
        page.line(&format!(
            "Watched {}.",
            describe_watching(&self.watching, now)
        ));
        if self.loops.is_empty() && now - self.watching.since < STORM_SHOWS_WITHIN {
            page.line(
                "A storm takes up to 10s to show, one over many objects 15s, and a slow loop takes a few of its cycles.",
            );
        }
        for line in not_watched_lines(&self.not_watched) {
            page.line(&line);
        }
        page.finish()
    }

    pub fn to_html(&self, now: Time) -> String {
        let mut notes = not_watched_lines(&self.not_watched);
        notes.extend(self.unstored.iter().map(|unstored| {
            let Unstored {
                resource,
                requests_per_minute: rate,
                ..
            } = unstored;
            format!("{resource} gets {rate:.0} updates a minute, and most store nothing.")
        }));
        let report = HtmlReport {
            loops: &self.loops,
            suspects: &self.suspects,
            source: format!("Watched {}.", describe_watching(&self.watching, now)),
            notes,
            now,
        };
        report.render()
    }
}

#[cfg(test)]
mod tests {
    use textwrap::core::display_width;

    use super::*;
    use crate::loops::{Field, Label, Source, Writer};
    use crate::model::{ObjectRef, Pattern};
    use crate::testing::START;

    fn fight(name: &str) -> Loop {
        let object = ObjectRef {
            kind: "Widget".to_owned(),
            name: name.to_owned(),
            ..ObjectRef::default()
        };
        Loop {
            fields: vec![Field::new(format!("spec[{name}]").into(), Label::Undo)],
            writers: vec![Writer::new("system:serviceaccount:ops:tuner", name)],
            ..Loop::new(Pattern::Fight, object, START, Source::Watch)
        }
    }

    #[test]
    fn every_row_fits_and_no_name_brings_an_escape_code() {
        for name in [
            "db".to_owned(),
            "x".repeat(253),
            "\u{1b}[2J\n設定".repeat(20),
        ] {
            let busy = Busy {
                resource: name.clone(),
                object: fight(&name).object,
                writes_per_minute: 1.0,
            };
            let report = WatchReport {
                blocks: Vec::new(),
                loops: vec![fight(&name)],
                suspects: vec![fight(&name)],
                busiest: vec![busy],
                not_watched: vec![NotWatched::new(&name, name.clone())],
                unstored: vec![Unstored::new(&name, Pattern::NoOp, 1.0, 0.0)],
                watching: Watching {
                    since: START,
                    resources: 1,
                    namespace: String::new(),
                },
            };
            for width in [Some(80), Some(160), None] {
                let text = report.to_text(width, START);
                assert!(
                    text.contains("ops/tuner") && !text.contains('\u{1b}'),
                    "{text}"
                );
                // A word of a command is never broken, so that it can be pasted.
                let rows = text.lines().filter(|line| !line.contains("widget/"));
                let widest = rows.map(display_width).max();
                assert!(width.is_none() || widest <= width, "{text}");
            }
        }
    }
}
