//! The operator's file.

pub mod yaml;
