//! A refusal is an answer. A fault is the lack of one.

use std::fmt::Display;

use countersign_aggregates::Refusal;

/// Its detail is for the operator's log, and never for a client.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// It may pass by itself.
    #[error("the ledger is unavailable: {0}")]
    Unavailable(String),
    /// Nothing more is read or written until an operator has acted.
    #[error("the ledger has stopped: {0}")]
    Stopped(String),
    /// The database gave an answer that the log does not bear out.
    #[error("the database is damaged: {0}")]
    Damaged(String),
}

impl Fault {
    pub fn unavailable(cause: impl Display) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        Self::unavailable(error)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Fault(error.into())
    }
}

impl Error {
    /// The code and the sentence for a client. A fault's detail goes to the operator's log.
    pub fn for_client(&self) -> (&'static str, String) {
        let fault = match self {
            Self::Refused(refusal) => return (refusal.code(), refusal.to_string()),
            Self::Fault(fault) => fault,
        };
        tracing::error!("{fault}");
        let (code, sentence) = match fault {
            Fault::Unavailable(_) => (
                "ledger_unavailable",
                "The ledger could not be reached, so this may not have been recorded. Ask for the \
                 status before you try again.",
            ),
            Fault::Stopped(_) => {
                ("ledger_stopped", "The ledger has stopped, and an operator must look at it.")
            }
            Fault::Damaged(_) => (
                "ledger_damaged",
                "What is stored does not match the signed log. Tell an operator.",
            ),
        };
        (code, sentence.to_owned())
    }
}
