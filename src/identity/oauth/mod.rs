//! OAuth 2.1 for agents. Clients, consents and codes are sealed tickets, so nothing here is stored;
//! authority begins with the event that issues a token.

mod clients;
mod consent;
mod documents;
mod grants;
mod public_address;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
pub use clients::{Client, ClientMetadata};
pub use consent::{Authorization, AuthorizationRequest, Consent, ReturnAddress};
use countersign_aggregates::{Hash, scopes::Scopes};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
pub use grants::{Granted, TokenRequest};
pub use public_address::is_public;

use super::Identity;
use crate::{config::Config, ledger::Error};

const REGISTRATIONS_PER_MINUTE: std::num::NonZeroU32 = std::num::NonZeroU32::new(30).unwrap();

pub struct AuthorizationServer<'a> {
    identity: &'a Identity,
    config: &'a Config,
}

/// What a process keeps between requests. None of it grants anything.
pub(super) struct Memory {
    /// By a short hash of the caller's network, which bounds its size.
    registrations: DefaultKeyedRateLimiter<u16>,
    document_clients: documents::HttpClients,
}

impl Default for Memory {
    fn default() -> Self {
        let registrations = RateLimiter::keyed(Quota::per_minute(REGISTRATIONS_PER_MINUTE));
        Self { registrations, document_clients: Default::default() }
    }
}

pub enum Failure {
    /// An error code of OAuth's, and its description.
    Protocol(&'static str, String),
    Other(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl Identity {
    pub fn oauth<'a>(&'a self, config: &'a Config) -> AuthorizationServer<'a> {
        AuthorizationServer { identity: self, config }
    }
}

impl AuthorizationServer<'_> {
    /// The one resource for which tokens are issued.
    pub fn resource(&self) -> String {
        format!("{}/mcp", self.config.origin())
    }

    /// Clients from before resource indicators name none, and some name only the origin.
    fn require_our_resource(&self, named: Option<&str>) -> Result<(), Failure> {
        let ours = [self.resource(), self.config.origin()];
        let is_ours = |it: &str| ours.iter().any(|ours| ours == it.trim_end_matches('/'));
        let message = format!("Tokens are issued only for the resource {}.", self.resource());
        require(named.is_none_or(is_ours), "invalid_target", &message)
    }
}

fn failure(code: &'static str, description: &str) -> Failure {
    Failure::Protocol(code, description.to_owned())
}

fn require(holds: bool, code: &'static str, description: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(failure(code, description)) }
}

/// PKCE's `S256`.
pub(super) fn code_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Hash::of(&[verifier.as_bytes()]).0)
}

/// The scopes that both have, where `read:*` on one side stands for each `read:` on the other.
pub(super) fn common_scopes(one: &Scopes, other: &Scopes) -> Scopes {
    let all = one.iter().chain(other.iter());
    all.filter(|scope| one.grants(scope) && other.grants(scope)).collect()
}
