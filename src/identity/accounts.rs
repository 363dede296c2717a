//! Accounts, and what an administrator can do to them.

use countersign_aggregates::{
    Actor, Id, Refusal, State, Time,
    account::{AccountChange, Person},
    ensure,
    scopes::Scopes,
};
use serde::{Deserialize, Serialize};

use super::{Identity, Profile};
use crate::ledger::{Entry, Error, Fault, new_id};

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum AccountEdit {
    SetScopes { scopes: Scopes },
    SetPassword { password: String },
    Disable,
    Enable,
    ResetFactors,
}

#[derive(Serialize)]
pub struct ListedAccount {
    pub id: Id,
    /// What policies call the person.
    pub name: String,
    pub display: Option<String>,
    /// `active`, `locked` or `disabled`.
    pub status: &'static str,
    pub outside: bool,
    pub scopes: Scopes,
    pub totp: bool,
    pub passkeys: usize,
}

#[derive(Serialize)]
pub struct ListedToken {
    pub id: Id,
    pub person: Id,
    pub user: String,
    pub client_id: Id,
    pub client: String,
    pub scopes: Scopes,
    pub issued_at: String,
    pub expires_at: Option<String>,
}

impl ListedAccount {
    pub fn shown(&self) -> &str {
        self.display.as_deref().unwrap_or(&self.name)
    }

    pub fn factors(&self) -> String {
        let passkeys = match self.passkeys {
            0 => None,
            1 => Some("1 passkey".to_owned()),
            count => Some(format!("{count} passkeys")),
        };
        let held: Vec<_> = self.totp.then(|| "TOTP".into()).into_iter().chain(passkeys).collect();
        if held.is_empty() { "none".into() } else { held.join(", ") }
    }
}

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

    /// A change by an administrator or the operator.
    pub async fn edit_account(
        &self,
        by: Actor,
        person: Id,
        edit: AccountEdit,
    ) -> Result<(), Error> {
        let change = match edit {
            AccountEdit::SetPassword { password } => {
                let own = "Change your own password on your account page, with the current one.";
                ensure(by.person() != Some(person), Refusal::Conflict(own.into()))?;
                return self.set_password(by, person, &password).await;
            }
            AccountEdit::SetScopes { scopes } => {
                AccountChange::ScopesChanged { scopes: scopes.with_agent_defaults() }
            }
            AccountEdit::Disable => AccountChange::AccountDisabled,
            AccountEdit::Enable => AccountChange::AccountEnabled,
            AccountEdit::ResetFactors => AccountChange::FactorsReset,
        };
        self.change(by, person, change).await
    }

    /// Revokes a token, whoever holds it.
    pub async fn withdraw_token(&self, by: Actor, token: Id) -> Result<(), Error> {
        let state = &self.ledger.sync().await?.state;
        let held = state.accounts.token(token, self.ledger.now());
        let person = held.ok_or(Refusal::NotFound("token"))?.agent.person;
        self.change(by, person, AccountChange::TokenRevoked { token }).await
    }

    pub async fn describe_account(
        &self,
        state: &State,
        person: &Person,
    ) -> Result<ListedAccount, Fault> {
        let Profile { name, display } = self.profile(state, person.id).await?;
        let locked = person.require_unlocked(self.ledger.now()).is_err();
        Ok(ListedAccount {
            id: person.id,
            name,
            display,
            status: match (person.disabled, locked) {
                (true, _) => "disabled",
                (false, true) => "locked",
                (false, false) => "active",
            },
            outside: person.outside,
            scopes: person.scopes.clone(),
            totp: person.totp.is_some(),
            passkeys: person.passkeys.len(),
        })
    }

    /// By name.
    pub async fn list_accounts(&self, state: &State) -> Result<Vec<ListedAccount>, Fault> {
        let mut listed = Vec::new();
        for person in state.accounts.people() {
            listed.push(self.describe_account(state, person).await?);
        }
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listed)
    }

    /// The live tokens of one person or of everyone, oldest first.
    pub async fn list_tokens(
        &self,
        state: &State,
        of: Option<Id>,
    ) -> Result<Vec<ListedToken>, Fault> {
        let mut listed = Vec::new();
        for token in state.accounts.tokens(self.ledger.now()) {
            if of.is_none_or(|person| person == token.agent.person) {
                listed.push(ListedToken {
                    id: token.id,
                    person: token.agent.person,
                    user: self.name_of(state, token.actor()).await?,
                    client_id: token.agent.client,
                    client: self.client_name(token).await?,
                    scopes: token.scopes.clone(),
                    issued_at: token.issued_at.to_string(),
                    expires_at: token.secrets.until.as_ref().map(Time::to_string),
                });
            }
        }
        Ok(listed)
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
