//! The accounts for which the provider vouches.

use countersign_aggregates::{Actor, Id, Refusal, account::AccountChange, ensure, scopes::Scopes};

use super::{Provider, claims::Claims};
use crate::{
    identity::Profile,
    ledger::{Entry, Error},
};

impl Provider<'_> {
    /// Derived from issuer and subject, so no token can ever name a built-in account, or one that
    /// another provider vouched for.
    pub(super) fn person_id(&self, claims: &Claims) -> Id {
        let who = (&self.settings.issuer, claims.subject());
        self.identity.ledger.keys().keyed_id("outside account", &who)
    }

    pub(super) fn scopes_by_group(&self, claims: &Claims) -> Scopes {
        self.settings.scopes_of(&claims.list(&self.settings.groups_claim))
    }

    /// Changes the scopes of the subject's account, adding it if it is new. With no scopes, an
    /// account loses what it had and the subject is refused.
    pub(super) async fn keep_account(
        &self,
        claims: &Claims,
        change: impl Fn(&Scopes) -> Scopes,
    ) -> Result<Id, Error> {
        let (id, state) = (self.person_id(claims), &self.identity.ledger.sync().await?.state);
        let person = state.accounts.person(id);
        let scopes = change(person.map_or(&Scopes::default(), |person| &person.scopes));
        let admitted = !scopes.0.is_empty();
        match person {
            Some(person) if person.disabled => {
                return Err(Refusal::Conflict("The account is disabled.".into()).into());
            }
            Some(person) if person.scopes != scopes => {
                let changed = AccountChange::ScopesChanged { scopes };
                self.identity.change(Actor::System, id, changed).await?;
            }
            None if admitted => self.add_account(id, claims, scopes).await?,
            _ => {}
        }
        let outsider = "None of your groups has access to Countersign. Ask an administrator.";
        ensure(admitted, Refusal::Conflict(outsider.into()))?;
        Ok(id)
    }

    async fn add_account(&self, id: Id, claims: &Claims, scopes: Scopes) -> Result<(), Error> {
        let ledger = &self.identity.ledger;
        let mut names = ["email", "preferred_username", "name"].into_iter();
        let display = names.find_map(|claim| Profile::named(claims.text(claim)?).ok());
        // People can often choose these, so a page says whose word it is.
        let display = display.map(|it| format!("{} ({})", it.name, self.settings.name));
        let profile = ledger.seal(&Profile { display, ..Profile::named(claims.subject())? })?;
        let subject = ledger.keys().subject(claims.subject());
        let added = AccountChange::AccountAdded { subject, scopes, outside: true };
        match ledger.record(Entry::new(Actor::System, id, added).with(profile)).await {
            // Either another request added it first, or the name is someone else's.
            Err(Error::Refused(Refusal::NameTaken)) => {
                let added = ledger.sync().await?.state.accounts.person(id).is_some();
                let taken = "Another account has your subject as its name. Ask an administrator.";
                Ok(ensure(added, Refusal::Conflict(taken.into()))?)
            }
            recorded => recorded.map(drop),
        }
    }
}
