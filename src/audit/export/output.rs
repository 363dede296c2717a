//! An export on disk, to write. The checkpoint comes last, so an export that was cut short leaves
//! the earlier one whole.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io::{BufWriter, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use countersign_aggregates::{Change, Id, Refusal, custody::CustodyChange};

use crate::{
    audit::{
        Result,
        error::in_file,
        log::{CHECKPOINT, Folder, Live, Log, contents::Item},
        stored::root_at,
    },
    proof::{
        checkpoint::Checkpoint,
        tiles::{self, Tile, WIDTH},
        tree::leaf_hash,
    },
};

/// A folder that no other export is writing to.
pub struct Output {
    folder: Folder,
    _lock: File,
}

impl Output {
    pub fn lock(dir: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(dir).and_then(|()| File::open(dir));
        let lock = lock.map_err(in_file(dir.display()))?;
        let busy = |error| Refusal::Conflict(format!("Cannot lock {}: {error}.", dir.display()));
        lock.try_lock().map_err(busy)?;
        Ok(Self { folder: Folder(dir.into()), _lock: lock })
    }

    /// Extends a folder that holds the first `old` events of this log, which the caller verified.
    pub fn copy(&self, log: &Log, old: u64) -> Result<()> {
        self.add(log, old, BTreeSet::new())?;
        self.finish(old, log.head.size, &log.note)
    }

    /// The size of one of the folder's checkpoints, which must be in the ledger's past.
    pub(super) async fn size_within(&self, name: &str, live: &Live) -> Result<u64> {
        let Some(note) = self.folder.note(name)? else { return Ok(0) };
        match Checkpoint::parse_unverified(&note) {
            Ok(held) if root_at(&live.ledger, &live.chain, held.size).await? == Some(held.root) => {
                Ok(held.size)
            }
            _ => Err(Refusal::Conflict(format!(
                "{} is of another log, or of a history that this ledger no longer has. Keep that \
                 folder as evidence, and export to a new one.",
                self.folder.0.join(name).display()
            )))?,
        }
    }

    /// Writes the tiles that follow the first `old` events, and the contents of the `stale`
    /// bundles and of those that new erasures touch. Returns the newest erasure that they cite.
    pub(super) fn add(&self, log: &Log, old: u64, mut stale: BTreeSet<u64>) -> Result<u64> {
        let size = log.head.size;
        let with_contents = stale.len() as u64 * WIDTH as u64;
        log.progress.set_length(size - old + with_contents.min(size));
        for tile in tiles::tiles_since(old, size) {
            if tile.level > 0 {
                self.write(&tile.path(), &log.source.tile(tile)?)?;
                continue;
            }
            let bundle = log.bundle(tile)?;
            let leaves: Vec<_> = log.split(tile, &bundle)?.into_iter().map(leaf_hash).collect();
            self.write(&tile.bundle_path(), &bundle)?;
            self.write(&tile.path(), &tiles::encode_hashes(&leaves))?;
            if old > 0 && log.contents_size > 0 {
                stale.extend(erased_bundles(log, tile, &bundle, old)?);
            }
            log.progress.inc(tile.width as u64);
        }
        let firsts = stale.into_iter().map(|bundle| bundle * WIDTH as u64);
        let mut firsts = firsts.filter(|first| *first < log.contents_size);
        firsts.try_fold(0, |newest, first| {
            Ok(newest.max(self.write_contents(log, Tile::with_leaf(first, size))?))
        })
    }

    fn write_contents(&self, log: &Log, tile: Tile) -> Result<u64> {
        let private = self.folder.0.join("contents");
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&private);
        made.map_err(in_file(private.display()))?;
        let events = log.events_in(tile, &log.bundle(tile)?)?;
        let covered: Vec<_> = events.iter().filter(|event| log.covers(event)).collect();
        let (name, mut newest_erasure) = (tile.contents_path(), 0);
        self.replace(&name, |file| {
            log.source.contents(tile, &covered, &mut |index, item| {
                if let Item::ErasedBy(erasure) = item {
                    newest_erasure = newest_erasure.max(erasure);
                }
                item.write(index, file).map_err(in_file(&name))
            })
        })?;
        log.progress.inc(tile.width as u64);
        Ok(newest_erasure)
    }

    /// Writes the checkpoint, and removes the partial tiles that it no longer covers.
    pub(super) fn finish(&self, old: u64, size: u64, note: &str) -> Result<()> {
        self.write(CHECKPOINT, note.as_bytes())?;
        for tile in tiles::tiles_since(old, size) {
            let partial = Tile { width: 1, ..tile };
            let bundles = (tile.level == 0).then(|| (tile.bundle_path(), partial.bundle_path()));
            for (kept, sibling) in [(tile.path(), partial.path())].into_iter().chain(bundles) {
                let dir = self.folder.0.join(sibling).with_file_name("");
                prune(&dir, &self.folder.0.join(kept)).map_err(in_file(dir.display()))?;
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace(name, |file| file.write_all(bytes).map_err(in_file(name)))
    }

    /// Whole or not at all.
    fn replace(
        &self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        let path = self.folder.0.join(name);
        let (new, failed) = (path.with_extension("new"), in_file(path.display()));
        let file = fs::create_dir_all(path.with_file_name("")).and_then(|()| File::create(&new));
        let mut file = BufWriter::new(file.map_err(&failed)?);
        fill(&mut file)?;
        let synced = file.flush().and_then(|()| file.get_ref().sync_data());
        synced.and_then(|()| fs::rename(&new, &path)).map_err(failed)
    }
}

/// The bundles with contents that this bundle's events from `first` on may have erased.
fn erased_bundles(log: &Log, tile: Tile, bundle: &[u8], first: u64) -> Result<Vec<u64>> {
    let erasures = log.events_in(tile, bundle)?.into_iter().filter(|event| {
        event.index >= first
            && matches!(event.change, Change::Custody(CustodyChange::Erased { .. }))
    });
    let streams: Vec<Id> = erasures.map(|event| event.stream).collect();
    let Some(live) = log.own.as_ref().filter(|_| !streams.is_empty()) else {
        return Ok(Vec::new());
    };
    let query =
        sqlx::query_scalar("SELECT DISTINCT index / $2 FROM audit_trail WHERE stream = ANY ($1)");
    let found: Vec<i64> =
        live.wait(query.bind(streams).bind(WIDTH as i64).fetch_all(live.ledger.pool()))?;
    Ok(found.into_iter().map(|bundle| bundle as u64).collect())
}

/// Empties a folder of partial tiles, but for one.
fn prune(dir: &Path, kept: &Path) -> std::io::Result<()> {
    let files = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        files => files?,
    };
    for file in files {
        let path = file?.path();
        if path != kept {
            fs::remove_file(path)?;
        }
    }
    if kept.starts_with(dir) { Ok(()) } else { fs::remove_dir(dir) }
}
