//! A backup's file: a mark, then parts, then the SHA-256 of both. A part is a run of frames, each a
//! big-endian `u32` length and that many bytes, and an empty frame ends it. The first part is the
//! manifest as JSON, and each later one is a table in Postgres's binary `COPY` format.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
};

use anyhow::{Context, ensure};
use countersign_aggregates::Hash;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MARK: &[u8; 21] = b"countersign backup 1\n";
const FRAME_BYTES_MAX: usize = 1 << 20;
const DAMAGED: &str = "the backup is damaged or cut short";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The fingerprint of the ledger's lookup key.
    pub ledger: Hash,
    /// The `lookup` of the log's first event.
    pub opened_with: Hash,
    pub events: u64,
    /// Secrets by their file's name.
    pub keys: BTreeMap<String, Hash>,
    pub tables: Vec<Table>,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
}

pub struct Writer<W> {
    file: W,
    hash: Sha256,
    pending: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn begin(mut file: W, manifest: &Manifest) -> io::Result<Self> {
        file.write_all(MARK)?;
        let mut writer = Self { file, hash: Sha256::new_with_prefix(MARK), pending: Vec::new() };
        writer.add(&serde_json::to_vec(manifest)?)?;
        writer.end_part()?;
        Ok(writer)
    }

    pub fn add(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some((fits, rest)) = bytes.split_at_checked(FRAME_BYTES_MAX - self.pending.len())
        {
            self.pending.extend(fits);
            self.write_frame()?;
            bytes = rest;
        }
        self.pending.extend(bytes);
        Ok(())
    }

    pub fn end_part(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.write_frame()?;
        }
        self.write_frame()
    }

    pub fn end(mut self) -> io::Result<()> {
        self.file.write_all(&self.hash.finalize())
    }

    fn write_frame(&mut self) -> io::Result<()> {
        for bytes in [&(self.pending.len() as u32).to_be_bytes()[..], &self.pending] {
            self.hash.update(bytes);
            self.file.write_all(bytes)?;
        }
        self.pending.clear();
        Ok(())
    }
}

pub struct Reader<R> {
    file: R,
    hash: Sha256,
}

impl<R: Read> Reader<R> {
    pub fn begin(file: R) -> anyhow::Result<(Self, Manifest)> {
        let mut reader = Self { file, hash: Sha256::new() };
        let marked = reader.read(MARK.len()).is_ok_and(|mark| mark == MARK);
        ensure!(marked, "it is not a backup that this release can read");
        let json = reader.frame()?.context(DAMAGED)?;
        ensure!(reader.frame()?.is_none(), DAMAGED);
        // serde's message could quote a key.
        Ok((reader, serde_json::from_slice(&json).ok().context(DAMAGED)?))
    }

    /// Nothing at the end of a part.
    pub fn frame(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        let length = self.read(4)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
        ensure!(length <= FRAME_BYTES_MAX, DAMAGED);
        (length > 0).then(|| self.read(length)).transpose()
    }

    /// Reads the tables without keeping them, and fails unless the file is whole.
    pub fn check(mut self, manifest: &Manifest) -> anyhow::Result<()> {
        for _ in &manifest.tables {
            while self.frame()?.is_some() {}
        }
        self.end()
    }

    pub fn end(self) -> anyhow::Result<()> {
        let mut rest = Vec::new();
        self.file.take(33).read_to_end(&mut rest)?;
        ensure!(rest == self.hash.finalize()[..], DAMAGED);
        Ok(())
    }

    fn read(&mut self, length: usize) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact(&mut bytes).context(DAMAGED)?;
        self.hash.update(&bytes);
        Ok(bytes)
    }
}
