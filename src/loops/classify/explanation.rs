//! What makes a change ordinary, so that it takes more to call it a loop.

use super::changes::{Changes, FieldChange};
use crate::config::Config;
use crate::loops::writer::{WriterId, WriterKind};
use crate::model::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Explanation {
    /// `status` describes a spec that is newer than at its last change.
    NewGeneration,
    /// An autoscaler takes the count of replicas up and down.
    Scaling,
    /// `status` follows pods as they come and go.
    Load,
    /// Kubernetes reacts to something else.
    ControlPlane,
    /// Objects of the kind are renewed all the time.
    HeartbeatKind,
    Person,
}

impl Explanation {
    /// What holds for every field of a write.
    pub fn of_write(object: ObjectId, writer: WriterId, config: &Config) -> Option<Self> {
        let mut heartbeats = config.loops.heartbeat_kinds.iter();
        match writer.kind {
            WriterKind::ControlPlane => Some(Explanation::ControlPlane),
            WriterKind::Person => Some(Explanation::Person),
            WriterKind::Controller => heartbeats
                .any(|kind| kind == object.kind)
                .then_some(Explanation::HeartbeatKind),
        }
    }

    /// What holds for this field, whoever writes it.
    pub fn of_field(
        field: &FieldChange,
        changes: &Changes,
        object: ObjectId,
        config: &Config,
    ) -> Option<Self> {
        let is_replicas =
            matches!(&field.path[..], [spec, name] if spec.is("spec") && name.is("replicas"));
        if is_replicas || changes.subresource == "scale" {
            return Some(Explanation::Scaling);
        }
        let kind = config.kind(object.group, object.kind);
        let follows_load =
            changes.moves_a_pod_count || kind.is_some_and(|kind| kind.status_follows_load);
        (follows_load && field.is_in("status")).then_some(Explanation::Load)
    }

    /// Whether it explains a change at any pace. The other two explain only a slow one.
    pub fn holds_in_a_storm(self) -> bool {
        !matches!(self, Explanation::HeartbeatKind | Explanation::Person)
    }
}
