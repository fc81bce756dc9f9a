//! The watches of one run of `block`. They find the loop that was named, and stay for the check.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;

use super::fields::BlockedField;
use super::refusal::Bond;
use super::sides::Sides;
use super::write_log::{Origin, SeenWrite, WriteLog};
use crate::config::Config;
use crate::k8s::{Collection, EventType};
use crate::loops::watch::{ClusterWatch, Listeners, ObjectWrite, Scope, Target};
use crate::loops::{Detector, Loop, SharedDetector};
use crate::model::{ObjectRef, Pattern, describe_scope};
use crate::telemetry::Liveness;
use crate::util::{Span, Time, count};

const TICK: Duration = Duration::from_millis(250);
/// A storm shows within 10 s, and one over many objects within 15 s.
const USUAL_WAIT: Span = Span::secs(20);
/// A timestamp that moves once a second takes 35 s to show.
const WAIT_WHILE_WRITTEN: Span = Span::secs(60);
const WAIT_FOR_A_SUSPECT: Span = Span::secs(150);
/// A loop's record may gain a field or a writer just after it is found.
const AFTER_FINDING: Span = Span::secs(1);
const WAIT_FOR_A_SECOND_USER: Span = Span::secs(4);
const WAIT_FOR_USERS: Span = Span::secs(8);

/// What the person has named.
pub struct Wanted {
    pub collection: Arc<Collection>,
    /// With no name, the whole kind. A flood goes by a prefix and `*`, by one of its objects, or by
    /// their owner.
    pub object: ObjectRef,
    pub longest_wait: Option<Span>,
}

pub struct Observed {
    /// On the named object alone, if one was named.
    pub found: Loop,
    /// Of a flood, and of any other that has the prefix.
    pub bonds: Vec<Bond>,
    /// Otherwise they are from an installed churnguard's reviews.
    pub are_users_sampled: bool,
}

struct Watched {
    watch: ClusterWatch,
    detector: SharedDetector,
}

pub struct Observer {
    pub wanted: Wanted,
    config: Arc<Config>,
    /// The first is on what was named.
    watches: Vec<Watched>,
    log: Arc<Mutex<WriteLog>>,
}

impl Wanted {
    pub fn prefix(&self) -> Option<&str> {
        self.object.name.strip_suffix('*')
    }

    pub fn is_one_object(&self) -> bool {
        !self.object.name.is_empty() && self.prefix().is_none()
    }

    /// Its own loop, as far as it is on what was named.
    fn own_loop(&self, found: &Loop) -> Option<Loop> {
        if !found.is_of_kind(self.object.id()) || found.pattern == Pattern::Flood {
            return None;
        }
        if self.is_one_object() {
            return found
                .on_each_object()
                .find(|one| one.object.is(&self.object));
        }
        let mut found = found.clone();
        let namespace = &self.object.namespace;
        let is_inside = namespace.is_empty() || found.narrow_to(namespace);
        (self.object.name.is_empty() && found.is_over_fields() && is_inside).then_some(found)
    }

    /// `origin` is that of the named object.
    fn names_flood(&self, flood: &Loop, origin: &Origin) -> bool {
        let own = &self.object;
        let prefix = flood.object.name.trim_end_matches('*');
        let is_named = match self.prefix() {
            Some(given) => given.starts_with(prefix) || prefix.starts_with(given),
            None => Bond::of(flood).holds_for(origin) && own.name.starts_with(prefix),
        };
        let is_owner =
            |owner: &ObjectRef| owner.group_kind() == own.group_kind() && owner.name == own.name;
        flood.pattern == Pattern::Flood
            && (flood.object.namespace == own.namespace || !self.collection.is_namespaced)
            && ((flood.is_of_kind(own.id()) && is_named) || flood.owner().is_some_and(is_owner))
    }
}

impl Observer {
    /// With `finds_loops`, it also watches the rest of the namespace, for the named object's flood.
    pub fn new(wanted: Wanted, config: Arc<Config>, finds_loops: bool) -> Self {
        let target = Target {
            type_name: wanted.collection.name(),
            name: wanted.is_one_object().then(|| wanted.object.name.clone()),
        };
        let mut observer = Observer {
            wanted,
            config,
            watches: Vec::new(),
            log: Arc::default(),
        };
        observer.add_watch(vec![target], |_| true);
        if finds_loops && observer.wanted.is_one_object() {
            observer.add_watch(Vec::new(), |write| write.event_type == EventType::Added);
        }
        observer
    }

    fn add_watch(&mut self, targets: Vec<Target>, is_logged: fn(&ObjectWrite) -> bool) {
        let scope = Scope {
            namespace: self.wanted.object.namespace.clone(),
            targets,
            measures: true,
            ..Scope::default()
        };
        let detector = Arc::new(Mutex::new(Detector::for_watch()));
        let log = self.log.clone();
        let listeners = Listeners {
            show: Box::new(move |write| {
                if is_logged(write) {
                    log.lock().add(write);
                }
            }),
            ..Listeners::only(detector.clone())
        };
        let config = tokio::sync::watch::channel(self.config.clone()).1;
        let client = self.wanted.collection.client.clone();
        let watch = ClusterWatch::new(client, scope, config, Liveness::default(), listeners);
        self.watches.push(Watched { watch, detector });
    }

    /// Everything else here needs this to be running. Never returns.
    pub async fn run(&self) {
        let watches = self.watches.iter().map(|watched| &watched.watch);
        let all = watches.map(|watch| futures::future::join(watch.run(), watch.sample_requests()));
        futures::future::join_all(all).await;
    }

    /// Time spent waiting for a busy API server is no sign of calm.
    pub async fn until_started(&self) {
        let started = Time::now();
        while self
            .watches
            .iter()
            .take(1)
            .any(|first| !first.watch.has_started())
            && Time::now() - started < WAIT_WHILE_WRITTEN
        {
            tokio::time::sleep(TICK / 5).await;
        }
    }

    /// Why the writes of this resource cannot be seen now.
    pub fn why_blind_to(&self, resource: &str) -> Option<String> {
        let mut watches = self.watches.iter().map(|watched| &watched.watch);
        if watches.clone().any(|watch| watch.is_watching(resource)) {
            return None;
        }
        match watches.find_map(ClusterWatch::missed_target) {
            Some(missed) if missed.is_absent() => None,
            Some(missed) => Some(missed.cause),
            None => Some("its watch is not open".to_owned()),
        }
    }

    pub fn take_recent_writes(&self) -> VecDeque<SeenWrite> {
        self.log.lock().take_recent()
    }

    pub fn versions(&self) -> Vec<SeenWrite> {
        self.log.lock().versions.clone()
    }

    /// `installed` are the loops that an installed churnguard lists.
    pub async fn find_loop(&self, installed: &[Loop]) -> anyhow::Result<Observed> {
        let origin = self.origin_of_named().await;
        // Its digests have a key of its own. And a storm shows here sooner than its users do there.
        let is_complete = |found: &&Loop| {
            let mut fields = found.fields.iter().chain(&found.other_fields);
            fields.all(|field| field.path.is_exact()) && !(found.lacks_a_user() && found.is_storm())
        };
        let installed: Vec<Loop> = installed.iter().filter(is_complete).cloned().collect();
        if let Some(observed) = self.pick(&installed, &origin, true)? {
            return Ok(Observed {
                are_users_sampled: false,
                ..observed
            });
        }
        let started = Time::now();
        let mut found_at = None;
        loop {
            tokio::time::sleep(TICK).await;
            let now = Time::now();
            let is_time_up = now - started >= self.longest_wait();
            // The named object's own loop comes before its flood, and may be slower to show.
            let accepts_flood = is_time_up || self.log.lock().updates_of_named < 3;
            let Some(observed) = self.pick(&self.loops(now), &origin, accepts_flood)? else {
                if is_time_up
                    || self
                        .watches
                        .iter()
                        .all(|watched| watched.watch.is_hopeless())
                {
                    bail!(self.why_no_loop(now - started));
                }
                continue;
            };
            if self.has_all_users(&observed.found, now - *found_at.get_or_insert(now)) {
                return Ok(observed);
            }
        }
    }

    async fn origin_of_named(&self) -> Origin {
        let Wanted {
            collection, object, ..
        } = &self.wanted;
        let stored = collection
            .get::<true>(&object.namespace, &object.name)
            .await;
        let stored = stored.ok().flatten();
        stored
            .map(|stored| Origin::of(&stored.object()))
            .unwrap_or_default()
    }

    /// It also has the users of the named loops sampled.
    fn loops(&self, now: Time) -> Vec<Loop> {
        let mut all: Vec<Loop> = Vec::new();
        for Watched { watch, detector } in &self.watches {
            let mut detector = detector.lock();
            detector.ledger.keep_up(&self.config, now);
            let mut loops = detector.ledger.loops();
            drop(detector);
            let is_known = all
                .iter()
                .any(|found| self.wanted.own_loop(found).is_some());
            loops.retain(|found| {
                found.pattern == Pattern::Flood
                    || (!is_known && self.wanted.own_loop(found).is_some())
            });
            watch.ask_for_users(&loops, None, now);
            all.extend(loops);
        }
        all
    }

    fn pick(
        &self,
        loops: &[Loop],
        origin: &Origin,
        accepts_flood: bool,
    ) -> anyhow::Result<Option<Observed>> {
        let mut own: Vec<Loop> = loops
            .iter()
            .filter_map(|found| self.wanted.own_loop(found))
            .collect();
        if own.len() > 1 && !self.wanted.is_one_object() {
            bail!(
                "there are {} loops on that kind. `churnguard watch` prints a command for each",
                own.len()
            );
        }
        own.sort_by_key(|found| match found.pattern {
            Pattern::Recreate => 0,
            Pattern::Fight => 1,
            Pattern::HotWriter => 2,
            _ => 3,
        });
        let floods = loops.iter().filter(|found| found.pattern == Pattern::Flood);
        let mut floods: Vec<Loop> = floods.flat_map(Loop::on_each_object).collect();
        floods.retain(|flood| {
            accepts_flood && own.is_empty() && self.wanted.names_flood(flood, origin)
        });
        let of_first_kind = floods.iter().filter(|flood| {
            floods
                .first()
                .is_some_and(|first| first.is_of_kind(flood.object.id()))
        });
        let bonds = of_first_kind.map(Bond::of).collect();
        Ok(own.into_iter().chain(floods).next().map(|found| Observed {
            found,
            bonds,
            are_users_sampled: true,
        }))
    }

    /// Or no more can be expected, so long after the loop was found.
    fn has_all_users(&self, found: &Loop, waited: Span) -> bool {
        let limit =
            if !found.may_gain_a_user() || self.watches.iter().any(|one| !one.watch.can_sample()) {
                AFTER_FINDING
            } else if found.lacks_a_user() && found.is_over_fields() {
                WAIT_FOR_USERS
            } else {
                WAIT_FOR_A_SECOND_USER
            };
        waited >= limit
    }

    fn longest_wait(&self) -> Span {
        let has_suspect = self.watches.iter().any(|watched| {
            let suspects = watched.detector.lock().ledger.suspects();
            suspects
                .iter()
                .any(|found| self.wanted.own_loop(found).is_some())
        });
        let usual = if has_suspect {
            WAIT_FOR_A_SUSPECT
        } else if self.log.lock().updates_of_named >= 3 {
            WAIT_WHILE_WRITTEN
        } else {
            USUAL_WAIT
        };
        self.wanted.longest_wait.unwrap_or(usual)
    }

    fn why_no_loop(&self, waited: Span) -> String {
        let Wanted {
            collection, object, ..
        } = &self.wanted;
        let scope = describe_scope(object);
        let waited = Span::from_secs_f64(waited.as_secs_f64().floor());
        let missed = self
            .watches
            .first()
            .and_then(|first| first.watch.missed_target());
        let log = self.log.lock();
        let mut managers = log
            .versions
            .iter()
            .map(|write| &write.manager)
            .filter(|name| !name.is_empty())
            .peekable();
        let is_only_control_plane = managers.peek().is_some()
            && managers.all(|manager| self.config.is_control_plane("", manager));
        let seen = match missed {
            Some(missed) if missed.is_absent() => {
                return format!("{scope} does not exist, and was not created in {waited}");
            }
            Some(missed) => return format!("cannot watch {}: {}", collection.name(), missed.cause),
            None if is_only_control_plane => {
                return format!(
                    "only the control plane writes {scope}, and its writes are never blocked"
                );
            }
            None if self.wanted.is_one_object() => {
                format!("it stored {}", count(log.updates_of_named, "new version"))
            }
            None => "no loop was seen on such objects".to_owned(),
        };
        format!(
            "{scope} is not looping: in {waited} {seen}. `churnguard watch` names the loops, and a slow one \
             needs a longer --for, or --user and --field"
        )
    }

    /// Waits until the named object's versions show them.
    pub async fn sides_of(&self, found: &Loop, fields: &[BlockedField]) -> anyhow::Result<Sides> {
        let started = Time::now();
        let limit = self.wanted.longest_wait.unwrap_or(WAIT_FOR_A_SUSPECT);
        loop {
            if let Some(sides) = Sides::of(found, fields, &self.versions()) {
                return Ok(sides);
            }
            if Time::now() - started >= limit {
                bail!(
                    "in {limit}, its versions did not show the values of two sides. Give it a longer --for, or \
                     name the user to refuse, with --user and --field"
                );
            }
            tokio::time::sleep(TICK).await;
        }
    }
}
