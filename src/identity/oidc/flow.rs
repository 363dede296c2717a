//! A browser's trip to the provider and back, to sign in or to step up.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::{
    Actor, Hash, Period, Refusal, Time,
    account::{
        AccountChange, NONCE_TTL, SignInMethod,
        step_up::{Method, STEP_UP_TTL},
    },
    ensure,
};
use jsonwebtoken::Algorithm;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha384, Sha512};
use url::{Url, form_urlencoded};

use super::{
    Provider,
    claims::{Claims, SKEW},
    discovery::ANSWER_BYTES_MAX,
    refused, require,
};
use crate::{
    identity::{SignedIn, fetch, oauth::code_challenge},
    ledger::Error,
};

const PURPOSE: &str = "oidc trip";
const TRIP_TTL: Period = Period::minutes(10);
const _: () = assert!(TRIP_TTL.0 < NONCE_TTL.0);
/// With more, the trip would not fit in a cookie.
const RETURN_BYTES_MAX: usize = 2400;

/// The browser carries this in a cookie, so an answer counts only where its trip began.
#[derive(Serialize, Deserialize)]
struct Trip {
    state: String,
    nonce: String,
    verifier: String,
    began_at: Time,
    return_to: String,
    /// The session and the decision. Without them it is a sign-in.
    step_up: Option<(Actor, Hash)>,
}

pub struct Departure {
    pub url: Url,
    /// For the browser to bring back.
    pub ticket: String,
}

/// The query with which the provider sends the browser back.
#[derive(Deserialize)]
pub struct Callback {
    state: String,
    code: Option<String>,
    error: Option<String>,
    iss: Option<String>,
}

pub struct Arrival {
    /// None after a step-up.
    pub signed_in: Option<SignedIn>,
    pub return_to: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

impl Provider<'_> {
    pub async fn begin_sign_in(&self, return_to: &str) -> Result<Departure, Error> {
        self.depart(return_to, None).await
    }

    pub async fn begin_step_up(
        &self,
        actor: Actor,
        binding: Hash,
        return_to: &str,
    ) -> Result<Departure, Error> {
        let acr_values = self.config.admin.approvals.provider_acr_values().join(" ");
        let unset = "admin.approvals.step_up_acr_values names no value for the identity provider.";
        ensure(!acr_values.is_empty(), Refusal::invalid(unset))?;
        let outside = self.identity.ledger.head()?.state.accounts.signed_in(actor)?.outside;
        ensure(outside, Refusal::invalid("This account is not the identity provider's."))?;
        let mut departure = self.depart(return_to, Some((actor, binding))).await?;
        let afresh = [("max_age", "0"), ("prompt", "login"), ("acr_values", &acr_values)];
        departure.url.query_pairs_mut().extend_pairs(afresh);
        Ok(departure)
    }

    /// `session` is whoever is signed in on the browser that came back.
    pub async fn arrive(
        &self,
        ticket: &str,
        callback: Callback,
        session: Option<Actor>,
    ) -> Result<Arrival, Error> {
        let ledger = &self.identity.ledger;
        let trip = ledger.keys().open_ticket::<Trip>(PURPOSE, ticket);
        let trip = trip.filter(|it| it.state == callback.state);
        let trip = trip.filter(|it| ledger.now() < it.began_at + TRIP_TTL).ok_or_else(|| {
            Refusal::invalid("This did not begin in this browser, or it took too long. Try again.")
        })?;
        let claims = self.redeem(&trip, callback).await?;
        let nonce = Hash::of(&[trip.nonce.as_bytes()]);
        let signed_in = match trip.step_up {
            None => {
                let person = self.keep_account(&claims, |_| self.scopes_by_group(&claims)).await?;
                Some(self.identity.start_session(person, SignInMethod::Oidc { nonce }).await?)
            }
            Some((actor, binding)) => {
                require(session == Some(actor), "it was asked for by another session")?;
                let acr = self.check_step_up(&claims, actor, trip.began_at)?;
                let person = self.keep_account(&claims, |_| self.scopes_by_group(&claims)).await?;
                let method = Method::Oidc { acr, nonce };
                let stepped_up = AccountChange::SteppedUp { binding, method };
                self.identity.change(actor, person, stepped_up).await?;
                None
            }
        };
        Ok(Arrival { signed_in, return_to: trip.return_to })
    }

    fn redirect_uri(&self) -> String {
        format!("{}/oidc/callback", self.config.origin())
    }

    async fn depart(
        &self,
        return_to: &str,
        step_up: Option<(Actor, Hash)>,
    ) -> Result<Departure, Error> {
        let too_long = Refusal::TooLarge { what: "The return address", limit: RETURN_BYTES_MAX };
        ensure(return_to.len() <= RETURN_BYTES_MAX, too_long)?;
        let ledger = &self.identity.ledger;
        let [state, nonce, verifier] =
            rand::random::<[[u8; 32]; 3]>().map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes));
        let (began_at, return_to) = (ledger.now(), return_to.to_owned());
        let trip = Trip { state, nonce, verifier, began_at, return_to, step_up };
        let mut url = self.published(|_| true).await?.endpoints.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &self.redirect_uri()),
            ("scope", format!("openid {}", self.settings.request_scopes.join(" ")).trim_end()),
            ("state", &trip.state),
            ("nonce", &trip.nonce),
            ("code_challenge", &code_challenge(&trip.verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(Departure { url, ticket: ledger.keys().seal_ticket(PURPOSE, &trip) })
    }

    /// The claims of the ID token that the callback's code buys.
    async fn redeem(&self, trip: &Trip, callback: Callback) -> Result<Claims, Refusal> {
        let ours = callback.iss.is_none_or(|issuer| issuer == self.settings.issuer);
        require(ours, "it has another issuer")?;
        let code = callback.code.ok_or_else(|| {
            let error = callback.error.unwrap_or_default();
            refused(format!("it says {:?}", error.chars().take(60).collect::<String>()))
        })?;
        let tokens = self.exchange(&code, &trip.verifier).await.map_err(|error| {
            tracing::error!("{} gave no tokens for a code: {error:#}", self.settings.issuer);
            refused("its code could not be exchanged")
        })?;
        let client = &self.settings.client_id;
        let claims = self.verify(&tokens.id_token, client).await?;
        let alone = claims.list("aud").len() == 1;
        let for_us = claims.text("azp").map_or(alone, |party| party == client);
        require(for_us, "it has another audience")?;
        require(claims.text("nonce") == Some(&trip.nonce), "it has another nonce")?;
        let hash = access_token_hash(claims.algorithm, &tokens.access_token);
        let paired = !claims.has("at_hash") || claims.text("at_hash") == Some(&hash);
        require(paired, "its at_hash is not that of the access token")?;
        Ok(claims)
    }

    async fn exchange(&self, code: &str, verifier: &str) -> anyhow::Result<Tokens> {
        let published = self.published(|_| true).await?;
        let (client, redirect_uri) = (&self.settings.client_id, self.redirect_uri());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", &redirect_uri),
        ];
        let mut request = published.http.post(published.endpoints.token_endpoint.clone());
        // RFC 6749 encodes both parts of the login as it does a form's values.
        let encoded =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_ref()));
        match &self.settings.client_secret {
            Some(it) => request = request.basic_auth(encoded(client), Some(encoded(&it.expand()?))),
            None => form.push(("client_id", client)),
        }
        fetch::json(request.form(&form), ANSWER_BYTES_MAX).await
    }

    /// Returns the ACR that the provider enforced.
    fn check_step_up(&self, claims: &Claims, actor: Actor, began: Time) -> Result<String, Refusal> {
        require(actor.person() == Some(self.person_id(claims)), "it is about another subject")?;
        let now = self.identity.ledger.now();
        let fresh = claims.time("auth_time").is_some_and(|time| {
            began <= time + SKEW && time <= now + SKEW && now <= time + SKEW + STEP_UP_TTL
        });
        require(fresh, "its auth_time is not that of a new sign-in")?;
        let accepted = self.config.admin.approvals.provider_acr_values();
        let acr = accepted.into_iter().find(|acr| claims.text("acr") == Some(acr));
        acr.map(str::to_owned).ok_or_else(|| refused("its acr is not strong enough"))
    }
}

/// The left half of the hash that goes with the ID token's signature.
fn access_token_hash(algorithm: Algorithm, token: &str) -> String {
    use Algorithm as A;
    let hash = match algorithm {
        A::RS384 | A::PS384 | A::ES384 => Sha384::digest(token).to_vec(),
        A::RS512 | A::PS512 | A::EdDSA => Sha512::digest(token).to_vec(),
        _ => Sha256::digest(token).to_vec(),
    };
    BASE64_URL_SAFE_NO_PAD.encode(&hash[..hash.len() / 2])
}
