//! Decides a batch of commands against a copy of the chain, and signs what they become.

use std::{collections::HashMap, sync::Arc};

use countersign_aggregates::{Event, Hash, Refusal, Services, State, Time};
use countersign_projections::Step;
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
    before: State,
    pub after: Chain,
    pub entries: Vec<Vec<u8>>,
    pub contents: Vec<(u64, Arc<Sealed>)>,
    pub destroyed: Vec<u64>,
    pub steps: Vec<Arc<Step>>,
}

impl Staged {
    pub fn on(chain: &Chain) -> Self {
        Self {
            first: chain.size(),
            previous: chain.tree.last_leaf(),
            before: chain.state.clone(),
            after: chain.clone(),
            entries: Vec::new(),
            contents: Vec::new(),
            destroyed: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// A refusal leaves the batch as it was.
    pub async fn add(&mut self, entry: &Entry, now: Time, keys: &Keys) -> Result<Decision, Fault> {
        let key = self.after.state.control.key;
        let event = match decide(&mut self.after.state, entry, now).await? {
            Ok(event) => event,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // The first event names its own key, and a rotation is signed by the key that it retires.
        let key =
            keys.signing(if event.index == 0 { self.after.state.control.key } else { key })?;
        let signed = leaf::sign(&event, self.after.tree.last_leaf(), &key);
        if signed.len() > ENTRY_BYTES_MAX {
            self.take_back_last_decision();
            return Ok(Err(Refusal::TooLarge { what: "The event", limit: ENTRY_BYTES_MAX }));
        }
        self.after.tree.push(leaf_hash(&signed));
        self.entries.push(signed);
        if let Some(sealed) = &entry.sealed {
            // It was sealed before it queued, and the master key may have been rotated since.
            self.contents
                .push((event.index, keys.under(self.after.state.custody.master_key, sealed)?));
        }
        self.destroyed.extend(&entry.destroys);
        self.steps.push(Step::new(event.clone(), &self.after.state).into());

        Ok(Ok(Recorded { group: self.after.state.groups.get(event.stream).cloned(), event }))
    }

    /// Rare enough to do by replaying the batch, which spares every other command a copy.
    fn take_back_last_decision(&mut self) {
        self.after.state = self.before.clone();
        self.steps.iter().for_each(|step| self.after.state.apply(&step.event));
    }
}

/// Applies the event to the state, unless the command is refused.
async fn decide(
    state: &mut State,
    entry: &Entry,
    now: Time,
) -> Result<Result<Event, Refusal>, Fault> {
    let (state, decided) = (Mutex::new(Some(state)), Mutex::new(None));
    let services = Services { now, assertions: check_assertion };
    // No queries: they would run before the real commit.
    let framework = CqrsFramework::new(Staging { state, decided: &decided }, Vec::new(), services);
    match framework.execute("", entry.command.clone()).await {
        Ok(()) => decided.lock().take().map(Ok).ok_or_else(|| Fault::unavailable("no event came")),
        Err(AggregateError::UserError(refusal)) => Ok(Err(refusal)),
        Err(other) => Err(Fault::unavailable(other)),
    }
}

/// An event store for one command. It lends out the batch's state, and holds the event for the
/// writer to commit with others.
struct Staging<'a> {
    state: Mutex<Option<&'a mut State>>,
    decided: &'a Mutex<Option<Event>>,
}

struct Lent<'a>(&'a mut State);

impl AggregateContext<State> for Lent<'_> {
    fn aggregate(&mut self) -> &mut State {
        self.0
    }
}

type Envelopes = Result<Vec<EventEnvelope<State>>, AggregateError<Refusal>>;

impl<'a> EventStore<State> for Staging<'a> {
    type AC = Lent<'a>;

    /// Live state stands for every earlier event.
    async fn load_events(&self, _: &str) -> Envelopes {
        Ok(Vec::new())
    }

    async fn load_aggregate(&self, _: &str) -> Result<Lent<'a>, AggregateError<Refusal>> {
        self.state.lock().take().map(Lent).ok_or(AggregateError::AggregateConflict)
    }

    async fn commit(
        &self,
        mut events: Vec<Event>,
        _: Lent<'a>,
        _: HashMap<String, String>,
    ) -> Envelopes {
        *self.decided.lock() = events.pop();
        Ok(Vec::new())
    }
}
