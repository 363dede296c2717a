//! What each receiver has yet to get.

use countersign_aggregates::{Actor, Time};
use serde::Serialize;

use super::{Settings, notice::Notice, outbox};
use crate::{
    audit::feed::{
        cursor::{Cursor, describe_damage},
        require_auditor,
    },
    gateway::Gateway,
    ledger::{Error, Fault, Ledger},
    proof::chain::Chain,
};

/// Messages are counted by reading the log, and no further than this.
const EVENTS_COUNTED_MAX: u64 = 10_000;

#[derive(Serialize)]
pub struct Backlog {
    pub pending: u64,
    /// How many receivers' last attempt failed.
    pub failed: usize,
    pub receivers: Vec<Standing>,
}

#[derive(Serialize)]
pub struct Standing {
    pub name: String,
    pub pending: u64,
    /// `messages` or `events`.
    pub unit: &'static str,
    /// More may be pending than were counted.
    pub at_least: bool,
    pub failed_attempts: u32,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<String>,
    pub last_delivered_at: Option<String>,
}

/// For an administrator or an auditor.
pub async fn backlog(gateway: &Gateway, actor: Actor) -> Result<Backlog, Error> {
    let ledger = &gateway.ledger;
    let (chain, now) = (ledger.sync().await?, ledger.now());
    require_auditor(&chain.state, actor).or_else(|_| chain.state.require_admin(actor, now))?;
    let mut receivers = Vec::new();
    for settings in Settings::all(&gateway.config) {
        let name = settings.name();
        let cursor = Cursor::load(ledger, &name).await?.unwrap_or_else(|| Cursor {
            attempts: 1,
            problem: Some(describe_damage(&name)),
            ..Cursor::first(&chain.state, &name)
        });
        let behind = chain.size().saturating_sub(cursor.next_index);
        let (pending, unit) = match settings.takes_messages() {
            true => (count_messages(ledger, &chain, settings, &cursor).await?, "messages"),
            false => (behind, "events"),
        };
        let shown = |time: Option<Time>| time.map(|time| time.to_string());
        receivers.push(Standing {
            name,
            pending,
            unit,
            at_least: settings.takes_messages() && behind > EVENTS_COUNTED_MAX,
            failed_attempts: cursor.attempts,
            last_error: cursor.problem,
            next_attempt_at: shown(cursor.retry_at),
            last_delivered_at: shown(cursor.delivered),
        });
    }
    Ok(Backlog {
        pending: receivers.iter().map(|it| it.pending).sum(),
        failed: receivers.iter().filter(|it| it.failed_attempts > 0).count(),
        receivers,
    })
}

async fn count_messages(
    ledger: &Ledger,
    chain: &Chain,
    settings: Settings<'_>,
    cursor: &Cursor,
) -> Result<u64, Fault> {
    let wanted =
        |notice: &Notice| matches!(settings, Settings::Webhook(_)) || notice.kind.is_for_people();
    let mut count = outbox::reminders(&chain.state, cursor.reminded, ledger.now()).len();
    let mut next = cursor.next_index;
    while next < chain.size().min(cursor.next_index + EVENTS_COUNTED_MAX) {
        let notices;
        (notices, next) = outbox::read(ledger, chain, next).await?;
        count += notices.iter().filter(|(_, notice)| wanted(notice)).count();
    }
    Ok(count as u64)
}
