//! A finding says that the evidence is wrong. Any other error says that it could not be read.

use std::fmt::{self, Display};

use countersign_aggregates::{Event, Refusal};
use serde::Serialize;

use crate::{
    ledger::{self, Fault},
    proof::chain::{BadEvent, Flaw},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Finding(#[from] Finding),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("{0}: {1}")]
    File(String, std::io::Error),
}

#[derive(Clone, Debug, Serialize, thiserror::Error)]
pub struct Finding {
    /// The event at fault, where one is.
    pub event: Option<u64>,
    /// A refusal's code, or one of the verifier's own.
    pub rule: &'static str,
    pub message: String,
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.event.iter().try_for_each(|index| write!(f, "event {index}: "))?;
        f.write_str(&self.message)
    }
}

impl Finding {
    pub fn new(rule: &'static str, message: impl Display) -> Self {
        Self { event: None, rule, message: message.to_string() }
    }

    pub fn at(index: u64, rule: &'static str, message: impl Display) -> Self {
        Self { event: Some(index), ..Self::new(rule, message) }
    }

    pub fn broken(event: &Event, rule: &'static str, why: impl Display) -> Self {
        let kind = event.change.name();
        Self::at(event.index, rule, format_args!("{kind} breaks the rule {rule}: {why}"))
    }

    pub fn refused(event: &Event, refusal: &Refusal) -> Self {
        Self::broken(event, refusal.code(), refusal)
    }

    pub fn flawed(index: u64, flaw: impl Into<Flaw>) -> Self {
        let flaw = flaw.into();
        let rule = match &flaw {
            Flaw::BrokenRule { refusal, .. } => refusal.code(),
            _ => "bad_entry",
        };
        Self::at(index, rule, flaw)
    }

    pub fn bad_file(path: &str, why: impl Display) -> Self {
        Self::new("bad_file", format_args!("{path}: {why}"))
    }
}

impl From<BadEvent> for Error {
    fn from(BadEvent { index, flaw }: BadEvent) -> Self {
        Finding::flawed(index, flaw).into()
    }
}

impl From<crate::proof::tree::ProofError> for Error {
    fn from(error: crate::proof::tree::ProofError) -> Self {
        Finding::new("bad_proof", error).into()
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Fault(error.into())
    }
}

impl From<ledger::Error> for Error {
    fn from(error: ledger::Error) -> Self {
        match error {
            ledger::Error::Refused(refusal) => refusal.into(),
            ledger::Error::Fault(fault) => fault.into(),
        }
    }
}

impl From<Error> for ledger::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Fault(fault) => fault.into(),
            Error::Finding(finding) => Fault::Damaged(finding.to_string()).into(),
            Error::File(..) => Fault::unavailable(error).into(),
        }
    }
}

/// Names the file in an error.
pub(super) fn in_file(name: impl Display) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::File(name.to_string(), error)
}
