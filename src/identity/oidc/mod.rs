//! An outside identity provider: it signs people in, steps them up, and issues agents' tokens.

mod accounts;
mod agents;
mod claims;
mod discovery;
mod flow;

pub use agents::is_providers;
use countersign_aggregates::Refusal;
pub use flow::{Arrival, Callback, Departure};

use super::Identity;
use crate::config::{Config, sign_in::Oidc};

const REVOCATIONS_KEPT: usize = 10_000;

/// What a process keeps between requests. All of it can be read again.
pub(super) struct Memory {
    discovery: discovery::Discovery,
    revocations: agents::Revocations,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            discovery: Default::default(),
            revocations: agents::Revocations::new(REVOCATIONS_KEPT),
        }
    }
}

pub struct Provider<'a> {
    identity: &'a Identity,
    config: &'a Config,
    settings: &'a Oidc,
}

impl Identity {
    pub fn provider<'a>(&'a self, config: &'a Config) -> Result<Provider<'a>, Refusal> {
        let settings = config.sign_in.oidc.as_ref();
        let settings = settings.ok_or(Refusal::invalid("No identity provider is configured."))?;
        Ok(Provider { identity: self, config, settings })
    }
}

fn refused(why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("The identity provider's answer was refused: {why}."))
}

fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(refused(otherwise)) }
}
