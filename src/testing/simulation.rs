//! Objects that are written by an injected clock, and seen both by admission and by a watch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::values::{START, config, document, merged, review};
use crate::config::Config;
use crate::detect::{Detector, Loop, Source, changes_between, group_loops, merge_loops};
use crate::guards::breakers::StoredSteps;
use crate::json::Step;
use crate::k8s::WatchEvent;
use crate::model::{Object, ObjectRef, Write, group_of};
use crate::report::what_changes;
use crate::sources::watch::{Tracker, WatchedResource};
use crate::sources::{Fate, ReviewedWrite};
use crate::util::{Span, Time};

const BETWEEN_TURNS: Span = Span::millis(200);

/// A user, and its field manager. It sends that only as its user agent.
pub type Who = [&'static str; 2];

pub struct Simulation {
    pub config: Config,
    pub now: Time,
    /// Reviews go to each in turn.
    pub pods: Vec<Detector>,
    pub tracker: Tracker,
    pub stored_steps: StoredSteps,
    /// The objects with a full watch.
    pub inspected: BTreeSet<u64>,
    stored: BTreeMap<u64, Value>,
    versions: usize,
    reviews: usize,
    next_turns: Time,
}

fn key_of(object: &Value) -> u64 {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let reference = ObjectRef {
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&object["metadata"]["name"]),
        uid: String::new(),
    };
    reference.key()
}

fn resource_of(object: &Value) -> Arc<WatchedResource> {
    let kind = object["kind"].as_str().unwrap();
    Arc::new(WatchedResource {
        name: kind.to_lowercase(),
        group: group_of(object["apiVersion"].as_str().unwrap()).to_owned(),
        version: "v1".to_owned(),
        kind: kind.to_owned(),
        only: None,
    })
}

fn event(event_type: &str, object: &Value) -> WatchEvent {
    WatchEvent::parse(json!({"type": event_type, "object": object}).to_string()).unwrap()
}

impl Simulation {
    pub fn new(config_text: &str) -> Self {
        Simulation {
            config: config(config_text),
            now: START,
            pods: vec![Detector::new(Source::Admission)],
            tracker: Tracker::new(START),
            stored_steps: StoredSteps::default(),
            inspected: BTreeSet::new(),
            stored: BTreeMap::new(),
            versions: 0,
            reviews: 0,
            next_turns: START,
        }
    }

    pub fn elapsed(&self) -> Span {
        self.now - START
    }

    pub fn wait(&mut self, millis: u32) {
        self.wait_until(self.now + Span::millis(millis));
    }

    pub fn wait_until(&mut self, until: Time) {
        while self.next_turns <= until {
            self.now = self.next_turns;
            self.next_turns = self.now + BETWEEN_TURNS;
            let wanted = self.tracker.take_turns(&self.config, self.now);
            let wanted: BTreeSet<u64> = wanted.iter().map(|watch| watch.key).collect();
            for key in wanted.difference(&self.inspected) {
                let object = &self.stored[key];
                let added = event("ADDED", object);
                self.tracker
                    .compare(&resource_of(object), added, &self.config, self.now, |_| {});
            }
            self.inspected = wanted;
        }
        self.now = until;
    }

    pub fn get(&self, object: &Value) -> &Value {
        &self.stored[&key_of(object)]
    }

    pub fn create(&mut self, who: Who, object: &Value) {
        let entry = json!({"manager": who[1], "operation": "Update", "time": self.now.to_string()});
        let uid = format!("uid-{}", self.versions);
        let created = merged(
            object,
            json!({"metadata": {"uid": uid, "managedFields": [entry]}}),
        );
        self.review(who, "", &Value::Null, &created, Fate::Admitted);
        self.store("ADDED", created);
    }

    pub fn delete(&mut self, object: &Value) {
        self.store("DELETED", self.get(object).clone());
        self.stored.remove(&key_of(object));
        self.inspected.remove(&key_of(object));
    }

    /// A merge patch. One of `status` goes to that subresource.
    pub fn patch(&mut self, who: Who, object: &Value, patch: Value) {
        let subresource = if patch["status"].is_null() {
            ""
        } else {
            "status"
        };
        self.patch_at(who, subresource, object, patch);
    }

    pub fn patch_at(&mut self, who: Who, subresource: &str, object: &Value, patch: Value) {
        let old = self.get(object).clone();
        let new = merged(&old, patch);
        if new == old {
            return self.review(who, subresource, &old, &new, Fate::Admitted);
        }
        let new = self.as_reviewed(who, subresource, &old, new);
        self.review(who, subresource, &old, &new, Fate::Admitted);
        self.store("MODIFIED", new);
    }

    /// With the generation and the `managedFields` that the API server gives it.
    pub fn as_reviewed(&self, who: Who, subresource: &str, old: &Value, mut new: Value) -> Value {
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().unwrap() + 1);
        }
        self.move_ownership(who, subresource, old, &mut new);
        new
    }

    /// A write that reaches the webhook, and is not stored.
    pub fn attempt(&mut self, who: Who, object: &Value, patch: Value, fate: Fate) {
        let old = self.get(object).clone();
        let mut new = merged(&old, patch);
        self.move_ownership(who, "", &old, &mut new);
        self.review(who, "", &old, &new, fate);
    }

    /// As the API server does for an update, with each list taken whole.
    fn move_ownership(&self, who: Who, subresource: &str, old: &Value, new: &mut Value) {
        let [before, after] = [old, &*new].map(document);
        let changes = changes_between(&Object::new(before.root()), &Object::new(after.root()));
        let entries = new["metadata"]["managedFields"].as_array_mut().unwrap();
        for change in changes.iter().filter(|change| !change.reordered) {
            let keys: Vec<&str> = change.path.iter().map_while(Step::key).collect();
            let nest = |leaf: Value| {
                let fields = keys
                    .iter()
                    .rev()
                    .fold(leaf, |inner, key| json!({format!("f:{key}"): inner}));
                json!({"fieldsV1": fields})
            };
            let pointer: String = keys
                .iter()
                .map(|key| format!("/f:{}", key.replace('/', "~1")))
                .collect();
            for entry in entries
                .iter_mut()
                .filter(|entry| entry["fieldsV1"].pointer(&pointer).is_some())
            {
                *entry = merged(entry, nest(Value::Null));
            }
            if change.new.exists() {
                let own =
                    json!({"manager": who[1], "operation": "Update", "subresource": subresource});
                let position = entries
                    .iter()
                    .position(|entry| merged(entry, own.clone()) == *entry);
                let entry = position.map_or(own, |position| entries.remove(position));
                let renewed = merged(&entry, json!({"time": self.now.to_string()}));
                entries.push(merged(&renewed, nest(json!({"f:set": {}}))));
            }
        }
    }

    fn review(&mut self, who: Who, subresource: &str, old: &Value, new: &Value, fate: Fate) {
        let request = json!({"subResource": subresource, "userInfo": {"username": who[0]}});
        let review = review(old, new, &request);
        let write = Write::from_review(review.root()).unwrap();
        let reviewed = ReviewedWrite {
            write: &write,
            object: write.id(),
            fate,
            time: self.now,
        };
        self.reviews += 1;
        let pod = &self.pods[self.reviews % self.pods.len()];
        reviewed.observe(&self.config, |observation| {
            pod.observe(observation, &self.config)
        });
    }

    pub fn store(&mut self, event_type: &str, mut object: Value) {
        self.versions += 1;
        object["metadata"]["resourceVersion"] = self.versions.to_string().into();
        let resource = resource_of(&object);
        let key = key_of(&object);
        let metadata = json!({"metadata": object["metadata"]});
        self.tracker.count(
            &resource,
            &event(event_type, &metadata),
            &self.config,
            self.now,
        );
        if self.inspected.contains(&key) {
            let whole = event(event_type, &object);
            self.tracker
                .compare(&resource, whole, &self.config, self.now, |write| {
                    write.add_to(&mut self.stored_steps, &self.config)
                });
        }
        self.stored.insert(key, object);
    }

    pub fn by_admission(&self) -> Vec<Loop> {
        let pods = self.pods.iter();
        merge_loops(
            pods.flat_map(|pod| pod.active(&self.config, self.now))
                .collect(),
        )
    }

    pub fn by_watch(&self) -> Vec<Loop> {
        merge_loops(self.tracker.loops(&self.config, self.now))
    }

    pub fn by_both(&self) -> Vec<Loop> {
        merge_loops([self.by_admission(), self.by_watch()].concat())
    }

    /// What admission reports, and what a watch does, with a line for each row.
    pub fn rows(&self) -> [String; 2] {
        [self.by_admission(), self.by_watch()].map(|loops| {
            let groups = group_loops(&loops);
            let lines = groups.iter().map(|group| {
                let found = group.first;
                let size = if group.is_many() {
                    format!("{} of ", group.objects)
                } else {
                    String::new()
                };
                let fields = what_changes(found);
                let writers = found.writers.join(", ");
                format!("{size}{} {fields} by {writers}", found.pattern.name()).replace("  ", " ")
            });
            lines.collect::<Vec<_>>().join("\n")
        })
    }
}
