//! The signed log, the live state that follows from it, and the only way to add to either.

mod anchor;
mod backlog;
mod batch;
mod clock;
pub mod cluster;
mod error;
mod follower;
pub mod keys;
mod mooring;
mod open;
mod projector;
mod reader;
mod snapshot;
pub mod store;
mod writer;

use std::sync::Arc;

pub use anchor::Anchor;
pub use clock::Clock;
use countersign_aggregates::{
    Actor, Command, Event, Id, Intent, Refusal, State, Time, compact_json, group::Group,
};
pub use error::{Error, Fault};
use keys::{Keys, Sealed};
pub use open::{Location, Recovery};
pub use reader::parse_contents;
use serde::Serialize;
pub use snapshot::SNAPSHOT_EVERY;
use sqlx::PgPool;
use tokio::sync::{mpsc, oneshot, watch};

use crate::proof::{chain::Chain, note::VerifierKey};

/// The newest verified chain, or why there will be no more.
pub type Head = Result<Arc<Chain>, Fault>;

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    keys: Arc<Keys>,
    clock: Clock,
    pool: PgPool,
    anchor: Anchor,
    head: watch::Receiver<Head>,
    queue: mpsc::Sender<writer::Submission>,
    backlog: Arc<backlog::Backlog>,
    projector: projector::Prompter,
    caches: reader::Caches,
}

/// A command, with what is stored or destroyed beside its event.
#[derive(Clone)]
pub struct Entry {
    command: Command,
    sealed: Option<Arc<Sealed>>,
    destroys: Vec<u64>,
}

impl Entry {
    pub fn new(actor: Actor, stream: Id, intent: impl Into<Intent>) -> Self {
        Self { command: Command::new(actor, stream, intent), sealed: None, destroys: Vec::new() }
    }

    pub fn with(mut self, sealed: impl Into<Option<Arc<Sealed>>>) -> Self {
        self.sealed = sealed.into();
        self.command.content = self.sealed.as_ref().map(|sealed| sealed.commitment);
        self
    }

    /// Deletes the contents of these events in the same commit.
    pub fn destroying(self, destroys: Vec<u64>) -> Self {
        Self { destroys, ..self }
    }
}

/// A durable event.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub event: Event,
    /// Its group just after it, if that was in live state.
    pub group: Option<Arc<Group>>,
}

pub type Decision = Result<Recorded, Refusal>;

impl Ledger {
    pub fn keys(&self) -> &Keys {
        &self.0.keys
    }

    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    pub fn pool(&self) -> &PgPool {
        &self.0.pool
    }

    pub fn anchor(&self) -> &Anchor {
        &self.0.anchor
    }

    /// What this process has seen. Another's events may take a tenth of a second to show.
    pub fn head(&self) -> Head {
        self.0.head.borrow().clone()
    }

    /// Everything that any process had been told was recorded when this was called.
    pub async fn sync(&self) -> Head {
        self.record_all(Vec::new()).await?;
        self.head()
    }

    /// As [`Self::sync`], for a caller that will read the projections: they have all its rows.
    pub async fn projected(&self) -> Head {
        let chain = self.sync().await?;
        self.0.projector.project().await.map(|()| chain)
    }

    /// For a process that is about to end. If this fails, the next one writes the missing rows.
    pub async fn tidy_up(&self) {
        self.0.projector.project().await.ok();
    }

    /// Wakes whenever the head moves.
    pub fn watch(&self) -> watch::Receiver<Head> {
        self.0.head.clone()
    }

    /// Answers from what this process has seen, and looks for other processes' events only
    /// before it refuses.
    pub async fn consult<T>(&self, ask: impl Fn(&State) -> Result<T, Refusal>) -> Result<T, Error> {
        match ask(&self.head()?.state) {
            Ok(answer) => Ok(answer),
            // Anyone can cause such a look, with a made-up token, so they get half of the queue.
            Err(_) if self.0.queue.capacity() < writer::QUEUE_DEPTH / 2 => {
                Err(Refusal::RateLimited.into())
            }
            Err(_) => Ok(ask(&self.sync().await?.state)?),
        }
    }

    /// What the entry would do to this state now. Nothing is recorded.
    pub fn rehearse(&self, state: &State, entry: &Entry) -> Result<Event, Refusal> {
        state.decide(entry.command.clone(), self.now(), crate::proof::chain::check_assertion)
    }

    /// Encrypts contents for an entry, here and not in the writer, which all callers share.
    pub fn seal(&self, contents: &impl Serialize) -> Result<Arc<Sealed>, Fault> {
        self.seal_json(&compact_json(contents))
    }

    fn seal_json(&self, json: &[u8]) -> Result<Arc<Sealed>, Fault> {
        Ok(self.keys().seal(self.head()?.state.custody.master_key, json)?.into())
    }

    /// Returns once the event is durable, and anchored if it needs to be.
    pub async fn record(&self, entry: Entry) -> Result<Recorded, Error> {
        let decision = self.record_all(vec![entry]).await?.pop();
        Ok(decision.ok_or_else(|| Fault::unavailable("the writer gave no decision"))??)
    }

    /// Decides each entry in turn, and commits those that are allowed together.
    pub async fn record_all(&self, entries: Vec<Entry>) -> Result<Vec<Decision>, Fault> {
        let (answer, answered) = oneshot::channel();
        let queued = self.0.queue.try_send(writer::Submission { entries, answer });
        queued.map_err(|_| Fault::unavailable("the writer's queue is full, or closed"))?;
        answered.await.map_err(|_| Fault::unavailable("the ledger is closed"))?
    }

    pub fn verifier_key(&self) -> Result<VerifierKey, Fault> {
        let control = self.head()?.state.control.clone();
        Ok(VerifierKey::new(&control.origin, self.keys().signing(control.key)?.verifying_key()))
    }

    /// The signed checkpoint of a chain that this ledger gave out.
    pub fn sign_checkpoint(&self, chain: &Chain) -> Result<String, Fault> {
        Ok(chain.checkpoint().sign(&*self.keys().signing(chain.state.control.key)?))
    }
}

/// Ids are UUIDv7, so that new rows land at the end of their indexes.
pub fn new_id() -> Id {
    Id::now_v7()
}
