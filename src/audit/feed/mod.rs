//! The log as it leaves for others: who may read it, how far each has got, and the mirror.

mod access;
mod archive;
pub mod cursor;
mod mirror;
mod remote;

pub use access::{require_auditor, require_follower};
pub use archive::{Archive, Holding};
pub use mirror::{Feed, Mirror};
pub use remote::{ANSWER_WITHIN, Remote};

pub use super::stored::verified_events;
