//! One request, as far as an audit log tells of it.

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::Node;
use crate::util::Time;
use crate::util::{digest, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    Get,
    List,
    Watch,
}

impl Verb {
    pub fn parse(name: &str) -> Option<Self> {
        use Verb::*;
        let mut all = [
            Get,
            List,
            Watch,
            Update,
            Patch,
            Create,
            Delete,
            DeleteCollection,
        ]
        .into_iter();
        all.find(|verb| verb.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Patch => "patch",
            Verb::Delete => "delete",
            Verb::DeleteCollection => "deletecollection",
            Verb::Get => "get",
            Verb::List => "list",
            Verb::Watch => "watch",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    /// An apply or a PUT has made the object.
    Created,
    Conflict,
    Failed,
}

/// What the log's level shows of the object, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Content {
    Unknown,
    /// The request: a whole object, or a patch.
    Sent,
    /// The response.
    Stored,
}

/// Each request has one, so its short texts are kept inline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub group: CompactString,
    pub version: CompactString,
    pub resource: CompactString,
    pub subresource: CompactString,
    pub namespace: CompactString,
    /// Empty in a create with `generateName`.
    pub name: CompactString,
}

/// What requests are sorted by.
pub type Place = (i64, u32);

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditRequest {
    /// When the request came, in microseconds. A writer's reaction to a write always comes later.
    pub micros: i64,
    /// The same in each log that has the request.
    pub id: u64,
    /// Empty unless an export names it.
    pub cluster: String,
    pub duration_micros: u32,
    pub verb: Verb,
    /// It could say something about a loop. The fields from `manager` on are empty otherwise.
    pub is_write: bool,
    pub outcome: Outcome,
    pub target: Target,
    pub user: String,
    pub manager: String,
    pub pod: String,
    /// What churnguard did, such as `hold` or `would hold`.
    pub actions: Vec<String>,
    /// The answer, if a block has refused it.
    pub denial: String,
    pub content: Content,
    pub body: String,
    /// Of the whole body, of which `body` has only what is needed.
    pub bytes: u32,
}

impl AuditRequest {
    /// Any request, as a load. A write gets the rest afterwards.
    pub fn new(time: Timestamp, id: &str, verb: Verb, target: Target, user: String) -> Self {
        // A client may choose its own ids, and an export may have none.
        let time_if_needed = id.is_empty().then_some(time);
        AuditRequest {
            micros: time.as_microsecond(),
            id: digest((id, time_if_needed, verb, &target.resource, &target.name)),
            cluster: String::new(),
            duration_micros: 0,
            verb,
            is_write: false,
            outcome: Outcome::Succeeded,
            target,
            user,
            manager: String::new(),
            pod: String::new(),
            actions: Vec::new(),
            denial: String::new(),
            content: Content::Unknown,
            body: String::new(),
            bytes: 0,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Succeeded | Outcome::Created)
    }

    pub fn note_denial(&mut self, message: Node) {
        if self.outcome == Outcome::Failed && message.raw().contains("churnguard") {
            self.denial = printable(&message.text(), 2000);
        }
    }

    /// Of two that came at the same moment, the one that ended first is first in a log, and so here.
    /// Then it does not matter how the lines are spread over files.
    pub fn place(&self) -> Place {
        (self.micros, self.duration_micros)
    }

    pub fn time(&self) -> Time {
        Time::from_millis(self.micros / 1000)
    }

    /// Keeps the more telling of the two bodies.
    pub fn set_body(&mut self, request: Node, response: Node) {
        if !self.has_succeeded() || self.verb == Verb::Delete {
            return;
        }
        let [kind, metadata] = response.pick(["kind", "metadata"]);
        // A client may ask for less than the object.
        let is_object = !["Status", "PartialObjectMetadata", "Table"].contains(&&*kind.text());
        if is_object && metadata.is_object() {
            self.content = Content::Stored;
            self.bytes = response.raw().len() as u32;
            self.body = without(response, metadata.get("managedFields"));
        } else if request.is_object() || request.is_array() {
            self.content = Content::Sent;
            self.bytes = request.raw().len() as u32;
            self.body = without(request, request.get("metadata").get("managedFields"));
        }
    }
}

impl Target {
    /// Whether a write to it says something about a loop. A review or a token is stored nowhere.
    pub fn is_stored(&self, verb: Verb) -> bool {
        let is_review = ["authentication.k8s.io", "authorization.k8s.io"].contains(&&*self.group);
        let is_update = matches!(verb, Verb::Update | Verb::Patch);
        let is_of_object =
            matches!(verb, Verb::Create | Verb::Delete) && self.subresource.is_empty();
        !is_review && (is_update || is_of_object || self.is_eviction())
    }

    pub fn is_pod(&self) -> bool {
        self.resource == "pods" && self.group.is_empty()
    }

    pub fn is_eviction(&self) -> bool {
        self.is_pod() && self.subresource == "eviction"
    }

    pub fn is_event(&self) -> bool {
        self.resource == "events" && ["", "events.k8s.io"].contains(&&*self.group)
    }
}

/// The text with `null` in place of a part of it. The log names each writer, so `managedFields`,
/// which are often half of an object, are not needed.
fn without(whole: Node, part: Node) -> String {
    let text = whole.raw();
    if !part.exists() {
        return text.to_owned();
    }
    let start = part.raw().as_ptr().addr() - text.as_ptr().addr();
    [&text[..start], "null", &text[start + part.raw().len()..]].concat()
}

/// As the API server names a field manager that is not given.
pub fn manager_in(user_agent: &str) -> &str {
    user_agent.split('/').next().unwrap_or("")
}

/// From audit annotations such as `mutate.churnguard.dev/breaker: would absorb status.time`.
pub fn actions_in(annotations: Node) -> Vec<String> {
    let mut actions = Vec::new();
    for (key, value) in annotations.entries() {
        if !key.contains(".churnguard.dev/") {
            continue;
        }
        for done in value.text().split("; ").take(4) {
            let words = if done.starts_with("would ") { 2 } else { 1 };
            actions.push(Vec::from_iter(done.split(' ').take(words)).join(" "));
        }
    }
    actions.retain(|action| !action.ends_with("undecided") && !action.ends_with("warn"));
    actions
}
