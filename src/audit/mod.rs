//! What auditors need: exports, and everything that can be proved from one.

pub mod custody;
mod error;
pub mod export;
pub mod feed;
pub mod log;
mod names;
pub mod receipt;
pub mod replay;
pub mod report;
pub mod search;
mod spool;
mod stored;
pub mod story;
pub mod text;
pub mod verify;
mod weigh;
pub mod what_if;
pub mod witness;

pub use error::{Error, Finding, Result};
pub use log::Log;
use names::Names;
pub use spool::Spool;
