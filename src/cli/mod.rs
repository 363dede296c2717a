//! The command line. Results go to standard output, and all else to standard error.

mod accounts;
mod audit;
mod check;
mod custody;
pub mod demo;
mod follow;
mod help;
pub mod home;
mod init;
mod owners;
mod reload;
pub mod serve;
mod stdio;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use home::with_ledger;
use tokio::runtime::{Builder, Runtime};

use crate::{
    config::Config,
    gateway::{self, Applied},
    telemetry::{self, LogFormat, traces},
};

/// An approval gateway between AI agents and production, on a signed ledger.
#[derive(Parser)]
#[command(name = "countersign", version)]
struct Cli {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "countersign.yaml")]
    config: PathBuf,
    /// How log lines are written to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything, with an example service and a group that waits for review
    Demo(demo::Args),
    /// Make the keys and the ledger, and a starter config if there is none
    Init(init::Args),
    /// Serve /mcp, the review pages and the API. SIGHUP reloads the config
    Serve(serve::Args),
    /// Make this file the active generation
    Apply,
    /// Validate the config and the API descriptions, and try each upstream
    Check(check::Args),
    /// Print the config's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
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
// Here, since in `main.rs` every future would be compiled a second time.
pub fn main() -> ExitCode {
    let parsed = Cli::from_arg_matches(&program().get_matches());
    let Cli { config, log_format, command } = parsed.unwrap_or_else(|error| error.exit());
    let (metrics, traces) = match &command {
        Command::Serve(args) => (args.metrics.is_some(), traces::are_configured()),
        _ => (false, false),
    };
    let ran = runtime().and_then(|runtime| {
        runtime.block_on(async {
            telemetry::start(log_format, metrics, traces)?;
            run(&config, command).await
        })
    });
    let Err(error) = ran else { return ExitCode::SUCCESS };
    match log_format {
        LogFormat::Text => eprintln!("error: {}", printable(&format!("{error:#}"))),
        LogFormat::Json => tracing::error!("{error:#}"),
    }
    ExitCode::FAILURE
}

fn runtime() -> anyhow::Result<Runtime> {
    // In an idle process, the allocator gives memory back only when a thread ends. So one must end
    // between two looks at the anchor, or a sign-in's 19 MiB would stay for good.
    let keep_alive = Duration::from_millis(400);
    Ok(Builder::new_multi_thread().enable_all().thread_keep_alive(keep_alive).build()?)
}

/// Every command and option, with its help.
pub fn program() -> clap::Command {
    help::with_examples(Cli::command())
}

async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Follow(args) => follow::run(*args).await,
        Command::Init(args) => init::run(config, args).await,
        Command::Serve(args) => serve::run(config, args).await,
        Command::Check(args) => check::run(config, args).await,
        Command::Schema => say(serde_json::to_string_pretty(&schemars::schema_for!(Config))?),
        Command::Completions { shell } => {
            // The library panics if its writer fails, as a closed pipe would.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program(), "countersign", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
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

/// A file that the user names, less the byte-order mark that some editors put first.
fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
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
