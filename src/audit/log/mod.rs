//! One log at one size, from a folder or from the live ledger. All else here reads through this.

pub mod contents;
mod folder;
mod live;
mod lookup;

use countersign_aggregates::{Actor, Event, Hash, Refusal};
pub use folder::{FILE_BYTES_MAX, Folder};
use indicatif::ProgressBar;
pub use live::Live;
use tokio_util::sync::CancellationToken;

use super::{Finding, Result};
use crate::{
    ledger::{Fault, Ledger},
    proof::{
        checkpoint::Checkpoint,
        leaf,
        note::VerifierKey,
        tiles::{self, Tile},
        tree::leaf_hash,
    },
};

pub const CHECKPOINT: &str = "checkpoint";
/// The checkpoint up to which an export holds contents.
pub const CONTENTS_CHECKPOINT: &str = "contents/checkpoint";

/// The files of an export, wherever they are. Its methods block, and nothing in them is trusted.
pub trait Source: Send + Sync {
    fn checkpoint(&self) -> Result<String>;

    /// The bytes at [`Tile::path`].
    fn tile(&self, tile: Tile) -> Result<Vec<u8>>;

    /// The bytes at [`Tile::bundle_path`].
    fn bundle(&self, tile: Tile) -> Result<Vec<u8>>;

    fn contents_checkpoint(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Gives what it has for these events of one bundle, in order. It may give more.
    fn contents(&self, _: Tile, _: &[&Event], _: contents::Sink) -> Result<()> {
        Ok(())
    }
}

/// Its readers block. On a server, call them inside [`Log::run`].
pub struct Log {
    pub(super) source: Box<dyn Source>,
    /// The key that the reader trusts.
    pub(super) key: VerifierKey,
    /// The signed checkpoint, and what it claims.
    pub note: String,
    pub head: Checkpoint,
    /// How many events, from the first, have their contents here.
    pub(super) contents_size: u64,
    /// Checkpoints that the log must bear out.
    pub(super) earlier: Vec<Earlier>,
    /// Set for the ledger that this process follows, and so has verified already.
    pub(super) own: Option<Live>,
    /// Counts the events that have been read.
    pub progress: ProgressBar,
    abandoned: CancellationToken,
}

pub(super) struct Earlier {
    pub name: String,
    pub note: String,
    pub head: Checkpoint,
}

fn claim(name: &str, note: &str) -> Result<Checkpoint> {
    Ok(Checkpoint::parse_unverified(note).map_err(|error| Finding::bad_file(name, error))?)
}

impl Log {
    pub fn open(source: impl Source + 'static, key: VerifierKey) -> Result<Self> {
        let (note, contents) = (source.checkpoint()?, source.contents_checkpoint()?);
        let mut log = Self {
            head: claim(CHECKPOINT, &note)?,
            note,
            source: Box::new(source),
            key,
            contents_size: 0,
            earlier: Vec::new(),
            own: None,
            progress: ProgressBar::hidden(),
            abandoned: CancellationToken::new(),
        };
        if let Some(note) = contents {
            log.contents_size = log.must_extend(CONTENTS_CHECKPOINT, note)?;
        }
        Ok(log)
    }

    /// The ledger as it is now, without contents.
    pub async fn live(ledger: &Ledger) -> Result<Self> {
        let live = Live::now(ledger).await?;
        Ok(Self { own: Some(live.clone()), ..Self::open(live, ledger.verifier_key()?)? })
    }

    /// The ledger with its contents, to be shown on a page.
    pub async fn live_with_contents(ledger: &Ledger) -> Result<Self> {
        let log = Self::live(ledger).await?;
        Ok(Self { contents_size: log.head.size, ..log })
    }

    /// The ledger with its contents, for a file that someone takes away. That is recorded first.
    pub async fn live_taken_by(ledger: &Ledger, actor: Actor) -> Result<Self> {
        let log = Self::live_with_contents(ledger).await?;
        live::record_taking(ledger, actor, log.head.size).await?;
        Ok(log)
    }

    pub fn without_contents(self) -> Self {
        Self { contents_size: 0, ..self }
    }

    pub fn require_contents(self) -> Result<Self, Refusal> {
        let lacking = Refusal::invalid("This needs an export that was made with --with-contents.");
        (self.contents_size > 0).then_some(self).ok_or(lacking)
    }

    /// Adds a checkpoint that verification must find in the log's past, and returns its size.
    pub fn must_extend(&mut self, name: &str, note: String) -> Result<u64> {
        let head = claim(name, &note)?;
        let size = head.size;
        self.earlier.push(Earlier { name: name.to_owned(), note, head });
        Ok(size)
    }

    /// Reads the log on a thread that may block. The reading stops if this future is dropped.
    pub async fn run<T: Send + 'static>(
        self,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _guard = self.abandoned.clone().drop_guard();
        tokio::task::spawn_blocking(move || read(&self)).await.map_err(Fault::unavailable)?
    }

    pub(super) fn bundle(&self, tile: Tile) -> Result<Vec<u8>> {
        if self.abandoned.is_cancelled() {
            Err(Fault::unavailable("nobody is waiting for the answer"))?;
        }
        self.source.bundle(tile)
    }

    pub(super) fn hashes(&self, tile: Tile) -> Result<Vec<Hash>> {
        let hashes = tiles::decode_hashes(&self.source.tile(tile)?, tile.width);
        Ok(hashes.map_err(|error| Finding::bad_file(&tile.path(), error))?)
    }

    /// The entries in a bundle's bytes.
    pub(super) fn split<'a>(&self, tile: Tile, bundle: &'a [u8]) -> Result<Vec<&'a [u8]>> {
        tiles::decode_bundle(bundle, tile.width).or_else(|error| {
            // A wrong length spoils all that follows it, so the tile says where it began.
            let (hashes, mut rest) = (self.hashes(tile)?, bundle);
            let wrong = |hash: &Hash| tiles::take_entry(&mut rest).map(leaf_hash) != Some(*hash);
            let event = hashes.iter().position(wrong).map(|at| tile.positions().start + at as u64);
            Err(Finding { event, ..Finding::bad_file(&tile.bundle_path(), error) }.into())
        })
    }

    /// What the entries of a bundle say.
    pub(super) fn events_in(&self, tile: Tile, bundle: &[u8]) -> Result<Vec<Event>> {
        let entries = tile.positions().zip(self.split(tile, bundle)?);
        entries.map(|(index, entry)| Ok(parse(index, entry)?.event)).collect()
    }
}

/// The leaf that an entry holds, if it is in its place.
pub(super) fn parse(index: u64, entry: &[u8]) -> Result<leaf::Leaf, Finding> {
    let leaf = leaf::parse(entry).map_err(|error| Finding::flawed(index, error))?;
    if leaf.event.index != index {
        let why = format_args!("it gives its index as {}", leaf.event.index);
        return Err(Finding::at(index, "bad_entry", why));
    }
    Ok(leaf)
}
