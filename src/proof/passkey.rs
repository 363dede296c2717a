//! Checks a WebAuthn assertion. The server and the offline verifier both run this.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ED25519, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256,
    VerificationAlgorithm,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::Hash;
use serde::Deserialize;

/// COSE algorithm numbers.
pub const ES256: i32 = -7;
pub const EDDSA: i32 = -8;
pub const RS256: i32 = -257;

const USER_PRESENT: u8 = 0x01;
const USER_VERIFIED: u8 = 0x04;

/// A credential's key, as the browser's `getPublicKeyAlgorithm()` and `getPublicKey()` give it.
#[derive(Clone, Copy, Debug)]
pub struct PublicKey<'a> {
    pub algorithm: i32,
    pub spki: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Assertion<'a> {
    pub authenticator_data: &'a [u8],
    pub client_data: &'a [u8],
    pub signature: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Expected<'a> {
    pub challenge: &'a [u8],
    pub origin: &'a str,
    pub rp_id: &'a str,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PasskeyError {
    #[error("the passkey's algorithm ({0}) is not ES256, RS256 or Ed25519")]
    UnsupportedAlgorithm(i32),
    #[error("the passkey's public key does not fit its algorithm")]
    MalformedKey,
    #[error("the passkey's signature is wrong")]
    BadSignature,
    #[error("the browser's client data is malformed")]
    MalformedClientData,
    #[error("the authenticator's data is cut short")]
    MalformedAuthenticatorData,
    #[error("the passkey's answer is not an assertion")]
    NotAnAssertion,
    #[error("the passkey signed another challenge")]
    WrongChallenge,
    #[error("the passkey was used on another origin")]
    WrongOrigin,
    #[error("the passkey was used inside another site's frame")]
    CrossOrigin,
    #[error("the passkey belongs to another site")]
    WrongRelyingParty,
    #[error("the authenticator did not find the person present")]
    UserNotPresent,
    #[error("the authenticator did not verify the person")]
    UserNotVerified,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: String,
    origin: String,
    #[serde(default)]
    cross_origin: bool,
    top_origin: Option<String>,
}

impl PublicKey<'_> {
    /// Whether assertions by this key could be checked at all: the test for an enrolment.
    pub fn validate(&self) -> Result<(), PasskeyError> {
        self.parse().map(drop)
    }

    fn parse(&self) -> Result<ParsedPublicKey, PasskeyError> {
        let algorithm: &'static dyn VerificationAlgorithm = match self.algorithm {
            ES256 => &ECDSA_P256_SHA256_ASN1,
            EDDSA => &ED25519,
            RS256 => &RSA_PKCS1_2048_8192_SHA256,
            other => return Err(PasskeyError::UnsupportedAlgorithm(other)),
        };
        ParsedPublicKey::new(algorithm, self.spki).map_err(|_| PasskeyError::MalformedKey)
    }
}

/// The signature counter is ignored: synced passkeys leave it at 0, and a challenge is single-use.
pub fn verify(
    key: &PublicKey,
    assertion: &Assertion,
    expected: &Expected,
) -> Result<(), PasskeyError> {
    let signed = [assertion.authenticator_data, &Hash::of(&[assertion.client_data]).0].concat();
    require(
        key.parse()?.verify_sig(&signed, assertion.signature).is_ok(),
        PasskeyError::BadSignature,
    )?;

    let client: ClientData = serde_json::from_slice(assertion.client_data)
        .map_err(|_| PasskeyError::MalformedClientData)?;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(expected.challenge);
    require(client.r#type == "webauthn.get", PasskeyError::NotAnAssertion)?;
    require(client.challenge == challenge, PasskeyError::WrongChallenge)?;
    require(client.origin == expected.origin, PasskeyError::WrongOrigin)?;
    require(!client.cross_origin && client.top_origin.is_none(), PasskeyError::CrossOrigin)?;

    // The site's hash, a byte of flags, four of the counter, and any extensions.
    let Some((site, [flags, _, _, _, _, ..])) = assertion.authenticator_data.split_first_chunk()
    else {
        return Err(PasskeyError::MalformedAuthenticatorData);
    };
    let expected_site = Hash::of(&[expected.rp_id.as_bytes()]);
    require(Hash(*site) == expected_site, PasskeyError::WrongRelyingParty)?;
    require(flags & USER_PRESENT != 0, PasskeyError::UserNotPresent)?;
    require(flags & USER_VERIFIED != 0, PasskeyError::UserNotVerified)
}

fn require(holds: bool, otherwise: PasskeyError) -> Result<(), PasskeyError> {
    if holds { Ok(()) } else { Err(otherwise) }
}
