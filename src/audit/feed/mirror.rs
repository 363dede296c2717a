//! An independent copy of the log. Nothing enters it unverified, and nothing in it is rewritten.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::ensure;
use ed25519_dalek::VerifyingKey;
use reqwest::StatusCode;
use tokio::runtime::Handle;

use super::{Holding, Remote};
use crate::{
    audit::{
        Error, Finding, Log, Result,
        error::in_file,
        export::Output,
        log::{CHECKPOINT, FILE_BYTES_MAX, Folder, Source},
        verify,
    },
    ledger::Fault,
    proof::{chain::Chain, checkpoint::Checkpoint, note::VerifierKey, tiles::Tile},
};

/// Where a server has its log, under its origin.
const FEED_PATH: &str = "audit/log";
/// What has been fetched, and not yet verified.
const INCOMING: &str = ".incoming";
/// The checkpoint that raised an alarm, kept as evidence.
const CONFLICTING: &str = "conflicting-checkpoint";
const WAITS_FOR_RATE_LIMIT: usize = 10;

pub struct Feed {
    remote: Remote,
    token: String,
}

impl Feed {
    pub fn new(server: &str, token: &str) -> anyhow::Result<Self> {
        Ok(Self { remote: Remote::new(server)?, token: token.to_owned() })
    }

    async fn fetch(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        let mut waits = 0..WAITS_FOR_RATE_LIMIT;
        loop {
            let request = self.remote.get(&format!("{FEED_PATH}/{path}")).bearer_auth(&self.token);
            let (status, body) = Remote::ask(request, FILE_BYTES_MAX).await?;
            if status != StatusCode::TOO_MANY_REQUESTS || waits.next().is_none() {
                ensure!(status.is_success(), "the server answered {status}");
                return Ok(body);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn file(&self, path: &str) -> Result<Vec<u8>> {
        let unreachable = |error| Fault::unavailable(format_args!("{path}: {error:#}"));
        Ok(self.fetch(path).await.map_err(unreachable)?)
    }
}

/// The feed, at one of its checkpoints.
struct Served {
    feed: Arc<Feed>,
    note: String,
    runtime: Handle,
}

impl Source for Served {
    fn checkpoint(&self) -> Result<String> {
        Ok(self.note.clone())
    }

    fn tile(&self, tile: Tile) -> Result<Vec<u8>> {
        self.runtime.block_on(self.feed.file(&tile.path()))
    }

    fn bundle(&self, tile: Tile) -> Result<Vec<u8>> {
        self.runtime.block_on(self.feed.file(&tile.bundle_path()))
    }
}

pub struct Mirror {
    dir: PathBuf,
    output: Arc<Output>,
    /// The key that the follower was given.
    trusted: VerifierKey,
    chain: Chain,
}

impl Mirror {
    /// Verifies what the folder holds already.
    pub async fn open(dir: &Path, trusted: VerifierKey) -> Result<Self> {
        let (output, folder) = (Arc::new(Output::lock(dir)?), Folder(dir.into()));
        let chain = match folder.note(CHECKPOINT)? {
            None => Chain::default(),
            Some(_) => {
                let log = Log::open(folder, trusted.clone())?;
                log.run(|log| verify::extend(log, Chain::default())).await?
            }
        };
        Ok(Self { dir: dir.into(), output, trusted, chain })
    }

    pub fn holding(&self) -> Holding {
        Holding { size: self.chain.size(), root: self.chain.tree.root() }
    }

    /// Takes in what is new. A finding means that the server showed a history that is not ours.
    pub async fn update(&mut self, feed: &Arc<Feed>) -> Result<()> {
        let note = String::from_utf8_lossy(&feed.file(CHECKPOINT).await?).into_owned();
        let head = Checkpoint::parse_unverified(&note).map_err(Fault::unavailable)?;
        let served = Served { feed: feed.clone(), note: note.clone(), runtime: Handle::current() };
        let updated = match self.compare(&head, &note) {
            Ok(()) if head.size > self.chain.size() => self.extend(served).await,
            compared => compared,
        };
        if let Err(Error::Finding(_)) = updated {
            fs::write(self.dir.join(CONFLICTING), note).map_err(in_file(CONFLICTING))?;
        }
        updated
    }

    fn compare(&self, head: &Checkpoint, note: &str) -> Result<()> {
        let (held, size) = (self.chain.size(), head.size);
        if size < held {
            let why = format_args!("the log has gone back from {held} events to {size}");
            Err(Finding::new("cut_tail", why))?;
        }
        if size == held {
            if *head != self.chain.checkpoint() {
                Err(self.fork())?;
            }
            let opened = Checkpoint::open(note, &self.key()?);
            opened.map_err(|error| Finding::bad_file(CHECKPOINT, error))?;
        }
        Ok(())
    }

    /// The files are fetched once, so the bytes that are kept are the bytes that were verified.
    async fn extend(&mut self, served: Served) -> Result<()> {
        let (held, key, incoming) = (self.chain.size(), self.key()?, self.dir.join(INCOMING));
        if incoming.exists() {
            fs::remove_dir_all(&incoming).map_err(in_file(INCOMING))?;
        }
        let spool = Output::lock(&incoming)?;
        Log::open(served, key.clone())?.run(move |log| spool.copy(log, held)).await?;

        let (chain, output, fork) = (self.chain.clone(), self.output.clone(), self.fork());
        let verified = Log::open(Folder(incoming.clone()), key)?.run(move |log| {
            // The first bundle can begin with entries that we have, and it replaces ours.
            let first = Tile::with_leaf(held, log.head.size);
            let ours = chain.tree.leaves_in_memory(first.index).unwrap_or_default();
            if !log.hashes(first)?.starts_with(ours) {
                Err(fork)?;
            }
            let chain = verify::extend(log, chain)?;
            output.copy(log, held).map(|()| chain)
        });
        self.chain = verified.await?;
        fs::remove_dir_all(&incoming).map_err(in_file(INCOMING))
    }

    /// Once the mirror holds events, they say which key is in force.
    fn key(&self) -> Result<VerifierKey> {
        let control = &self.chain.state.control;
        if self.chain.size() == 0 {
            return Ok(self.trusted.clone());
        }
        let key = VerifyingKey::from_bytes(&control.key.0);
        Ok(VerifierKey::new(&control.origin, key.map_err(|it| Finding::new("wrong_key", it))?))
    }

    fn fork(&self) -> Finding {
        let held = self.chain.size();
        Finding::new("fork", format_args!("the log has forked from the {held} events held here"))
    }
}
