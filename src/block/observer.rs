//! Watches until it has seen the loop that a person has named.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};

use super::recording::Recording;
use crate::config::Config;
use crate::k8s::{ApiError, Collection, Discovery, EventStream, EventType, Selection};
use crate::loops::watch::{ClusterWatch, Listeners, Scope, Target, Tracker, WatchedResource};
use crate::loops::{Detector, Loop, SharedDetector};
use crate::model::{Pattern, describe};
use crate::telemetry::Liveness;
use crate::util::{Span, Time, count};

const TICK: Duration = Duration::from_millis(250);
/// A storm shows within 10 s.
const USUAL_WAIT: Span = Span::secs(20);
const WAIT_FOR_A_SLOW_FIGHT: Span = Span::secs(150);
/// A loop's report may gain a field or a writer just after it is found.
const AFTER_FINDING: Duration = Duration::from_secs(1);

pub struct Observer<'a> {
    pub collection: Arc<Collection>,
    /// Empty for a cluster-scoped kind.
    pub namespace: &'a str,
    /// A flood goes by its prefix and `*`, by one of its objects, or by their owner.
    pub name: &'a str,
    pub config: Arc<Config>,
    pub longest_wait: Option<Span>,
}

pub struct Observed {
    pub found: Loop,
    /// Of the looping objects. It is not the named one's if that is a flood's owner.
    pub collection: Arc<Collection>,
    pub recording: Recording,
}

/// What the watch on the named object has shown.
struct Named {
    tracker: Tracker,
    detector: Detector,
    recording: Recording,
    events: usize,
    creates: usize,
}

impl Observer<'_> {
    pub async fn find_loop(&self) -> anyhow::Result<Observed> {
        let mut stream = EventStream::with_objects(
            &self.collection,
            Selection::named(self.namespace, self.name),
        );
        // Time spent waiting for a busy API server is no sign of calm. A failure shows again below.
        let _ = stream.open().await;
        let started = Time::now();
        let named = parking_lot::Mutex::new(Named {
            tracker: Tracker::new(started),
            detector: Detector::for_watch(),
            recording: Recording::default(),
            events: 0,
            creates: 0,
        });
        let floods = Arc::new(parking_lot::Mutex::new(Detector::for_watch()));
        let others = self.watch_for_floods(floods.clone());
        let search = async {
            while self.loop_in(&mut named.lock(), &floods).is_none() {
                self.ensure_hope(&named.lock(), &others, Time::now() - started)?;
                tokio::time::sleep(TICK).await;
            }
            tokio::time::sleep(AFTER_FINDING).await;
            let found = self.loop_in(&mut named.lock(), &floods);
            found.context("the loop has just ended by itself")
        };
        let found = tokio::select! {
            found = search => found?,
            error = self.follow_named(stream, &named) => {
                return Err(error).with_context(|| format!("cannot watch {}", self.describe()));
            }
            () = others.run() => bail!("the watches ended"),
        };
        let discovery = Discovery::new(self.collection.client.clone());
        let object = &found.object;
        let served = discovery.find(object.group(), &object.kind, Duration::ZERO);
        Ok(Observed {
            collection: served.await?.context("its kind is no longer served")?,
            recording: named.into_inner().recording,
            found,
        })
    }

    pub fn describe(&self) -> String {
        describe(&self.collection.resource.kind, self.namespace, self.name)
    }

    fn is_prefix(&self) -> bool {
        self.name.ends_with('*')
    }

    fn watch_for_floods(&self, detector: SharedDetector) -> ClusterWatch {
        let own_type = Target {
            type_name: self.collection.name(),
            name: None,
        };
        let scope = Scope {
            namespace: self.namespace.to_owned(),
            // An owner's flood may be of any kind.
            targets: self.is_prefix().then_some(own_type).into_iter().collect(),
            ..Scope::default()
        };
        let config = tokio::sync::watch::channel(self.config.clone()).1;
        let client = self.collection.client.clone();
        ClusterWatch::new(
            client,
            scope,
            config,
            Liveness::default(),
            Listeners::only(detector),
        )
    }

    async fn follow_named(
        &self,
        mut stream: EventStream,
        named: &parking_lot::Mutex<Named>,
    ) -> ApiError {
        let only = Some(self.name.to_owned());
        let resource = Arc::new(WatchedResource::of(&self.collection, only));
        loop {
            let event = match stream.next_reopening().await {
                Ok(event) => event,
                Err(error) => return error,
            };
            let mut named = named.lock();
            named.events += 1;
            if event.event_type == EventType::Added {
                named.creates += 1;
                named.recording = Recording::default();
            }
            named.recording.add(&event.object());
            let Named {
                tracker, detector, ..
            } = &mut *named;
            tracker.take(
                &resource,
                event,
                detector,
                &self.config,
                Time::now(),
                |_| {},
            );
        }
    }

    fn loop_in(&self, named: &mut Named, others: &SharedDetector) -> Option<Loop> {
        let mut own = self.loops_of(&mut named.detector);
        own.retain(|found| found.pattern != Pattern::Flood);
        own.sort_by_key(|found| (found.pattern != Pattern::Recreate, found.pattern));
        let mut floods = self.loops_of(&mut others.lock());
        floods.retain(|found| found.pattern == Pattern::Flood && self.names_flood(found));
        // An owner that counts its objects in its status loops too, and the flood is the cause.
        let is_flood_first = own.iter().all(|found| found.pattern == Pattern::HotWriter);
        if is_flood_first {
            floods.into_iter().chain(own).next()
        } else {
            own.into_iter().next()
        }
    }

    /// With one for each object, since a block is on one.
    fn loops_of(&self, detector: &mut Detector) -> Vec<Loop> {
        detector.ledger.keep_up(&self.config, Time::now());
        detector
            .ledger
            .loops()
            .iter()
            .flat_map(Loop::on_each_object)
            .collect()
    }

    fn names_flood(&self, flood: &Loop) -> bool {
        let kind = self.collection.id();
        let prefix = flood.object.name.trim_end_matches('*');
        let shares_prefix = match self.name.strip_suffix('*') {
            Some(given) => given.starts_with(prefix) || prefix.starts_with(given),
            None => !prefix.is_empty() && self.name.starts_with(prefix),
        };
        let mut owner = flood.owner().into_iter();
        (flood.object.group_kind() == kind && shares_prefix)
            || owner.any(|owner| owner.group_kind() == kind && owner.name == self.name)
    }

    fn ensure_hope(
        &self,
        named: &Named,
        others: &ClusterWatch,
        waited: Span,
    ) -> anyhow::Result<()> {
        if let Some(missed) = others.missed_target()
            && others.is_hopeless()
        {
            bail!("cannot watch {}: {}", missed.resource, missed.cause);
        }
        let limit = self.longest_wait.unwrap_or(USUAL_WAIT);
        if waited < limit {
            return Ok(());
        }
        let may_be_slow = named.creates > 2 || named.recording.has_undone_change();
        if self.longest_wait.is_none() && may_be_slow && waited < WAIT_FOR_A_SLOW_FIGHT {
            return Ok(());
        }
        let object = self.describe();
        let waited = Span::from_secs_f64(waited.as_secs_f64().floor());
        let seen = match named.events {
            _ if self.is_prefix() => "no flood of such objects was seen".to_owned(),
            0 => bail!("{object} does not exist, and was not created in {waited}"),
            events => format!("it stored {}", count(events - 1, "new version")),
        };
        bail!(
            "{object} is not looping: in {waited} {seen}. `churnguard watch` names the loops, and a \
             slow one needs a longer --for"
        )
    }
}
