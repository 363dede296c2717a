//! People, their sessions and their agents' tokens.

mod apply;
mod change;
mod check;
pub mod step_up;

use std::sync::Arc;

pub use change::{AccountChange, SignInMethod, TokenSecrets};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use step_up::{Passkey, StepUp};

use crate::{
    Actor, Agent, ContentRef, Hash, Id, Period, Refusal, Time, expiring::Expiring, scopes::Scopes,
};

pub const FAILURES_MAX: u32 = 5;
pub const LOCK_OUT: Period = Period::minutes(5);
/// No challenge or authorization code lives longer than this, so none is remembered longer.
pub const NONCE_TTL: Period = Period::minutes(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Person {
    pub id: Id,
    pub version: u32,
    /// A keyed hash of the name, by which policies know the person.
    pub subject: Id,
    pub profile: Option<ContentRef>,
    pub scopes: Scopes,
    pub outside: bool,
    pub disabled: bool,
    pub removed: bool,
    pub password: Option<ContentRef>,
    pub totp: Option<ContentRef>,
    /// The newest TOTP step that has been accepted. Each code works once.
    pub totp_step: u64,
    pub passkeys: Vec<Passkey>,
    /// By the passkey's id.
    pub enrolments: OrdMap<String, Enrolment>,
    /// Counted apart, so that knowing the password does not reset the count of guessed codes.
    pub sign_in_failures: u32,
    pub step_up_failures: u32,
    pub locked_until: Time,
}

/// What tells one of a person's passkeys from another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Enrolment {
    pub at: Time,
    pub name: Option<ContentRef>,
}

impl Person {
    pub fn has_second_factor(&self) -> bool {
        self.totp.is_some() || !self.passkeys.is_empty()
    }

    pub fn passkey(&self, id: &str) -> Result<&Passkey, Refusal> {
        self.passkeys.iter().find(|passkey| passkey.id == id).ok_or(Refusal::NotFound("passkey"))
    }

    pub fn require_unlocked(&self, now: Time) -> Result<(), Refusal> {
        crate::ensure(now >= self.locked_until, Refusal::AccountLocked(self.locked_until))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub id: Id,
    pub person: Id,
    pub secret: Hash,
    pub expires_at: Time,
}

impl Session {
    pub fn actor(&self) -> Actor {
        Actor::Person { person: self.person, session: self.id }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: Id,
    pub agent: Agent,
    pub profile: Option<ContentRef>,
    pub scopes: Scopes,
    pub secrets: TokenSecrets,
    pub issued_at: Time,
}

impl Token {
    pub fn actor(&self) -> Actor {
        Actor::Agent { person: self.agent.person, client: self.agent.client, token: self.id }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    people: OrdMap<Id, Arc<Person>>,
    by_subject: OrdMap<Id, Id>,
    sessions: Expiring<Id, Session>,
    tokens: Expiring<Id, Arc<Token>>,
    step_ups: Expiring<Hash, StepUp>,
    spent: Expiring<Hash, ()>,
}

impl Accounts {
    pub fn person(&self, id: Id) -> Option<&Person> {
        self.people.get(&id).map(Arc::as_ref)
    }

    pub fn with_subject(&self, subject: Id) -> Option<&Person> {
        self.person(*self.by_subject.get(&subject)?)
    }

    pub fn people(&self) -> impl Iterator<Item = &Person> {
        self.people.values().map(Arc::as_ref).filter(|person| !person.removed)
    }

    pub fn session(&self, id: Id, now: Time) -> Option<&Session> {
        self.sessions.get(&id, now)
    }

    pub fn token(&self, id: Id, now: Time) -> Option<&Arc<Token>> {
        self.tokens.get(&id, now)
    }

    pub fn tokens(&self, now: Time) -> impl Iterator<Item = &Arc<Token>> {
        self.tokens.values(now)
    }

    /// The unspent step-up of this session for this decision.
    pub fn step_up(&self, actor: Actor, binding: Hash, now: Time) -> Option<StepUp> {
        self.step_ups.get(&step_up_key(actor, binding), now).copied()
    }

    /// The person behind a browser session.
    pub fn signed_in(&self, actor: Actor) -> Result<&Person, Refusal> {
        let Actor::Person { person, .. } = actor else { return Err(Refusal::SessionRequired) };
        self.person(person).ok_or(Refusal::Unauthenticated)
    }

    /// A session or token must be live, and belong to the one who uses it.
    pub fn authenticate(&self, actor: Actor, now: Time) -> Result<(), Refusal> {
        let live = match actor {
            Actor::System | Actor::Operator => Some(actor),
            Actor::Person { session, .. } => self.session(session, now).map(Session::actor),
            Actor::Agent { token, .. } => self.token(token, now).map(|token| token.actor()),
        };
        crate::ensure(live == Some(actor), Refusal::Unauthenticated)
    }

    /// An agent has only the scopes that both its token and its person have.
    pub fn require_scopes(&self, actor: Actor, needed: &Scopes, now: Time) -> Result<(), Refusal> {
        let person = actor.person().and_then(|id| self.person(id)).ok_or(Refusal::WrongActor)?;
        match actor.token() {
            None => Scopes::require(&[&person.scopes], needed),
            Some(id) => {
                let token = self.token(id, now).ok_or(Refusal::Unauthenticated)?;
                Scopes::require(&[&person.scopes, &token.scopes], needed)
            }
        }
    }
}

/// The server chooses sessions' ids, so an id alone would let one person's proof serve another.
fn step_up_key(actor: Actor, binding: Hash) -> Hash {
    Hash::of_json("step-up", &(actor, binding))
}
