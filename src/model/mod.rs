//! The nouns that every other folder shares: objects, writes, findings and quantities.

mod applier;
pub mod autoscaling;
mod block;
mod cluster_name;
mod control_plane;
mod finding;
mod held_value;
mod identity;
pub mod managed_fields;
mod mode;
mod names;
mod object;
mod ownership;
mod parent;
mod path_pattern;
mod pattern;
pub mod quantity;
mod workload;
mod write;

pub use applier::{Applier, applies_field};
pub use block::{Block, command_on, describe_scope, why_never_blocked};
pub use cluster_name::ClusterName;
pub use control_plane::is_control_plane_user;
pub use finding::{
    Action, Finding, NOT_CHECKED, Notice, OnLoop, Rule, Uncertainty, any_refusal,
    without_recreate_phrases,
};
pub use held_value::held_values;
pub use identity::{
    GroupKind, ObjectId, ObjectRef, api_version, describe, group_of, is_custom_group, resource_name,
};
pub use mode::{Mode, Phase};
pub use names::{
    BLOCK, BLOCK_MANAGER, BREAKERS, DEFAULT_NAMESPACE, FIELD_MANAGER, FORMAT, HOME_ANNOTATION,
    INSTALL, KEEP, MARKER, MODE_LABEL, RELEASE_MANAGER, REPLACES, RESPELL_MANAGER, REVISION_KEY,
    ROLE_LABEL, ROLLOUT_STATE, SECRET, TIMEOUT_SECONDS, ends_in_state_key, helm_revisions_prefix,
    is_state_key,
};
pub use object::{Object, is_bookkeeping};
pub use ownership::{after_edits, after_release};
pub use parent::{ParentRef, Presence};
pub use path_pattern::{PathPattern, Segment};
pub use pattern::{
    Evidence, Pattern, UNKNOWN_WRITER, reported_writer, short_writer, writer_aliases, writer_name,
    writer_parts,
};
pub use workload::Workload;
pub use write::{Operation, Write, pod_of};
