//! Makes the operator's file the active generation.

use countersign_aggregates::{
    Actor, Hash, Refusal, State,
    control::{self, ControlChange, Source},
    policy::Policy,
};

use crate::{
    config::Config,
    ledger::{Entry, Error, Fault, Ledger},
};

#[derive(Debug, PartialEq)]
pub enum Applied {
    Now,
    Already,
    /// It was active once, and a later file replaced it.
    Superseded,
}

pub fn file_policy(config: &Config, ledger: &Ledger) -> anyhow::Result<Policy> {
    let keys = ledger.keys();
    config.to_policy(|address| keys.keyed_hash("address", address), |name| keys.subject(name))
}

pub fn fingerprint(ledger: &Ledger, file: &Policy) -> Hash {
    ledger.keys().keyed_hash("file", file)
}

/// The entry that makes `policy` the generation after this state's.
pub fn next(
    ledger: &Ledger,
    state: &State,
    policy: &Policy,
    by: Actor,
    source: Source,
) -> Result<Entry, Fault> {
    let number = state.control.generation + 1;
    let started = ControlChange::GenerationStarted { number, source, settings: policy.settings() };
    Ok(Entry::new(by, control::STREAM, started).with(ledger.seal(policy)?))
}

pub async fn apply_file(config: &Config, ledger: &Ledger) -> anyhow::Result<Applied> {
    Ok(apply(ledger, &file_policy(config, ledger)?, true).await?)
}

/// An old replica in a rollout must not bring its own file back.
pub async fn apply_if_new(ledger: &Ledger, file: &Policy) -> Result<Applied, Error> {
    apply(ledger, file, false).await
}

async fn apply(ledger: &Ledger, file: &Policy, reinstate: bool) -> Result<Applied, Error> {
    let hash = fingerprint(ledger, file);
    loop {
        let state = &ledger.sync().await?.state;
        if state.control.file == Some(hash) {
            return Ok(Applied::Already);
        }
        if state.control.files.contains(&hash) && !reinstate {
            return Ok(Applied::Superseded);
        }
        let policy = file.with_page_of(ledger.active_policy(state).await?.as_ref().unwrap_or(file));
        match ledger
            .record(next(ledger, state, &policy, Actor::Operator, Source::File(hash))?)
            .await
        {
            Err(Error::Refused(Refusal::GenerationMoved)) => {}
            done => return done.map(|_| Applied::Now),
        }
    }
}
