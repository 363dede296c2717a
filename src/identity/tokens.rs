//! Agents' bearer tokens.

use std::sync::Arc;

use countersign_aggregates::{
    Actor, Id, Period, Refusal, State,
    account::{AccountChange, Token, TokenSecrets},
    scopes::Scopes,
};

use super::{Bearer, Identity, Profile};
use crate::ledger::{Entry, Error, Fault, new_id};

pub(super) const PREFIX: &str = "cs_token_";

/// An agent whose token has been checked.
#[derive(Clone)]
pub struct Caller {
    pub(super) token: Arc<Token>,
}

impl Caller {
    pub fn actor(&self) -> Actor {
        self.token.actor()
    }

    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Whether both its token and its person have these scopes.
    pub fn may(&self, needed: &Scopes, state: &State) -> bool {
        state.accounts.require_scopes(self.actor(), needed, state.time).is_ok()
    }
}

impl Identity {
    /// The id of an agent's client. Tokens for the same person and client are one agent.
    pub fn client_id(&self, client: &str) -> Id {
        self.ledger.keys().keyed_id("client", &client)
    }

    /// Returns the token's text, which nothing stores.
    pub async fn create_token(
        &self,
        by: Actor,
        person: Id,
        client: &str,
        scopes: Scopes,
        lifetime: Option<Period>,
    ) -> Result<String, Error> {
        let profile = self.ledger.seal(&Profile::named(client)?)?;
        let (bearer, text) = Bearer::mint(PREFIX, new_id());
        let until = lifetime.map(|lifetime| self.ledger.now() + lifetime);
        let secrets =
            TokenSecrets { access: bearer.hash, access_until: until, refresh: None, until };
        let client = self.client_id(client);
        let issued =
            AccountChange::TokenIssued { token: bearer.id, client, scopes, secrets, code: None };
        self.ledger.record(Entry::new(by, person, issued).with(profile)).await?;
        Ok(text)
    }

    pub async fn caller(&self, text: &str) -> Result<Caller, Error> {
        let bearer = Bearer::parse(PREFIX, text).ok_or(Refusal::Unauthenticated)?;
        self.ledger
            .consult(|state| {
                let now = self.ledger.now();
                let token = state.accounts.token(bearer.id, now).filter(|token| {
                    let TokenSecrets { access, access_until, .. } = token.secrets;
                    access == bearer.hash && access_until.is_none_or(|until| now < until)
                });
                token.map(|token| Caller { token: token.clone() }).ok_or(Refusal::Unauthenticated)
            })
            .await
    }

    pub async fn client_name(&self, token: &Token) -> Result<String, Fault> {
        match token.profile {
            Some(profile) => Ok(self.ledger.live_content::<Profile>(profile).await?.shown()),
            None => Ok(token.agent.client.to_string()),
        }
    }
}
