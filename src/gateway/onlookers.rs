//! The agents that wait to hear how the sends of their proposals go.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use countersign_aggregates::{Agent, Id, group::Call};
use parking_lot::Mutex;

use crate::upstreams::mcp::Onlooker;

#[derive(Default)]
pub struct Onlookers(Mutex<BTreeMap<(Id, Agent), Weak<Onlooker>>>);

impl Onlookers {
    /// While it is kept, the onlooker hears of that proposal's send, if the proposal is the agent's.
    pub fn add(&self, agent: Agent, proposal: Id, onlooker: &Arc<Onlooker>) {
        let mut all = self.0.lock();
        all.retain(|_, it| it.strong_count() > 0);
        all.entry((proposal, agent)).or_insert_with(|| Arc::downgrade(onlooker));
    }

    pub(super) fn of(&self, call: &Call) -> Option<Arc<Onlooker>> {
        self.0.lock().get(&(call.id(), call.proposed_by.agent()?))?.upgrade()
    }
}
