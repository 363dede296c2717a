//! C2SP signed notes: a text, an empty line, and Ed25519 signatures or witnesses' cosignatures.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_aggregates::Hash;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

pub const SIGNATURES_MAX: usize = 100;

const SIGNATURE_TYPE: u8 = 0x01;
const COSIGNATURE_TYPE: u8 = 0x04;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    #[error("not a verifier key (NAME+ID+KEY): {0}")]
    MalformedKey(&'static str),
    #[error("not a signed note: {0}")]
    MalformedNote(&'static str),
    #[error("not a checkpoint: {0}")]
    MalformedCheckpoint(&'static str),
    #[error("it has no signature by the key {0}")]
    NotSigned(String),
    #[error("its signature by the key {0} is wrong")]
    BadSignature(String),
    #[error("it is a checkpoint of {found:?}, not of {expected:?}")]
    WrongOrigin { found: String, expected: String },
}

/// A named Ed25519 key. `TYPE` is part of its id, so one kind never passes for the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedKey<const TYPE: u8> {
    name: String,
    key: VerifyingKey,
}

/// The key of a log.
pub type VerifierKey = NamedKey<SIGNATURE_TYPE>;
/// The key of a witness.
pub type CosignerKey = NamedKey<COSIGNATURE_TYPE>;

/// Whether a key, and so a log, can have this name.
pub fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

impl<const TYPE: u8> NamedKey<TYPE> {
    /// The name must pass [`is_valid_name`], or nobody can read what the key signs.
    pub fn new(name: impl Into<String>, key: VerifyingKey) -> Self {
        Self { name: name.into(), key }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Selects the key's lines in a note. It proves nothing.
    pub fn id(&self) -> [u8; 4] {
        let Hash([a, b, c, d, ..]) =
            Hash::of(&[self.name.as_bytes(), b"\n", &[TYPE], self.key.as_bytes()]);
        [a, b, c, d]
    }

    pub fn key(&self) -> &VerifyingKey {
        &self.key
    }

    fn verifies(&self, message: &str, signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message.as_bytes(), &signature).is_ok())
    }

    fn line(&self, payload: &[u8]) -> String {
        format!("— {} {}\n", self.name, BASE64_STANDARD.encode([&self.id(), payload].concat()))
    }
}

impl<const TYPE: u8> fmt::Display for NamedKey<TYPE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64_STANDARD.encode([&[TYPE][..], self.key.as_bytes()].concat());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}

impl<const TYPE: u8> FromStr for NamedKey<TYPE> {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let malformed = NoteError::MalformedKey;
        let [name, id, key] = text.splitn(3, '+').collect::<Vec<_>>()[..] else {
            return Err(malformed("it does not have three parts"));
        };
        if !is_valid_name(name) {
            return Err(malformed("the name is empty or has a space"));
        }
        let key = BASE64_STANDARD.decode(key).map_err(|_| malformed("the key is not base64"))?;
        let key = key.strip_prefix(&[TYPE]).ok_or(malformed("the key is of another type"))?;
        let key = key.try_into().map_err(|_| malformed("the key is not an Ed25519 key"))?;
        let parsed = Self::new(name, key);
        if hex::encode(parsed.id()) != id {
            return Err(malformed("the id does not match the name and key"));
        }
        Ok(parsed)
    }
}

/// The note for `text`, which ends in a newline.
pub fn sign(text: &str, name: &str, key: &SigningKey) -> String {
    let signer = VerifierKey::new(name, key.verifying_key());
    format!("{text}\n{}", signer.line(&key.sign(text.as_bytes()).to_bytes()))
}

/// The line that a witness adds to the note for `text`.
pub fn cosign(text: &str, name: &str, key: &SigningKey, unix_seconds: u64) -> String {
    let signature = key.sign(cosigned_message(text, unix_seconds).as_bytes()).to_bytes();
    let payload = [&unix_seconds.to_be_bytes()[..], &signature].concat();
    CosignerKey::new(name, key.verifying_key()).line(&payload)
}

fn cosigned_message(text: &str, unix_seconds: u64) -> String {
    format!("cosignature/v1\ntime {unix_seconds}\n{text}")
}

/// A well-formed note whose signatures have not been checked.
pub struct Note<'a> {
    text: &'a str,
    /// Each line's name, and its key id followed by its signature.
    signatures: Vec<(&'a str, Vec<u8>)>,
}

impl<'a> Note<'a> {
    pub fn parse(note: &'a str) -> Result<Self, NoteError> {
        let malformed = NoteError::MalformedNote;
        if note.contains(|c| c < ' ' && c != '\n') {
            return Err(malformed("it has a control character"));
        }
        let gap = note.rfind("\n\n").ok_or(malformed("no empty line follows the text"))?;
        let lines = note[gap + 2..].strip_suffix('\n');
        let lines = lines.ok_or(malformed("it does not end with a signature and a newline"))?;
        if lines.split('\n').count() > SIGNATURES_MAX {
            return Err(malformed("it has too many signatures"));
        }
        let signatures = lines.split('\n').map(parse_signature).collect::<Option<_>>();
        let signatures = signatures.ok_or(malformed("a signature line is malformed"))?;
        Ok(Self { text: &note[..=gap], signatures })
    }

    pub fn unverified_text(&self) -> &'a str {
        self.text
    }

    /// The text, if this key signed it. Other keys' lines are ignored.
    pub fn verify(&self, key: &VerifierKey) -> Result<&'a str, NoteError> {
        self.check_lines(key, |signature| key.verifies(self.text, signature).then_some(self.text))
    }

    /// The time, in Unix seconds, at which this witness cosigned the text.
    pub fn cosigned_at(&self, witness: &CosignerKey) -> Result<u64, NoteError> {
        self.check_lines(witness, |payload| {
            let (time, signature) = payload.split_first_chunk()?;
            let time = u64::try_from(i64::from_be_bytes(*time)).ok()?;
            witness.verifies(&cosigned_message(self.text, time), signature).then_some(time)
        })
    }

    /// The key must have a line, and all its lines must pass.
    fn check_lines<const TYPE: u8, T>(
        &self,
        key: &NamedKey<TYPE>,
        check: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, NoteError> {
        let id = key.id();
        let label = || format!("{}+{}", key.name, hex::encode(id));
        let named = self.signatures.iter().filter(|(name, _)| *name == key.name);
        let mut passed = None;
        for payload in named.filter_map(|(_, bytes)| bytes.strip_prefix(&id)) {
            passed = Some(check(payload).ok_or_else(|| NoteError::BadSignature(label()))?);
        }
        passed.ok_or_else(|| NoteError::NotSigned(label()))
    }
}

fn parse_signature(line: &str) -> Option<(&str, Vec<u8>)> {
    let (name, signature) = line.strip_prefix("— ")?.split_once(' ')?;
    let bytes = BASE64_STANDARD.decode(signature).ok()?;
    (is_valid_name(name) && bytes.len() > 4).then_some((name, bytes))
}
