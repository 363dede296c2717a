//! A C2SP `.tlog-proof`: one entry, and its path to a checkpoint.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_aggregates::Hash;

use super::{
    checkpoint::Checkpoint,
    tree::{self, ProofError},
};

const HEADER: &str = "c2sp.org/tlog-proof@v1";

pub struct TlogProof {
    /// It travels on the `extra` line.
    pub entry: Vec<u8>,
    pub index: u64,
    pub path: Vec<Hash>,
    /// The signed checkpoint.
    pub note: String,
}

#[derive(Debug, thiserror::Error)]
#[error("not a tlog-proof with an entry on its `extra` line")]
pub struct MalformedProof;

impl TlogProof {
    pub fn check(&self, head: &Checkpoint) -> Result<(), ProofError> {
        let leaf = tree::leaf_hash(&self.entry);
        tree::check_inclusion(&leaf, self.index, head.size, &head.root, &self.path)
    }

    fn parse(text: &str) -> Option<Self> {
        let (proof, note) = text.split_once("\n\n")?;
        let mut lines = proof.split('\n');
        lines.next().filter(|line| *line == HEADER)?;
        let entry = BASE64_STANDARD.decode(lines.next()?.strip_prefix("extra ")?).ok()?;
        let digits = lines.next()?.strip_prefix("index ")?;
        let index = digits.parse().ok().filter(|index: &u64| index.to_string() == digits)?;
        let path = lines.map(|line| line.parse().ok()).collect::<Option<_>>()?;
        Some(Self { entry, index, path, note: note.to_owned() })
    }
}

impl FromStr for TlogProof {
    type Err = MalformedProof;

    fn from_str(text: &str) -> Result<Self, MalformedProof> {
        Self::parse(text).ok_or(MalformedProof)
    }
}

impl fmt::Display for TlogProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extra = BASE64_STANDARD.encode(&self.entry);
        writeln!(f, "{HEADER}\nextra {extra}\nindex {}", self.index)?;
        self.path.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.note)
    }
}
