//! Second factors and step-up.

mod passkeys;
mod step_up;
mod totp;

use countersign_aggregates::{
    Actor, Period, Refusal, State,
    account::{AccountChange, Person},
    ensure,
};
pub use passkeys::{Challenge, EnrolledPasskey, NewPasskey, PasskeyAnswer};
pub use step_up::{Offer, Purpose, Way};
pub use totp::TotpSetup;

use super::{Identity, SESSION_TTL};
use crate::{
    config::Config,
    ledger::{Entry, Error},
};

/// How long after signing in an outside account may enrol its first factor.
const RECENT_SIGN_IN: Period = Period::minutes(5);

/// The credentials of one signed-in person, as they stand at one request.
pub struct Factors<'a> {
    identity: &'a Identity,
    config: &'a Config,
    actor: Actor,
    pub person: Person,
    pub state: State,
}

impl<'a> Factors<'a> {
    pub async fn of(
        identity: &'a Identity,
        config: &'a Config,
        actor: Actor,
    ) -> Result<Self, Error> {
        let state = identity.ledger.sync().await?.state.clone();
        state.accounts.authenticate(actor, identity.ledger.now())?;
        let person = state.accounts.signed_in(actor)?.clone();
        Ok(Self { identity, config, actor, person, state })
    }

    /// This ends the person's sessions and tokens.
    pub async fn change_password(&self, current: &str, new: &str) -> Result<(), Error> {
        self.require_password(current).await?;
        self.identity.set_password(self.actor, self.person.id, new).await
    }

    /// The rules ask for an existing factor. Before there is one, a session alone must not do.
    async fn require_fresh_for_first(&self, password: Option<&str>) -> Result<(), Error> {
        if self.person.has_second_factor() {
            return Ok(());
        }
        if !self.person.outside {
            let missing =
                || Refusal::invalid("Give your password to add your first second factor.");
            let password = password.filter(|it| !it.is_empty()).ok_or_else(missing)?;
            return self.require_password(password).await;
        }
        let now = self.identity.ledger.now();
        let session = self.actor.session().and_then(|id| self.state.accounts.session(id, now));
        let recent = session.is_some_and(|it| now + SESSION_TTL < it.expires_at + RECENT_SIGN_IN);
        let stale = "Sign out and in again, and add the passkey within five minutes.";
        Ok(ensure(recent, Refusal::Conflict(stale.into()))?)
    }

    async fn require_password(&self, password: &str) -> Result<(), Error> {
        let ledger = &self.identity.ledger;
        self.person.require_unlocked(ledger.now())?;
        if !self.identity.password_matches(Some(&self.person), password).await? {
            return Err(self.count_failure().await);
        }
        // Guesses that ran beside this one may have locked the account meanwhile.
        let state = &ledger.sync().await?.state;
        Ok(state.accounts.signed_in(self.actor)?.require_unlocked(ledger.now())?)
    }

    async fn count_failure(&self) -> Error {
        let counted = self.record(AccountChange::StepUpFailed).await;
        counted.err().unwrap_or(Refusal::WrongCredentials.into())
    }

    async fn record(&self, change: AccountChange) -> Result<(), Error> {
        self.identity.change(self.actor, self.person.id, change).await
    }

    async fn record_with(
        &self,
        change: AccountChange,
        contents: &(impl serde::Serialize + Sync),
    ) -> Result<(), Error> {
        let ledger = &self.identity.ledger;
        let entry = Entry::new(self.actor, self.person.id, change).with(ledger.seal(contents)?);
        ledger.record(entry).await.map(drop)
    }
}
