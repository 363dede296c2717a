//! The C2SP tlog-tiles layout: a tree's hashes and entries as a folder of immutable files.

use std::ops::Range;

use countersign_aggregates::Hash;

use super::tree::Subtree;

/// How many levels of the tree one level of tiles spans.
const HEIGHT: u32 = 8;
/// The hashes in a full tile, and the entries in a full bundle.
pub const WIDTH: usize = 1 << HEIGHT;
pub const ENTRY_BYTES_MAX: usize = u16::MAX as usize;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TileError {
    #[error("an entry has {0} bytes, and a bundle allows {ENTRY_BYTES_MAX}")]
    EntryTooLong(usize),
    #[error("the bundle ends inside its entry {0}")]
    CutShort(usize),
    #[error("{0} bytes follow the bundle's last entry")]
    TrailingBytes(usize),
    #[error("the tile has {found} bytes where {needed} are needed")]
    Length { found: usize, needed: usize },
}

/// Up to 256 neighbouring hashes: of leaves at level 0, and above that of the full tiles below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub level: u32,
    pub index: u64,
    pub width: usize,
}

impl Tile {
    pub fn path(&self) -> String {
        format!("tile/{}/{}", self.level, self.file_name())
    }

    /// The path of the entries whose hashes this level-0 tile holds.
    pub fn bundle_path(&self) -> String {
        format!("tile/entries/{}", self.file_name())
    }

    /// Where the tile's hashes stand in their level. At level 0 these are leaf indexes.
    pub fn positions(&self) -> Range<u64> {
        let start = self.index << HEIGHT;
        start..start + self.width as u64
    }

    /// The tile, and the hashes in it, whose `tree::root` is the hash of `subtree`.
    /// Nothing if a tree of `size` leaves has no such subtree.
    pub fn holding(subtree: Subtree, size: u64) -> Option<(Self, Range<usize>)> {
        if subtree.index >= size.checked_shr(subtree.height)? {
            return None;
        }
        let (level, rise) = (subtree.height / HEIGHT, subtree.height % HEIGHT);
        let position = subtree.index << rise;
        let start = (position % WIDTH as u64) as usize;
        Some((Self::at(level, position >> HEIGHT, size), start..start + (1 << rise)))
    }

    fn at(level: u32, index: u64, size: u64) -> Self {
        let width = (hashes_at(level, size) - (index << HEIGHT)).min(WIDTH as u64) as usize;
        Self { level, index, width }
    }

    fn file_name(&self) -> String {
        let mut name = format!("{:03}", self.index % 1000);
        let mut rest = self.index / 1000;
        while rest > 0 {
            name = format!("x{:03}/{name}", rest % 1000);
            rest /= 1000;
        }
        if self.width < WIDTH { format!("{name}.p/{}", self.width) } else { name }
    }
}

/// Every tile of a tree of `size` leaves, lowest level first.
pub fn tiles(size: u64) -> impl Iterator<Item = Tile> {
    (0..u64::BITS / HEIGHT).flat_map(move |level| tiles_at(level, size))
}

/// The tiles of one level, from left to right. Each at level 0 has a bundle.
pub fn tiles_at(level: u32, size: u64) -> impl Iterator<Item = Tile> {
    let count = hashes_at(level, size).div_ceil(WIDTH as u64);
    (0..count).map(move |index| Tile::at(level, index, size))
}

fn hashes_at(level: u32, size: u64) -> u64 {
    size.unbounded_shr(level.saturating_mul(HEIGHT))
}

pub fn encode_hashes(hashes: &[Hash]) -> Vec<u8> {
    hashes.iter().flat_map(|hash| hash.0).collect()
}

/// The hashes of a tile, which must have exactly `width` of them.
pub fn decode_hashes(tile: &[u8], width: usize) -> Result<Vec<Hash>, TileError> {
    match tile.as_chunks() {
        (hashes, []) if hashes.len() == width => Ok(hashes.iter().copied().map(Hash).collect()),
        _ => Err(TileError::Length { found: tile.len(), needed: width * size_of::<Hash>() }),
    }
}

pub fn encode_bundle(
    entries: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Vec<u8>, TileError> {
    let mut bundle = Vec::new();
    for entry in entries {
        let entry = entry.as_ref();
        let length =
            u16::try_from(entry.len()).map_err(|_| TileError::EntryTooLong(entry.len()))?;
        bundle.extend(length.to_be_bytes());
        bundle.extend(entry);
    }
    Ok(bundle)
}

/// The entries of a bundle, which must have exactly `width` of them.
pub fn decode_bundle(mut bundle: &[u8], width: usize) -> Result<Vec<&[u8]>, TileError> {
    let mut entries = Vec::new();
    for position in 0..width {
        let split = bundle
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u16::from_be_bytes(*length).into()));
        let (entry, rest) = split.ok_or(TileError::CutShort(position))?;
        entries.push(entry);
        bundle = rest;
    }
    if bundle.is_empty() { Ok(entries) } else { Err(TileError::TrailingBytes(bundle.len())) }
}
