//! The writer, the store and the anchor.

pub mod cluster;
