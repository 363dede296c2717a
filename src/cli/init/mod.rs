//! `countersign init`.

mod adopt;
mod client_file;
mod variables;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use adopt::{Adopted, adopt};
use anyhow::{Context, ensure};
use serde_json::json;

use super::{home::Home, say};
use crate::{
    config::Config,
    ledger::{Clock, Ledger},
};

const STARTER: &str = include_str!("starter.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// Gate the servers under `mcpServers` in this client's file. Each is started once
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub async fn run(path: &Path, Args { from }: Args) -> anyhow::Result<()> {
    let Some(client_file) = from else {
        if !path.exists() {
            write_config(path, STARTER)?;
        }
        return make_ledger(&Config::load(path)?).await;
    };
    ensure!(
        !path.exists(),
        "{} exists and is never overwritten; name a new file with --config",
        path.display()
    );
    let adopted = adopt(&client_file, path).await?;
    let heading = STARTER.split("backends: []").next().unwrap_or_default();
    write_config(path, &format!("{heading}backends:\n{}", adopted.yaml))?;
    let config = Config::load(path)?;
    // First, since this is said only once, and a ledger can be made by running `init` again.
    say_what_to_move(&config, &client_file, &adopted)?;
    make_ledger(&config).await
}

fn write_config(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        std::fs::create_dir_all(std::path::absolute(path)?.parent().unwrap_or(path))?;
        File::create_new(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}.", path.display());
    Ok(())
}

async fn make_ledger(config: &Config) -> anyhow::Result<()> {
    let made = Home::find_or_make(config).await?.visit(async |home| {
        let created = Ledger::create(&home.location, &Clock::default()).await?;
        let key = home.open(Clock::default()).await?.verifier_key()?;
        if !created {
            return say(format_args!(
                "The ledger exists already, and nothing was changed. Its key is\n{key}"
            ));
        }
        say(format_args!(
            "Made a ledger. Back up its keys, which are in {}.\nAuditors verify it with\n{key}\n\n\
             Next:\n  countersign user add NAME --scopes countersign:approve,countersign:admin\n  \
             countersign token create --user NAME --client CLIENT\n  countersign serve",
            home.location.keys_dir.display()
        ))
    });
    made.await
}

fn say_what_to_move(config: &Config, client_file: &Path, adopted: &Adopted) -> anyhow::Result<()> {
    let file = client_file.display();
    if !adopted.variables.0.is_empty() {
        say(format_args!("Give the server these variables. Their values were left in {file}:"))?;
        for (name, source) in &adopted.variables.0 {
            say(format_args!("  {name}  ({source})"))?;
        }
        say("")?;
    }
    let names: Vec<_> = adopted.names.iter().map(|name| json!(name).to_string()).collect();
    let url = format!("{}/mcp", config.origin());
    say(format_args!(
        "Remove these entries from {file}, or the agent can go around the gateway:\n  {}\n\n\
         Add this one in their place:\n  \"countersign\": {}\n\
         or, for a client that only starts programs:\n  \"countersign\": {}\n",
        names.join(", "),
        json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer TOKEN"}}),
        json!({"command": "countersign", "args": ["stdio", url], "env": {"COUNTERSIGN_TOKEN": "TOKEN"}}),
    ))
}
