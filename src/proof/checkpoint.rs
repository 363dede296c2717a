//! A C2SP checkpoint: the signed head of the tree.

use countersign_aggregates::Hash;
use ed25519_dalek::SigningKey;

use super::note::{self, Note, NoteError, VerifierKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The log's name, which is also the name of its key.
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

impl Checkpoint {
    pub fn sign(&self, key: &SigningKey) -> String {
        let Self { origin, size, root } = self;
        note::sign(&format!("{origin}\n{size}\n{root}\n"), origin, key)
    }

    /// The checkpoint in `note`, if `key` signed it and names its log.
    pub fn open(note: &str, key: &VerifierKey) -> Result<Self, NoteError> {
        let checkpoint = Self::parse_text(Note::parse(note)?.verify(key)?)?;
        if checkpoint.origin != key.name() {
            let expected = key.name().to_owned();
            return Err(NoteError::WrongOrigin { found: checkpoint.origin, expected });
        }
        Ok(checkpoint)
    }

    /// What the note claims. Good for choosing a key or wording an error, and for nothing else.
    pub fn parse_unverified(note: &str) -> Result<Self, NoteError> {
        Self::parse_text(Note::parse(note)?.unverified_text())
    }

    fn parse_text(text: &str) -> Result<Self, NoteError> {
        let malformed = NoteError::MalformedCheckpoint;
        if text.lines().any(str::is_empty) {
            return Err(malformed("it has an empty line"));
        }
        // Lines after the third are extensions, which a reader may ignore.
        let [origin, digits, root] = text.lines().take(3).collect::<Vec<_>>()[..] else {
            return Err(malformed("it has fewer than three lines"));
        };
        let size = digits.parse().ok().filter(|size: &u64| size.to_string() == digits);
        Ok(Self {
            origin: origin.to_owned(),
            size: size.ok_or(malformed("the size is not a plain decimal number"))?,
            root: root.parse().map_err(|_| malformed("the root is not the base64 of 32 bytes"))?,
        })
    }
}
