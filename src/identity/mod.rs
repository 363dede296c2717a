//! Who is calling: accounts, browser sessions and agents' tokens.

mod accounts;
mod bearer;
pub mod factors;
mod fetch;
pub mod oauth;
pub mod oidc;
mod passwords;
mod sessions;
mod tokens;

use std::sync::Arc;

pub use accounts::{AccountEdit, ListedAccount, ListedToken};
use bearer::Bearer;
use countersign_aggregates::{
    Actor, Id, Refusal, State,
    account::{AccountChange, Person},
};
use passwords::Passwords;
use serde::{Deserialize, Serialize};
pub use sessions::{SESSION_TTL, SignedIn};
pub use tokens::Caller;

use crate::ledger::{Entry, Error, Fault, Ledger};

const NAME_CHARS_MAX: usize = 200;

#[derive(Clone)]
pub struct Identity {
    pub ledger: Ledger,
    passwords: Arc<Passwords>,
    oauth: Arc<oauth::Memory>,
    oidc: Arc<oidc::Memory>,
}

/// The contents of a new account or a new token.
#[derive(Serialize, Deserialize)]
pub struct Profile {
    /// For a person, what policies call them.
    pub name: String,
    /// What to show instead, where the name is an identity provider's opaque subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display: Option<String>,
}

impl Profile {
    pub fn named(name: &str) -> Result<Self, Refusal> {
        let plain = name.trim() == name && !name.contains(char::is_control);
        if plain && (1..=NAME_CHARS_MAX).contains(&name.chars().count()) {
            return Ok(Self { name: name.to_owned(), display: None });
        }
        Err(Refusal::invalid(
            "A name has 1 to 200 characters, no control characters and no space at either end.",
        ))
    }

    pub fn shown(self) -> String {
        self.display.unwrap_or(self.name)
    }
}

impl Identity {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, passwords: Arc::default(), oauth: Arc::default(), oidc: Arc::default() }
    }

    pub async fn person_named(&self, name: &str) -> Result<Person, Error> {
        let subject = self.ledger.keys().subject(name);
        let state = &self.ledger.sync().await?.state;
        Ok(state.accounts.with_subject(subject).cloned().ok_or(Refusal::NotFound("account"))?)
    }

    /// A person whose account was removed is known only by their id.
    pub async fn profile(&self, state: &State, person: Id) -> Result<Profile, Fault> {
        match state.accounts.person(person).and_then(|person| person.profile) {
            Some(profile) => self.ledger.live_content(profile).await,
            None => Ok(Profile { name: person.to_string(), display: None }),
        }
    }

    /// What to call an actor on a page. For an agent, the person for whom it acts.
    pub async fn name_of(&self, state: &State, actor: Actor) -> Result<String, Fault> {
        match actor.person() {
            Some(person) => Ok(self.profile(state, person).await?.shown()),
            None if actor == Actor::Operator => Ok("the operator".into()),
            None => Ok("Countersign".into()),
        }
    }

    /// Records a change that has no contents on a person's stream.
    pub async fn change(&self, by: Actor, person: Id, change: AccountChange) -> Result<(), Error> {
        self.ledger.record(Entry::new(by, person, change)).await.map(drop)
    }
}
