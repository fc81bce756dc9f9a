//! What the guards have lately done, for `top`.

use std::cmp::Reverse;

use super::status::{RecentAction, Status, Subject, WouldHave};
use crate::config::Mode;
use crate::guards::Rule;
use crate::util::{Span, Table, Time, digest};

const RECENT: Span = Span::secs(20 * 60);
const CAPACITY: usize = 400;

pub struct Activity {
    recent: Table<RecentAction>,
    would_have: Table<WouldHave>,
}

impl Default for Activity {
    fn default() -> Self {
        Activity { recent: Table::new(CAPACITY), would_have: Table::new(CAPACITY) }
    }
}

impl Activity {
    pub fn note(&mut self, subject: &Subject, rule: Rule, action: &str, mode: Mode, now: Time) {
        let would = if mode == Mode::DryRun && action != "warn" { "would " } else { "" };
        let new = || RecentAction { subject: subject.clone(), action: format!("{would}{action}"), last: now };
        self.recent.entry(digest((subject, would, action)), |recent| recent.last, new).last = now;
        if mode == Mode::DryRun {
            let new = || WouldHave {
                rule: rule.to_string(),
                action: action.to_owned(),
                count: 0,
                last: now,
                subject: Subject::default(),
            };
            let entry = self.would_have.entry(digest((rule, action, &subject.namespace)), |entry| entry.last, new);
            (entry.count, entry.last) = (entry.count + 1, now);
            entry.subject.clone_from(subject);
        }
    }

    pub fn describe(&self, status: &mut Status, now: Time) {
        status.recent_actions = self.recent.values().filter(|recent| now - recent.last < RECENT).cloned().collect();
        status.recent_actions.sort_by_key(|recent| Reverse(recent.last));
        status.dry_run = self.would_have.values().cloned().collect();
        status.dry_run.sort_by_key(|entry| Reverse(entry.count));
    }
}
