//! The commands for people, their agents' tokens, and stepping in as the operator.

mod investigate;
mod stop;
mod token;
mod user;

use std::path::Path;

use countersign_aggregates::scopes::Scopes;

use super::{home::with_ledger, say};
use crate::{gateway::governance::stop::Position, identity::Identity};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Manage accounts
    #[command(subcommand)]
    User(user::Command),
    /// Manage agents' tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Stop all writes, one upstream's or one agent's, on every replica
    Stop(stop::Args),
    /// Let stopped writes through again
    Resume(stop::Args),
    /// Record what came of an unknown outcome, where no reviewer is left to
    Investigate(investigate::Args),
}

pub async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    with_ledger(config, async |config, ledger| {
        let identity = &Identity::new(ledger.clone());
        match command {
            Command::User(command) => user::run(identity, command).await,
            Command::Token(command) => token::run(identity, config, command).await,
            Command::Investigate(args) => investigate::run(ledger, args).await,
            Command::Stop(args) => stop::run(identity, config, args, Position::Stop).await,
            Command::Resume(args) => stop::run(identity, config, args, Position::Resume).await,
        }
    })
    .await
}

fn scopes_of(given: Vec<String>) -> Scopes {
    given.iter().map(|scope| scope.trim()).filter(|scope| !scope.is_empty()).collect()
}

/// Prints the items as JSON, or as columns under a heading.
fn list<T: serde::Serialize, const N: usize>(
    items: &[T],
    json: bool,
    heading: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> anyhow::Result<()> {
    if json {
        return say(serde_json::to_string_pretty(items)?);
    }
    let rows: Vec<_> =
        [heading.map(String::from)].into_iter().chain(items.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let padded = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        say(padded.collect::<Vec<_>>().join("  ").trim_end())
    })
}
