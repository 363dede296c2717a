//! One row for each event: who did what to which stream, and when.

use countersign_aggregates::{Event, Id, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct TrailRow {
    pub index: u64,
    pub time: Time,
    pub stream: Id,
    pub kind: &'static str,
    pub person: Option<Id>,
    pub client: Option<Id>,
    /// The upstream and the action of a proposal or a read.
    pub target: Option<(String, String)>,
}

impl TrailRow {
    pub fn of(event: &Event) -> Self {
        let target =
            event.change.target().map(|(upstream, action)| (upstream.into(), action.into()));
        Self {
            index: event.index,
            time: event.time,
            stream: event.stream,
            kind: event.change.name(),
            person: event.actor.person(),
            client: event.actor.agent().map(|agent| agent.client),
            target,
        }
    }
}
