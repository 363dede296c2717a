//! A set that may claim a member that it lacks, but never denies one that it has.

use std::collections::HashSet;

use countersign_aggregates::Hash;

/// With these, about one absent term in 2,000 is claimed.
const BITS_PER_TERM: usize = 16;
const PROBES: u64 = 10;
/// Sizes are powers of two, so that a sealed filter's length says little.
const BYTES_MIN: usize = 1 << 9;
const BYTES_MAX: usize = 1 << 16;

/// Something that an item can be found by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term(u64);

impl Term {
    pub fn new(field: &str, value: impl AsRef<[u8]>) -> Self {
        let hash = Hash::of(&[field.as_bytes(), b"\n", value.as_ref()]);
        Self(hash.0.first_chunk().copied().map_or(0, u64::from_be_bytes))
    }

    fn bits(self, bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        let (start, stride) = (self.0 >> 32, u64::from(self.0 as u32) | 1);
        let positions = (0..PROBES).map(move |probe| start + probe * stride);
        positions.map(move |bit| ((bit / 8) as usize % bytes.max(1), 1 << (bit % 8)))
    }
}

#[derive(Default)]
pub struct Bloom(pub Vec<u8>);

impl Bloom {
    pub fn of(terms: &HashSet<Term>) -> Self {
        let length = (terms.len() * BITS_PER_TERM / 8).next_power_of_two();
        let length = length.clamp(BYTES_MIN, BYTES_MAX);
        let mut bytes = vec![0; length];
        for (byte, mask) in terms.iter().flat_map(|term| term.bits(length)) {
            bytes[byte] |= mask;
        }
        Self(bytes)
    }

    pub fn may_hold(&self, term: Term) -> bool {
        term.bits(self.0.len()).all(|(byte, mask)| self.0.get(byte).is_none_or(|it| it & mask != 0))
    }
}
