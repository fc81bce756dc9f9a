//! One write, as far as an audit log tells of it.

use serde::{Deserialize, Serialize};

use crate::json::Node;
use crate::util::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn parse(verb: &str) -> Option<Self> {
        match verb {
            "create" => Some(Verb::Create),
            "update" => Some(Verb::Update),
            "patch" => Some(Verb::Patch),
            "delete" => Some(Verb::Delete),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    /// Empty in a create with `generateName`.
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditWrite {
    /// When the request came, in microseconds. A writer's reaction to a write always comes later.
    pub micros: i64,
    pub id: String,
    pub verb: Verb,
    pub outcome: Outcome,
    pub target: Target,
    pub user: String,
    pub manager: String,
    pub pod: String,
    /// What churnguard did, such as `hold` or `would hold`.
    pub actions: Vec<String>,
    pub content: Content,
    pub body: String,
}

impl AuditWrite {
    pub fn time(&self) -> Time {
        Time::from_millis(self.micros / 1000)
    }

    pub fn order(&self) -> (i64, &str) {
        (self.micros, &self.id)
    }

    /// Keeps the more telling of the two bodies.
    pub fn set_body(&mut self, request: Node, response: Node) {
        if self.outcome != Outcome::Succeeded || self.verb == Verb::Delete {
            return;
        }
        let [kind, metadata] = response.pick(["kind", "metadata"]);
        // A client may ask for less than the object.
        let is_object = !["Status", "PartialObjectMetadata", "Table"].contains(&&*kind.text());
        if is_object && metadata.is_object() {
            self.content = Content::Stored;
            self.body = without(response, metadata.get("managedFields"));
        } else if request.is_object() || request.is_array() {
            self.content = Content::Sent;
            self.body = without(request, request.get("metadata").get("managedFields"));
        }
    }
}

impl Target {
    /// Whether a write to it says something about a loop. A review or a token is stored nowhere.
    pub fn is_stored(&self, verb: Verb) -> bool {
        let is_review = ["authentication.k8s.io", "authorization.k8s.io"].contains(&&*self.group);
        let is_update = matches!(verb, Verb::Update | Verb::Patch);
        !self.resource.is_empty() && !is_review && (self.subresource.is_empty() || is_update)
    }

    pub fn is_pod(&self) -> bool {
        self.resource == "pods" && self.group.is_empty()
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
