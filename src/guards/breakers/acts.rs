//! What one pod's breaker has done lately, for `top` and for the leader.

use indexmap::IndexSet;

use crate::config::LoopSettings;
use crate::detect::{Loop, Source, Streak, Timeline};
use crate::model::Action;
use crate::util::{Rate, Span, Time};

const MAX_WRITERS: usize = 8;
const NOTE_LASTS: Span = Span::secs(10);

#[derive(Default)]
pub struct Acts {
    rhythm: Streak,
    /// The loop is listed until then.
    until: Time,
    sent: Rate,
    stored: Rate,
    /// Since the loop was last quiet.
    actions: IndexSet<&'static str>,
    note: Option<(String, Time)>,
    /// These three last for as long as the breaker does.
    writers: IndexSet<String>,
    timeline: Timeline,
    first_acted: Option<Time>,
}

impl Acts {
    /// A write that has waited is stored too.
    pub fn count_action(&mut self, writer: &str, action: Action, config: &LoopSettings, now: Time) {
        if now >= self.until {
            self.rhythm = Streak::default();
            self.sent = Rate::new(now, 0.0);
            self.stored = Rate::new(now, 0.0);
            self.actions.clear();
        }
        if self.writers.len() < MAX_WRITERS && !self.writers.contains(writer) {
            self.writers.insert(writer.to_owned());
        }
        self.first_acted.get_or_insert(now);
        self.rhythm.add(1, config.window, now);
        self.until = self.until.max(now + self.rhythm.silence(config));
        self.actions.insert(action.name());
        self.count_write(writer, matches!(action, Action::Slow(_)), now);
    }

    pub fn count_write(&mut self, writer: &str, is_stored: bool, now: Time) {
        self.timeline.count(writer, is_stored, now);
        self.sent.add(1.0, now);
        self.stored.add(f64::from(u8::from(is_stored)), now);
    }

    /// For the loop's row.
    pub fn set_note(&mut self, text: String, now: Time) {
        self.note = Some((text, now));
    }

    pub fn note(&self, now: Time) -> Option<String> {
        let (text, set) = self.note.as_ref()?;
        (now - *set < NOTE_LASTS).then(|| text.clone())
    }

    /// The loop with this pod's share of its rates, unless it has gone quiet.
    pub fn share_of(&self, report: &Loop, now: Time) -> Option<Loop> {
        if now >= self.until {
            return None;
        }
        // The first few writes say little about a minute.
        let settled = now.max(self.rhythm.started + Span::secs(5));
        let mut share = Loop {
            writes_per_minute: self.sent.per_minute(settled),
            stored_per_minute: Some(self.stored.per_minute(settled)),
            actions: self.actions.iter().map(ToString::to_string).collect(),
            source: Source::Admission,
            has_breaker: true,
            peak_per_minute: Some(report.writes_per_minute),
            last_write: self.rhythm.last,
            timeline: self.timeline.clone(),
            acted_at: self.first_acted,
            ..report.clone()
        };
        // A watch found the loop, and knew no user.
        for writer in &self.writers {
            share.add_writer(writer);
        }
        share.tidy_writers();
        Some(share)
    }
}
