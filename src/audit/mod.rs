//! What auditors need: exports, and everything that can be proved from one.

pub mod custody;
pub mod feed;
pub mod search;
pub mod witness;
