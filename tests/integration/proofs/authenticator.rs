//! A passkey in software.

use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    rsa::KeySize,
    signature::{
        ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256,
        RsaKeyPair,
    },
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign::proof::passkey::{Assertion, EDDSA, ES256, Expected, PublicKey, RS256};
use countersign_aggregates::Hash;
use serde_json::{Value, json};

pub const PRESENT_AND_VERIFIED: u8 = 0x05;

type Signer = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

pub struct Authenticator {
    pub algorithm: i32,
    pub spki: Vec<u8>,
    signer: Signer,
}

pub struct Signed {
    pub authenticator_data: Vec<u8>,
    pub client_data: Vec<u8>,
    pub signature: Vec<u8>,
}

impl Authenticator {
    pub fn new(algorithm: i32) -> Self {
        let random = SystemRandom::new();
        let (spki, signer): (_, Signer) = match algorithm {
            ES256 => {
                let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
                let spki = key.public_key().as_der().unwrap().as_ref().to_vec();
                (spki, Box::new(move |data| key.sign(&random, data).unwrap().as_ref().to_vec()))
            }
            EDDSA => {
                let key = Ed25519KeyPair::generate().unwrap();
                let spki = key.public_key().as_der().unwrap().as_ref().to_vec();
                (spki, Box::new(move |data| key.sign(data).as_ref().to_vec()))
            }
            RS256 => {
                let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let spki = key.public_key().as_der().unwrap().as_ref().to_vec();
                let sign = move |data: &[u8]| {
                    let mut signature = vec![0; key.public_modulus_len()];
                    key.sign(&RSA_PKCS1_SHA256, &random, data, &mut signature).unwrap();
                    signature
                };
                (spki, Box::new(sign))
            }
            other => panic!("no algorithm {other}"),
        };
        Self { algorithm, spki, signer }
    }

    pub fn public_key(&self) -> PublicKey<'_> {
        PublicKey { algorithm: self.algorithm, spki: &self.spki }
    }

    /// What an honest browser and authenticator answer.
    pub fn sign(&self, expected: &Expected) -> Signed {
        let data = authenticator_data(expected.rp_id, PRESENT_AND_VERIFIED);
        self.sign_exactly(data, &client_data(expected))
    }

    pub fn sign_exactly(&self, authenticator_data: Vec<u8>, client_data: &Value) -> Signed {
        let client_data = client_data.to_string().into_bytes();
        let message = [&authenticator_data[..], &Hash::of(&[&client_data]).0].concat();
        Signed { authenticator_data, client_data, signature: (self.signer)(&message) }
    }
}

impl Signed {
    pub fn assertion(&self) -> Assertion<'_> {
        let Self { authenticator_data, client_data, signature } = self;
        Assertion { authenticator_data, client_data, signature }
    }
}

pub fn authenticator_data(rp_id: &str, flags: u8) -> Vec<u8> {
    [&Hash::of(&[rp_id.as_bytes()]).0[..], &[flags, 0, 0, 0, 0]].concat()
}

pub fn client_data(expected: &Expected) -> Value {
    json!({
        "type": "webauthn.get",
        "challenge": BASE64_URL_SAFE_NO_PAD.encode(expected.challenge),
        "origin": expected.origin,
        "crossOrigin": false,
    })
}
