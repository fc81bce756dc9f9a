//! The breakers in one pod, each with what that pod has seen and done.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::acts::Acts;
use super::breaker::{Breaker, BreakerState};
use super::notes::Notes;
use super::pacer::Pacer;
use super::skipper::Skipper;
use crate::config::LoopSettings;
use crate::detect::Loop;
use crate::model::{Action, ObjectRef, Write, reported_writer};
use crate::util::{Time, digest};

#[derive(Default)]
pub(super) struct Seen {
    pub skipper: Skipper,
    pub pacer: Pacer,
    pub acts: Acts,
    /// The object was last seen with the label that keeps breakers away. A Scale shows no labels.
    pub is_opted_out: bool,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub breaker: Arc<Breaker>,
    pub seen: Arc<Mutex<Seen>>,
}

/// By API group, namespace and name. With no UID, an object that is made again is covered too. With
/// no kind, so is a Scale, which has a kind of its own.
#[derive(Default)]
struct Entries(HashMap<u64, Vec<Entry>>);

impl Entries {
    fn key_of(object: &ObjectRef) -> u64 {
        digest((object.group(), &*object.namespace, &*object.name))
    }

    fn get(&self, object: &ObjectRef) -> Option<&Entry> {
        let mut namesakes = self.0.get(&Entries::key_of(object))?.iter();
        namesakes.find(|entry| entry.breaker.report.object.is(object))
    }

    fn all(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().flatten()
    }
}

#[derive(Default)]
pub struct BreakerTable {
    /// So that a review takes no lock while nothing loops.
    has_any: AtomicBool,
    entries: RwLock<Entries>,
    /// Only the leader has any.
    notes: Mutex<Notes>,
}

impl BreakerTable {
    /// What has been seen of a breaker's loop is kept for as long as the breaker is.
    pub fn replace(&self, breakers: &[Breaker]) {
        let mut entries = self.entries.write();
        let former = std::mem::take(&mut *entries);
        for breaker in breakers {
            let object = &breaker.report.object;
            let entry = Entry {
                breaker: Arc::new(breaker.clone()),
                seen: former
                    .get(object)
                    .map_or_else(Arc::default, |old| old.seen.clone()),
            };
            entries
                .0
                .entry(Entries::key_of(object))
                .or_default()
                .push(entry);
        }
        self.has_any.store(!breakers.is_empty(), Relaxed);
    }

    pub fn set_notes(&self, notes: Notes) {
        *self.notes.lock() = notes;
    }

    pub(super) fn entry_for(&self, write: &Write) -> Option<Entry> {
        if !self.has_any.load(Relaxed) || !write.old.exists() {
            return None;
        }
        let group = write.resource.get("group").text();
        let key = digest((&*group, &*write.old.namespace.text(), &*write.name));
        let entries = self.entries.read();
        let found = entries
            .0
            .get(&key)?
            .iter()
            .find(|entry| match &*write.subresource {
                "scale" => entry.breaker.resource == write.resource.get("resource").text(),
                _ => entry.breaker.report.object.kind == write.kind,
            });
        found.cloned()
    }

    pub fn state_for(&self, write: &Write) -> Option<BreakerState> {
        Some(self.entry_for(write)?.breaker.state)
    }

    /// Another guard has stopped a write that it saw only because of the breaker, which must so stay.
    pub fn count_restored(&self, write: &Write, config: &LoopSettings, now: Time) {
        if let Some(entry) = self.entry_for(write) {
            let acts = &mut entry.seen.lock().acts;
            let writer = reported_writer(&write.user, &write.manager_of(None));
            acts.count_action(&writer, Action::Restore, config, now);
        }
    }

    /// Oldest first, and with those that are not listed.
    pub fn breakers(&self) -> Vec<Breaker> {
        let entries = self.entries.read();
        let mut all: Vec<Breaker> = (entries.all())
            .map(|entry| Breaker::clone(&entry.breaker))
            .collect();
        all.sort_by_cached_key(|breaker| (breaker.report.since, breaker.report.object.clone()));
        all
    }

    /// The loops that this pod is acting on.
    pub fn shares(&self, now: Time) -> Vec<Loop> {
        let entries = self.entries.read();
        let shares = entries.all().filter_map(|entry| {
            let seen = entry.seen.lock();
            Some(Loop {
                is_opted_out: seen.is_opted_out,
                is_heartbeat: seen.skipper.has_found_heartbeat(now),
                ..seen.acts.share_of(&entry.breaker.report, now)?
            })
        });
        shares.collect()
    }

    /// Leaves out heartbeats, and gives each other loop its note.
    pub fn explain(&self, loops: &mut Vec<Loop>, now: Time) {
        let entries = self.entries.read();
        let notes = self.notes.lock();
        loops.retain_mut(|found| {
            let entry = entries.get(&found.object);
            let of_pod = entry.and_then(|entry| entry.seen.lock().acts.note(now));
            found.note = of_pod.or_else(|| notes.of(found));
            !entry.is_some_and(|entry| entry.breaker.is_heartbeat(found))
        });
    }
}
