//! What an auditor can check with no database or network. Pure: no I/O, clock or randomness.

pub mod chain;
pub mod checkpoint;
pub mod history_tree;
pub mod leaf;
pub mod lineage;
pub mod note;
pub mod passkey;
pub mod tiles;
pub mod tlog_proof;
pub mod tree;
