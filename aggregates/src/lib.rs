//! Countersign's rules. Pure: no I/O, clock or randomness.
//!
//! [`State`] has three verbs: `decide` turns a command into an event or a refusal, `check` says
//! whether a recorded event was allowed, and `apply` folds it in. The server runs all three and
//! the offline verifier runs the last two, so each rule exists once.

pub mod account;
mod command;
pub mod control;
mod cqrs;
pub mod custody;
mod event;
mod expiring;
pub mod group;
mod hash;
pub mod policy;
mod refusal;
mod requirement;
pub mod scopes;
mod state;
#[cfg(test)]
mod tests;
mod time;

pub use command::{Command, Intent, Launch};
pub use cqrs::Services;
pub use event::{Actor, Agent, Change, ContentRef, Event, Read};
pub use hash::{Hash, NotAHash, compact_json};
pub use refusal::{Refusal, ensure};
pub use requirement::{Mode, Requirement, Run, StepUpLevel};
pub use state::State;
pub use time::{Period, Time};

pub type Id = uuid::Uuid;

/// The version of the rules in this crate. A log that names a newer one is not written to.
pub const RULES_VERSION: u32 = 1;
