//! The names that churnguard leaves in a cluster. Users and older releases rely on each of them.

use crate::json::Step;

/// On a namespace: `enforce`, `dry-run` or `off`. On any object, `off` keeps breakers away.
pub const MODE_LABEL: &str = "churnguard.dev/mode";
/// Stands beside a guarded key, and is dropped by a write that overwrites the whole map.
pub const MARKER: &str = "churnguard.dev/guarded";
/// On a workload: when it last restarted, and what is held.
pub const ROLLOUT_STATE: &str = "churnguard.dev/rollout";
/// On a VPA: the name of the VPA that it takes over from.
pub const REPLACES: &str = "churnguard.dev/replaces";
/// On a copy: the reason why it must never be deleted as an orphan.
pub const KEEP: &str = "churnguard.dev/keep";
/// On a policy of `churnguard block` and its binding: what it refuses, and who asked for that.
pub const BLOCK: &str = "churnguard.dev/block";
/// On a Lease: what it is for, such as `leader`. On a policy: `block`.
pub const ROLE_LABEL: &str = "churnguard.dev/role";
/// On a registration by URL: the namespace of churnguard's Leases.
pub const HOME_ANNOTATION: &str = "churnguard.dev/namespace";
/// On each of churnguard's own objects: the version of its format.
pub const FORMAT: &str = "churnguard.dev/format";

/// Of the Service and of both webhook configurations.
pub const INSTALL: &str = "churnguard";
/// Of the breakers' own webhook configurations, and of the Lease that lists them.
pub const BREAKERS: &str = "churnguard-breakers";
pub const DEFAULT_NAMESPACE: &str = "churnguard";
pub const SECRET: &str = "churnguard-tls";

pub const FIELD_MANAGER: &str = "churnguard";
/// Lands held changes, and puts back the state that they are held in.
pub const RELEASE_MANAGER: &str = "churnguard-release";
/// Sends the empty write in which `/mutate` respells a looping object.
pub const RESPELL_MANAGER: &str = "churnguard-respell";
/// Makes a block's policy, and writes the kept value if its own writer does not.
pub const BLOCK_MANAGER: &str = "churnguard-block";

/// Whether churnguard itself keeps this key on users' objects.
pub fn is_state_key(key: &str) -> bool {
    key == MARKER || key == ROLLOUT_STATE
}

pub fn ends_in_state_key(path: &[Step]) -> bool {
    path.last().and_then(Step::key).is_some_and(is_state_key)
}

/// What the registration asks for, and so what holds when a caller names no timeout.
pub const TIMEOUT_SECONDS: u32 = 3;

/// The annotation in which the deployment controller counts a Deployment's rollouts.
pub const REVISION_KEY: &str = "deployment.kubernetes.io/revision";

/// `sh.helm.release.v1.app.v`, if the name is that of one of the release's revisions.
pub fn helm_revisions_prefix(name: &str) -> Option<&str> {
    let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_revision =
        name.starts_with("sh.helm.release.v1.") && prefix.ends_with(".v") && prefix != name;
    is_revision.then_some(prefix)
}
