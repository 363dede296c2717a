//! Finds the stream of something that an operator names for an erasure or a hold.

use countersign_aggregates::{
    Change, Event, Id, Refusal,
    custody::CustodyChange,
    group::{Group, GroupChange},
};

use crate::{
    ledger::{Error, Fault, Ledger},
    proof::chain::Chain,
};

pub enum Subject {
    Proposal(Id),
    Group(Id),
    Read(Id),
    /// By name, or by id.
    Person(String),
}

pub struct Stream {
    pub id: Id,
    pub events: Vec<Event>,
}

impl Subject {
    pub async fn find(&self, ledger: &Ledger, chain: &Chain) -> Result<Stream, Error> {
        let (id, what) = match self {
            Self::Proposal(id) => (group_of(ledger, chain, *id).await?, "proposal"),
            Self::Group(id) => (*id, "group"),
            Self::Read(id) => (*id, "read"),
            Self::Person(name) => (person_named(ledger, chain, name).await?, "account"),
        };
        let stream = Stream::read(ledger, chain, id).await?;
        let found = match (self, stream.events.first().map(|event| &event.change)) {
            (Self::Proposal(id), _) => stream.proposes(*id),
            (Self::Group(_), Some(Change::Group(_)))
            | (Self::Read(_), Some(Change::Read(_)))
            | (Self::Person(_), Some(Change::Account(_))) => true,
            _ => false,
        };
        Ok(found.then_some(stream).ok_or(Refusal::NotFound(what))?)
    }
}

impl Stream {
    pub async fn read(ledger: &Ledger, chain: &Chain, id: Id) -> Result<Self, Fault> {
        let events = ledger.streams(chain, &[id]).await?.remove(&id).unwrap_or_default();
        let stream = Self { id, events };
        stream.require_whole(chain).map(|()| stream)
    }

    pub fn proposes(&self, proposal: Id) -> bool {
        let mut changes = self.events.iter().map(|event| &event.change);
        changes
            .any(|it| matches!(it, Change::Group(GroupChange::Proposed(it)) if it.id == proposal))
    }

    /// The audit trail lists a stream's events, and could leave some out.
    pub fn require_whole(&self, chain: &Chain) -> Result<(), Fault> {
        let versions = self.events.iter().map(|it| it.version).filter(|version| *version > 0);
        let count = versions.clone().count() as u32;
        let mut group = None;
        for event in &self.events {
            if let Change::Group(change) = &event.change {
                group.get_or_insert_with(|| Group::opened_by(event)).apply(event, change);
            }
        }
        let live = chain.state.groups.get(self.id).map(|group| group.version);
        let live = live.or(chain.state.accounts.person(self.id).map(|person| person.version));
        let ends = live.map_or(group.is_none_or(|it| it.unsettled().is_none()), |it| it == count);
        match ends && versions.eq(1..=count) {
            true => Ok(()),
            false => Err(Fault::Damaged(format!(
                "events of {} are hidden; run `countersign rebuild`",
                self.id
            ))),
        }
    }
}

async fn group_of(ledger: &Ledger, chain: &Chain, proposal: Id) -> Result<Id, Fault> {
    if let Some(group) = chain.state.groups.of_call(proposal) {
        return Ok(group.id);
    }
    Ok(ledger.group_of(proposal).await?.unwrap_or(proposal))
}

/// A removed account frees its name, so several may have had it. Those already erased do not count.
async fn person_named(ledger: &Ledger, chain: &Chain, name: &str) -> Result<Id, Error> {
    let accounts = &chain.state.accounts;
    if let Some(person) = name.parse().ok().and_then(|id| accounts.person(id)) {
        return Ok(person.id);
    }
    let subject = ledger.keys().subject(name);
    let all = sqlx::query_scalar("SELECT stream FROM audit_trail WHERE kind = 'account_added'");
    let mut named: Vec<Id> = all.fetch_all(ledger.pool()).await?;
    named.extend(accounts.with_subject(subject).map(|person| person.id));
    named.retain(|id| accounts.person(*id).is_some_and(|person| person.subject == subject));
    named.sort_unstable();
    named.dedup();
    let streams = ledger.streams(chain, &named).await?;
    let erases =
        |event: &Event| matches!(event.change, Change::Custody(CustodyChange::Erased { .. }));
    named.retain(|id| !streams.get(id).is_some_and(|events| events.iter().any(erases)));
    match named[..] {
        [] => Err(Refusal::NotFound("account").into()),
        [one] => Ok(one),
        _ => {
            let described = named.iter().map(|id| match accounts.person(*id) {
                Some(person) if person.removed => format!("{id} (removed)"),
                _ => id.to_string(),
            });
            let ids = described.collect::<Vec<_>>().join(", ");
            Err(Refusal::Conflict(format!(
                "Several accounts have had that name. Give one id: {ids}."
            ))
            .into())
        }
    }
}
