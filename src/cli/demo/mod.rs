//! The demo.

pub mod news;
