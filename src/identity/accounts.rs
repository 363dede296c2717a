//! Built-in accounts and their passwords.

use countersign_aggregates::{
    Actor, Id,
    account::{AccountChange, Person},
    scopes::Scopes,
};

use super::{Identity, Profile};
use crate::ledger::{Entry, Error, new_id};

impl Identity {
    pub async fn add_account(
        &self,
        by: Actor,
        name: &str,
        scopes: Scopes,
        password: &str,
    ) -> Result<Id, Error> {
        let (id, profile) = (new_id(), self.ledger.seal(&Profile::named(name)?)?);
        let subject = self.ledger.keys().subject(name);
        let scopes = scopes.with_agent_defaults();
        let added = AccountChange::AccountAdded { subject, scopes, outside: false };
        let entries = vec![
            Entry::new(by, id, added).with(profile),
            self.password_entry(by, id, password).await?,
        ];
        self.ledger.record_all(entries).await?.into_iter().try_for_each(|it| it.map(drop))?;
        Ok(id)
    }

    /// This ends the person's sessions and tokens.
    pub async fn set_password(&self, by: Actor, person: Id, password: &str) -> Result<(), Error> {
        self.ledger.record(self.password_entry(by, person, password).await?).await.map(drop)
    }

    async fn password_entry(&self, by: Actor, person: Id, password: &str) -> Result<Entry, Error> {
        let hash = self.ledger.seal(&self.passwords.hash(password).await?)?;
        Ok(Entry::new(by, person, AccountChange::PasswordSet).with(hash))
    }

    /// The caller records a failure, which counts toward a lock-out.
    pub async fn password_matches(
        &self,
        person: Option<&Person>,
        password: &str,
    ) -> Result<bool, Error> {
        let hash = match person.and_then(|person| person.password) {
            Some(hash) => Some(self.ledger.live_content(hash).await?),
            None => None,
        };
        self.passwords.matches(password, hash).await
    }
}
