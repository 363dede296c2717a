//! The provider's access tokens. Each stands for a token in the log, one for each subject, client
//! and set of scopes, which is recorded when it is first seen.

use std::sync::Arc;

use countersign_aggregates::{
    Actor, Change, Hash, Id, Period, Refusal, State, Time,
    account::{AccountChange, Person, Token, TokenSecrets},
    scopes::Scopes,
};

use super::{
    Provider,
    claims::{Claims, SKEW},
    refused, require,
};
use crate::{
    identity::{Caller, Profile, oauth::common_scopes},
    ledger::{Entry, Error, Fault},
};

/// Long, so that a proposal outlives the JWT that made it. It admits nobody without a valid JWT.
const RECORD_TTL: Period = Period::hours(90 * 24);

/// When each token was last revoked.
pub type Revocations = quick_cache::sync::Cache<(Id, Since), Option<Time>>;

/// Something that changes whenever the token is revoked, so that no cached answer goes stale.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Since {
    /// The time of a live token's issue.
    Issue(i64),
    /// While there is no such token, the version of its person.
    Version(u32),
}

/// What a JWT amounts to here.
struct Meaning<'a> {
    /// Of the token in the log.
    id: Id,
    client_id: &'a str,
    /// What its person may give to agents.
    held: Scopes,
    scopes: Scopes,
}

/// Whether the provider, and not a secret of ours, admits this token's agent.
pub fn is_providers(token: &Token) -> bool {
    token.secrets.access == Hash::default()
}

impl Provider<'_> {
    pub async fn caller(&self, jwt: &str) -> Result<Caller, Error> {
        self.token_for(jwt).await.map(|token| Caller { token }).map_err(|error| match error {
            // Neither says anything against the token, so its client should keep it.
            Error::Refused(Refusal::UpstreamUnavailable(_) | Refusal::RateLimited)
            | Error::Fault(_) => error,
            Error::Refused(refusal) => {
                tracing::debug!("an agent's token was refused: {refusal}");
                Refusal::Unauthenticated.into()
            }
        })
    }

    async fn token_for(&self, jwt: &str) -> Result<Arc<Token>, Error> {
        let audience = self.settings.agent_audience.as_ref().ok_or(Refusal::Unauthenticated)?;
        let claims = self.verify(jwt, audience).await?;
        require(!claims.list("aud").contains(&self.settings.client_id), "it may be an ID token")?;
        let ledger = &self.identity.ledger;
        let known = |state: &State| {
            let token = state.accounts.token(self.read(&claims, state)?.id, ledger.now());
            token.cloned().ok_or(Refusal::NotFound("token"))
        };
        match ledger.consult(known).await {
            Ok(token) => {
                self.require_unrevoked(&claims, token.id, Since::Issue(token.issued_at.0)).await?;
                Ok(token)
            }
            Err(Error::Refused(Refusal::NotFound(_))) => self.record(&claims).await,
            Err(other) => Err(other),
        }
    }

    fn read<'a>(&self, claims: &'a Claims, state: &State) -> Result<Meaning<'a>, Refusal> {
        let client_id = ["client_id", "azp", "cid", "appid"].iter().find_map(|it| claims.text(it));
        let client_id = client_id.ok_or_else(|| refused("it names no client"))?;
        let (keys, person) = (self.identity.ledger.keys(), self.person_id(claims));
        let held = self.agent_scopes(claims, state.accounts.person(person))?;
        let claimed = [claims.list("scope"), claims.list("scp")].concat().join(" ");
        let scopes = common_scopes(&held, &claimed.split(' ').collect());
        let id = keys.keyed_id("outside token", &(person, client_id, &scopes));
        Ok(Meaning { id, client_id, held, scopes })
    }

    /// By the token's groups. Many providers leave them out, and then the last sign-in counts.
    fn agent_scopes(&self, claims: &Claims, person: Option<&Person>) -> Result<Scopes, Refusal> {
        let held = match person.filter(|_| !claims.has(&self.settings.groups_claim)) {
            Some(person) => self.config.admin.agent_scopes(&person.scopes),
            None => self.config.admin.agent_scopes(&self.scopes_by_group(claims)),
        };
        require(!held.0.is_empty(), "none of its groups has access").map(|()| held)
    }

    async fn record(&self, claims: &Claims) -> Result<Arc<Token>, Error> {
        let (ledger, state) = (&self.identity.ledger, &self.identity.ledger.head()?.state);
        let Meaning { id: token, client_id, held, scopes } = self.read(claims, state)?;
        let name = format!("{} (via {})", Profile::named(client_id)?.name, self.settings.name);
        if let Some(person) = state.accounts.person(self.person_id(claims)) {
            self.require_unrevoked(claims, token, Since::Version(person.version)).await?;
        }
        // An agent's token neither gives nor takes the scopes that are for people.
        let with_held = |present: &Scopes| {
            let kept = present.iter().filter(|scope| self.config.admin.is_for_people(scope));
            kept.chain(held.iter()).collect()
        };
        let person = self.keep_account(claims, with_held).await?;
        let client = ledger.keys().keyed_id("outside client", &(&self.settings.issuer, client_id));
        let until = Some(ledger.now() + RECORD_TTL);
        // No text has this hash.
        let secrets =
            TokenSecrets { access: Hash::default(), access_until: None, refresh: None, until };
        let issued = AccountChange::TokenIssued { token, client, scopes, secrets, code: None };
        let profile = ledger.seal(&Profile { name, display: None })?;
        // It is refused if another request recorded it first, which serves as well.
        ledger.record_all(vec![Entry::new(Actor::System, person, issued).with(profile)]).await?;
        let recorded = ledger.head()?.state.accounts.token(token, ledger.now()).cloned();
        Ok(recorded.ok_or(Refusal::Unauthenticated)?)
    }

    /// Live state forgets a revoked token, and its JWT would simply record it again.
    async fn require_unrevoked(
        &self,
        claims: &Claims,
        token: Id,
        since: Since,
    ) -> Result<(), Error> {
        let (revocations, key) = (&self.identity.oidc.revocations, (token, since));
        let read = self.revoked_at(self.person_id(claims), token);
        let revoked = revocations.get_or_insert_async(&key, read).await?;
        let later = revoked.is_none_or(|time| claims.time("iat") > Some(time + SKEW));
        Ok(require(later, "it was revoked")?)
    }

    async fn revoked_at(&self, person: Id, token: Id) -> Result<Option<Time>, Fault> {
        let ledger = &self.identity.ledger;
        let chain = ledger.sync().await?;
        let events = ledger.streams(&chain, &[person]).await?.remove(&person).unwrap_or_default();
        if chain.state.accounts.person(person).is_none_or(|it| it.version as usize != events.len())
        {
            return Err(Fault::Damaged(format!("events of the account {person} are missing")));
        }
        let revoked = Change::Account(AccountChange::TokenRevoked { token });
        Ok(events.iter().rfind(|event| event.change == revoked).map(|event| event.time))
    }
}
