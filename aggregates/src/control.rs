//! The ledger's own stream: its keys and epochs, the active generation, the accepted actions and
//! the stop switches.

use std::collections::BTreeMap;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Agent, ContentRef, Event, Hash, Id, RULES_VERSION, Refusal, State, Time, ensure,
    group::Status, scopes::Scopes,
};

/// The stream of every [`ControlChange`].
pub const STREAM: Id = Id::nil();
/// The upstream of a proposal to change Countersign's own policy.
pub const OWN_UPSTREAM: &str = "countersign";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum ControlChange {
    /// `key` is the Ed25519 public key that signs events and checkpoints. `lookup` is a
    /// keyed hash of it, by which a holder of the ledger's keys knows this log from a forged one.
    LedgerOpened {
        origin: String,
        key: Hash,
        lookup: Hash,
        rules: u32,
    },
    /// Opens an epoch on what a restored database holds. `anchored` is what the anchor held.
    LedgerRecovered {
        origin: String,
        found: Head,
        anchored: Option<Head>,
    },
    /// Signed by the old key; the next event is signed by this one.
    SigningKeyRotated {
        key: Hash,
    },
    /// The contents are the policy.
    GenerationStarted {
        number: u64,
        source: Source,
        settings: Settings,
    },
    /// Each hash covers what decides where an action's request goes.
    ActionsAccepted {
        upstream: String,
        actions: BTreeMap<String, Hash>,
        source: Source,
    },
    /// An upstream's tools changed under their names. They stay flagged until accepted.
    ActionsDrifted {
        upstream: String,
        actions: BTreeMap<String, Hash>,
    },
    WritesStopped {
        target: Target,
        cause: StopCause,
    },
    WritesResumed {
        target: Target,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

/// On whose authority the policy changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The operator's file, by a keyed hash of its policy.
    File(Hash),
    Admin,
    /// An administrator, who only turned things off.
    Disabling,
    /// An approved change, while it executes.
    Proposal(Id),
}

/// The part of a generation that the rules need without its contents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub admin_scopes: Scopes,
    pub active_per_requester: u32,
    /// Whether an administrator's change needs a second person.
    pub governed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    All,
    Upstream(String),
    Agent(Agent),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    Switch,
    /// This proposal's draft came back without its marks, so it may have been a real write.
    DraftIgnored(Id),
    Recovery,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub target: Target,
    pub cause: StopCause,
    pub since: Time,
    pub reason: Option<ContentRef>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Known {
    pub hash: Hash,
    pub drifted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Control {
    pub version: u32,
    pub origin: String,
    pub key: Hash,
    pub first_key: Hash,
    pub lookup: Hash,
    pub generation: u64,
    pub policy: Option<ContentRef>,
    pub settings: Settings,
    /// The file behind the active generation.
    pub file: Option<Hash>,
    /// Every file that has been active, so that an old one is never taken for new.
    pub files: OrdSet<Hash>,
    pub actions: OrdMap<String, OrdMap<String, Known>>,
    pub stops: Vec<Stop>,
}

impl Control {
    pub fn known(&self, upstream: &str, action: &str) -> Option<Known> {
        self.actions.get(upstream)?.get(action).copied()
    }

    pub fn require_running(&self, upstream: &str, agent: Option<Agent>) -> Result<(), Refusal> {
        let stopped = self.stops.iter().find_map(|stop| match &stop.target {
            // Policy can be mended while everything else is stopped.
            Target::All if upstream != OWN_UPSTREAM => Some("all upstreams".to_owned()),
            Target::Upstream(name) if name == upstream => Some(name.clone()),
            Target::Agent(stopped) if Some(*stopped) == agent => Some("this agent".to_owned()),
            _ => None,
        });
        stopped.map_or(Ok(()), |what| Err(Refusal::WritesStopped(what)))
    }

    pub(crate) fn apply(&mut self, event: &Event, change: &ControlChange) {
        self.version = event.version;
        match change {
            ControlChange::LedgerOpened { origin, key, lookup, .. } => {
                (self.origin, self.key, self.first_key) = (origin.clone(), *key, *key);
                self.lookup = *lookup;
            }
            ControlChange::LedgerRecovered { origin, .. } => {
                self.origin = origin.clone();
                self.stop(event, &Target::All, StopCause::Recovery);
            }
            ControlChange::SigningKeyRotated { key } => self.key = *key,
            ControlChange::GenerationStarted { number, source, settings } => {
                (self.generation, self.policy) = (*number, event.content_ref());
                self.settings = settings.clone();
                if let Source::File(file) = source {
                    self.file = Some(*file);
                    self.files.insert(*file);
                }
            }
            ControlChange::ActionsAccepted { upstream, actions, .. } => {
                self.note_actions(upstream, actions, false);
            }
            ControlChange::ActionsDrifted { upstream, actions } => {
                self.note_actions(upstream, actions, true);
            }
            ControlChange::WritesStopped { target, cause } => self.stop(event, target, *cause),
            ControlChange::WritesResumed { target } => {
                self.stops.retain(|stop| stop.target != *target);
            }
        }
    }

    fn note_actions(&mut self, upstream: &str, actions: &BTreeMap<String, Hash>, drifted: bool) {
        let known = actions.iter().map(|(name, &hash)| (name.clone(), Known { hash, drifted }));
        self.actions.entry(upstream.to_owned()).or_default().extend(known);
    }

    fn stop(&mut self, event: &Event, target: &Target, cause: StopCause) {
        self.stops.retain(|stop| stop.target != *target);
        let reason = event.content_ref();
        self.stops.push(Stop { target: target.clone(), cause, since: event.time, reason });
    }
}

impl State {
    pub(crate) fn check_control(
        &self,
        event: &Event,
        change: &ControlChange,
    ) -> Result<(), Refusal> {
        ensure(event.stream == STREAM, Refusal::MalformedEvent("it is on the wrong stream"))?;
        let by = |actor| ensure(event.actor == actor, Refusal::WrongActor);
        match change {
            ControlChange::LedgerOpened { rules, .. } => {
                by(Actor::Operator)?;
                ensure(*rules <= RULES_VERSION, Refusal::MalformedEvent("its rules are newer"))
            }
            ControlChange::LedgerRecovered { origin, found, .. } => {
                by(Actor::Operator)?;
                let cites = found.size == self.size && found.origin == self.control.origin;
                ensure(
                    cites && *origin != found.origin,
                    Refusal::MalformedEvent("a new epoch cites the old head and has a new origin"),
                )
            }
            ControlChange::SigningKeyRotated { .. } => by(Actor::Operator),
            ControlChange::GenerationStarted { number, source, settings } => {
                ensure(*number == self.control.generation + 1, Refusal::GenerationMoved)?;
                ensure(event.content.is_some(), Refusal::MalformedEvent("it has no policy"))?;
                let from_file = matches!(source, Source::File(_));
                ensure(from_file || *settings == self.control.settings, Refusal::WrongActor)?;
                self.check_source(event, *source)
            }
            ControlChange::ActionsAccepted { source, .. } => {
                ensure(*source != Source::Disabling, Refusal::GovernanceRequired)?;
                self.check_source(event, *source)
            }
            ControlChange::ActionsDrifted { .. }
            | ControlChange::WritesStopped { cause: StopCause::DraftIgnored(_), .. } => {
                by(Actor::System)
            }
            ControlChange::WritesStopped { .. } => self.require_admin(event.actor, event.time),
            ControlChange::WritesResumed { target } => {
                self.require_admin(event.actor, event.time)?;
                let stopped = self.control.stops.iter().any(|stop| stop.target == *target);
                ensure(stopped, Refusal::NotFound("stop switch"))
            }
        }
    }

    fn check_source(&self, event: &Event, source: Source) -> Result<(), Refusal> {
        match source {
            Source::File(_) => ensure(event.actor == Actor::Operator, Refusal::WrongActor),
            Source::Disabling => self.require_admin(event.actor, event.time),
            Source::Admin => {
                self.require_admin(event.actor, event.time)?;
                ensure(!self.control.settings.governed, Refusal::GovernanceRequired)
            }
            Source::Proposal(id) => {
                let call = self.groups.of_call(id).and_then(|group| group.call(id).ok());
                let executing = call.is_some_and(|call| {
                    call.status == Status::Executing && call.proposal.upstream == OWN_UPSTREAM
                });
                ensure(executing, Refusal::GovernanceRequired)
            }
        }
    }
}
