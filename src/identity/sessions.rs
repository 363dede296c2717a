//! Browser sessions.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::{
    Actor, Id, Period, Refusal,
    account::{AccountChange, SignInMethod},
    ensure,
};

use super::{Bearer, Identity};
use crate::ledger::{Error, new_id};

pub const SESSION_TTL: Period = Period::hours(12);
const PREFIX: &str = "cs_session_";

pub struct SignedIn {
    pub actor: Actor,
    /// The cookie's value.
    pub secret: String,
}

impl Identity {
    pub async fn sign_in(&self, name: &str, password: &str) -> Result<SignedIn, Error> {
        let person = match self.person_named(name).await {
            Err(Error::Refused(_)) => None,
            found => Some(found?),
        };
        person.iter().try_for_each(|person| person.require_unlocked(self.ledger.now()))?;
        let matches = self.password_matches(person.as_ref(), password).await?;
        let person = person.ok_or(Refusal::WrongCredentials)?;
        if !matches {
            self.change(Actor::System, person.id, AccountChange::SignInFailed).await?;
            return Err(Refusal::WrongCredentials.into());
        }
        let signed_in = self.start_session(person.id, SignInMethod::Password).await?;
        // A password that was replaced while it was being checked opens nothing.
        let current =
            self.ledger.head()?.state.accounts.person(person.id).and_then(|it| it.password);
        ensure(current == person.password, Refusal::WrongCredentials)?;
        Ok(signed_in)
    }

    /// For a person whom the caller has authenticated by `method`.
    pub async fn start_session(&self, person: Id, method: SignInMethod) -> Result<SignedIn, Error> {
        let (Bearer { id: session, hash }, secret) = Bearer::mint(PREFIX, new_id());
        let expires_at = self.ledger.now() + SESSION_TTL;
        let signed_in = AccountChange::SignedIn { session, secret: hash, expires_at, method };
        self.change(Actor::System, person, signed_in).await?;
        Ok(SignedIn { actor: Actor::Person { person, session }, secret })
    }

    pub async fn sign_out(&self, actor: Actor) -> Result<(), Error> {
        self.change(actor, actor.person().unwrap_or_default(), AccountChange::SignedOut).await
    }

    /// The person behind a cookie's value.
    pub async fn session(&self, secret: &str) -> Result<Actor, Error> {
        let bearer = Bearer::parse(PREFIX, secret).ok_or(Refusal::Unauthenticated)?;
        self.ledger
            .consult(|state| {
                let session = state.accounts.session(bearer.id, self.ledger.now());
                let session = session.filter(|session| session.secret == bearer.hash);
                session.map(|session| session.actor()).ok_or(Refusal::Unauthenticated)
            })
            .await
    }

    /// Derived from the session, so every replica knows it and nothing stores it.
    pub fn csrf_token(&self, actor: Actor) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.ledger.keys().keyed_hash("csrf", &actor.session()).0)
    }
}
