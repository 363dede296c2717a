//! What people and their clients are called, where the contents that say so are at hand.

use std::collections::HashMap;

use countersign_aggregates::{
    Actor, Change, Event, Id, account::AccountChange, control::ControlChange, policy::Policy,
};

use super::{Finding, log::contents::Content};
use crate::identity::Profile;

#[derive(Default)]
pub struct Names {
    people: HashMap<Id, Profile>,
    /// By token.
    clients: HashMap<Id, String>,
    subjects: HashMap<String, Id>,
    by_subject: HashMap<Id, String>,
}

impl Names {
    pub(super) fn reads(event: &Event) -> bool {
        matches!(
            event.change,
            Change::Account(AccountChange::AccountAdded { .. } | AccountChange::TokenIssued { .. })
                | Change::Control(ControlChange::GenerationStarted { .. })
        )
    }

    pub(super) fn learn(&mut self, event: &Event, content: &Content) -> Result<(), Finding> {
        match &event.change {
            Change::Account(AccountChange::AccountAdded { subject, .. }) => {
                let Some(profile) = content.parse::<Profile>(event)? else { return Ok(()) };
                self.pair(event, &profile.name, *subject)?;
                self.people.insert(event.stream, profile);
            }
            Change::Account(AccountChange::TokenIssued { token, .. }) => {
                self.clients
                    .extend(content.parse::<Profile>(event)?.map(|it| (*token, it.shown())));
            }
            Change::Control(ControlChange::GenerationStarted { .. }) => {
                let subjects = content.parse::<Policy>(event)?.map(|policy| policy.subjects);
                subjects.iter().flatten().try_for_each(|(name, id)| self.pair(event, name, *id))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A subject is a keyed hash that we cannot compute. But each name has one, and each has one
    /// name, or a policy that names one person would admit another.
    fn pair(&mut self, event: &Event, name: &str, subject: Id) -> Result<(), Finding> {
        let known = *self.subjects.entry(name.into()).or_insert(subject);
        if known != subject || self.by_subject.entry(subject).or_insert(name.into()) != name {
            let why =
                format_args!("the subject that it gives {name:?} contradicts an earlier event");
            return Err(Finding::broken(event, "subject_mismatch", why));
        }
        Ok(())
    }

    /// The name by which policies know the person.
    pub(super) fn for_policy(&self, person: Id) -> Option<&str> {
        self.people.get(&person).map(|profile| profile.name.as_str())
    }

    pub(super) fn client(&self, actor: Actor) -> Option<&str> {
        self.clients.get(&actor.token()?).map(String::as_str)
    }

    pub(super) fn subject(&self, name: &str) -> Option<Id> {
        self.subjects.get(name).copied()
    }

    /// Their id, if their name is not at hand.
    pub(super) fn person(&self, id: Id) -> String {
        let profile = self.people.get(&id);
        profile.map_or(id.to_string(), |it| it.display.as_ref().unwrap_or(&it.name).clone())
    }

    pub(super) fn actor(&self, actor: Actor) -> String {
        match actor {
            Actor::System => "Countersign".into(),
            Actor::Operator => "the operator".into(),
            Actor::Person { person, .. } => self.person(person),
            Actor::Agent { person, client, .. } => {
                let client = self.client(actor).map_or(client.to_string(), Into::into);
                format!("{}'s agent {client}", self.person(person))
            }
        }
    }
}
