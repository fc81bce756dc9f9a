//! Shows one cluster's requests to its detector and its load meter, by the log's own clock.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::Kinds;
use super::observer::{AuditObserver, Stored};
use super::request::{AuditRequest, Content, Verb};
use crate::config::Config;
use crate::json::{Document, to_json};
use crate::load::{LoadMeter, Request, StoredWrite};
use crate::loops::ledger::{Loop, Timeline};
use crate::model::{Block, ObjectId, resource_name};
use crate::util::{BoundedMap, Span, Time, printable};

const BETWEEN_UPKEEPS: Span = Span::secs(1);
/// These hold credentials, which must stay out of any log.
const NEVER_LOGGED: [&str; 5] = [
    "secrets",
    "oauthaccesstokens.oauth.openshift.io",
    "oauthauthorizetokens.oauth.openshift.io",
    "oauthclients.oauth.openshift.io",
    "tokens.management.cattle.io",
];

pub struct Replayer<'a> {
    config: &'a Config,
    pub observer: AuditObserver<'a>,
    pub meter: LoadMeter,
    pub all_writes: Timeline,
    pub requests: u64,
    pub writes: u64,
    now: Time,
    last_upkeep: Time,
    /// By kind, the resources that have an update with no body.
    without_bodies: BoundedMap<String, 2_000>,
}

impl<'a> Replayer<'a> {
    pub fn new(config: &'a Config, started: Time) -> Self {
        Replayer {
            config,
            observer: AuditObserver::new(config),
            meter: LoadMeter::of_audit_log(started),
            all_writes: Timeline::default(),
            requests: 0,
            writes: 0,
            now: Time::EPOCH,
            last_upkeep: Time::EPOCH,
            without_bodies: BoundedMap::default(),
        }
    }

    pub fn take(
        &mut self,
        request: &AuditRequest,
        body: Option<Document<'static>>,
        kinds: &mut Kinds,
    ) {
        let target = &request.target;
        let resource = &resource_name(&target.resource, &target.group);
        self.requests += 1;
        self.meter.add_request(&Request {
            user: &request.user,
            verb: request.verb.name(),
            resource,
            namespace: &target.namespace,
            name: &target.name,
            // GKE logs none, so there each request counts the same.
            duration: request.duration_micros.max(1).into(),
        });
        if request.is_write {
            let object = ObjectId {
                group: &target.group,
                version: &target.version,
                kind: &kinds.of(target, self.config),
                namespace: &target.namespace,
                name: &target.name,
                uid: "",
            };
            self.advance_to(request.time());
            self.take_write(request, resource, object, body);
        }
    }

    fn advance_to(&mut self, now: Time) {
        if now - self.last_upkeep >= BETWEEN_UPKEEPS {
            let ledger = &mut self.observer.detector.ledger;
            // As of the last write first, since this one may come after a long silence.
            if now - self.now >= BETWEEN_UPKEEPS {
                ledger.keep_up(self.config, self.now);
            }
            ledger.keep_up(self.config, now);
            self.last_upkeep = now;
        }
        self.now = now;
    }

    fn take_write(
        &mut self,
        write: &AuditRequest,
        resource: &str,
        object: ObjectId,
        mut body: Option<Document<'static>>,
    ) {
        self.writes += 1;
        if !write.denial.is_empty()
            && let Some(block) = Block::of_denial(&write.denial, object.to_ref())
        {
            self.observer.detector.ledger.note_block(&block);
        }
        let stored = if write.target.is_event() {
            write.has_succeeded().then(Stored::default)
        } else {
            self.observer.observe(write, object, body.take())
        };
        let Some(Stored { achieves_nothing }) = stored else {
            return;
        };
        if write.content == Content::Unknown && matches!(write.verb, Verb::Update | Verb::Patch) {
            (self.without_bodies).entry(object.kind_key(), |_| (), || printable(resource, 320));
        }
        self.all_writes.count_for_anyone(self.now);
        self.meter.add_write(&StoredWrite {
            resource,
            object,
            user: &write.user,
            manager: &write.manager,
            bytes: write.bytes as usize,
            achieves_nothing,
            event: (body.as_ref().map(Document::root)).filter(|event| event.get("reason").exists()),
        });
    }

    pub fn end(&mut self) {
        self.observer.detector.ledger.end_all(self.config, self.now);
    }

    /// The resource of a loop whose fields are not known for lack of bodies.
    pub fn resource_without_bodies(&self, found: &Loop) -> Option<&str> {
        let resource = self.without_bodies.get(found.object.id().kind_key())?;
        (found.is_over_fields() && found.fields.is_empty()).then_some(resource)
    }
}

/// The rule for the audit policy that would show the fields of these resources.
pub fn audit_rule(resources: &[String]) -> Option<String> {
    let mut by_group: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for resource in resources
        .iter()
        .filter(|name| !NEVER_LOGGED.contains(&name.as_str()))
    {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        // Any other subresource may hold a secret, as `serviceaccounts/token` does.
        let logged = ["", "/status", "/scale"].map(|part| format!("{plural}{part}"));
        by_group.entry(group).or_default().extend(logged);
    }
    if by_group.is_empty() {
        return None;
    }
    let mut rule =
        "- level: RequestResponse\n  verbs: [create, update, patch, delete]\n  resources:\n"
            .to_owned();
    for (group, resources) in by_group {
        let (group, resources) = (to_json(&group), to_json(&resources));
        rule += &format!("    - {{group: {group}, resources: {resources}}}\n");
    }
    Some(rule)
}
