//! What the log records. These types are a storage format: add to them, and never change them.

use serde::{Deserialize, Serialize};

use crate::{
    Hash, Id, Time, account::AccountChange, control::ControlChange, custody::CustodyChange,
    group::GroupChange, scopes::Scopes,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub index: u64,
    pub time: Time,
    /// A group, a person, a read, or the nil id for the ledger itself.
    pub stream: Id,
    /// The position in the stream from 1, or 0 for a note on a stream that has ended.
    pub version: u32,
    pub actor: Actor,
    /// A salted hash of the contents, which are kept beside the log.
    pub content: Option<Hash>,
    pub change: Change,
}

impl Event {
    pub fn content_ref(&self) -> Option<ContentRef> {
        self.content.map(|commitment| ContentRef { index: self.index, commitment })
    }
}

/// Where contents are, and what they must hash to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContentRef {
    pub index: u64,
    pub commitment: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Group(GroupChange),
    Account(AccountChange),
    Control(ControlChange),
    Custody(CustodyChange),
    Read(Read),
}

impl Change {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Group(change) => change.into(),
            Self::Account(change) => change.into(),
            Self::Control(change) => change.into(),
            Self::Custody(change) => change.into(),
            Self::Read(_) => "read",
        }
    }

    /// The upstream and the action of a proposal or a read.
    pub fn target(&self) -> Option<(&str, &str)> {
        match self {
            Self::Read(read) => Some((&read.upstream, &read.action)),
            Self::Group(GroupChange::Proposed(it)) => Some((&it.upstream, &it.action)),
            _ => None,
        }
    }

    /// Whether losing this event to a restore could repeat a write or bring authority back. Such
    /// an event reaches the anchor before anyone acts on it.
    pub fn needs_anchor(&self) -> bool {
        match self {
            Self::Group(change) => change.needs_anchor(),
            Self::Account(change) => change.needs_anchor(),
            Self::Control(_) | Self::Custody(_) => true,
            Self::Read(_) => false,
        }
    }

    /// Whether the contents are a credential, which no export may hold.
    pub fn holds_secret(&self) -> bool {
        matches!(
            self,
            Self::Account(AccountChange::PasswordSet | AccountChange::TotpEnrolled { .. })
        )
    }
}

/// A read that is about to be made. Its arguments are its contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub upstream: String,
    pub action: String,
    pub scopes: Scopes,
}

/// One person's client. It outlives the tokens that it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub person: Id,
    pub client: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Actor {
    /// The server, on its own account.
    System,
    /// Someone who ran a command with the ledger's keys.
    Operator,
    Person {
        person: Id,
        session: Id,
    },
    Agent {
        person: Id,
        client: Id,
        token: Id,
    },
}

impl Actor {
    /// The person who acted, or for whom an agent acted.
    pub fn person(self) -> Option<Id> {
        match self {
            Self::Person { person, .. } | Self::Agent { person, .. } => Some(person),
            Self::System | Self::Operator => None,
        }
    }

    pub fn agent(self) -> Option<Agent> {
        match self {
            Self::Agent { person, client, .. } => Some(Agent { person, client }),
            _ => None,
        }
    }

    pub fn token(self) -> Option<Id> {
        match self {
            Self::Agent { token, .. } => Some(token),
            _ => None,
        }
    }

    pub fn session(self) -> Option<Id> {
        match self {
            Self::Person { session, .. } => Some(session),
            _ => None,
        }
    }
}
