//! `countersign backup`, `restore` and `recover`.

use std::path::Path;

use anyhow::Context;
use countersign_aggregates::{Change, custody::CustodyChange};

use super::{erase::held, progress_bar};
use crate::{
    audit::custody::{
        backup::{self, Backup},
        undone,
    },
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
        for event in restored.holds {
            let lifted = event.change == Change::Custody(CustodyChange::HoldLifted);
            let (what, id) =
                (if lifted { "lifting of the hold" } else { "hold" }, held(event.stream));
            say(format_args!("This undid the {what} on {id}, made at {}. Repeat it.", event.time))?;
        }
        for id in restored.erasures.iter().map(|erasure| erasure.subject()) {
            say(format_args!("This undid the erasure of {id}, which will be repeated."))?;
        }
        match Ledger::open(&home.location, Clock::default()).await {
            Ok(ledger) => {
                repeat_erasures(&ledger).await?;
                ledger.tidy_up().await;
                say("The anchor has seen nothing later. Start the servers.")
            }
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
        let ledger = home.open(Clock::default()).await?;
        let key = ledger.verifier_key()?;
        say(format_args!("Opened the epoch {}. {}", recovery.origin, loss(&recovery)))?;
        let ended = if recovery.events_lost { "unknown" } else { "void, or unknown if being sent" };
        say(format_args!(
            "Open groups: {}. Their proposals are now {ended}.",
            recovery.groups_ended
        ))?;
        repeat_erasures(&ledger).await?;
        ledger.tidy_up().await;
        if recovery.events_lost {
            say(
                "Repeat any later hold, change of policy or removal of an account, and any erasure \
                 that is not named above.",
            )?;
        }
        say(format_args!(
            "Every session and token has ended, and writes are stopped until an administrator \
             resumes them. Restart the servers. The verifier key is\n{key}"
        ))
    });
    recovered.await
}

async fn repeat_erasures(ledger: &Ledger) -> anyhow::Result<()> {
    undone::repeat_all(ledger).await?.into_iter().try_for_each(|(id, repeated)| match repeated {
        Ok(index) => say(format_args!("Erased {id} again, by event {index}.")),
        Err(why) => say(format_args!("A server will erase {id} again as soon as it can. {why}")),
    })
}

fn loss(&Recovery { found, anchored, events_lost, .. }: &Recovery) -> String {
    match anchored {
        _ if !events_lost => "The database holds all that the anchor had seen.".into(),
        Some(size) if size > found => format!("Events {found} to {} are lost.", size - 1),
        Some(size) => format!("The database had forked from the anchor's {size} events."),
        None => format!("There was no anchor, so any events from {found} on are lost."),
    }
}
