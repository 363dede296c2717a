//! Decides a batch of commands against a copy of the chain, and signs what they become.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{Event, Hash, Refusal, Services, State, Time};
use countersign_projections::Rows;
use cqrs_es::{AggregateContext, AggregateError, CqrsFramework, EventEnvelope, EventStore};
use parking_lot::Mutex;

use super::{
    Decision, Entry, Fault, Recorded,
    keys::{Keys, Sealed},
};
use crate::proof::{
    chain::{Chain, check_assertion},
    leaf,
    tiles::ENTRY_BYTES_MAX,
    tree::leaf_hash,
};

/// Everything that one commit writes. Until it has, none of this is true.
pub struct Staged {
    pub first: u64,
    pub previous: Hash,
    pub after: Chain,
    pub entries: Vec<Vec<u8>>,
    pub contents: Vec<(u64, Arc<Sealed>)>,
    pub destroyed: Vec<u64>,
    pub rows: Rows,
    pub needs_anchor: bool,
}

impl Staged {
    pub fn on(chain: &Chain) -> Self {
        Self {
            first: chain.size(),
            previous: chain.tree.last_leaf(),
            after: chain.clone(),
            entries: Vec::new(),
            contents: Vec::new(),
            destroyed: Vec::new(),
            rows: Rows::default(),
            needs_anchor: false,
        }
    }

    /// A refusal leaves the batch as it was.
    pub async fn add(&mut self, entry: &Entry, now: Time, keys: &Keys) -> Result<Decision, Fault> {
        let recorded = match decide(&self.after.state, entry, now).await? {
            Ok(recorded) => recorded,
            refused => return Ok(refused),
        };
        let Recorded { event, state } = &recorded;
        let key = keys.signing(self.after.key_for(event))?;
        let signed = leaf::sign(event, self.after.tree.last_leaf(), &key);
        if signed.len() > ENTRY_BYTES_MAX {
            return Ok(Err(Refusal::TooLarge { what: "The event", limit: ENTRY_BYTES_MAX }));
        }
        self.after.tree.push(leaf_hash(&signed));
        self.after.state = state.clone();
        self.entries.push(signed);
        self.contents.extend(entry.sealed.clone().map(|sealed| (event.index, sealed)));
        self.destroyed.extend(&entry.destroys);
        self.rows.fold(event, state);
        self.needs_anchor |= event.change.needs_anchor();
        Ok(Ok(recorded))
    }
}

async fn decide(before: &State, entry: &Entry, now: Time) -> Result<Decision, Fault> {
    let decided = Mutex::new(None);
    let services = Services { now, assertions: check_assertion };
    // No queries: they would run before the real commit.
    let framework = CqrsFramework::new(Staging { before, decided: &decided }, Vec::new(), services);
    match framework.execute("", entry.command.clone()).await {
        Ok(()) => decided.lock().take().map(Ok).ok_or_else(|| Fault::unavailable("no event came")),
        Err(AggregateError::UserError(refusal)) => Ok(Err(refusal)),
        Err(other) => Err(Fault::unavailable(other)),
    }
}

/// An event store for one command, which holds its event for the writer to commit with others.
struct Staging<'a> {
    before: &'a State,
    decided: &'a Mutex<Option<Recorded>>,
}

struct Loaded(State);

impl AggregateContext<State> for Loaded {
    fn aggregate(&mut self) -> &mut State {
        &mut self.0
    }
}

type Envelopes = Result<Vec<EventEnvelope<State>>, AggregateError<Refusal>>;

impl EventStore<State> for Staging<'_> {
    type AC = Loaded;

    /// Live state stands for every earlier event.
    async fn load_events(&self, _: &str) -> Envelopes {
        Ok(Vec::new())
    }

    async fn load_aggregate(&self, _: &str) -> Result<Loaded, AggregateError<Refusal>> {
        Ok(Loaded(self.before.clone()))
    }

    async fn commit(
        &self,
        mut events: Vec<Event>,
        after: Loaded,
        _: HashMap<String, String>,
    ) -> Envelopes {
        *self.decided.lock() = events.pop().map(|event| Recorded { event, state: after.0 });
        Ok(Vec::new())
    }
}
