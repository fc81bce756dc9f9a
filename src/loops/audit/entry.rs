//! One audit event, as kube-apiserver writes it.

use jiff::Timestamp;

use super::write::{AuditWrite, Content, Outcome, Target, Verb, actions_in, manager_in};
use crate::json::Node;
use crate::model::pod_of;

/// Why a line is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NotJson,
    NotAnEvent,
    NoTime,
    TooLong,
    CutOff,
}

pub struct Event {
    pub time: Timestamp,
    /// `None` for a read, an early stage, a dry run and the like.
    pub write: Option<AuditWrite>,
}

/// `None` if it is no audit event.
pub fn native_event(event: Node) -> Option<Result<Event, Fault>> {
    let [id, stage, verb, received] =
        event.pick(["auditID", "stage", "verb", "requestReceivedTimestamp"]);
    if !verb.is_string() || !(id.exists() || stage.exists()) {
        return None;
    }
    let Some(time) = time_in(received).or_else(|| time_in(event.get("stageTimestamp"))) else {
        return Some(Err(Fault::NoTime));
    };
    let is_complete = !stage.exists() || stage.text() == "ResponseComplete";
    let write = match Verb::parse(&verb.text()) {
        Some(verb) if is_complete => write_in(event, verb, id, time),
        _ => None,
    };
    Some(Ok(Event { time, write }))
}

pub fn time_in(text: Node) -> Option<Timestamp> {
    text.as_str()?.parse().ok()
}

fn write_in(event: Node, verb: Verb, id: Node, time: Timestamp) -> Option<AuditWrite> {
    let [
        uri,
        user,
        impersonated,
        agent,
        reference,
        status,
        request,
        response,
        annotations,
    ] = event.pick([
        "requestURI",
        "user",
        "impersonatedUser",
        "userAgent",
        "objectRef",
        "responseStatus",
        "requestObject",
        "responseObject",
        "annotations",
    ]);
    let target = target_in(reference);
    let uri = uri.text();
    let query = uri.split_once('?').map_or("", |(_, query)| query);
    let parameter = |wanted: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find_map(|(name, value)| (name == wanted && !value.is_empty()).then_some(value))
    };
    let is_dry_run =
        parameter("dryRun").is_some() || (verb == Verb::Delete && request.get("dryRun").exists());
    if !target.is_stored(verb) || is_dry_run {
        return None;
    }
    let user = if impersonated.exists() {
        impersonated
    } else {
        user
    };
    let manager = match parameter("fieldManager") {
        Some(named) => named.into_owned(),
        None => manager_in(&agent.text()).to_owned(),
    };
    let mut write = AuditWrite {
        micros: time.as_microsecond(),
        id: id.text().into_owned(),
        verb,
        outcome: match status.get("code").as_i64() {
            None | Some(200..300) => Outcome::Succeeded,
            Some(409) => Outcome::Conflict,
            Some(_) => Outcome::Failed,
        },
        target,
        user: user.get("username").text().into_owned(),
        manager,
        pod: pod_of(user).into_owned(),
        actions: actions_in(annotations),
        content: Content::Unknown,
        body: String::new(),
    };
    write.set_body(request, response);
    Some(write)
}

fn target_in(reference: Node) -> Target {
    let keys = [
        "apiGroup",
        "apiVersion",
        "resource",
        "subresource",
        "namespace",
        "name",
    ];
    let [group, version, resource, subresource, mut namespace, name] =
        reference.pick(keys).map(|part| part.text().into_owned());
    // The log puts a Namespace into itself.
    if group.is_empty() && resource == "namespaces" {
        namespace.clear();
    }
    Target {
        group,
        version,
        resource,
        subresource,
        namespace,
        name,
    }
}
