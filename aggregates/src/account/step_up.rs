//! Proof that a signed-in person is present for one decision.

use serde::{Deserialize, Serialize};

use crate::{Hash, Id, Period, StepUpLevel, Time, group::Seen};

pub const STEP_UP_TTL: Period = Period::minutes(2);

/// The binding of a decision to approve exactly these calls, in any order.
pub fn for_approving(calls: &[Seen]) -> Hash {
    let mut calls = calls.to_vec();
    calls.sort_by_key(|call| call.id);
    Hash::of_json("countersign/1 approved", &calls)
}

/// The binding of one change to the person's own second factors.
pub fn for_changing_factors() -> Hash {
    Hash::of(&[b"countersign/1 factors"])
}

/// What a passkey signs: the ledger, the session, the decision, and when it was asked for.
pub fn challenge(ledger: &str, session: Id, binding: Hash, nonce: Hash, asked_at: Time) -> Hash {
    Hash::of_json("countersign/1 challenge", &(ledger, session, binding, nonce, asked_at))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Method {
    PasswordAndTotp { step: u64 },
    Passkey { id: String, nonce: Hash, asked_at: Time, assertion: Box<Assertion> },
    Oidc { acr: String, nonce: Hash },
}

impl Method {
    pub fn level(&self) -> StepUpLevel {
        match self {
            Self::Passkey { .. } => StepUpLevel::Passkey,
            Self::PasswordAndTotp { .. } | Self::Oidc { .. } => StepUpLevel::Any,
        }
    }

    pub(super) fn nonce(&self) -> Option<Hash> {
        match *self {
            Self::PasswordAndTotp { .. } => None,
            Self::Passkey { nonce, .. } | Self::Oidc { nonce, .. } => Some(nonce),
        }
    }

    pub fn good_until(&self, recorded_at: Time) -> Time {
        match *self {
            Self::Passkey { asked_at, .. } => asked_at + STEP_UP_TTL,
            _ => recorded_at + STEP_UP_TTL,
        }
    }
}

/// An enrolled credential. Its binary fields are unpadded base64url, as WebAuthn writes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Passkey {
    pub id: String,
    /// A COSE algorithm number.
    pub algorithm: i32,
    /// DER SubjectPublicKeyInfo.
    pub public_key: String,
    pub origin: String,
    pub rp_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    pub authenticator_data: String,
    pub client_data: String,
    pub signature: String,
}

impl Assertion {
    pub(super) fn fields(&self) -> [&String; 3] {
        [&self.authenticator_data, &self.client_data, &self.signature]
    }
}

/// Checks an assertion over a challenge. The caller brings it, to keep curves out of this crate.
pub type AssertionCheck = fn(&Passkey, &Assertion, Hash) -> Result<(), String>;

/// A step-up that has not been spent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StepUp {
    /// The event that recorded it.
    pub index: u64,
    pub level: StepUpLevel,
    pub good_until: Time,
}
