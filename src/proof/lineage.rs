//! The names and keys that a log has had. A recovery changes its name, and a rotation its key.

use countersign_aggregates::{Change, Event, Hash, control::ControlChange};
use ed25519_dalek::VerifyingKey;

use super::{
    checkpoint::Checkpoint,
    note::{NoteError, VerifierKey},
};

#[derive(Clone, Debug, Default)]
pub struct Lineage(Vec<Tenure>);

/// A name and a key, from the event that brought them in.
#[derive(Clone, Debug)]
pub struct Tenure {
    pub since: u64,
    pub origin: String,
    pub key: Hash,
}

impl Tenure {
    pub fn verifier_key(&self) -> Result<VerifierKey, NoteError> {
        let key = VerifyingKey::from_bytes(&self.key.0);
        let key = key.map_err(|_| NoteError::MalformedKey("the log names no Ed25519 key"))?;
        Ok(VerifierKey::new(&self.origin, key))
    }
}

impl Lineage {
    /// For a reader who has already followed the log up to `size`.
    pub fn resumed(size: u64, origin: &str, key: Hash) -> Self {
        let tenure = |since| Tenure { since, origin: origin.to_owned(), key };
        Self(size.checked_sub(1).map(tenure).into_iter().collect())
    }

    /// Takes in the next event, and returns the key that must have signed it.
    pub fn follow(&mut self, event: &Event) -> Hash {
        let last = self.0.last();
        let signer = last.map(|last| last.key);
        let (origin, key) = match (&event.change, last) {
            (Change::Control(ControlChange::LedgerOpened { origin, key, .. }), None) => {
                (origin, key)
            }
            (Change::Control(ControlChange::LedgerRecovered { origin, .. }), Some(last)) => {
                (origin, &last.key)
            }
            (Change::Control(ControlChange::SigningKeyRotated { key }), Some(last)) => {
                (&last.origin, key)
            }
            _ => return signer.unwrap_or_default(),
        };
        let next = Tenure { since: event.index, origin: origin.clone(), key: *key };
        let signer = signer.unwrap_or(next.key);
        self.0.push(next);
        signer
    }

    /// Oldest first.
    pub fn tenures(&self) -> &[Tenure] {
        &self.0
    }

    /// Which of the tenures is this key's.
    pub fn position(&self, key: &VerifierKey) -> Option<usize> {
        self.0.iter().position(|it| it.verifier_key().as_ref() == Ok(key))
    }

    /// The checkpoint in `note`, if the name and key that the log had at its size signed it.
    pub fn open(&self, note: &str) -> Result<Checkpoint, NoteError> {
        let size = Checkpoint::parse_unverified(note)?.size;
        let tenure = self.0.iter().rfind(|it| it.since < size);
        let tenure = tenure.ok_or(NoteError::MalformedCheckpoint("it covers no event"))?;
        Checkpoint::open(note, &tenure.verifier_key()?)
    }
}
