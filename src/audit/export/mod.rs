//! Brings a folder up to date with the live ledger.

mod output;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use countersign_aggregates::Actor;
use indicatif::ProgressBar;
pub(super) use output::Output;

use super::{
    Result,
    log::{CHECKPOINT, CONTENTS_CHECKPOINT, Live, Log},
};
use crate::{ledger::Ledger, proof::tiles};

#[derive(Debug)]
pub struct Exported {
    pub size: u64,
    pub added: u64,
    /// How many events, from the first, have their contents in the folder.
    pub with_contents: u64,
}

/// Adds what is new to the folder, and takes out what has been erased since.
/// `contents_for` is whoever takes contents out.
pub async fn export(
    ledger: &Ledger,
    dir: &Path,
    contents_for: Option<Actor>,
    progress: ProgressBar,
) -> Result<Exported> {
    let output = Arc::new(Output::lock(dir)?);
    let live = Live::now(ledger).await?;
    let old = output.size_within(CHECKPOINT, &live).await?;
    let mut with_contents = output.size_within(CONTENTS_CHECKPOINT, &live).await?;
    let (mut stale, mut contents_note) = (BTreeSet::new(), None);
    if let Some(actor) = contents_for {
        let log = Log::live_taken_by(ledger, actor).await?;
        stale.extend(tiles::bundles_from(with_contents, log.head.size).map(|tile| tile.index));
        (with_contents, contents_note) = (log.head.size, Some(log.note));
    }
    let mut size = old;
    // An erasure can land while contents are read. The log must then reach that event too.
    loop {
        let mut log = Log::live(ledger).await?;
        (log.contents_size, log.progress) = (with_contents, progress.clone());
        let (output, stale) = (output.clone(), std::mem::take(&mut stale));
        let from = std::mem::replace(&mut size, log.head.size);
        let whole = log.run(move |log| {
            let whole = output.add(log, from, stale)? < size;
            whole.then(|| output.finish(old, size, &log.note)).transpose()
        });
        if whole.await?.is_some() {
            break;
        }
    }
    if let Some(note) = contents_note {
        output.write(CONTENTS_CHECKPOINT, note.as_bytes())?;
    }
    Ok(Exported { size, added: size - old, with_contents })
}
