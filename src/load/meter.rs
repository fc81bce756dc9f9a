//! Counts stored writes and requests, from watches and samples or from an audit log.

use super::ranking::{Amount, Ranking, Row};
use super::summary::{Busy, Caller, EventLoad, Load, ObjectLoad, Who, WriterLoad};
use crate::json::Node;
use crate::model::{GroupKind, ObjectId, ObjectRef, group_of};
use crate::util::{BoundedMap, Span, Time, Votes, digest, hundredths, per_minute, printable};

/// A watch's figures are those of this half minute and the last.
const HALF: Span = Span::secs(30);
const BUSIEST: usize = 5;
/// Enough for every hot spot to find its writer.
const ROWS_LOOKED_AT: usize = 100;
/// A user that was sampled once may have made only that one request.
const LEAST_SAMPLES: u64 = 2;

pub struct StoredWrite<'a> {
    /// `deployments.apps`.
    pub resource: &'a str,
    pub object: ObjectId<'a>,
    /// Empty if it is not known, as is `manager`.
    pub user: &'a str,
    pub manager: &'a str,
    pub bytes: usize,
    /// `None` unless it was compared with the version before it.
    pub achieves_nothing: Option<bool>,
    /// The object, if it is an Event and is seen whole.
    pub event: Option<Node<'a>>,
}

pub struct Request<'a> {
    pub user: &'a str,
    pub verb: &'a str,
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// How long it took, in any unit. Each sample counts the same.
    pub duration: u64,
}

struct CallerCount {
    user: String,
    verb: String,
    resource: String,
    /// Namespaces and names.
    objects: Votes<(String, String)>,
    requests: u64,
    duration: u64,
}

struct EventSubject {
    reason: String,
    source: String,
    objects: Votes<ObjectRef>,
}

pub struct LoadMeter {
    /// Users come from samples, so only a few of the writes have one.
    is_sampled: bool,
    since: Time,
    half_started: Time,
    /// With the kind of its objects.
    resources: Ranking<(String, ObjectRef), 4_000>,
    /// With the kind and the field manager.
    writers: Ranking<(String, GroupKind, String), 2_000>,
    objects: Ranking<(String, ObjectRef), 7_000>,
    events: Ranking<EventSubject, 500>,
    callers: BoundedMap<CallerCount, 2_000>,
    duration_of_all: u64,
}

impl LoadMeter {
    pub fn of_watches(started: Time) -> Self {
        LoadMeter {
            is_sampled: true,
            ..LoadMeter::of_audit_log(started)
        }
    }

    pub fn of_audit_log(started: Time) -> Self {
        LoadMeter {
            is_sampled: false,
            since: started,
            half_started: started,
            resources: Ranking::new(),
            writers: Ranking::new(),
            objects: Ranking::new(),
            events: Ranking::new(),
            callers: BoundedMap::default(),
            duration_of_all: 0,
        }
    }

    /// An audit log's figures are those of its whole period, so only a watch calls this.
    pub fn keep_to_the_last_minute(&mut self, now: Time) {
        if now - self.half_started >= HALF {
            self.since = std::mem::replace(&mut self.half_started, now);
            self.resources.start_next_half();
            self.writers.start_next_half();
            self.objects.start_next_half();
            self.events.start_next_half();
        }
    }

    pub fn add_write(&mut self, write: &StoredWrite) {
        let StoredWrite {
            resource, object, ..
        } = *write;
        let amount = Amount {
            writes: 1,
            bytes: write.bytes as u64,
            compared: write.achieves_nothing.is_some().into(),
            noise: write.achieves_nothing.unwrap_or(false).into(),
        };
        let user = &printable(write.user, 120);
        let kind = ObjectId {
            namespace: "",
            name: "",
            uid: "",
            ..object
        };
        let name = || printable(resource, 320);
        self.resources
            .add(digest(resource), || (name(), kind.to_ref()), amount, user);

        let exact_user = if self.is_sampled { "" } else { write.user };
        self.writers.add(
            digest((resource, write.manager, exact_user)),
            || {
                (
                    name(),
                    kind.to_ref().group_kind(),
                    printable(write.manager, 60),
                )
            },
            amount,
            user,
        );
        if let Some(event) = write.event {
            self.add_event(event, amount, user);
        } else if !object.name.is_empty() && !object.is_event() {
            let object = ObjectId { uid: "", ..object };
            self.objects
                .add(object.key(), || (name(), object.to_ref()), amount, user);
        }
    }

    /// The two APIs of Events name some fields differently.
    fn add_event(&mut self, event: Node, amount: Amount, user: &String) {
        let about = first_of(event.pick(["involvedObject", "regarding"]));
        let [version, kind, namespace, name] = about
            .pick(["apiVersion", "kind", "namespace", "name"])
            .map(Node::text);
        let reason = event.get("reason").text();
        let source = first_of([
            event.get("reportingComponent"),
            event.get("reportingController"),
            event.get("source").get("component"),
        ])
        .text();
        let object = ObjectId {
            group: group_of(&version),
            version: version.rsplit('/').next().unwrap_or(""),
            kind: &kind,
            namespace: &namespace,
            name: &name,
            uid: "",
        };
        let new = || EventSubject {
            reason: printable(&reason, 60),
            source: printable(&source, 60),
            objects: Votes::default(),
        };
        let key = digest((&kind, &reason, &source));
        let subject = self.events.add(key, new, amount, user);
        subject.objects.add(&object.to_ref(), 1);
    }

    pub fn add_request(&mut self, request: &Request) {
        let Request {
            user,
            verb,
            resource,
            ..
        } = *request;
        let caller = self.callers.entry(
            digest((user, verb, resource)),
            |caller| (caller.duration, caller.requests),
            || CallerCount {
                user: printable(user, 120),
                verb: printable(verb, 20),
                resource: printable(resource, 320),
                objects: Votes::default(),
                requests: 0,
                duration: 0,
            },
        );
        let object = (
            printable(request.namespace, 63),
            printable(request.name, 253),
        );
        caller.objects.add(&object, 1);
        caller.requests += 1;
        caller.duration = caller.duration.saturating_add(request.duration);
        self.duration_of_all = self.duration_of_all.saturating_add(request.duration);
    }

    /// The samples of an earlier burst say nothing about now.
    pub fn forget_callers(&mut self) {
        self.callers.retain(|_| false);
        self.duration_of_all = 0;
    }

    /// With more rows than a report has, and no hot spots yet.
    pub fn load(&self, now: Time) -> Load {
        let period = now - self.since;
        let mut load = Load {
            writers: self.worst_writers(period),
            objects: self.worst_objects(period),
            events: self.worst_events(period),
            callers: self.worst_callers(),
            ..Load::default()
        };
        for row in self.resources.first_by(ROWS_LOOKED_AT, cost) {
            load.resource(&row.subject.0).writes = row.writes_over(period);
        }
        let lists = self.callers.values().filter(|caller| caller.verb == "list");
        for caller in lists.filter(|_| !self.is_sampled) {
            let rate = &mut load.resource(&caller.resource).lists_per_minute;
            *rate = hundredths(*rate + per_minute(caller.requests as f64, period));
        }
        load
    }

    /// The resources with most writes, and then the objects.
    pub fn busiest(&self, now: Time) -> Vec<Busy> {
        let mut rows = self.resources.first_by(BUSIEST, |amount| amount.writes);
        rows.extend(self.objects.first_by(BUSIEST, |amount| amount.writes));
        rows.into_iter()
            .map(|row| Busy {
                resource: row.subject.0.clone(),
                object: row.subject.1.clone(),
                writes_per_minute: row.writes_over(now - self.since).per_minute,
            })
            .collect()
    }

    fn least_sightings(&self) -> u64 {
        if self.is_sampled { LEAST_SAMPLES } else { 1 }
    }

    fn users_of<T>(&self, row: &Row<T>) -> Who {
        let users = row.users.regulars(self.least_sightings());
        Who::of(users.cloned().collect())
    }

    fn worst_writers(&self, period: Span) -> Vec<WriterLoad> {
        let rows = self.writers.first_by(ROWS_LOOKED_AT, cost).into_iter();
        rows.map(|row| WriterLoad {
            resource: row.subject.0.clone(),
            kind: row.subject.1.clone(),
            manager: row.subject.2.clone(),
            who: self.users_of(row),
            writes: row.writes_over(period),
        })
        .collect()
    }

    fn worst_objects(&self, period: Span) -> Vec<ObjectLoad> {
        let rewritten = |amount: Amount| (amount.writes > 1, cost(amount));
        let rows = self.objects.first_by(ROWS_LOOKED_AT, rewritten).into_iter();
        rows.filter(|row| row.amount().writes > 1)
            .map(|row| ObjectLoad {
                resource: row.subject.0.clone(),
                object: row.subject.1.clone(),
                who: self.users_of(row),
                writes: row.writes_over(period),
            })
            .collect()
    }

    fn worst_events(&self, period: Span) -> Vec<EventLoad> {
        let rows = self.events.first_by(ROWS_LOOKED_AT, |amount| amount.writes);
        let load_of = |row: &Row<EventSubject>| {
            let (object, share) = row.subject.objects.winner()?;
            Some(EventLoad {
                reason: row.subject.reason.clone(),
                source: row.subject.source.clone(),
                object: object.clone(),
                object_share: hundredths(share),
                who: self.users_of(row),
                writes: row.writes_over(period),
            })
        };
        rows.into_iter().filter_map(load_of).collect()
    }

    fn worst_callers(&self) -> Vec<Caller> {
        let mut counts: Vec<&CallerCount> = (self.callers.values())
            .filter(|count| count.requests >= self.least_sightings())
            .collect();
        counts.sort_by_key(|count| std::cmp::Reverse((count.duration, count.requests)));
        let caller_of = |count: &CallerCount| {
            let usual = count.objects.winner().filter(|(_, share)| *share > 0.5);
            let (namespace, name) = usual.map(|(object, _)| object.clone()).unwrap_or_default();
            Caller {
                user: count.user.clone(),
                verb: count.verb.clone(),
                resource: count.resource.clone(),
                namespace,
                name,
                workloads: Vec::new(),
                share: hundredths(count.duration as f64 / self.duration_of_all.max(1) as f64),
                requests: (!self.is_sampled).then_some(count.requests),
            }
        };
        counts.into_iter().map(caller_of).collect()
    }
}

/// What it costs etcd. A log with no bodies has only the count.
fn cost(amount: Amount) -> (u64, u64) {
    (amount.bytes, amount.writes)
}

fn first_of<const N: usize>(fields: [Node; N]) -> Node {
    let mut fields = fields.into_iter();
    let given = fields.find(|field| field.exists() && field.raw() != "\"\"");
    given.unwrap_or_default()
}
