//! Passkeys: enrolling them, and the challenges by which they sign a decision or sign a person in.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64URL};
use countersign_aggregates::{
    Hash, Id, Refusal, Time,
    account::{
        AccountChange, SignInMethod,
        step_up::{self, Assertion, Method, Passkey, STEP_UP_TTL},
    },
    ensure,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Factors;
use crate::{
    config::Config,
    identity::{Identity, Profile, SignedIn},
    ledger::{Error, Fault, Ledger},
    proof::{
        chain::check_assertion,
        passkey::{EDDSA, ES256, PublicKey, RS256},
    },
};

const TICKET: &str = "passkey challenge";
const NOT_ENROLLED: &str = "it is not enrolled here";

#[derive(Serialize)]
pub struct Challenge {
    ticket: String,
    /// For `navigator.credentials.get`, in WebAuthn's JSON form.
    options: Value,
}

/// What the browser got for a [`Challenge`]. Binary fields are unpadded base64url.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasskeyAnswer {
    ticket: String,
    id: String,
    user_handle: Option<String>,
    assertion: Assertion,
}

/// A new credential, as the browser reports it. With no attestation nothing vouches for it but
/// the person who enrols it; each use is then checked in full.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPasskey {
    name: String,
    id: String,
    algorithm: i32,
    public_key: String,
    password: Option<String>,
}

#[derive(Serialize)]
pub struct EnrolledPasskey {
    pub id: String,
    pub name: String,
    pub enrolled_at: String,
}

/// What a challenge's ticket holds.
#[derive(Serialize, Deserialize)]
struct Asked {
    nonce: Hash,
    at: Time,
}

impl Asked {
    fn now(ledger: &Ledger) -> Self {
        Self { nonce: Hash(rand::random()), at: ledger.now() }
    }

    fn open(ledger: &Ledger, ticket: &str) -> Result<Self, Refusal> {
        ledger.keys().open_ticket(TICKET, ticket).ok_or_else(|| refused("the ticket is not ours"))
    }

    fn offer(
        &self,
        ledger: &Ledger,
        config: &Config,
        challenge: Hash,
        allowed: Value,
    ) -> Challenge {
        let options = json!({
            "challenge": BASE64URL.encode(challenge.0),
            "rpId": rp_id(config),
            "allowCredentials": allowed,
            "userVerification": "required",
            "timeout": STEP_UP_TTL.0,
        });
        Challenge { ticket: ledger.keys().seal_ticket(TICKET, self), options }
    }

    /// Its label keeps it apart from every challenge that signs a decision.
    fn sign_in_challenge(&self) -> Hash {
        Hash::of_json("countersign/1 sign-in", self)
    }
}

impl Factors<'_> {
    /// A passkey works only at the address where it was made.
    pub(super) fn usable_passkeys(&self) -> impl Iterator<Item = &Passkey> {
        let origin = self.config.origin();
        self.person.passkeys.iter().filter(move |passkey| passkey.origin == origin)
    }

    fn descriptors(&self) -> Value {
        self.usable_passkeys().map(|it| json!({"type": "public-key", "id": it.id})).collect()
    }

    /// For `navigator.credentials.create`, in WebAuthn's JSON form.
    pub async fn passkey_options(&self) -> Result<Value, Fault> {
        let name = self.identity.name_of(&self.state, self.actor).await?;
        let algorithms = [ES256, EDDSA, RS256].map(|it| json!({"type": "public-key", "alg": it}));
        Ok(json!({
            "challenge": BASE64URL.encode(rand::random::<[u8; 32]>()),
            "rp": {"id": rp_id(self.config), "name": "Countersign"},
            "user": {"id": BASE64URL.encode(self.person.id), "name": name, "displayName": name},
            "pubKeyCredParams": algorithms,
            "excludeCredentials": self.descriptors(),
            "authenticatorSelection": {"residentKey": "preferred", "userVerification": "required"},
            "attestation": "none",
        }))
    }

    pub async fn enrol_passkey(&self, new: NewPasskey) -> Result<(), Error> {
        let NewPasskey { name, id, algorithm, public_key, password } = new;
        let name = Profile::named(name.trim())?;
        let decode = |text| {
            let bytes = BASE64URL.decode(text).ok().filter(|bytes| !bytes.is_empty());
            bytes.ok_or_else(|| refused("its id and its key must be unpadded base64url"))
        };
        decode(&id)?;
        PublicKey { algorithm, spki: &decode(&public_key)? }.validate().map_err(refused)?;
        self.require_fresh_for_first(password.as_deref()).await?;
        let (origin, rp_id) = (self.config.origin(), rp_id(self.config));
        let passkey = Passkey { id, algorithm, public_key, origin, rp_id };
        self.record_with(AccountChange::PasskeyEnrolled(passkey), &name).await
    }

    pub async fn remove_passkey(&self, id: String) -> Result<(), Error> {
        self.record(AccountChange::PasskeyRemoved { id }).await
    }

    /// Oldest first.
    pub async fn passkeys(&self) -> Result<Vec<EnrolledPasskey>, Fault> {
        let mut listed = Vec::new();
        for (id, enrolment) in &self.person.enrolments {
            let name = match enrolment.name {
                Some(name) => self.identity.ledger.live_content::<Profile>(name).await?.name,
                None => "Passkey".into(),
            };
            let enrolled_at = enrolment.at.to_string();
            listed.push(EnrolledPasskey { id: id.clone(), name, enrolled_at });
        }
        listed.sort_by(|one, other| one.enrolled_at.cmp(&other.enrolled_at));
        Ok(listed)
    }

    pub(super) fn challenge_for(&self, binding: Hash) -> Challenge {
        let (ledger, session) = (&self.identity.ledger, self.actor.session().unwrap_or_default());
        let asked = Asked::now(ledger);
        let challenge =
            step_up::challenge(&self.state.control.origin, session, binding, asked.nonce, asked.at);
        asked.offer(ledger, self.config, challenge, self.descriptors())
    }

    /// The signature is for the rules to check, as they do again offline.
    pub(super) fn passkey_method(&self, answer: PasskeyAnswer) -> Result<Method, Refusal> {
        let PasskeyAnswer { ticket, id, assertion, .. } = answer;
        let Asked { nonce, at } = Asked::open(&self.identity.ledger, &ticket)?;
        ensure(self.usable_passkeys().any(|it| it.id == id), refused(NOT_ENROLLED))?;
        Ok(Method::Passkey { id, nonce, asked_at: at, assertion: assertion.into() })
    }
}

impl Identity {
    /// It names nobody: the authenticator says whose passkey it holds.
    pub fn sign_in_challenge(&self, config: &Config) -> Challenge {
        let asked = Asked::now(&self.ledger);
        asked.offer(&self.ledger, config, asked.sign_in_challenge(), json!([]))
    }

    pub async fn sign_in_with_passkey(
        &self,
        config: &Config,
        answer: PasskeyAnswer,
    ) -> Result<SignedIn, Error> {
        let asked = Asked::open(&self.ledger, &answer.ticket)?;
        ensure(self.ledger.now() < asked.at + STEP_UP_TTL, refused("the challenge is too old"))?;
        let handle = answer.user_handle.and_then(|handle| BASE64URL.decode(handle).ok());
        let person = handle.and_then(|handle| Id::from_slice(&handle).ok()).unwrap_or_default();
        let state = &self.ledger.sync().await?.state;
        let passkey = state.accounts.person(person).and_then(|it| it.passkey(&answer.id).ok());
        let passkey = passkey.filter(|passkey| passkey.origin == config.origin());
        let challenge = asked.sign_in_challenge();
        check_assertion(
            passkey.ok_or_else(|| refused(NOT_ENROLLED))?,
            &answer.assertion,
            challenge,
        )
        .map_err(refused)?;
        self.start_session(person, SignInMethod::Passkey { challenge }).await
    }
}

fn rp_id(config: &Config) -> String {
    let origin = url::Url::parse(&config.origin());
    origin.ok().and_then(|origin| origin.host_str().map(str::to_owned)).unwrap_or_default()
}

fn refused(why: impl ToString) -> Refusal {
    Refusal::PasskeyRefused(why.to_string())
}
