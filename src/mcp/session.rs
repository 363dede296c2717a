//! The session id of a client that opens with `initialize`.
//!
//! Such a client declares its capabilities only once, so the id carries them. It grants nothing,
//! and no server remembers it.

use axum::http::{HeaderMap, HeaderName};
use countersign_aggregates::Id;
use rmcp::model::ClientCapabilities;

use crate::ledger::new_id;

pub const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

#[derive(Clone, Copy)]
pub struct Session {
    pub id: Id,
    forms: bool,
    sampling: bool,
    roots: bool,
}

impl Session {
    pub fn new(declared: &ClientCapabilities) -> Self {
        Self {
            id: new_id(),
            forms: declared.elicitation.as_ref().is_some_and(|it| it.supports_form()),
            sampling: declared.sampling.is_some(),
            roots: declared.roots.is_some(),
        }
    }

    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let (id, flags) = headers.get(HEADER)?.to_str().ok()?.split_once('.')?;
        let [forms, sampling, roots] = ['e', 's', 'r'].map(|flag| flags.contains(flag));
        Some(Self { id: id.parse().ok()?, forms, sampling, roots })
    }

    pub fn can_be_asked(&self) -> bool {
        self.forms || self.sampling || self.roots
    }

    pub fn capabilities(&self) -> ClientCapabilities {
        let mut declared = ClientCapabilities::default();
        declared.elicitation = self.forms.then(Default::default);
        declared.sampling = self.sampling.then(Default::default);
        declared.roots = self.roots.then(Default::default);
        declared
    }
}

impl std::fmt::Display for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.", self.id)?;
        let flags = [(self.forms, "e"), (self.sampling, "s"), (self.roots, "r")];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, flag)| f.write_str(flag))
    }
}
