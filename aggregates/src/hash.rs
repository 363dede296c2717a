//! A SHA-256 value, written as standard base64.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
#[schemars(with = "String", extend("pattern" = "^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$"))]
pub struct Hash(pub [u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("not the base64 of 32 bytes")]
pub struct NotAHash;

impl Hash {
    /// The hash of the parts, joined.
    pub fn of(parts: &[&[u8]]) -> Self {
        Self(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// The hash of a label, a newline and the value's compact JSON.
    pub fn of_json(label: &str, value: &impl Serialize) -> Self {
        Self::of(&[label.as_bytes(), b"\n", &compact_json(value)])
    }
}

/// For our own types, which have string keys and no floats, and so always serialize.
pub fn compact_json(value: &impl Serialize) -> Vec<u8> {
    // Most fit, and growing to this size would take three copies.
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("our types have string keys and no floats");
    json
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        base64::display::Base64Display::new(&self.0, &BASE64_STANDARD).fmt(f)
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Hash {
    type Err = NotAHash;

    fn from_str(text: &str) -> Result<Self, NotAHash> {
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| NotAHash)?;
        bytes.try_into().map(Self).map_err(|_| NotAHash)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = [0; 44];
        BASE64_STANDARD.encode_slice(self.0, &mut text).map_err(ser::Error::custom)?;
        serializer.serialize_str(str::from_utf8(&text).map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
