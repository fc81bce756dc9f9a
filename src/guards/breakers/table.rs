//! The breakers in one pod, each with what that pod has seen and done.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::breaker::Breaker;
use super::notes::BreakerNews;
use super::pacer::Pacer;
use super::skipper::Skipper;
use super::trial::Trial;
use crate::loops::Loop;
use crate::model::{ObjectRef, Write};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_OBJECTS: usize = 5_000;
/// Time for the leader to hear of it.
const NEWS_LASTS: Span = Span::secs(10);

/// What this pod has seen of one object.
#[derive(Default)]
pub(super) struct Seen {
    pub skipper: Skipper,
    pub pacer: Pacer,
    /// The object was last seen with the label that keeps breakers away. A Scale shows no labels.
    pub is_opted_out: bool,
}

/// What this pod has learned of one breaker's loop.
#[derive(Default)]
pub(super) struct Learned {
    pub trial: Trial,
    pub note: Option<(String, Time)>,
    pub found_heartbeat: Time,
}

/// This pod's copy of a breaker.
#[derive(Clone)]
pub(super) struct LocalBreaker {
    pub breaker: Arc<Breaker>,
    pub learned: Arc<Mutex<Learned>>,
}

#[derive(Default)]
pub struct BreakerTable {
    /// So that a review takes no lock while nothing loops.
    has_any: AtomicBool,
    /// By API group. With no kind in the key, a Scale is found too, which has a kind of its own.
    by_group: RwLock<HashMap<String, Vec<LocalBreaker>>>,
    /// By kind, namespace and name. With no UID, an object that is made again is covered too.
    objects: Mutex<BoundedMap<(Arc<Mutex<Seen>>, Time), MAX_OBJECTS>>,
}

/// Stays the same for as long as the breaker stands.
fn key_of(breaker: &Breaker) -> u64 {
    digest((breaker.report.object.key(), breaker.report.since))
}

impl BreakerTable {
    /// What has been learned of a breaker's loop is kept for as long as the breaker is.
    pub fn replace(&self, breakers: &[Breaker]) {
        let mut by_group = self.by_group.write();
        let former = std::mem::take(&mut *by_group).into_values().flatten();
        let mut former: HashMap<u64, LocalBreaker> = former
            .map(|local| (key_of(&local.breaker), local))
            .collect();
        for breaker in breakers {
            let known = former.remove(&key_of(breaker));
            let local = LocalBreaker {
                breaker: Arc::new(breaker.clone()),
                learned: known.map_or_else(Arc::default, |known| known.learned),
            };
            by_group
                .entry(breaker.report.object.group().to_owned())
                .or_default()
                .push(local);
        }
        if self.has_any.swap(!breakers.is_empty(), Relaxed) && breakers.is_empty() {
            *self.objects.lock() = BoundedMap::default();
        }
    }

    /// The breakers that cover the write's object.
    pub(super) fn covering(&self, write: &Write) -> Vec<LocalBreaker> {
        if !self.has_any.load(Relaxed) || !write.old.exists() {
            return Vec::new();
        }
        let by_group = self.by_group.read();
        let of_group = by_group.get(&*write.resource.get("group").text());
        let namespace = write.old.namespace.text();
        let covering = of_group.into_iter().flatten().filter(|local| {
            let is_of_kind = match &*write.subresource {
                "scale" => local.breaker.resource == write.resource.get("resource").text(),
                _ => local.breaker.report.object.kind == write.kind,
            };
            is_of_kind && local.breaker.covers(&namespace, &write.name)
        });
        covering.cloned().collect()
    }

    /// Returns it with its key.
    pub(super) fn seen_of(
        &self,
        breaker: &Breaker,
        write: &Write,
        now: Time,
    ) -> (u64, Arc<Mutex<Seen>>) {
        let object = &breaker.report.object;
        let key = digest((
            object.group(),
            &object.kind,
            &*write.old.namespace.text(),
            &*write.name,
        ));
        let mut objects = self.objects.lock();
        let (seen, last) = objects.entry_or_default(key, |(_, last)| *last);
        *last = now;
        (key, seen.clone())
    }

    /// Oldest first, and with those that are not listed.
    pub fn breakers(&self) -> Vec<Breaker> {
        let by_group = self.by_group.read();
        let mut all: Vec<Breaker> = (by_group.values().flatten())
            .map(|local| Breaker::clone(&local.breaker))
            .collect();
        all.sort_by_cached_key(|breaker| (breaker.report.since, breaker.report.object.clone()));
        all
    }

    /// The loop of the breaker that covers the object.
    pub fn report_for(&self, object: &ObjectRef) -> Option<Loop> {
        let by_group = self.by_group.read();
        let covering = by_group
            .get(object.group())?
            .iter()
            .map(|local| &local.breaker)
            .filter(|breaker| {
                breaker.report.is_of_kind(object.id())
                    && breaker.covers(&object.namespace, &object.name)
            });
        let breaker = covering.min_by_key(|breaker| !breaker.report.object.is(object))?;
        Some(breaker.report.clone())
    }

    pub fn news(&self, now: Time) -> Vec<BreakerNews> {
        let by_group = self.by_group.read();
        let news = by_group.values().flatten().filter_map(|local| {
            let learned = local.learned.lock();
            let note = learned
                .note
                .clone()
                .filter(|(_, set)| now - *set < NEWS_LASTS);
            let is_heartbeat = now - learned.found_heartbeat < NEWS_LASTS;
            (is_heartbeat || note.is_some()).then(|| BreakerNews {
                object: local.breaker.report.object.clone(),
                note: note.map(|(text, _)| text),
                is_heartbeat,
            })
        });
        news.collect()
    }
}
