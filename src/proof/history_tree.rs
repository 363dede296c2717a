//! As much of the Merkle tree as is worth keeping in memory: the newest bundle's leaves, and
//! everything from the bundles' roots up. With one bundle's leaves it answers for any entry.

use std::sync::Arc;

use countersign_aggregates::Hash;
use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::{
    tiles::WIDTH,
    tree::{self, Frontier, Subtree},
};

const BUNDLE_HEIGHT: u32 = WIDTH.ilog2();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistoryTree {
    frontier: Frontier,
    /// Never empty after the first leaf: a full bundle stays until the next one begins.
    newest: Vec<Hash>,
    /// The complete subtrees of each height, from the bundles' up.
    upper: Upper,
}

/// Only the bundles' roots are stored, since the rest follows from them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vector<Hash>", into = "Vector<Hash>")]
struct Upper(Arc<Vec<Vector<Hash>>>);

impl Upper {
    fn push(&mut self, level: usize, hash: Hash) {
        let rows = Arc::make_mut(&mut self.0);
        rows.resize_with(rows.len().max(level + 1), Vector::new);
        let row = &mut rows[level];
        let left = row.last().copied().filter(|_| row.len() % 2 == 1);
        row.push_back(hash);
        if let Some(left) = left {
            self.push(level + 1, tree::node_hash(&left, &hash));
        }
    }
}

impl From<Vector<Hash>> for Upper {
    fn from(roots: Vector<Hash>) -> Self {
        let mut upper = Self::default();
        roots.into_iter().for_each(|root| upper.push(0, root));
        upper
    }
}

impl From<Upper> for Vector<Hash> {
    fn from(upper: Upper) -> Self {
        upper.0.first().cloned().unwrap_or_default()
    }
}

impl HistoryTree {
    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub fn root(&self) -> Hash {
        self.frontier.root()
    }

    pub fn last_leaf(&self) -> Hash {
        self.newest.last().copied().unwrap_or_default()
    }

    pub fn push(&mut self, leaf: Hash) {
        if self.newest.len() == WIDTH {
            self.newest.clear();
        }
        self.frontier.push(leaf);
        self.newest.push(leaf);
        if self.newest.len() == WIDTH {
            self.upper.push(0, tree::root(&self.newest));
        }
    }

    /// The leaves of this bundle, if it is the newest.
    pub fn leaves_in_memory(&self, bundle: u64) -> Option<&[Hash]> {
        (self.size().checked_sub(1)? / WIDTH as u64 == bundle).then_some(&self.newest)
    }

    /// Whether these are all the leaves of this full bundle.
    pub fn vouches_for(&self, bundle: u64, leaves: &[Hash]) -> bool {
        let root = self.subtree(Subtree { height: BUNDLE_HEIGHT, index: bundle }, None);
        leaves.len() == WIDTH && root == Some(tree::root(leaves))
    }

    /// A subtree inside an older bundle needs that bundle's number and leaves.
    pub fn subtree(&self, subtree: Subtree, older: Option<(u64, &[Hash])>) -> Option<Hash> {
        if let Some(level) = subtree.height.checked_sub(BUNDLE_HEIGHT) {
            return self.upper.0.get(level as usize)?.get(subtree.index as usize).copied();
        }
        let first = subtree.index << subtree.height;
        let (bundle, offset) = (first / WIDTH as u64, first as usize % WIDTH);
        let given = older.filter(|(number, _)| *number == bundle).map(|(_, leaves)| leaves);
        let leaves = given.or(self.leaves_in_memory(bundle))?;
        leaves.get(offset..offset + (1 << subtree.height)).map(tree::root)
    }

    /// The root that the tree had at `size`, given the bundle that then was the newest.
    pub fn root_at(&self, size: u64, older: Option<(u64, &[Hash])>) -> Option<Hash> {
        let heights = (0..u64::BITS).filter(|height| size >> height & 1 == 1);
        let edge = heights
            .map(|height| self.subtree(Subtree { height, index: (size >> height) - 1 }, older));
        let edge: Vec<_> = edge.collect::<Option<_>>()?;
        let root = edge.into_iter().reduce(|right, left| tree::node_hash(&left, &right));
        Some(root.unwrap_or_else(|| tree::root(&[])))
    }
}
