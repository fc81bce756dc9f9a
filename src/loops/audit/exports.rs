//! Finds the audit events in one line, inside whatever a cloud's export has put around them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::entry::{Event, Fault, native_event};
use super::gke::gke_event;
use crate::json::{Document, Node};

/// Of an `EventList`, of CloudWatch's three commands, of Azure's Event Hubs, and of Cloud Logging.
pub const LIST_KEYS: [&str; 6] = [
    "items",
    "events",
    "logEvents",
    "results",
    "records",
    "entries",
];
/// Of CloudWatch, of its Logs Insights, and of Azure's diagnostics.
pub const WRAPPER_KEYS: [&str; 5] = ["message", "@message", "log_s", "log", "properties"];
/// Log Analytics' tables `AKSAudit` and `AKSAuditAdmin` have a column for each field.
const AKS_COLUMNS: [(&str, &str); 11] = [
    ("AuditId", "auditID"),
    ("Stage", "stage"),
    ("Verb", "verb"),
    ("RequestUri", "requestURI"),
    ("User", "user"),
    ("UserAgent", "userAgent"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("RequestObject", "requestObject"),
    ("ResponseObject", "responseObject"),
    ("Annotations", "annotations"),
];
const MAX_WRAPPERS: u8 = 6;

pub type Receive<'a> = &'a mut dyn FnMut(Result<Event, Fault>);

pub fn events_in_line(line: &str, receive: Receive) {
    in_text(line, MAX_WRAPPERS, receive);
}

fn in_text(text: &str, wrappers_left: u8, receive: Receive) {
    // CloudWatch's export to S3, and `aws logs tail`, put a time before each event.
    let start = match text.find('{') {
        Some(brace) if text[..brace].trim_end() == "[" => Some(0),
        start => start,
    };
    match start.and_then(|start| Document::parse(&text[start..]).ok()) {
        Some(document) => in_value(document.root(), wrappers_left, receive),
        None => receive(Err(Fault::NotJson)),
    }
}

fn in_value(value: Node, wrappers_left: u8, receive: Receive) {
    if let Some(event) = native_event(value) {
        return receive(event);
    }
    let Some(wrappers_left) = wrappers_left.checked_sub(1) else {
        return receive(Err(Fault::NotAnEvent));
    };
    if let Some(text) = value.as_str() {
        return in_text(&text, wrappers_left, receive);
    }
    // A row of Logs Insights is a list of fields.
    let is_message = |cell: &Node| cell.get("field").text() == "@message";
    if let Some(cell) = value.items().find(is_message) {
        return in_value(cell.get("value"), wrappers_left, receive);
    }
    let mut lists = value.pick(LIST_KEYS).into_iter().chain([value]);
    let mut wrapped = value.pick(WRAPPER_KEYS).into_iter();
    if let Some(list) = lists.find(|list| list.is_array()) {
        list.items()
            .for_each(|item| in_value(item, wrappers_left, receive));
    } else if value.get("protoPayload").exists() {
        receive(gke_event(value));
    } else if value.get("Verb").exists() {
        in_text(&event_of_aks_row(value), wrappers_left, receive);
    } else if let Some(inner) = wrapped.find(|inner| inner.exists()) {
        in_value(inner, wrappers_left, receive);
    } else {
        receive(Err(Fault::NotAnEvent));
    }
}

fn event_of_aks_row(row: Node) -> String {
    let mut event = format!(r#"{{"requestReceivedTimestamp":{}"#, aks_time(row));
    for (column, field) in AKS_COLUMNS {
        let cell = row.get(column);
        // A column of the type `dynamic` may come as JSON in a string.
        let text = cell.text();
        let is_json = text.starts_with(['{', '[']) && Document::parse(&*text).is_ok();
        if cell.exists() {
            event.extend([
                r#",""#,
                field,
                r#"":"#,
                if is_json { &text } else { cell.raw() },
            ]);
        }
    }
    event + "}"
}

/// As JSON. The portal's CSV names the zone in the header, and writes times the American way.
fn aks_time(row: Node) -> String {
    let [time, in_portal] = row.pick(["RequestReceivedTime", "RequestReceivedTime [UTC]"]);
    let american = DateTime::strptime("%m/%d/%Y, %I:%M:%S%.f %p", &*in_portal.text());
    match american.and_then(|time| TimeZone::UTC.to_timestamp(time)) {
        Ok(time) => format!("\"{time}\""),
        Err(_) => {
            serde_json::Value::from(if time.exists() { time } else { in_portal }.text()).to_string()
        }
    }
}
