//! The command line. Results go to standard output, and all else to standard error.

mod accounts;
mod audit;
mod check;
mod custody;
pub mod demo;
mod follow;
pub mod home;
mod init;
mod owners;
pub mod serve;
mod stdio;

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use home::with_ledger;
use tracing_subscriber::EnvFilter;

use crate::gateway::{self, Applied};

/// An approval gateway between AI agents and production, on a signed ledger.
#[derive(Parser)]
#[command(name = "countersign", version)]
struct Cli {
    #[arg(long, global = true, value_name = "FILE", default_value = "countersign.yaml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything, with an example service and a group that waits for review
    Demo(demo::Args),
    /// Make the keys and the ledger, and a starter config if there is none
    Init,
    /// Serve /mcp, the review pages and the API
    Serve(serve::Args),
    /// Make this file the active generation
    Apply,
    /// Validate the config and the API descriptions, and try each upstream
    Check,
    /// Keep an independent, verified mirror of a server's log
    Follow(Box<follow::Args>),
    /// Print the ledger's verifier key
    Key,
    #[command(flatten)]
    Accounts(accounts::Command),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Custody(custody::Command),
    #[command(flatten)]
    Owners(owners::Command),
    #[command(flatten)]
    Stdio(stdio::Command),
}

/// Exits with 0 when all is well, 1 for a finding or a refusal, and 2 for wrong use.
pub async fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let level = std::env::var("COUNTERSIGN_LOG").unwrap_or_else(|_| "warn,countersign=info".into());
    // rmcp's own lines can quote what an upstream sent, credentials and all.
    let filter = EnvFilter::new(format!("{level},rmcp=off"));
    let stderr = std::io::stderr;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(stderr().is_terminal())
        .with_writer(stderr)
        .init();
    match run(&config, command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Follow(args) => follow::run(*args).await,
        Command::Init => init::run(config).await,
        Command::Serve(args) => serve::run(config, args).await,
        Command::Check => check::run(config).await,
        Command::Key => with_ledger(config, async |_, ledger| say(ledger.verifier_key()?)).await,
        Command::Apply => {
            with_ledger(config, async |config, ledger| {
                let applied = gateway::apply_file(config, ledger).await?;
                let number = ledger.head()?.state.control.generation;
                let already = if applied == Applied::Now { "now" } else { "already" };
                say(format_args!("This file is {already} active, as generation {number}."))
            })
            .await
        }
        Command::Accounts(command) => accounts::run(config, command).await,
        Command::Audit(command) => audit::run(config, command).await,
        Command::Custody(command) => custody::run(config, command).await,
        Command::Owners(command) => owners::run(config, command).await,
        Command::Stdio(command) => stdio::run(command).await,
    }
}

/// Writes a line of results. Whatever it quotes stays text, and cannot steer a terminal.
fn say(line: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", printable(&line.to_string()))?)
}

fn printable(text: &str) -> String {
    let is_bidi = |it| matches!(it, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match (character.is_control() && character != '\n') || is_bidi(character) {
            // As JSON writes it, so that JSON output still means the same.
            true => shown += &format!("\\u{:04x}", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown
}
