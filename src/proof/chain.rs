//! Follows a log from its first entry: each must link to the last and obey the rules. The server
//! and the offline verifier both do it with this.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use countersign_aggregates::{
    Change, Event, Hash, Refusal, State,
    account::step_up::{Assertion, Passkey},
    control::ControlChange,
};
use serde::{Deserialize, Serialize};

use super::{
    checkpoint::Checkpoint,
    history_tree::HistoryTree,
    leaf::{self, Leaf, LeafError},
    passkey, tree,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chain {
    pub state: State,
    pub tree: HistoryTree,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("event {index}: {flaw}")]
pub struct BadEvent {
    pub index: u64,
    pub flaw: Flaw,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error(transparent)]
    Leaf(#[from] LeafError),
    #[error("it does not follow the event before it")]
    BrokenLink,
    #[error("it names a key that is not the ledger's")]
    WrongKey,
    #[error("it opens an epoch on a root that the log did not have")]
    WrongRoot,
    #[error("{kind} breaks the rule {}: {refusal}", refusal.code())]
    BrokenRule { kind: &'static str, refusal: Refusal },
}

impl Chain {
    pub fn size(&self) -> u64 {
        self.tree.size()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let origin = self.state.control.origin.clone();
        Checkpoint { origin, size: self.size(), root: self.tree.root() }
    }

    /// Takes in the next entry, and returns its event and the key that must have signed it.
    /// The caller checks that signature, or a later one: each entry vouches for all before it.
    pub fn follow(&mut self, entry: &[u8]) -> Result<(Event, Hash), BadEvent> {
        let parsed = leaf::parse(entry);
        let leaf = parsed.map_err(|error| BadEvent { index: self.size(), flaw: error.into() })?;
        self.follow_parsed(leaf, tree::leaf_hash(entry))
    }

    /// As [`Self::follow`], for a caller that parses and hashes on other threads.
    pub fn follow_parsed(&mut self, leaf: Leaf, hash: Hash) -> Result<(Event, Hash), BadEvent> {
        let Leaf { event, previous, key_id } = leaf;
        let index = self.size();
        let bad = |flaw| Err(BadEvent { index, flaw });
        let key = self.key_for(&event);
        if previous != self.tree.last_leaf() {
            return bad(Flaw::BrokenLink);
        }
        if key_id != leaf::key_id(key) {
            return bad(Flaw::WrongKey);
        }
        if let Change::Control(ControlChange::LedgerRecovered { found, .. }) = &event.change
            && found.root != self.tree.root()
        {
            return bad(Flaw::WrongRoot);
        }
        if let Err(refusal) = self.state.check(&event, check_assertion) {
            return bad(Flaw::BrokenRule { kind: event.change.name(), refusal });
        }
        self.state.apply(&event);
        self.tree.push(hash);
        Ok((event, key))
    }

    /// The public key that signs this event, if it comes next.
    pub fn key_for(&self, event: &Event) -> Hash {
        match event.change {
            Change::Control(ControlChange::LedgerOpened { key, .. }) if self.size() == 0 => key,
            _ => self.state.control.key,
        }
    }
}

/// The check that the rules call for a passkey.
pub fn check_assertion(
    key: &Passkey,
    assertion: &Assertion,
    challenge: Hash,
) -> Result<(), String> {
    let decode = |text| BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| "it is not base64url");
    passkey::verify(
        &passkey::PublicKey { algorithm: key.algorithm, spki: &decode(&key.public_key)? },
        &passkey::Assertion {
            authenticator_data: &decode(&assertion.authenticator_data)?,
            client_data: &decode(&assertion.client_data)?,
            signature: &decode(&assertion.signature)?,
        },
        &passkey::Expected { challenge: &challenge.0, origin: &key.origin, rp_id: &key.rp_id },
    )
    .map_err(|error| error.to_string())
}
