//! An export on disk, to read.

use std::{
    fs::File,
    io::{BufReader, ErrorKind, Read},
    path::PathBuf,
};

use countersign_aggregates::Event;

use super::{
    CHECKPOINT, CONTENTS_CHECKPOINT, Source,
    contents::{Item, Sink},
};
use crate::{
    audit::{Finding, Result, error::in_file},
    proof::tiles::{ENTRY_BYTES_MAX, Tile, WIDTH},
};

/// The size of the fullest bundle. Only a file of contents can be larger.
pub const FILE_BYTES_MAX: usize = WIDTH * (ENTRY_BYTES_MAX + 2);

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    fn open(&self, name: &str) -> Result<Option<File>> {
        let path = self.0.join(name);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.map(Some).map_err(in_file(path.display())),
        }
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map_err(in_file(name))?;
        if bytes.len() > FILE_BYTES_MAX {
            Err(Finding::bad_file(name, "it is larger than the format allows"))?;
        }
        Ok(Some(bytes))
    }

    pub(in crate::audit) fn note(&self, name: &str) -> Result<Option<String>> {
        let text = self.read(name)?.map(String::from_utf8).transpose();
        Ok(text.map_err(|_| Finding::bad_file(name, "it is not UTF-8"))?)
    }

    fn needed<T>(&self, name: &str, found: Option<T>) -> Result<T> {
        let missing = || Finding::bad_file(name, format_args!("it is not in {}", self.0.display()));
        Ok(found.ok_or_else(missing)?)
    }
}

impl Source for Folder {
    fn checkpoint(&self) -> Result<String> {
        self.needed(CHECKPOINT, self.note(CHECKPOINT)?)
    }

    fn tile(&self, tile: Tile) -> Result<Vec<u8>> {
        self.needed(&tile.path(), self.read(&tile.path())?)
    }

    fn bundle(&self, tile: Tile) -> Result<Vec<u8>> {
        self.needed(&tile.bundle_path(), self.read(&tile.bundle_path())?)
    }

    fn contents_checkpoint(&self) -> Result<Option<String>> {
        self.note(CONTENTS_CHECKPOINT)
    }

    fn contents(&self, tile: Tile, _: &[&Event], sink: Sink) -> Result<()> {
        let name = tile.contents_path();
        let Some(mut file) = self.open(&name)?.map(BufReader::new) else { return Ok(()) };
        let mut next = || Item::read(&mut file).map_err(|error| Finding::bad_file(&name, error));
        let mut least = tile.positions().start;
        while let Some((index, item)) = next()? {
            if index < least || index / WIDTH as u64 != tile.index {
                Err(Finding::bad_file(&name, "an item is out of place"))?;
            }
            least = index + 1;
            sink(index, item)?;
        }
        Ok(())
    }
}
