//! The objects under one owner or one `generateName`, which find a `flood`.

use super::detection::Detection;
use super::pace::Pace;
use super::streak::Streak;
use crate::config::LoopSettings;
use crate::loops::thresholds::{PILE, Run};
use crate::loops::writer::{WriterId, WriterKind};
use crate::model::{Evidence, Pattern};
use crate::util::{Time, printable};

#[derive(Clone, Debug, Default)]
pub struct FloodStreak {
    creates: Streak,
    pace: Pace,
    /// The latest creates that came as quickly as the revisions of a looping release do.
    in_a_row: Streak,
    /// Created, less those that were seen to be deleted.
    pub piled_up: u32,
    /// What all the names start with.
    prefix: String,
}

/// What is known beside the creates themselves.
pub struct Circumstances {
    pub writer: WriterId,
    /// Where deletes are not seen, every regular job would seem to pile up.
    pub sees_deletes: bool,
    pub has_collisions: bool,
    pub are_helm_revisions: bool,
}

impl FloodStreak {
    pub fn priority(&self, config: &LoopSettings, now: Time) -> (u32, Time) {
        let is_live = now - self.creates.last <= config.window;
        (if is_live { self.piled_up } else { 0 }, self.creates.last)
    }

    /// `name` is only its prefix, where that is known.
    pub fn add_create(&mut self, name: &str, config: &LoopSettings, now: Time) {
        self.creates.add(config.window, now);
        self.pace.add(now);
        self.in_a_row
            .add_toward(&Run::HelmRevisions.threshold(config), config, now);
        if self.creates.count == 1 {
            self.piled_up = 0;
            self.prefix = printable(name, 100);
        }
        self.piled_up = self.piled_up.saturating_add(1);
        if !name.starts_with(&self.prefix) {
            self.shorten_prefix(name);
        }
    }

    /// To the last dash or dot that both share, since two hashes or two numbers may start alike.
    fn shorten_prefix(&mut self, name: &str) {
        let pairs = self.prefix.bytes().zip(name.bytes());
        let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();
        let shared = &self.prefix[..self.prefix.floor_char_boundary(shared)];
        let shared = shared.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let length = shared
            .rfind(['-', '.'])
            .map_or(shared.len(), |separator| separator + 1);
        self.prefix.truncate(length);
    }

    pub fn add_delete(&mut self) {
        self.piled_up = self.piled_up.saturating_sub(1);
    }

    pub fn name(&self) -> String {
        format!("{}*", self.prefix)
    }

    pub fn detection(
        &self,
        circumstances: &Circumstances,
        config: &LoopSettings,
        now: Time,
    ) -> Option<Detection> {
        let writer = circumstances.writer;
        let mut storm = Run::Storm.threshold(config).for_people(writer.is_person());
        let evidence = match writer.kind {
            _ if circumstances.are_helm_revisions => Some(Evidence::Revisions),
            WriterKind::Controller | WriterKind::Person => None,
            WriterKind::ControlPlane if circumstances.has_collisions => Some(Evidence::Collisions),
            // A person's quick deploys make a few ReplicaSets too.
            WriterKind::ControlPlane => {
                storm.writes = config.hot_writes;
                Some(Evidence::OwnerChanges)
            }
        };
        let has_revisions = circumstances.are_helm_revisions
            && writer.kind == WriterKind::Controller
            && self.in_a_row.meets(&Run::HelmRevisions.threshold(config));
        let has_piled_up = circumstances.sees_deletes
            && self.piled_up >= PILE
            && self.creates.duration() >= storm.lasting;
        let streak = if self.pace.meets(&storm, now) {
            self.pace.streak
        } else if has_revisions {
            self.in_a_row
        } else if has_piled_up {
            self.creates
        } else {
            return None;
        };
        Some(Detection::by(writer, Pattern::Flood, streak).with_evidence(evidence))
    }

    pub fn creates_in_a_row(&self) -> u32 {
        self.pace.streak.count
    }
}
