//! One proposal's evidence in one file, which needs only the key to check.

mod check;
mod gather;

pub use check::Attested;
use countersign_aggregates::{Change, Event, Hash, Id, Refusal, group::GroupChange};
use serde::{Deserialize, Serialize};

use super::{
    Finding, Log, Names, Result,
    log::{self, contents::Content},
};
use crate::{
    ledger::{Fault, keys::Opened},
    proof::{tiles::Tile, tlog_proof::TlogProof},
};

pub const BYTES_MAX: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    format: Format,
    pub proposal: Id,
    /// A `.tlog-proof` for each event, in order, all to one checkpoint.
    proofs: Vec<String>,
    contents: Vec<Enclosed>,
}

#[derive(Serialize, Deserialize)]
enum Format {
    #[serde(rename = "countersign/1 receipt")]
    One,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Enclosed {
    index: u64,
    salt: Hash,
    json: String,
}

impl Receipt {
    /// It has contents if the log has.
    pub fn issue(log: &Log, proposal: Id) -> Result<Self> {
        let issued = Self::issue_all(log, &[(log.group_of(proposal)?, proposal)])?.pop();
        Ok(issued.ok_or(Refusal::NotFound("proposal"))?)
    }

    /// For each group and proposal. A folder is scanned twice, however many there are.
    pub(super) fn issue_all(log: &Log, wanted: &[(Id, Id)]) -> Result<Vec<Self>> {
        let groups: Vec<_> = wanted.iter().map(|(group, _)| *group).collect();
        let issue = |(&(_, proposal), indexes): (&(Id, Id), Vec<u64>)| {
            let proofs = log.prove(&indexes)?;
            let contents = enclose(log, &proofs)?;
            let proofs = proofs.iter().map(TlogProof::to_string).collect();
            let receipt = Self { format: Format::One, proposal, proofs, contents };
            receipt.require_whole(log)?;
            Ok(receipt)
        };
        wanted.iter().zip(gather::indexes(log, &groups)?).map(issue).collect()
    }

    /// A database can hide a group's last events, but live state knows how far it has got.
    fn require_whole(&self, log: &Log) -> Result<()> {
        let group = self.attest(None)?.group;
        let live = log.own.as_ref().map(|live| live.chain.state.groups.get(group.id));
        let whole = live.is_none_or(|live| {
            live.map_or(group.unsettled().is_none(), |live| live.version == group.version)
        });
        let hidden = || Fault::Damaged(format!("events of group {} are hidden", group.id));
        Ok(whole.then_some(()).ok_or_else(hidden)?)
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| Finding::bad_file("the receipt", error).into())
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// A result can be of any size, so a receipt leaves it out.
fn enclose(log: &Log, proofs: &[TlogProof]) -> Result<Vec<Enclosed>> {
    let worth_enclosing = |event: &Event| match &event.change {
        Change::Group(GroupChange::ExecutionFinished { .. } | GroupChange::AnsweredLate { .. }) => {
            false
        }
        Change::Group(_) => true,
        _ => Names::reads(event),
    };
    let events = proofs.iter().map(|proof| Ok(log::parse(proof.index, &proof.entry)?.event));
    let (events, mut enclosed) = (events.collect::<Result<Vec<_>>>()?, Vec::new());
    let tile = |event: &Event| Tile::with_leaf(event.index, log.head.size);
    for events in events.chunk_by(|one, next| tile(one) == tile(next)) {
        for (index, content) in log.contents(tile(&events[0]), events.iter(), worth_enclosing)? {
            if let Content::Kept(Opened { salt, contents }) = content {
                let json = String::from_utf8_lossy(&contents).into_owned();
                enclosed.push(Enclosed { index, salt: Hash(salt), json });
            }
        }
    }
    Ok(enclosed)
}
