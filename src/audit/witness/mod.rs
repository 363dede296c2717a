//! Has checkpoints cosigned by C2SP witnesses, each of which vouches for only one history.

use anyhow::{Context, bail, ensure};
use countersign_aggregates::Hash;
use reqwest::StatusCode;

use super::feed::Remote;
use crate::{
    config,
    ledger::Ledger,
    proof::{
        chain::Chain,
        note::{CosignerKey, Note},
        tiles::WIDTH,
        tree,
    },
};

/// Room for several post-quantum lines beside the one that we read.
const ANSWER_BYTES_MAX: usize = 64 << 10;

pub struct Witness {
    remote: Remote,
    key: CosignerKey,
}

impl Witness {
    pub fn new(settings: &config::audit::Witness) -> anyhow::Result<Self> {
        Ok(Self { remote: Remote::new(&settings.url.expand()?)?, key: settings.key.0.clone() })
    }

    /// The chain's checkpoint with this witness's line. `seen` is the size that it last cosigned,
    /// as far as we know.
    pub async fn cosign(
        &self,
        ledger: &Ledger,
        chain: &Chain,
        seen: u64,
    ) -> anyhow::Result<String> {
        let (note, size) = (ledger.sign_checkpoint(chain)?, chain.size());
        let (mut status, mut answer) = self.submit(ledger, chain, seen, &note).await?;
        if let (StatusCode::CONFLICT, Ok(seen)) = (status, answer.trim_end().parse::<u64>()) {
            ensure!(seen <= size, "it has seen {seen} events, and this ledger holds {size}");
            (status, answer) = self.submit(ledger, chain, seen, &note).await?;
        }
        match status {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => {
                bail!("it does not know this ledger; give it the output of `countersign key`")
            }
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                bail!("it has cosigned another history of this ledger")
            }
            _ => bail!("it answered {status}"),
        }
        let line = cosignature(&note, &answer, &self.key);
        Ok(note + line.context("its answer holds no cosignature by the configured key")?)
    }

    async fn submit(
        &self,
        ledger: &Ledger,
        chain: &Chain,
        old: u64,
        note: &str,
    ) -> anyhow::Result<(StatusCode, String)> {
        let proof = consistency_proof(ledger, chain, old).await?;
        let proof: String = proof.iter().map(|hash| format!("{hash}\n")).collect();
        let request =
            self.remote.post("add-checkpoint").body(format!("old {old}\n{proof}\n{note}"));
        let (status, body) = Remote::ask(request, ANSWER_BYTES_MAX).await?;
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }
}

async fn consistency_proof(ledger: &Ledger, chain: &Chain, old: u64) -> anyhow::Result<Vec<Hash>> {
    let bundle = old.saturating_sub(1) / WIDTH as u64;
    let leaves = ledger.leaves(chain, bundle).await?;
    tree::consistency_proof(old, chain.size(), |subtree| {
        chain.tree.subtree(subtree, Some((bundle, &leaves))).context("the tree lacks a node")
    })
}

/// The one of these lines by which the witness cosigned the note.
pub fn cosignature<'a>(note: &str, lines: &'a str, witness: &CosignerKey) -> Option<&'a str> {
    lines.split_inclusive('\n').find(|line| has_cosigned(witness, &format!("{note}{line}")))
}

pub fn has_cosigned(witness: &CosignerKey, note: &str) -> bool {
    Note::parse(note).and_then(|it| it.cosigned_at(witness)).is_ok_and(|seconds| seconds > 0)
}
