//! What an auditor can check with no database or network. Pure: no I/O, clock or randomness.

pub mod checkpoint;
pub mod note;
pub mod passkey;
pub mod tiles;
pub mod tree;
