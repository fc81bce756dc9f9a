//! The names that churnguard leaves in a cluster. Users and older releases rely on each of them.

/// On a namespace: `enforce`, `dry-run` or `off`.
pub const MODE_LABEL: &str = "churnguard.dev/mode";
pub const CANARY: &str = "churnguard.dev/guarded";
pub const ROLLOUT_STATE: &str = "churnguard.dev/rollout";
/// On a VPA: the name of the VPA that it takes over from.
pub const REPLACES: &str = "churnguard.dev/replaces";
/// On a copy: the reason why it must never be deleted as an orphan.
pub const KEEP: &str = "churnguard.dev/keep";
/// On a Lease: `leader`, `replica` or `vpa-claim`.
pub const ROLE_LABEL: &str = "churnguard.dev/role";
/// On a Lease or the Secret: the version of its format.
pub const FORMAT: &str = "churnguard.dev/format";

/// Of the Service and of both webhook configurations.
pub const INSTALL: &str = "churnguard";
pub const DEFAULT_NAMESPACE: &str = "churnguard";
pub const SECRET: &str = "churnguard-tls";

pub const FIELD_MANAGER: &str = "churnguard";
pub const RELEASE_MANAGER: &str = "churnguard-release";

/// Whether churnguard itself keeps this key on users' objects.
pub fn is_state_key(key: &str) -> bool {
    key == CANARY || key == ROLLOUT_STATE
}
