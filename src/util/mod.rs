//! Small parts with no Kubernetes in them.

mod bounded_map;
mod digest;
mod file_watcher;
mod rate;
mod text;
mod time;
mod token_bucket;
mod votes;

pub use bounded_map::BoundedMap;
pub use digest::{digest, keyed_digest, share_digest_key, stable_digest};
pub use file_watcher::FileWatcher;
pub use rate::{hundredths, per_minute};
pub use text::{byte_size, count, flag_with_value, list, printable, shell_word, table, thousands};
pub use time::{Span, Time};
pub use token_bucket::TokenBucket;
pub use votes::Votes;
