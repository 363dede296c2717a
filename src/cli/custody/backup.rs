//! `countersign backup`, `restore` and `recover`.

use std::path::Path;

use anyhow::Context;
use countersign_aggregates::{Change, custody::CustodyChange};

use super::{erase::held, progress_bar};
use crate::{
    audit::custody::backup::{self, Backup},
    cli::{
        home::{Home, with_ledger},
        say,
    },
    config::Config,
    gateway::records::Words,
    ledger::{Clock, Ledger, Recovery},
};

pub async fn write(config: &Path, file: &Path, with_keys: bool) -> anyhow::Result<()> {
    with_ledger(config, async |_, ledger| {
        let written = backup::write(ledger, file, with_keys, &progress_bar()).await;
        let events = written.with_context(|| format!("cannot write {}", file.display()))?;
        let keys =
            if with_keys { "and the keys, so guard it as you do them" } else { "and no keys" };
        say(format_args!("{} holds {events} events {keys}.", file.display()))
    })
    .await
}

pub async fn restore(config: &Path, file: &Path) -> anyhow::Result<()> {
    let config = Config::load(config)?;
    let failed = || format!("cannot restore {}", file.display());
    let backup = Backup::open(file).with_context(failed)?;
    let restored = Home::find_or_make(&config).await?.visit(async |home| {
        let restored =
            backup.restore(&home.location, &progress_bar()).await.with_context(failed)?;
        say(format_args!("Restored {} events.", restored.events))?;
        for event in restored.undone {
            let (what, id) = match event.change {
                Change::Custody(CustodyChange::Erased { call }) => ("erasure of", call),
                Change::Custody(CustodyChange::HoldPlaced) => ("hold on", None),
                Change::Custody(CustodyChange::HoldLifted) => ("lifting of the hold on", None),
                _ => continue,
            };
            let id = held(id.unwrap_or(event.stream));
            say(format_args!("This undid the {what} {id}, made at {}. Repeat it.", event.time))?;
        }
        match Ledger::open(&home.location, Clock::default()).await {
            Ok(_) => say("The anchor has seen nothing later. Start the servers."),
            Err(error) => say(format_args!("No server will run yet, because {error:#}")),
        }
    });
    restored.await
}

pub async fn recover(config: &Path, reason: &str) -> anyhow::Result<()> {
    let (config, reason) = (Config::load(config)?, Words::new("The reason", reason)?);
    let projects: Vec<_> = config.projects.iter().map(|it| it.repository.as_str()).collect();
    let recovered = Home::find(&config).await?.visit(async |home| {
        let recovery =
            Ledger::recover(&home.location, &Clock::default(), &reason, &projects).await?;
        let key = home.open(Clock::default()).await?.verifier_key()?;
        say(format_args!("Opened the epoch {}. {}", recovery.origin, loss(&recovery)))?;
        let ended = if recovery.events_lost { "unknown" } else { "void, or unknown if being sent" };
        say(format_args!(
            "Open groups: {}. Their proposals are now {ended}.",
            recovery.groups_ended
        ))?;
        if recovery.events_lost {
            say("Repeat any later erasure, hold, change of policy or removal of an account.")?;
        }
        say(format_args!(
            "Every session and token has ended, and writes are stopped until an administrator \
             resumes them. Restart the servers. The verifier key is\n{key}"
        ))
    });
    recovered.await
}

fn loss(&Recovery { found, anchored, events_lost, .. }: &Recovery) -> String {
    match anchored {
        _ if !events_lost => "The database holds all that the anchor had seen.".into(),
        Some(size) if size > found => format!("Events {found} to {} are lost.", size - 1),
        Some(size) => format!("The database had forked from the anchor's {size} events."),
        None => format!("There was no anchor, so any events from {found} on are lost."),
    }
}
