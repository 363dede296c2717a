//! A secret that a client presents. It names its own record, so no index of secrets is kept.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::{Hash, Id};

pub struct Bearer {
    pub id: Id,
    /// All that the log keeps of it.
    pub hash: Hash,
}

impl Bearer {
    /// A new secret for the record `id`, and its text. The prefix tells the kinds apart.
    pub fn mint(prefix: &str, id: Id) -> (Self, String) {
        let bytes = [&id.as_bytes()[..], &rand::random::<[u8; 32]>()].concat();
        let text = format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes));
        (Self { id, hash: Hash::of(&[text.as_bytes()]) }, text)
    }

    pub fn parse(prefix: &str, text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(prefix)?).ok()?;
        Some(Self { id: Id::from_bytes(*bytes.first_chunk()?), hash: Hash::of(&[text.as_bytes()]) })
    }
}
