//! What `block` will not do. The commands that `watch` and `top` print go by the same rules.

use crate::json::Step;
use crate::loops::Loop;
use crate::model::{Action, Evidence, GroupKind, Pattern, why_never_blocked};

/// It keeps a ResourceQuota's usage, for one. No Pod could be created without that.
pub const API_SERVER: &str = "system:apiserver";

pub fn why_not_blockable(found: &Loop) -> Option<&'static str> {
    let kind = found.object.group_kind();
    let mut paths = found.fields.iter().map(|field| field.path.steps());
    let reason = if found.pattern.stores_nothing() {
        "its writes store nothing, and refusing them would only bring retries"
    } else if found.pattern == Pattern::PodChurn {
        "refusing Pods would take the workload down. Follow the likely fix that `churnguard watch` gives"
    } else if found.is_flood_by_control_plane() {
        "the control plane makes these objects, because something else makes it. Follow the likely fix that `churnguard watch` gives"
    } else if found
        .actions
        .iter()
        .any(|action| action == Action::Hold.name())
    {
        "churnguard holds these restarts and lands the last one, which a block would lose. Stop what keeps changing the config"
    } else if found.members.iter().all(|member| member.is_deleting) {
        "the object is being deleted, and no write to such an object is ever refused. Stop its writer"
    } else if found.is_over_fields()
        && found.fields.is_empty()
        && found.evidence != Some(Evidence::ManagedFields)
    {
        "the fields that it changes are not known"
    } else {
        return why_never_blocked(&kind.group, &kind.kind)
            .or_else(|| paths.find_map(|path| why_field_is_never_blocked(&kind, path)));
    };
    Some(reason)
}

pub fn why_field_is_never_blocked(kind: &GroupKind, path: &[Step]) -> Option<&'static str> {
    let heartbeat = match (kind.group.as_str(), kind.kind.as_str()) {
        ("coordination.k8s.io", "Lease") => "renewTime",
        ("", "Node") => "lastHeartbeatTime",
        _ => return None,
    };
    path.last().filter(|last| last.is(heartbeat)).map(|_| {
        "that is a heartbeat, and refusing it would cost a leader its Lease or a Node its health. Stop its writer"
    })
}

/// In CEL, that a write is no heartbeat, for the kinds that have one.
pub fn is_no_heartbeat(kind: &GroupKind) -> Option<String> {
    let heartbeat = match (kind.group.as_str(), kind.kind.as_str()) {
        ("coordination.k8s.io", "Lease") => ".?spec.?renewTime",
        ("", "Node") => ".?status.?conditions.orValue([]).map(c, c.?lastHeartbeatTime)",
        _ => return None,
    };
    Some(format!(
        "dyn(object){heartbeat} == dyn(oldObject){heartbeat}"
    ))
}
