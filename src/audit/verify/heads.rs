//! Ties the entries that were read to the checkpoints, the upper tiles and the reader's key.

use crate::{
    audit::{
        Finding, Log, Result,
        log::{CHECKPOINT, Earlier},
    },
    proof::{
        chain::Chain,
        lineage::{Lineage, Tenure},
        note::VerifierKey,
        tiles,
    },
};

/// How far the reader's key goes.
pub struct Trust {
    pub vouched: String,
    pub not_vouched: Option<String>,
}

/// Called at every size, so that each earlier checkpoint meets the root that the log then had.
pub fn check_earlier(log: &Log, chain: &Chain) -> Result<(), Finding> {
    for Earlier { name, head, .. } in log.earlier.iter().filter(|it| it.head.size == chain.size()) {
        let (size, claimed, computed) = (head.size, head.root, chain.tree.root());
        if computed != claimed {
            let why = format_args!(
                "the log has forked from {name}, or that is of another log: its first {size} \
                 events have the root {computed}, not {claimed}"
            );
            return Err(Finding::new("fork", why));
        }
    }
    Ok(())
}

/// Called at the end. The tiles of the first `known` events were checked before.
pub fn check(log: &Log, chain: &Chain, lineage: &Lineage, known: u64) -> Result<()> {
    trust_in(&log.key, lineage)?;
    let head = lineage.open(&log.note).map_err(|error| Finding::bad_file(CHECKPOINT, error))?;
    let (size, computed) = (chain.size(), chain.tree.root());
    if (head.size, head.root) != (size, computed) {
        let why = format_args!(
            "it claims {} events with the root {}, and there are {size} with the root {computed}",
            head.size, head.root
        );
        Err(Finding::bad_file(CHECKPOINT, why))?;
    }
    for tile in tiles::tiles_since(known, size).filter(|tile| tile.level > 0) {
        let computed = tile.subtrees().map(|subtree| chain.tree.subtree(subtree, None));
        if !computed.eq(log.hashes(tile)?.into_iter().map(Some)) {
            Err(Finding::bad_file(&tile.path(), "its hashes are not those of the entries"))?;
        }
    }
    for Earlier { name, note, head } in &log.earlier {
        if head.size > size {
            let why = format_args!(
                "it is missing: the log ends after {size} events, and {name} saw {}",
                head.size
            );
            Err(Finding::at(size, "cut_tail", why))?;
        }
        lineage.open(note).map_err(|error| Finding::bad_file(name, error))?;
    }
    Ok(())
}

/// Any key of the log will do: it signs all that came before, and names its successor.
pub fn trust_in(key: &VerifierKey, lineage: &Lineage) -> Result<Trust, Finding> {
    let tenures = lineage.tenures();
    let Some(position) = lineage.position(key) else {
        let first = tenures.first().and_then(|it| it.verifier_key().ok());
        let first = first.map_or("no key".into(), |it| format!("the key {it}"));
        let why = format_args!("the log opens with {first}, and {key} is never its key");
        return Err(Finding::at(0, "wrong_key", why));
    };
    let own = &tenures[position];
    let earlier = match tenures.iter().position(|it| it.key == own.key) {
        Some(first @ 1..) => format!(
            " It came in at event {}, and vouches for the events before that through their hashes.",
            tenures[first].since
        ),
        _ => String::new(),
    };
    let successor = tenures[position..].iter().find(|it| it.key != own.key);
    Ok(match successor {
        None => Trust {
            vouched: format!("Your key signed the checkpoint.{earlier}"),
            not_vouched: None,
        },
        Some(Tenure { since, .. }) => Trust {
            vouched: format!("Your key signed event {since}, which names the next key.{earlier}"),
            not_vouched: Some(format!(
                "Your key was retired at event {since}. What follows is signed by later keys, and \
                 whoever holds the retired key could have named their own. Get the current key too."
            )),
        },
    })
}
