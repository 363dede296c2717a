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

    /// The path of the contents of this level-0 tile's entries. It is our own addition.
    pub fn contents_path(&self) -> String {
        format!("contents/{}", Self { width: WIDTH, ..*self }.file_name())
    }

    /// The tile whose `path` or `bundle_path` this is.
    pub fn named(path: &str) -> Option<Self> {
        let (level, name) = path.strip_prefix("tile/")?.split_once('/')?;
        let (digits, width) = name.split_once(".p/").unwrap_or((name, "256"));
        let tile = Self {
            level: if level == "entries" { 0 } else { level.parse().ok()? },
            index: digits.replace(['x', '/'], "").parse().ok()?,
            width: width.parse().ok().filter(|width| (1..=WIDTH).contains(width))?,
        };
        (tile.path() == path || tile.bundle_path() == path).then_some(tile)
    }

    /// The level-0 tile with this leaf, which must be one of the `size` leaves of the tree.
    pub fn with_leaf(index: u64, size: u64) -> Self {
        Self::at(0, index >> HEIGHT, size)
    }

    /// Whether a tree of `size` leaves has all of this tile's hashes.
    pub fn is_within(&self, size: u64) -> bool {
        let end = (u128::from(self.index) << HEIGHT) + self.width as u128;
        end <= hashes_at(self.level, size).into()
    }

    /// The subtree under each of the tile's hashes.
    pub fn subtrees(&self) -> impl Iterator<Item = Subtree> {
        self.positions().map(|index| Subtree { height: self.level * HEIGHT, index })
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
    tiles_since(0, size)
}

/// The tiles of a tree of `size` leaves that it did not have at `old` leaves.
pub fn tiles_since(old: u64, size: u64) -> impl Iterator<Item = Tile> {
    let grown = move |level: &u32| hashes_at(*level, old) < hashes_at(*level, size);
    (0..u64::BITS / HEIGHT).filter(grown).flat_map(move |level| {
        let indexes =
            hashes_at(level, old) >> HEIGHT..hashes_at(level, size).div_ceil(WIDTH as u64);
        indexes.map(move |index| Tile::at(level, index, size))
    })
}

/// The level-0 tiles, and so the bundles, that hold the entries from `first` on.
pub fn bundles_from(first: u64, size: u64) -> impl Iterator<Item = Tile> {
    tiles_since(first, size).take_while(|tile| tile.level == 0)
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
        entries.push(take_entry(&mut bundle).ok_or(TileError::CutShort(position))?);
    }
    if bundle.is_empty() { Ok(entries) } else { Err(TileError::TrailingBytes(bundle.len())) }
}

/// Takes the first entry off what is left of a bundle.
pub fn take_entry<'a>(bundle: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bundle.split_first_chunk()?;
    let (entry, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    *bundle = rest;
    Some(entry)
}
