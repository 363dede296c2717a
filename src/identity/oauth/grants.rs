//! Turns a code or a refresh token into tokens. Both are sealed, so a genuine one that comes twice
//! can be told from a forged one: the first ends its token, and the second ends nothing.

use countersign_aggregates::{
    Actor, Hash, Id, Period, Refusal, Time,
    account::{AccountChange, NONCE_TTL, TokenSecrets},
    scopes::Scopes,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use super::{AuthorizationServer, Consent, Failure, code_challenge, failure, require};
use crate::{
    identity::{Bearer, Profile, tokens},
    ledger::{Entry, Error, new_id},
};

const CODE_PREFIX: &str = "cs_code_";
const REFRESH_PREFIX: &str = "cs_refresh_";
const CODE_TTL: Period = Period::minutes(5);
const _: () = assert!(CODE_TTL.0 < NONCE_TTL.0);
const ACCESS_TTL: Period = Period::hours(1);
const REFRESH_TTL: Period = Period::hours(30 * 24);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenRequest {
    grant_type: String,
    client_id: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<Url>,
    refresh_token: String,
    resource: Option<String>,
}

#[derive(Serialize)]
pub struct Granted {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
    refresh_token: String,
    scope: String,
}

/// Whose a code or a refresh token is, and which token it leads to.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Holder {
    person: Id,
    client: Id,
    token: Id,
}

#[derive(Serialize, Deserialize)]
struct Code {
    holder: Holder,
    /// The session that consented. The log names it as the one that issued the token.
    by: Actor,
    client_name: String,
    scopes: Scopes,
    redirect_uri: Url,
    code_challenge: String,
    until: Time,
}

impl AuthorizationServer<'_> {
    /// `admit` counts a genuine request against its token's rate.
    pub async fn grant(
        &self,
        request: &TokenRequest,
        admit: impl Fn(Id) -> Result<(), Refusal>,
    ) -> Result<Granted, Failure> {
        self.require_our_resource(request.resource.as_deref())?;
        let (holder, granted) = match request.grant_type.as_str() {
            "authorization_code" => {
                let code = self.checked_code(request)?;
                admit(code.holder.token)?;
                (code.holder, self.issue(code, &request.code).await)
            }
            "refresh_token" => {
                let holder: Holder = self.open(REFRESH_PREFIX, &request.refresh_token)?;
                self.require_holder(holder, request)?;
                admit(holder.token)?;
                (holder, self.renew(holder, &request.refresh_token).await)
            }
            _ => {
                let message = "grant_type is authorization_code or refresh_token.";
                return Err(failure("unsupported_grant_type", message));
            }
        };
        if let Err(Error::Refused(_)) = granted {
            // If it came twice, two parties hold it, and nobody can tell which is the client.
            let revoked = AccountChange::TokenRevoked { token: holder.token };
            let entry = Entry::new(Actor::System, holder.person, revoked);
            self.identity.ledger.record_all(vec![entry]).await?;
            return Err(invalid_grant("It was used before, or has been revoked. Connect again."));
        }
        Ok(granted?)
    }

    pub(super) fn mint_code(&self, consent: &Consent, scopes: Scopes) -> String {
        let person = consent.actor.person().unwrap_or_default();
        let code = Code {
            holder: Holder { person, client: consent.client.id, token: new_id() },
            by: consent.actor,
            client_name: consent.client.full_name(),
            scopes,
            redirect_uri: consent.return_to.uri.clone(),
            code_challenge: consent.code_challenge.clone(),
            until: self.identity.ledger.now() + CODE_TTL,
        };
        self.seal(CODE_PREFIX, &code)
    }

    fn checked_code(&self, request: &TokenRequest) -> Result<Code, Failure> {
        let code: Code = self.open(CODE_PREFIX, &request.code)?;
        self.require_holder(code.holder, request)?;
        let verified = code_challenge(&request.code_verifier) == code.code_challenge;
        require(verified, "invalid_grant", "code_verifier does not match the code_challenge.")?;
        let same = request.redirect_uri.as_ref().is_none_or(|uri| *uri == code.redirect_uri);
        require(same, "invalid_grant", "redirect_uri is not the one that the code went to.")?;
        require(self.identity.ledger.now() < code.until, "invalid_grant", "The code has expired.")?;
        Ok(code)
    }

    fn require_holder(&self, holder: Holder, request: &TokenRequest) -> Result<(), Failure> {
        let same = holder.client == self.id_of_client(&request.client_id);
        require(same, "invalid_grant", "It was issued to another client_id.")
    }

    async fn issue(&self, code: Code, presented: &str) -> Result<Granted, Error> {
        let (ledger, Holder { person, client, token }) = (&self.identity.ledger, code.holder);
        let (secrets, granted) = self.mint(code.holder, &code.scopes, ledger.now() + REFRESH_TTL);
        let profile = ledger.seal(&Profile { name: code.client_name, display: None })?;
        let (scopes, spent) = (code.scopes, Some(hash(presented)));
        let issued = AccountChange::TokenIssued { token, client, scopes, secrets, code: spent };
        ledger.record(Entry::new(code.by, person, issued).with(profile)).await?;
        Ok(granted)
    }

    async fn renew(&self, holder: Holder, presented: &str) -> Result<Granted, Error> {
        let ledger = &self.identity.ledger;
        let (accounts, now) = (&ledger.sync().await?.state.accounts, ledger.now());
        let token = accounts.token(holder.token, now).ok_or(Refusal::NotFound("token"))?;
        // Only a new sign-in tells us that a provider still vouches for the person.
        let outside = accounts.person(holder.person).is_some_and(|person| person.outside);
        let until = token.secrets.until.filter(|_| outside).unwrap_or(now + REFRESH_TTL);
        let (secrets, granted) = self.mint(holder, &token.scopes, until);
        let renewed =
            AccountChange::TokenRenewed { token: token.id, presented: hash(presented), secrets };
        self.identity.change(Actor::System, holder.person, renewed).await?;
        Ok(granted)
    }

    fn mint(&self, holder: Holder, scopes: &Scopes, until: Time) -> (TokenSecrets, Granted) {
        let (access, access_token) = Bearer::mint(tokens::PREFIX, holder.token);
        let refresh_token = self.seal(REFRESH_PREFIX, &holder);
        let secrets = TokenSecrets {
            access: access.hash,
            access_until: Some(self.identity.ledger.now() + ACCESS_TTL),
            refresh: Some(hash(&refresh_token)),
            until: Some(until),
        };
        let (expires_in, scope) = (ACCESS_TTL.duration().as_secs(), scopes.to_string());
        (secrets, Granted { access_token, token_type: "Bearer", expires_in, refresh_token, scope })
    }

    /// No two results are alike, since each sealing has a random nonce.
    fn seal(&self, prefix: &str, value: &impl Serialize) -> String {
        format!("{prefix}{}", self.identity.ledger.keys().seal_ticket(prefix, value))
    }

    fn open<T: DeserializeOwned>(&self, prefix: &str, text: &str) -> Result<T, Failure> {
        let keys = self.identity.ledger.keys();
        let opened = text.strip_prefix(prefix).and_then(|ticket| keys.open_ticket(prefix, ticket));
        opened.ok_or_else(|| invalid_grant("This server issued no such code or refresh token."))
    }
}

fn hash(secret: &str) -> Hash {
    Hash::of(&[secret.as_bytes()])
}

fn invalid_grant(description: &str) -> Failure {
    failure("invalid_grant", description)
}
