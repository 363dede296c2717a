//! `countersign stop` and `countersign resume`.

use countersign_aggregates::Actor;

use super::say;
use crate::{
    config::Config,
    gateway::governance::stop::{Position, Switch, stopped},
    identity::Identity,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("switch").required(true))]
pub struct Args {
    /// Every write to every upstream
    #[arg(long, group = "switch")]
    all: bool,
    /// A backend's id, or a project's repository
    #[arg(long, group = "switch", value_name = "NAME")]
    upstream: Option<String>,
    /// The person for whom the agent acts
    #[arg(long, group = "switch", requires = "client", value_name = "NAME")]
    user: Option<String>,
    /// The agent's client, as `token list` shows it
    #[arg(long, conflicts_with_all = ["all", "upstream"], value_name = "NAME")]
    client: Option<String>,
    /// Kept in the log, and shown to administrators
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Ends by saying all that is stopped, since resuming one switch may leave another on.
pub async fn run(
    identity: &Identity,
    config: &Config,
    Args { all, upstream, user, client, reason }: Args,
    to: Position,
) -> anyhow::Result<()> {
    let switch = Switch { all, upstream, user, client };
    switch.set(identity, config, Actor::Operator, to, reason.as_deref()).await?;
    let stops = stopped(identity, &identity.ledger.head()?.state).await?;
    if stops.is_empty() {
        return say("No writes are stopped.");
    }
    stops.iter().try_for_each(|it| say(format_args!("Stopped: {}, since {}.", it.what, it.since)))
}
