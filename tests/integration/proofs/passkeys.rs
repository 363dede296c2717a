use countersign::proof::passkey::{self, EDDSA, ES256, Expected, PasskeyError, PublicKey, RS256};
use serde_json::json;

use super::authenticator::{Authenticator, PRESENT_AND_VERIFIED, authenticator_data, client_data};

const EXPECTED: Expected =
    Expected { challenge: b"a vote", origin: "https://review.example", rp_id: "review.example" };

#[test]
fn each_algorithm_passes_with_its_own_key_only() {
    for algorithm in [ES256, EDDSA, RS256] {
        let (own, other) = (Authenticator::new(algorithm), Authenticator::new(algorithm));
        let signed = own.sign(&EXPECTED);
        let verify = |key| passkey::verify(&key, &signed.assertion(), &EXPECTED);
        assert_eq!(verify(own.public_key()), Ok(()));
        assert_eq!(verify(other.public_key()), Err(PasskeyError::BadSignature));
    }
}

#[test]
fn a_key_must_fit_a_known_algorithm() {
    let spki = &Authenticator::new(ES256).spki;
    let validate = |algorithm| PublicKey { algorithm, spki }.validate();
    assert_eq!(validate(ES256), Ok(()));
    assert_eq!(validate(EDDSA), Err(PasskeyError::MalformedKey));
    assert_eq!(validate(RS256), Err(PasskeyError::MalformedKey));
    assert_eq!(validate(-35), Err(PasskeyError::UnsupportedAlgorithm(-35)));
}

#[test]
fn well_signed_client_data_must_be_what_was_asked_for() {
    let key = Authenticator::new(ES256);
    for (field, value, refusal) in [
        ("type", json!("webauthn.create"), PasskeyError::NotAnAssertion),
        ("challenge", json!("b3RoZXI"), PasskeyError::WrongChallenge),
        ("challenge", json!(null), PasskeyError::MalformedClientData),
        ("origin", json!("https://review.example:8443"), PasskeyError::WrongOrigin),
        ("crossOrigin", json!(true), PasskeyError::CrossOrigin),
        ("topOrigin", json!("https://other.example"), PasskeyError::CrossOrigin),
    ] {
        let mut client = client_data(&EXPECTED);
        client[field] = value;
        let data = authenticator_data(EXPECTED.rp_id, PRESENT_AND_VERIFIED);
        let signed = key.sign_exactly(data, &client);
        assert_eq!(
            passkey::verify(&key.public_key(), &signed.assertion(), &EXPECTED),
            Err(refusal)
        );
    }
}

#[test]
fn well_signed_authenticator_data_must_name_the_site_and_a_verified_person() {
    let key = Authenticator::new(ES256);
    for (data, refusal) in [
        (authenticator_data("other.example", 0x05), PasskeyError::WrongRelyingParty),
        (authenticator_data(EXPECTED.rp_id, 0x04), PasskeyError::UserNotPresent),
        (authenticator_data(EXPECTED.rp_id, 0x01), PasskeyError::UserNotVerified),
        (vec![0x05; 36], PasskeyError::MalformedAuthenticatorData),
    ] {
        let signed = key.sign_exactly(data, &client_data(&EXPECTED));
        assert_eq!(
            passkey::verify(&key.public_key(), &signed.assertion(), &EXPECTED),
            Err(refusal)
        );
    }
}
