//! Contents beside the log: their file format, and their check against the leaves.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
};

use countersign_aggregates::Event;
use serde::de::DeserializeOwned;

use super::Log;
use crate::{
    audit::{Finding, Result},
    ledger::keys::Opened,
    proof::{leaf, tiles::Tile},
};

const KEPT: u8 = 1;
const ERASED: u8 = 2;
const ITEM_BYTES_MAX: u64 = 256 << 20;

/// What stands in the place of one event's contents.
pub enum Item {
    Kept(Opened),
    ErasedBy(u64),
}

/// Takes an event's index and its item.
pub type Sink<'a> = &'a mut dyn FnMut(u64, Item) -> Result<()>;

impl Item {
    pub fn write(&self, index: u64, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&index.to_be_bytes())?;
        match self {
            Self::ErasedBy(erasure) => {
                to.write_all(&[&[ERASED][..], &erasure.to_be_bytes()].concat())
            }
            Self::Kept(Opened { salt, contents }) => {
                let length = (contents.len() as u64).to_be_bytes();
                to.write_all(&[&[KEPT][..], &length, salt].concat())?;
                to.write_all(contents)
            }
        }
    }

    /// The next item of a file, with its event's index.
    pub fn read(from: &mut impl BufRead) -> io::Result<Option<(u64, Self)>> {
        fn take<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            from.read_exact(&mut bytes).map(|()| bytes)
        }
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let index = u64::from_be_bytes(take(from)?);
        let item = match (take(from)?, u64::from_be_bytes(take(from)?)) {
            ([ERASED], erasure) => Self::ErasedBy(erasure),
            ([KEPT], length @ ..=ITEM_BYTES_MAX) => {
                let (salt, mut contents) = (take(from)?, Vec::new());
                if from.take(length).read_to_end(&mut contents)? as u64 != length {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                Self::Kept(Opened { salt, contents })
            }
            _ => return Err(io::Error::other("an item is malformed")),
        };
        Ok(Some((index, item)))
    }
}

/// An event's contents, as a reader finds them.
#[derive(Default)]
pub enum Content {
    /// It has none, or they did not come with the log.
    #[default]
    Absent,
    /// They match the leaf, and nobody asked to read them.
    Matched,
    Kept(Opened),
    ErasedBy(u64),
}

impl Content {
    pub fn parse<T: DeserializeOwned>(&self, event: &Event) -> Result<Option<T>, Finding> {
        let Self::Kept(opened) = self else { return Ok(None) };
        let parsed = serde_json::from_slice(&opened.contents);
        parsed.map(Some).map_err(|_| bad(event.index, "its contents are of another kind"))
    }

    /// These contents, if they are the ones that the leaf commits to.
    pub fn of(event: &Event, opened: Opened) -> Result<Self, Finding> {
        if event.content != Some(leaf::commitment(&opened.salt, &opened.contents)) {
            return Err(bad(event.index, "its contents are not the ones that it commits to"));
        }
        Ok(Self::Kept(opened))
    }
}

fn bad(index: u64, why: impl std::fmt::Display) -> Finding {
    Finding::at(index, "bad_contents", why)
}

impl Log {
    /// Whether this event's contents, or word of their erasure, must be here.
    pub(in crate::audit) fn covers(&self, event: &Event) -> bool {
        event.content.is_some() && !event.change.holds_secret() && event.index < self.contents_size
    }

    /// Checks the contents of these events of one bundle, and keeps those that are `wanted`.
    pub(in crate::audit) fn contents<'a>(
        &self,
        tile: Tile,
        events: impl Iterator<Item = &'a Event>,
        wanted: impl Fn(&Event) -> bool,
    ) -> Result<BTreeMap<u64, Content>> {
        let due = events.filter(|it| self.covers(it) && (self.own.is_none() || wanted(it)));
        let (due, mut found) = (due.collect::<Vec<_>>(), BTreeMap::new());
        if due.is_empty() {
            return Ok(found);
        }
        let read = self.source.contents(tile, &due, &mut |index, item| {
            let Ok(position) = due.binary_search_by_key(&index, |it| it.index) else {
                return Ok(());
            };
            let content = match item {
                Item::ErasedBy(erasure) => Content::ErasedBy(erasure),
                Item::Kept(opened) => match Content::of(due[position], opened)? {
                    kept if wanted(due[position]) => kept,
                    _ => Content::Matched,
                },
            };
            found.insert(index, content);
            Ok(())
        });
        let lacking = due.iter().map(|it| it.index).find(|index| !found.contains_key(index));
        match (read, lacking) {
            (Err(crate::audit::Error::Finding(finding)), _) => {
                Err(Finding { event: finding.event.or(lacking), ..finding }.into())
            }
            (Ok(()), Some(index)) => {
                let why = "its contents are missing, and no event erased them";
                Err(Finding::at(index, "missing_contents", why).into())
            }
            (read, _) => read.map(|()| found),
        }
    }
}
