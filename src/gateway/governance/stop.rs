//! The stop switch. It needs only the ledger, so it works with no server running. The rules
//! refuse to start an execution behind it, whichever replica asks.

use std::collections::{BTreeMap, BTreeSet};

use countersign_aggregates::{
    Actor, Agent, Id, Refusal, State,
    control::{self, ControlChange, StopCause, Target},
    ensure,
};
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    gateway::{Gateway, records::Words},
    identity::Identity,
    ledger::{Entry, Error, Fault},
};

/// Which switch: all writes, one upstream's, or one agent's.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    pub all: bool,
    pub upstream: Option<String>,
    /// A name or an id.
    pub user: Option<String>,
    /// A name or an id.
    pub client: Option<String>,
}

/// A switch that is on.
#[derive(Serialize)]
pub struct Stopped {
    /// What turns it off again.
    pub switch: Switch,
    pub what: String,
    pub cause: StopCause,
    pub since: String,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Stop,
    Resume,
}

impl Switch {
    pub async fn set(
        &self,
        identity: &Identity,
        config: &Config,
        by: Actor,
        position: Position,
        reason: Option<&str>,
    ) -> Result<(), Error> {
        let ledger = &identity.ledger;
        let state = &ledger.sync().await?.state;
        state.require_admin(by, ledger.now())?;
        let reason =
            Words::optional_reason(reason)?.map(|words| ledger.seal(&words)).transpose()?;
        let entries = self.targets(identity, config, state).await?.into_iter().map(|target| {
            let change = match position {
                Position::Stop => ControlChange::WritesStopped { target, cause: StopCause::Switch },
                Position::Resume => ControlChange::WritesResumed { target },
            };
            Entry::new(by, control::STREAM, change).with(reason.clone())
        });
        let decisions = ledger.record_all(entries.collect()).await?;
        // Of several agents that share a name, only some may have been stopped.
        let outcome = decisions.into_iter().map(|it| it.map(drop)).reduce(Result::or);
        Ok(outcome.ok_or(Refusal::NotFound("agent"))??)
    }

    /// A misspelt name is refused: it would stop nothing while seeming to.
    async fn targets(
        &self,
        identity: &Identity,
        config: &Config,
        state: &State,
    ) -> Result<Vec<Target>, Error> {
        match (self.all, &self.upstream, &self.user, &self.client) {
            (true, None, None, None) => Ok(vec![Target::All]),
            (false, Some(upstream), None, None) => {
                let target = Target::Upstream(upstream.clone());
                let policy = identity.ledger.active_policy(state).await?;
                let known = policy.is_some_and(|it| it.upstreams.contains_key(upstream))
                    || config.backends.iter().any(|it| it.id == *upstream)
                    || config.projects.iter().any(|it| it.repository == *upstream)
                    || state.control.stops.iter().any(|it| it.target == target);
                ensure(known, Refusal::NotFound("upstream"))?;
                Ok(vec![target])
            }
            (false, None, Some(user), Some(client)) => {
                let agents = agents_called(identity, state, user, client).await?;
                Ok(agents.into_iter().map(Target::Agent).collect())
            }
            _ => Err(Refusal::invalid("Name one of: all, an upstream, or a user with a client."))?,
        }
    }
}

async fn agents_called(
    identity: &Identity,
    state: &State,
    user: &str,
    client: &str,
) -> Result<BTreeSet<Agent>, Error> {
    let person = match user.parse().ok().and_then(|id| state.accounts.person(id)) {
        Some(person) => person.id,
        None => identity.person_named(user).await?.id,
    };
    let ids: Vec<Id> = client.parse().into_iter().chain([identity.client_id(client)]).collect();
    let tokens = identity.list_tokens(state, Some(person)).await?;
    let holding = tokens.iter().filter(|it| it.client == client || ids.contains(&it.client_id));
    // A stopped agent may have no token left.
    let stopped = state.control.stops.iter().filter_map(|stop| match stop.target {
        Target::Agent(it) if it.person == person && ids.contains(&it.client) => Some(it),
        _ => None,
    });
    Ok(holding.map(|token| Agent { person, client: token.client_id }).chain(stopped).collect())
}

/// Oldest first.
pub async fn stopped(identity: &Identity, state: &State) -> Result<Vec<Stopped>, Fault> {
    let (mut listed, names) = (Vec::new(), agent_names(identity, state).await?);
    for stop in &state.control.stops {
        let (switch, what) = describe(&stop.target, &names);
        let reason = match (stop.cause, stop.reason) {
            (StopCause::Switch, Some(reason)) => {
                Some(identity.ledger.live_content::<Words>(reason).await?.text)
            }
            _ => None,
        };
        let since = stop.since.to_string();
        listed.push(Stopped { switch, what, cause: stop.cause, since, reason });
    }
    Ok(listed)
}

/// Each switch that can be thrown, and what to call it.
pub async fn switches(gateway: &Gateway, state: &State) -> Result<Vec<(Switch, String)>, Fault> {
    let upstreams = gateway.upstreams.keys().cloned().map(Target::Upstream);
    let agents = state.accounts.tokens(gateway.ledger.now()).map(|it| Target::Agent(it.agent));
    let targets: BTreeSet<_> = upstreams.chain(agents).chain([Target::All]).collect();
    let names = agent_names(&gateway.identity, state).await?;
    Ok(targets.iter().map(|target| describe(target, &names)).collect())
}

async fn agent_names(identity: &Identity, state: &State) -> Result<BTreeMap<Agent, String>, Fault> {
    let tokens = identity.list_tokens(state, None).await?.into_iter();
    let named = tokens.map(|token| {
        let name = format!("{}'s agent {}", token.user, token.client);
        (Agent { person: token.person, client: token.client_id }, name)
    });
    Ok(named.collect())
}

fn describe(target: &Target, names: &BTreeMap<Agent, String>) -> (Switch, String) {
    match target {
        Target::All => (Switch { all: true, ..Switch::default() }, "all writes".into()),
        Target::Upstream(name) => {
            (Switch { upstream: Some(name.clone()), ..Switch::default() }, name.clone())
        }
        Target::Agent(agent) => {
            let tokenless = || format!("agent {}, which holds no token", agent.client);
            let (user, client) = (Some(agent.person.to_string()), Some(agent.client.to_string()));
            let name = names.get(agent).cloned().unwrap_or_else(tokenless);
            (Switch { user, client, ..Switch::default() }, name)
        }
    }
}
