//! Everything that a decision needs, and its three verbs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Actor, Change, Command, Event, Id, Refusal, Time,
    account::{Accounts, step_up::AssertionCheck},
    control::{Control, ControlChange},
    custody::Custody,
    ensure,
    group::{GroupChange, Groups},
};

/// Its maps share structure, so a copy is cheap and never sees later events.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// How many events have been applied.
    pub size: u64,
    /// The time of the newest.
    pub time: Time,
    pub control: Arc<Control>,
    pub accounts: Arc<Accounts>,
    pub custody: Arc<Custody>,
    pub groups: Groups,
}

impl State {
    /// The event that the command becomes at this moment, or why it may not.
    pub fn decide(
        &self,
        command: Command,
        now: Time,
        assertions: AssertionCheck,
    ) -> Result<Event, Refusal> {
        let time = now.max(self.time);
        let (actor, content) = (command.actor, command.content);
        let (stream, change) = command.resolve(self, time);
        let version = self.next_version(stream, &change);
        let event = Event { index: self.size, time, stream, version, actor, content, change };
        self.check(&event, assertions)?;
        Ok(event)
    }

    pub fn check(&self, event: &Event, assertions: AssertionCheck) -> Result<(), Refusal> {
        let opens = matches!(event.change, Change::Control(ControlChange::LedgerOpened { .. }));
        ensure(event.index == self.size, Refusal::MalformedEvent("its index is out of turn"))?;
        ensure(event.time >= self.time, Refusal::MalformedEvent("its time runs backwards"))?;
        ensure(
            opens == (self.size == 0),
            Refusal::MalformedEvent("the first event, and no other, opens the ledger"),
        )?;
        let mut names = event.change.target().into_iter().flat_map(<[&str; 2]>::from);
        ensure(
            !names.any(|name| name.contains(char::is_control)),
            Refusal::MalformedEvent("a name in it has a control character"),
        )?;
        self.accounts.authenticate(event.actor, event.time)?;
        match &event.change {
            Change::Group(change) => self.check_group(event, change),
            Change::Account(change) => self.check_account(event, change, assertions),
            Change::Control(change) => self.check_control(event, change),
            Change::Custody(change) => self.check_custody(event, change),
            Change::Read(read) => match event.actor {
                // A reviewer's only read is the status tool of a proposal under investigation.
                Actor::Person { .. } => Ok(()),
                agent => self.accounts.require_scopes(agent, &read.scopes, event.time),
            },
        }?;
        ensure(
            event.version == self.next_version(event.stream, &event.change),
            Refusal::MalformedEvent("its version is out of turn"),
        )
    }

    pub fn apply(&mut self, event: &Event) {
        (self.size, self.time) = (event.index + 1, event.time);
        self.groups.retire(event);
        match &event.change {
            Change::Group(change) => {
                if let GroupChange::Voted { calls, proof: Some(_), .. } = change {
                    Arc::make_mut(&mut self.accounts).spend_vote_proof(event.actor, calls);
                }
                self.groups.apply(event, change);
            }
            Change::Account(change) => Arc::make_mut(&mut self.accounts).apply(event, change),
            Change::Control(change) => {
                if let ControlChange::LedgerRecovered { .. } = change {
                    Arc::make_mut(&mut self.accounts).end_all_access();
                }
                Arc::make_mut(&mut self.control).apply(event, change);
            }
            Change::Custody(change) => Arc::make_mut(&mut self.custody).apply(event, change),
            Change::Read(_) => {}
        }
    }

    fn next_version(&self, stream: Id, change: &Change) -> u32 {
        match change {
            Change::Group(change) => match self.groups.get(stream) {
                Some(group) => group.version + 1,
                None => u32::from(matches!(change, GroupChange::Proposed(_))),
            },
            Change::Account(_) => {
                self.accounts.person(stream).map_or(1, |person| person.version + 1)
            }
            Change::Control(_) => self.control.version + 1,
            Change::Custody(_) => 0,
            Change::Read(_) => 1,
        }
    }

    /// Passes the operator, and a signed-in person with the administrator's scopes.
    pub fn require_admin(&self, actor: Actor, now: Time) -> Result<(), Refusal> {
        match actor {
            Actor::Operator => Ok(()),
            Actor::Person { .. } => {
                self.accounts.require_scopes(actor, &self.control.settings.admin_scopes, now)
            }
            Actor::Agent { .. } => Err(Refusal::SessionRequired),
            Actor::System => Err(Refusal::WrongActor),
        }
    }
}
