//! Fingerprints.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use parking_lot::RwLock;
use ring::hmac::{self, HMAC_SHA256, Key};

/// Random until [`share_digest_key`] replaces it. `None` if the system gives no random numbers.
static DIGEST_KEY: LazyLock<RwLock<Option<Key>>> = LazyLock::new(|| {
    let random = ring::rand::SystemRandom::new();
    RwLock::new(Key::generate(HMAC_SHA256, &random).ok())
});

/// A fast fingerprint that every process of one build agrees on. A guessed value can be checked
/// against it, so it must not leave the process.
pub fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A fingerprint that may leave the process, since no guess can be checked without the key.
pub fn keyed_digest(value: impl Hash) -> String {
    let message = digest(value).to_le_bytes();
    match &*DIGEST_KEY.read() {
        Some(key) => hex(hmac::sign(key, &message).as_ref(), 4),
        None => String::new(),
    }
}

/// Gives this process the same [`keyed_digest`]s as every other that knows the secret.
pub fn share_digest_key(secret: &str) {
    let derived = hmac::sign(&Key::new(HMAC_SHA256, secret.as_bytes()), b"keyed digest");
    *DIGEST_KEY.write() = Some(Key::new(HMAC_SHA256, derived.as_ref()));
}

/// A fingerprint that every process and every release agrees on, for object names.
pub fn stable_digest(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hex(hash.as_ref(), 16)
}

fn hex(bytes: &[u8], length: usize) -> String {
    let first = bytes.iter().take(length);
    first.map(|byte| format!("{byte:02x}")).collect()
}
