//! The loop that serves one receiver: in order, at least once, and more slowly while it fails.

use std::{convert::Infallible, time::Duration};

use countersign_aggregates::{Period, State};

use super::{email::Email, notice::Notice, outbox, slack::Slack, turn::Turn, webhook::Webhook};
use crate::{
    audit::{feed::Archive, witness::Witness},
    gateway::Gateway,
    ledger::Ledger,
    proof::chain::Chain,
};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// An archive that has everything is still asked this often, so that its loss shows.
const ARCHIVE_EVERY: Period = Period::seconds(30);
/// Witnesses serve many logs, and each request costs them a write.
const WITNESS_EVERY: Period = Period::seconds(10);

pub enum Receiver {
    Messages(Channel),
    Archive(Archive),
    Witness(Box<Witness>),
}

pub enum Channel {
    Webhook(Webhook),
    Slack(Slack),
    Email(Box<Email>),
}

impl Channel {
    /// Says whether the notice was one for this channel.
    async fn send(
        &mut self,
        gateway: &Gateway,
        state: &State,
        notice: &Notice,
    ) -> anyhow::Result<bool> {
        let link = match notice.group() {
            Some(group) => gateway.group_url(group),
            None => format!("{}/admin", gateway.origin),
        };
        match self {
            Self::Webhook(webhook) => webhook.send(&gateway.ledger, notice, &link).await?,
            _ if !notice.kind.is_for_people() => return Ok(false),
            Self::Slack(slack) => slack.send(notice, &link).await?,
            Self::Email(it) => return it.send(gateway.ledger.keys(), state, notice, &link).await,
        }
        Ok(true)
    }
}

pub async fn run(gateway: Gateway, name: String, mut receiver: Receiver) {
    loop {
        let Err(error) = serve(&gateway, &name, &mut receiver).await;
        tracing::warn!("deliveries to the {name} are interrupted: {error:#}");
        tokio::time::sleep(LOOK_EVERY * 10).await;
    }
}

async fn serve(
    gateway: &Gateway,
    name: &str,
    receiver: &mut Receiver,
) -> anyhow::Result<Infallible> {
    let ledger = &gateway.ledger;
    let mut turn = Turn::wait_for(ledger, name).await?;
    loop {
        turn.reload().await?;
        let chain = ledger.head()?;
        let delivered = match receiver {
            _ if turn.cursor.retry_at.is_some_and(|time| ledger.now() < time) => Ok(()),
            Receiver::Messages(channel) => send_messages(gateway, &chain, &mut turn, channel).await,
            Receiver::Archive(archive) => ask_archive(ledger, &chain, &mut turn, archive).await,
            Receiver::Witness(witness) => ask_witness(ledger, &chain, &mut turn, witness).await,
        };
        if let Err(error) = delivered {
            tracing::warn!("a delivery to the {name} failed: {error:#}");
            turn.note_failure(&format!("{error:#}"));
            turn.save().await?;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn send_messages(
    gateway: &Gateway,
    chain: &Chain,
    turn: &mut Turn,
    channel: &mut Channel,
) -> anyhow::Result<()> {
    let (ledger, state) = (&gateway.ledger, &chain.state);
    while turn.cursor.next_index < chain.size() {
        let (notices, next) = outbox::read(ledger, chain, turn.cursor.next_index).await?;
        for (index, notice) in notices {
            // One event can call for two notices, so the cursor passes it only with the next.
            turn.cursor.next_index = index;
            if channel.send(gateway, state, &notice).await? {
                turn.note_success();
                turn.save().await?;
            }
        }
        turn.cursor.next_index = next;
        turn.save().await?;
    }
    let due = outbox::reminders(state, turn.cursor.reminded, ledger.now());
    for together in due.chunk_by(|one, other| one.time == other.time) {
        for notice in together {
            if channel.send(gateway, state, notice).await? {
                turn.note_success();
            }
        }
        turn.cursor.reminded = together[0].time;
        turn.save().await?;
    }
    // What failed is no longer owed, as with a reminder whose group has been decided.
    if turn.cursor.attempts > 0 {
        turn.forget_failures();
        turn.save().await?;
    }
    Ok(())
}

async fn ask_archive(
    ledger: &Ledger,
    chain: &Chain,
    turn: &mut Turn,
    archive: &Archive,
) -> anyhow::Result<()> {
    let is_level = turn.cursor.next_index == chain.size() && turn.cursor.attempts == 0;
    if is_level && !turn.is_due(ARCHIVE_EVERY) {
        return Ok(());
    }
    turn.cursor.next_index = archive.acknowledged(ledger).await?;
    turn.note_success();
    Ok(turn.save().await?)
}

async fn ask_witness(
    ledger: &Ledger,
    chain: &Chain,
    turn: &mut Turn,
    witness: &Witness,
) -> anyhow::Result<()> {
    if turn.cursor.next_index == chain.size() || !turn.is_due(WITNESS_EVERY) {
        return Ok(());
    }
    turn.cursor.cosigned = Some(witness.cosign(ledger, chain, turn.cursor.next_index).await?);
    turn.cursor.next_index = chain.size();
    turn.note_success();
    Ok(turn.save().await?)
}
