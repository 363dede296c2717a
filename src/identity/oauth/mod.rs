//! OAuth 2.1 for agents.

pub(super) mod fetch;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::Hash;

/// PKCE's `S256`.
pub(super) fn code_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Hash::of(&[verifier.as_bytes()]).0)
}
