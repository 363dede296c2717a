//! The Merkle tree of RFC 6962: roots, and proofs of inclusion and consistency.

use std::ops::Range;

use countersign_aggregates::Hash;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    #[error("leaf {index} is not in a tree of {size} leaves")]
    NoSuchLeaf { index: u64, size: u64 },
    #[error("a tree of {old} leaves cannot grow into one of {new}")]
    Shrunk { old: u64, new: u64 },
    #[error("the proof has {found} hashes where {needed} are needed")]
    Length { found: usize, needed: usize },
    #[error("the proof leads to the root {computed}, not {claimed}")]
    Root { computed: Hash, claimed: Hash },
}

/// The complete subtree over the `2^height` leaves from `index * 2^height` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtree {
    pub height: u32,
    pub index: u64,
}

pub fn leaf_hash(entry: &[u8]) -> Hash {
    Hash::of(&[&[0], entry])
}

pub fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Hash::of(&[&[1], &left.0, &right.0])
}

/// The root over these leaf hashes.
pub fn root(leaves: &[Hash]) -> Hash {
    let mut frontier = Frontier::default();
    leaves.iter().for_each(|leaf| frontier.push(*leaf));
    frontier.root()
}

/// The right edge of a tree: all that is needed to append to it and to compute its root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    /// The roots of the complete subtrees, largest first: one for each bit set in `size`.
    peaks: Vec<Hash>,
}

impl Frontier {
    pub fn push(&mut self, leaf: Hash) {
        let kept = self.peaks.len().saturating_sub(self.size.trailing_ones() as usize);
        let peak = self.peaks.drain(kept..).rfold(leaf, |right, left| node_hash(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Hash {
        join_peaks(&self.peaks)
    }
}

/// Proves that leaf `index` is in the tree of `size` leaves.
pub fn inclusion_proof<E: From<ProofError>>(
    index: u64,
    size: u64,
    lookup: impl FnMut(Subtree) -> Result<Hash, E>,
) -> Result<Vec<Hash>, E> {
    hash_ranges(inclusion_path(index, size)?, lookup)
}

/// Proves that the tree of `new` leaves begins with the tree of `old` leaves.
pub fn consistency_proof<E: From<ProofError>>(
    old: u64,
    new: u64,
    lookup: impl FnMut(Subtree) -> Result<Hash, E>,
) -> Result<Vec<Hash>, E> {
    hash_ranges(consistency_path(old, new)?, lookup)
}

/// Take `size` and `root` from one verified checkpoint: a proof does not vouch for a size.
pub fn check_inclusion(
    leaf: &Hash,
    index: u64,
    size: u64,
    root: &Hash,
    proof: &[Hash],
) -> Result<(), ProofError> {
    let path = inclusion_path(index, size)?;
    let computed = steps(&path, proof)?.fold(*leaf, |node, (range, sibling)| {
        if range.start > index { node_hash(&node, sibling) } else { node_hash(sibling, &node) }
    });
    same_root(computed, root)
}

/// Every tree extends the empty one, with an empty proof.
pub fn check_consistency(
    old_size: u64,
    old_root: &Hash,
    new_size: u64,
    new_root: &Hash,
    proof: &[Hash],
) -> Result<(), ProofError> {
    let path = consistency_path(old_size, new_size)?;
    let mut steps = steps(&path, proof)?;
    if old_size == 0 {
        same_root(root(&[]), old_root)?;
        return if new_size == 0 { same_root(*old_root, new_root) } else { Ok(()) };
    }
    // An old tree that is complete is itself the first node, and the proof leaves it out.
    let first = if old_size.is_power_of_two() { None } else { steps.next() };
    let mut old = first.map_or(*old_root, |(_, hash)| *hash);
    let mut new = old;
    for (range, sibling) in steps {
        if range.start < old_size {
            (old, new) = (node_hash(sibling, &old), node_hash(sibling, &new));
        } else {
            new = node_hash(&new, sibling);
        }
    }
    same_root(old, old_root)?;
    same_root(new, new_root)
}

/// The leaves under each hash of an inclusion proof, from the bottom up.
fn inclusion_path(index: u64, size: u64) -> Result<Vec<Range<u64>>, ProofError> {
    if index >= size {
        return Err(ProofError::NoSuchLeaf { index, size });
    }
    Ok(descend(size, index, |node| node.end - node.start == 1).1)
}

/// The leaves under each hash of a consistency proof, from the bottom up.
fn consistency_path(old: u64, new: u64) -> Result<Vec<Range<u64>>, ProofError> {
    if old > new {
        return Err(ProofError::Shrunk { old, new });
    }
    if old == 0 {
        return Ok(Vec::new());
    }
    let (last_shared, mut path) = descend(new, old - 1, |node| node.end == old);
    if last_shared.start > 0 {
        path.insert(0, last_shared);
    }
    Ok(path)
}

/// Walks from the root towards a leaf. Gives the node where it stopped and the siblings above it.
fn descend(
    size: u64,
    leaf: u64,
    arrived: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut node, mut siblings) = (0..size, Vec::new());
    while !arrived(&node) {
        let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
        let (left, right) = (node.start..middle, middle..node.end);
        let (next, sibling) = if leaf < middle { (left, right) } else { (right, left) };
        node = next;
        siblings.push(sibling);
    }
    siblings.reverse();
    (node, siblings)
}

fn hash_ranges<E>(
    ranges: Vec<Range<u64>>,
    mut lookup: impl FnMut(Subtree) -> Result<Hash, E>,
) -> Result<Vec<Hash>, E> {
    let hash_range = |mut range: Range<u64>| {
        let mut peaks = Vec::new();
        while !range.is_empty() {
            let height = (range.end - range.start).ilog2();
            peaks.push(lookup(Subtree { height, index: range.start >> height })?);
            range.start += 1 << height;
        }
        Ok(join_peaks(&peaks))
    };
    ranges.into_iter().map(hash_range).collect()
}

fn join_peaks(peaks: &[Hash]) -> Hash {
    let joined = peaks.iter().copied().rev().reduce(|right, left| node_hash(&left, &right));
    joined.unwrap_or_else(|| Hash::of(&[]))
}

fn steps<'a>(
    path: &'a [Range<u64>],
    proof: &'a [Hash],
) -> Result<impl Iterator<Item = (&'a Range<u64>, &'a Hash)>, ProofError> {
    if path.len() != proof.len() {
        return Err(ProofError::Length { found: proof.len(), needed: path.len() });
    }
    Ok(path.iter().zip(proof))
}

fn same_root(computed: Hash, claimed: &Hash) -> Result<(), ProofError> {
    if computed == *claimed {
        Ok(())
    } else {
        Err(ProofError::Root { computed, claimed: *claimed })
    }
}
