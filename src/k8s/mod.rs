//! The API client and its caches. Nothing here decides what to do about a write.

mod access;
mod api_server;
mod blocks;
mod claims;
mod client;
mod collection;
mod discovery;
mod error;
mod event_stream;
mod held;
mod index;
mod kinds;
mod leases;
mod namespaces;
mod orphans;
mod page;
mod parents;
mod peers;
mod raw;
mod request_counts;
mod schemas;
mod statuses;
mod watch;
mod watch_health;

pub use access::{is_allowed, own_user};
pub use api_server::ApiServer;
pub use blocks::{BLOCK_ROLE, Blocks, StandingBlocks};
pub use claims::{Bid, Claims};
pub use client::{
    Choice, MissingPlugin, Patience, client_as_kubectl, client_for_serve, client_from_file,
};
pub use collection::{Collection, is_path_segment};
pub use discovery::{ABSENT_LASTS, Discovery};
pub use error::{ApiError, by_deadline, with_timeout};
pub use event_stream::{Detail, EventStream, EventType, WatchEvent};
pub use held::{HeldWorkload, HeldWorkloads, Pending};
pub use kinds::WatchedKinds;
pub use leases::{
    BREAKER_LIST, DRY_RUN, HELD_KINDS, HISTORY, LEASES, LeaseRole, Leases, StoredRecord, holder_of,
};
pub use namespaces::Namespaces;
pub use orphans::{MissingParent, Orphan, OrphanList, ParentList};
pub use parents::Parents;
pub use peers::{
    BACKLOG_ANNOTATION, HeldKind, LEADER_LEASE, POD_LEASE_LASTS, PeerLeases, Peers,
    RESPELLED_LEASE, Renewal, STATUS_ANNOTATION, UIDS_ANNOTATION,
};
pub use raw::Whole;
pub use request_counts::RequestCounts;
pub use schemas::Schemas;
pub use statuses::{Published, read_published};
pub use watch::{CacheUpdate, RETRIES, Selection, Watch};
