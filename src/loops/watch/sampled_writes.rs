//! Finds out who made a stored version, from a sample of the requests in flight.
//!
//! A write that is executing now is stored in a moment. So the next version of its object, if that
//! comes at once, is taken to be its user's. A write that no version follows has stored nothing.

use std::collections::{BTreeMap, VecDeque};

use crate::k8s::{EventType, InFlight};
use crate::load::Unstored;
use crate::model::ObjectId;
use crate::util::{BoundedMap, Span, Time, Votes, digest};

const MAX_RECENT: usize = 64;
const MAX_SENDERS: usize = 1_000;
/// From the last sample that has a request to its version. A large object takes longer.
const STORED_WITHIN: Span = Span::millis(25);
const BYTES_PER_MILLISECOND: usize = 10_000;
/// A user whose sampled writes to an object are followed by a version less often than this only
/// sends no-ops, beside somebody else's storm.
const LEAST_SHARE_STORED: f64 = 0.4;
const SENDER_LASTS: Span = Span::secs(60);

struct Sampled {
    request: InFlight,
    last_seen: Time,
    is_followed: bool,
}

/// One user's sampled writes to one object.
struct Sender {
    request: InFlight,
    sampled: u32,
    stored: u32,
    last_seen: Time,
}

impl Sender {
    fn key(request: &InFlight) -> u64 {
        let object = (&request.resource, &request.namespace, &request.name);
        digest((object, &request.subresource, &request.user))
    }

    fn stores(&self) -> bool {
        f64::from(self.stored) >= f64::from(self.sampled) * LEAST_SHARE_STORED
    }
}

#[derive(Default)]
pub struct SampledWrites {
    recent: VecDeque<Sampled>,
    senders: BoundedMap<Sender, MAX_SENDERS>,
}

/// Whether the request could have led to this event. A create has no name yet.
fn could_cause(request: &InFlight, resource: &str, object: ObjectId, event: EventType) -> bool {
    // One list of Events is written through two APIs.
    let has_resource = request.resource == resource
        || (object.is_event() && request.resource == "events.events.k8s.io");
    let has_name = request.name == object.name;
    has_resource
        && request.namespace == object.namespace
        && match request.verb.as_str() {
            "create" => event == EventType::Added && request.subresource.is_empty(),
            "delete" => event == EventType::Deleted && has_name,
            _ => event != EventType::Deleted && has_name,
        }
}

impl SampledWrites {
    pub fn add(&mut self, request: &InFlight, now: Time) {
        if !["create", "update", "patch", "delete"].contains(&request.verb.as_str()) {
            return;
        }
        if let Some(known) = (self.recent.iter_mut()).find(|known| known.request == *request) {
            known.last_seen = now;
            return;
        }
        self.recent.truncate(MAX_RECENT - 1);
        self.recent.push_front(Sampled {
            request: request.clone(),
            last_seen: now,
            is_followed: false,
        });
        let sender = self.senders.entry(
            Sender::key(request),
            |sender| sender.last_seen,
            || Sender {
                request: request.clone(),
                sampled: 0,
                stored: 0,
                last_seen: now,
            },
        );
        sender.sampled += 1;
        sender.last_seen = now;
    }

    /// The user behind a version that has just come, if exactly one was sampled writing it.
    pub fn user_of(
        &mut self,
        resource: &str,
        object: ObjectId,
        event: EventType,
        bytes: usize,
        now: Time,
    ) -> Option<String> {
        let patience = STORED_WITHIN + Span::millis((bytes / BYTES_PER_MILLISECOND) as u32);
        let mut users = Vec::new();
        for sampled in &mut self.recent {
            if sampled.is_followed
                || now - sampled.last_seen > patience
                || !could_cause(&sampled.request, resource, object, event)
            {
                continue;
            }
            sampled.is_followed = true;
            if let Some(sender) = self.senders.get_mut(Sender::key(&sampled.request)) {
                sender.stored += 1;
                users.extend(sender.stores().then(|| sampled.request.user.clone()));
            }
        }
        users.dedup();
        users.pop().filter(|_| users.is_empty())
    }

    /// Gives a storm of updates that store nothing its users and its object, if samples show any.
    pub fn explain(&self, storm: &mut Unstored, now: Time) {
        let mut by_user: BTreeMap<&String, Vec<&Sender>> = BTreeMap::new();
        for sender in self.senders.values() {
            let request = &sender.request;
            if request.resource == storm.resource
                && ["update", "patch"].contains(&request.verb.as_str())
                && now - sender.last_seen <= SENDER_LASTS
                && !sender.stores()
            {
                by_user.entry(&request.user).or_default().push(sender);
            }
        }
        let mut users = Votes::default();
        for (user, senders) in &by_user {
            let sampled = senders.iter().map(|sender| u64::from(sender.sampled));
            users.add(user, sampled.sum());
        }
        let regulars: Vec<&String> = users.regulars(2).copied().collect();
        if regulars.is_empty() {
            return;
        }
        let mut objects = Votes::default();
        for sender in regulars
            .iter()
            .filter_map(|user| by_user.get(user))
            .flatten()
        {
            let object = (&sender.request.namespace, &sender.request.name);
            objects.add(&object, sender.sampled.into());
        }
        let usual = objects.winner().filter(|(_, share)| *share > 0.5);
        (storm.namespace, storm.name) = usual.map_or_else(Default::default, |(object, _)| {
            (object.0.clone(), object.1.clone())
        });
        storm.users = regulars.into_iter().cloned().collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pattern;
    use crate::testing::START;

    fn patch(user: &str, name: &str, turn: u32) -> InFlight {
        InFlight {
            user: user.to_owned(),
            verb: "patch".to_owned(),
            resource: "widgets".to_owned(),
            name: name.to_owned(),
            arrived: turn.to_string(),
            ..InFlight::default()
        }
    }

    fn version(writes: &mut SampledWrites, millis: u32) -> Option<String> {
        let object = ObjectId {
            name: "db",
            ..ObjectId::default()
        };
        let now = START + Span::millis(millis);
        writes.user_of("widgets", object, EventType::Modified, 500, now)
    }

    #[test]
    fn a_version_has_the_user_of_the_one_write_just_before_it() {
        let mut writes = SampledWrites::default();
        writes.add(&patch("tuner", "db", 0), START);
        writes.add(&patch("other", "cache", 0), START);
        assert_eq!(version(&mut writes, 3).as_deref(), Some("tuner"));
        // The request is still finishing.
        writes.add(&patch("tuner", "db", 0), START + Span::millis(4));
        assert_eq!(version(&mut writes, 6), None);

        for user in ["tuner", "gitops"] {
            writes.add(&patch(user, "db", 1), START + Span::millis(100));
        }
        assert_eq!(version(&mut writes, 102), None);
        writes.add(&patch("tuner", "db", 2), START + Span::millis(200));
        assert_eq!(version(&mut writes, 300), None);
    }

    #[test]
    fn a_sender_of_no_ops_beside_a_storm_is_named_for_those_and_not_for_the_storm() {
        let mut writes = SampledWrites::default();
        for turn in 0..40 {
            writes.add(&patch("idler", "db", turn), START + Span::millis(turn * 50));
            if turn % 4 == 3 {
                assert_eq!(version(&mut writes, turn * 50 + 5), None);
            }
        }
        let mut storm = Unstored::new("widgets", Pattern::NoOp);
        writes.explain(&mut storm, START + Span::secs(2));
        assert_eq!(
            (storm.users, &*storm.name),
            (vec!["idler".to_owned()], "db")
        );
    }
}
