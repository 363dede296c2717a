//! An event as the log keeps it: its JSON, and then 64 bytes of Ed25519 signature.

use std::borrow::Cow;

use countersign_aggregates::{Actor, Change, Event, Hash, Id, Time};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;
/// No signed note can hold a NUL, so no event's signature can pass for a checkpoint's.
const SIGNING_PREFIX: &[u8] = b"countersign/1 event\0";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Json<'a> {
    format: u32,
    index: u64,
    previous: Hash,
    key: Cow<'a, str>,
    time: Time,
    stream: Id,
    version: u32,
    actor: Actor,
    content: Option<Hash>,
    change: Cow<'a, Change>,
}

/// What an entry says. Whether to believe it is for its chain or its tree to show.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub event: Event,
    /// The leaf hash of the entry before, or zeros for the first.
    pub previous: Hash,
    pub key_id: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LeafError {
    #[error("it is too short to hold a signature")]
    TooShort,
    #[error("it is in format {0}, and this release reads format {FORMAT}")]
    NewerFormat(u32),
    #[error("it is damaged, or was written by a newer release ({0})")]
    Unreadable(String),
    #[error("its signature is not the ledger's")]
    BadSignature,
}

/// The first four bytes of the public key's hash, in hex. It selects a key and proves nothing.
pub fn key_id(public_key: Hash) -> String {
    hex::encode(&Hash::of(&[&public_key.0]).0[..4])
}

pub fn sign(event: &Event, previous: Hash, key: &SigningKey) -> Vec<u8> {
    let json = Json {
        format: FORMAT,
        index: event.index,
        previous,
        key: key_id(Hash(key.verifying_key().to_bytes())).into(),
        time: event.time,
        stream: event.stream,
        version: event.version,
        actor: event.actor,
        content: event.content,
        change: Cow::Borrowed(&event.change),
    };
    let mut entry = Vec::with_capacity(1024);
    entry.extend(SIGNING_PREFIX);
    serde_json::to_writer(&mut entry, &json).expect("an event has string keys and no floats");
    let signature = key.sign(&entry);
    entry.drain(..SIGNING_PREFIX.len());
    entry.extend(signature.to_bytes());
    entry
}

pub fn parse(entry: &[u8]) -> Result<Leaf, LeafError> {
    #[derive(Deserialize)]
    struct OnlyFormat {
        format: u32,
    }
    let (text, _) = entry.split_last_chunk::<64>().ok_or(LeafError::TooShort)?;
    let json: Json =
        serde_json::from_slice(text).map_err(|error| match serde_json::from_slice(text) {
            Ok(OnlyFormat { format }) if format > FORMAT => LeafError::NewerFormat(format),
            _ => LeafError::Unreadable(error.to_string().escape_debug().to_string()),
        })?;
    let Json { format, index, previous, key, time, stream, version, actor, content, change } = json;
    if format != FORMAT {
        return Err(LeafError::NewerFormat(format));
    }
    let event = Event { index, time, stream, version, actor, content, change: change.into_owned() };
    Ok(Leaf { event, previous, key_id: key.into_owned() })
}

/// The bytes that the entry's signature covers, and that signature.
pub fn signed_part(entry: &[u8]) -> Result<(Vec<u8>, Signature), LeafError> {
    let (text, signature) = entry.split_last_chunk().ok_or(LeafError::TooShort)?;
    Ok(([SIGNING_PREFIX, text].concat(), Signature::from_bytes(signature)))
}

pub fn verify(entry: &[u8], public_key: Hash) -> Result<(), LeafError> {
    let (message, signature) = signed_part(entry)?;
    let key = VerifyingKey::from_bytes(&public_key.0);
    key.and_then(|key| key.verify_strict(&message, &signature)).map_err(|_| LeafError::BadSignature)
}

/// The position of the first entry that the key did not sign. It is faster than one at a time.
pub fn first_unsigned(entries: &[&[u8]], public_key: Hash) -> Option<usize> {
    let all_signed = || {
        let key = VerifyingKey::from_bytes(&public_key.0).ok().filter(|key| !key.is_weak())?;
        let parts = entries.iter().map(|entry| signed_part(entry).ok());
        let (messages, signatures): (Vec<_>, Vec<_>) = parts.collect::<Option<_>>()?;
        let messages: Vec<_> = messages.iter().map(Vec::as_slice).collect();
        ed25519_dalek::verify_batch(&messages, &signatures, &vec![key; entries.len()]).ok()
    };
    match all_signed() {
        Some(()) => None,
        None => entries.iter().position(|entry| verify(entry, public_key).is_err()),
    }
}

/// What a leaf holds of its contents.
pub fn commitment(salt: &[u8; 32], contents: &[u8]) -> Hash {
    Hash::of(&[salt, contents])
}
