//! Turns the writes of a log into observations. It keeps each object's last version to compare.

use std::ops::RangeInclusive;

use serde_json::json;

use super::entry::time_in;
use super::request::{AuditRequest, Content, Outcome, Verb};
use super::sent::version_after;
use crate::config::Config;
use crate::json::{Document, Node};
use crate::loops::classify::Update;
use crate::loops::detector::Detector;
use crate::loops::ledger::{Ledger, Source};
use crate::loops::observation::{self, Attempts, Effect, Observation};
use crate::loops::streaks::Streak;
use crate::loops::versions::LastVersions;
use crate::model::autoscaling::{Summary, is_autoscaling_kind};
use crate::model::{Object, ObjectId};
use crate::util::{BoundedMap, Span, Time, count, digest, printable};

const VERSIONS_BYTES: usize = 24 << 20;
const ORIGINS_BYTES: usize = 8 << 20;
const MAX_ENDED: usize = 2_000;
const MAX_POD_NAMES: usize = 5_000;
const MAX_AUTOSCALERS: usize = 3_500;
/// What is made for a Pod is made this soon after it.
const FOLLOWS_A_POD_WITHIN: Span = Span::secs(60);
/// What the API server makes the end of a generated name of.
const GENERATED_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

pub struct AuditObserver<'a> {
    pub detector: Detector,
    config: &'a Config,
    versions: LastVersions,
    /// The owners and the `generateName` of created objects, since a delete shows neither.
    origins: LastVersions,
    /// When each Pod was last written, by its namespace and name. A generated name is empty.
    pods: BoundedMap<Time, MAX_POD_NAMES>,
    /// For the advice on a workload whose Pods are evicted.
    pub autoscalers: BoundedMap<(Summary, Time), MAX_AUTOSCALERS>,
}

/// A write that has stored a version, for all that is known.
#[derive(Default)]
pub struct Stored {
    /// `None` unless it was compared with the version before it.
    pub achieves_nothing: Option<bool>,
}

/// One write, and what it was made to.
#[derive(Clone, Copy)]
struct Logged<'a> {
    write: &'a AuditRequest,
    object: ObjectId<'a>,
    config: &'a Config,
}

impl Logged<'_> {
    /// Two versions of an API may spell one object differently.
    fn key(&self) -> u64 {
        digest((self.object.key(), self.object.version))
    }

    fn how_it_was_stopped(&self) -> Option<observation::Outcome> {
        if self.was_acted_on(&["absorb"]) {
            Some(observation::Outcome::Skipped)
        } else {
            self.was_acted_on(&["hold", "restore"])
                .then_some(observation::Outcome::Dropped)
        }
    }

    fn report(&self, content: Node, effect: Effect, detector: &mut Detector) {
        let content = &Object::new(content);
        let observation = Observation {
            object: ObjectId {
                uid: &content.uid.text(),
                ..self.object
            },
            content,
            time: self.write.time(),
            user: &self.write.user,
            manager: &self.write.manager,
            pod: &self.write.pod,
            effect,
        };
        detector.observe(&observation, self.config);
    }

    fn was_acted_on(&self, wanted: &[&str]) -> bool {
        self.write
            .actions
            .iter()
            .any(|action| wanted.contains(&action.as_str()))
    }
}

impl<'a> AuditObserver<'a> {
    pub fn new(config: &'a Config) -> Self {
        AuditObserver {
            detector: Detector::new(Source::AuditLog, Ledger::new(MAX_ENDED)),
            config,
            versions: LastVersions::new(VERSIONS_BYTES),
            origins: LastVersions::new(ORIGINS_BYTES),
            pods: BoundedMap::default(),
            autoscalers: BoundedMap::default(),
        }
    }

    pub fn observe(
        &mut self,
        write: &AuditRequest,
        object: ObjectId,
        body: Option<Document<'static>>,
    ) -> Option<Stored> {
        let logged = Logged {
            write,
            object,
            config: self.config,
        };
        let mut stored = write.has_succeeded().then(Stored::default);
        if write.target.is_pod() {
            let key = digest((object.namespace, object.name));
            self.pods.insert(key, |last| *last, write.time());
        }
        if let Some(body) = body.as_ref().filter(|_| write.content == Content::Stored) {
            self.note_autoscaler(logged, body.root());
        }
        match (write.verb, write.outcome) {
            _ if is_dry_create(write, body.as_ref()) => stored = None,
            _ if write.target.is_eviction() => {
                if let Some(pod) = self
                    .versions
                    .get(logged.key())
                    .filter(|_| write.has_succeeded())
                {
                    logged.report(pod.root(), Effect::Evict, &mut self.detector);
                }
            }
            (Verb::Create, Outcome::Succeeded) | (_, Outcome::Created) => self.create(logged, body),
            (Verb::Patch, Outcome::Succeeded) if self.has_just_made(logged, body.as_ref()) => {
                self.create(logged, body);
            }
            (Verb::Delete, Outcome::Succeeded) => {
                let last = self.versions.take(logged.key());
                let origin = self.origins.take(object.key());
                let origin = last.or(origin);
                self.autoscalers.remove(object.key());
                let content = origin
                    .as_ref()
                    .map_or(Node::default(), |origin| origin.document.root());
                logged.report(content, Effect::Delete, &mut self.detector);
            }
            (Verb::Create | Verb::Delete, _) => {}
            (_, Outcome::Succeeded) => stored = self.update(logged, body),
            (_, Outcome::Conflict) => self.attempt(logged, observation::Outcome::Conflict),
            // The first release's breakers answered 429 too.
            _ if logged.was_acted_on(&["slow", "throttle", "deny"]) => {
                self.attempt(logged, observation::Outcome::Throttled);
            }
            _ => {}
        }
        for action in &write.actions {
            (self.detector.ledger).add_action(object.key(), &printable(action, 30), write.time());
        }
        stored
    }

    fn note_autoscaler(&mut self, Logged { write, object, .. }: Logged, body: Node) {
        if is_autoscaling_kind(object.group, object.kind) {
            let summary = self.config.summarize(
                object.group,
                object.kind,
                object.namespace,
                &Object::new(body),
            );
            (self.autoscalers).insert(object.key(), |(_, seen)| *seen, (summary, write.time()));
        }
    }

    pub fn warning(&self) -> Option<String> {
        let dropped = self.versions.dropped_for_room;
        (dropped > 0).then(|| {
            format!(
                "dropped {} for lack of room, so a slow loop may have been missed. Pass -n, or a shorter period",
                count(dropped, "earlier version")
            )
        })
    }

    /// GKE logs no status code, so there only the time tells that an apply has made its object.
    fn has_just_made(&self, logged: Logged, body: Option<&Document>) -> bool {
        let Some(body) = body.filter(|_| self.versions.get(logged.key()).is_none()) else {
            return false;
        };
        let created = body.root().get("metadata").get("creationTimestamp");
        let created = time_in(created).map(Time::from);
        !logged.write.cluster.is_empty()
            && logged.write.target.subresource.is_empty()
            && created.is_some_and(|created| created.as_secs() >= logged.write.time().as_secs())
    }

    fn attempt(&mut self, logged: Logged, outcome: observation::Outcome) {
        let attempt = Effect::Attempts(Attempts::one(outcome, logged.write.time()));
        logged.report(Node::default(), attempt, &mut self.detector);
    }

    /// Whether the name is that of a Pod, as far as a log with no bodies tells.
    fn is_named_after_a_pod(&self, Logged { write, object, .. }: Logged) -> bool {
        let suffix = object.name.rsplit('-').next().unwrap_or("");
        let is_generated = is_generated(suffix, 5..=5);
        let mut names = [object.name].into_iter().chain(is_generated.then_some(""));
        !write.target.is_pod()
            && !object.name.is_empty()
            && (is_name_of_a_deployments_pod(object.name)
                || names.any(|name| {
                    let written = self.pods.get(digest((object.namespace, name)));
                    written.is_some_and(|written| write.time() - *written <= FOLLOWS_A_POD_WITHIN)
                }))
    }

    fn create(&mut self, logged: Logged, body: Option<Document<'static>>) {
        let Some(body) =
            body.or_else(|| stand_in_for(logged.object.name, self.is_named_after_a_pod(logged)))
        else {
            return;
        };
        let created = Object::new(body.root());
        let name = created.name.text();
        let write = logged.write;
        let id = write.id.to_string();
        let mut logged = logged;
        if logged.object.name.is_empty() {
            logged.object.name = if name.is_empty() { &id } else { &name };
        }
        logged.report(body.root(), Effect::Create, &mut self.detector);

        let generate_name = body.root().get("metadata").get("generateName");
        if created.uid.exists() && (created.owners.exists() || generate_name.exists()) {
            let origin = format!(
                r#"{{"metadata":{{"generateName":{},"ownerReferences":{}}}}}"#,
                text_or_null(generate_name),
                text_or_null(created.owners)
            );
            if let Ok(origin) = Document::parse(origin) {
                self.origins.put(logged.object.key(), origin, write.time());
            }
        }
        if write.content != Content::Unknown {
            self.versions.put(logged.key(), body, write.time());
        }
    }

    fn update(&mut self, logged: Logged, body: Option<Document<'static>>) -> Option<Stored> {
        let mut stored = Stored::default();
        let write = logged.write;
        let is_status = write.target.subresource == "status";
        let before = self
            .versions
            .get(logged.key())
            .map(|before| Object::new(before.root()));
        let after = match body {
            Some(body)
                if write.content == Content::Stored && write.target.subresource != "scale" =>
            {
                Some(body)
            }
            Some(body) => version_after(
                write,
                body.root(),
                before.as_ref().map(|before| before.root),
            ),
            None => None,
        };
        let stopped = logged.how_it_was_stopped();
        // A request shows what was sent, and not what churnguard made of it.
        if let Some(outcome) = stopped.filter(|_| write.content != Content::Stored) {
            self.attempt(logged, outcome);
            return None;
        }
        let Some(after) = after else {
            self.versions.take(logged.key());
            let opaque = Effect::Opaque { is_status };
            logged.report(Node::default(), opaque, &mut self.detector);
            return Some(stored);
        };
        let new = &Object::new(after.root());
        match &before {
            // Two requests may be stored in the other order than they came in.
            Some(old) if new.is_older_than(old) && new.version_number().is_some() => {
                return Some(stored);
            }
            Some(old) => {
                let update = Update {
                    object: logged.object,
                    old,
                    new,
                    subresource: &write.target.subresource,
                    is_stored: &|_| true,
                    time: write.time(),
                };
                let differences = update.differences();
                let is_new_version = write.content == Content::Stored && old.is_older_than(new);
                if differences.is_empty() && !is_new_version {
                    self.attempt(logged, stopped.unwrap_or(observation::Outcome::NoOp));
                    return None;
                }
                // GKE does not log that a request was a dry run. But its answer keeps the stored version.
                if write.content == Content::Stored
                    && !is_new_version
                    && new.version_number().is_some()
                {
                    return None;
                }
                let changes = &update.classify(&differences, self.config);
                stored.achieves_nothing = Some(changes.achieves_nothing());
                logged.report(
                    new.root,
                    Effect::Update { old, changes },
                    &mut self.detector,
                );
            }
            None => {
                let unsampled = Effect::Unsampled {
                    versions: Streak::default(),
                };
                logged.report(new.root, unsampled, &mut self.detector);
            }
        }
        let version = self.versions.put(logged.key(), after, write.time());
        version.is_wanted = self.detector.ledger.has_object(logged.object.key());
        if logged.was_acted_on(&["slow"]) {
            self.attempt(logged, observation::Outcome::Paced);
        }
        Some(stored)
    }
}

fn text_or_null(value: Node<'_>) -> &str {
    if value.exists() { value.raw() } else { "null" }
}

/// Its answer has a UID, and no version.
fn is_dry_create(write: &AuditRequest, body: Option<&Document>) -> bool {
    let answer = body.filter(|_| write.content == Content::Stored);
    let answer = answer.map(|answer| Object::new(answer.root()));
    answer.is_some_and(|object| object.uid.exists() && !object.resource_version.exists())
}

fn is_generated(part: &str, lengths: RangeInclusive<usize>) -> bool {
    lengths.contains(&part.len())
        && part
            .chars()
            .all(|letter| GENERATED_LETTERS.contains(letter))
}

/// It ends in the hash of a template, and then in a generated part.
fn is_name_of_a_deployments_pod(name: &str) -> bool {
    let mut parts = name.rsplit('-');
    parts
        .next()
        .is_some_and(|suffix| is_generated(suffix, 5..=5))
        && parts.next().is_some_and(|hash| is_generated(hash, 8..=10))
}

/// With no body, only their names show that objects belong together: there is none yet, or its end
/// looks generated.
fn stand_in_for(name: &str, is_named_after_a_pod: bool) -> Option<Document<'static>> {
    let (prefix, suffix) = name.split_at(name.rfind('-').map_or(0, |dash| dash + 1));
    let looks_generated = !is_named_after_a_pod
        && !prefix.is_empty()
        && suffix.contains(|letter: char| letter.is_ascii_digit());
    let generate_name = (name.is_empty() || looks_generated).then_some(prefix);
    Document::parse(json!({"metadata": {"generateName": generate_name}}).to_string()).ok()
}
