//! What auditors need: exports, and everything that can be proved from one.

pub mod custody;
mod error;
pub mod export;
pub mod feed;
pub mod log;
mod names;
pub mod search;
pub mod verify;
mod weigh;
pub mod witness;

pub use error::{Error, Finding, Result};
pub use log::Log;
use names::Names;
