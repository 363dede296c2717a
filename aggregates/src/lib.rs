//! Countersign's rules. Pure: no I/O, clock or randomness.

mod hash;

pub use hash::{Hash, NotAHash};
