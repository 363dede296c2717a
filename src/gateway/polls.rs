//! When an agent last asked about a group that waits for it. A hint for reviewers, and no evidence.

use countersign_aggregates::{Actor, Id, Period, Time};

use super::Gateway;
use crate::ledger::{Error, Ledger};

/// Each server remembers this many of the polls that it has stored.
pub const REMEMBERED_MAX: usize = 4096;
const KEPT_FOR: Period = Period::hours(24);
/// A replica whose clock is behind may store an earlier time over ours.
const SKEW_MAX: Period = Period::minutes(1);

impl Gateway {
    /// The latest time that is known. The agent may have asked since.
    pub async fn last_asked(&self, group: Id) -> Result<Option<Time>, Error> {
        let ours = self.polls.get(&group).filter(|time| self.ledger.now() < *time + KEPT_FOR);
        let poll = sqlx::query_as("SELECT * FROM agent_polls WHERE group_id = $1");
        let poll: Option<Poll> = poll.bind(group).fetch_optional(self.ledger.pool()).await?;
        let lost = ours
            .filter(|ours| poll.as_ref().is_none_or(|it| it.time_ms < ours.0 - SKEW_MAX.0 as i64));
        if let Some(time) = lost {
            tracing::warn!(
                "agent_polls has lost a poll of {group}: it was changed, or Postgres crashed"
            );
            self.store_poll(group, time).await;
        }
        Ok(poll.filter(|it| it.is_genuine(&self.ledger)).map(|it| Time(it.time_ms)).max(ours))
    }

    pub(super) async fn note_asking(&self, actor: Actor, id: Id) -> Result<(), Error> {
        let chain = self.ledger.sync().await?;
        if let Some(group) = chain.state.groups.of_call(id)
            && group.calls.iter().any(|call| call.awaits_resume() && call.belongs_to(actor))
        {
            self.store_poll(group.id, self.ledger.now()).await;
        }
        Ok(())
    }

    async fn store_poll(&self, group: Id, time: Time) {
        let store = sqlx::query(
            "WITH old AS (DELETE FROM agent_polls WHERE time_ms < $2 - $4 AND group_id <> $1)
             INSERT INTO agent_polls VALUES ($1, $2, $3)
             ON CONFLICT (group_id) DO UPDATE SET time_ms = $2, mac = $3",
        );
        let store = store.bind(group).bind(time.0).bind(Poll::mac(&self.ledger, group, time.0));
        match store.bind(KEPT_FOR.0 as i64).execute(self.ledger.pool()).await {
            Ok(_) => self.polls.insert(group, time),
            Err(error) => tracing::debug!("a poll of group {group} was not noted: {error}"),
        }
    }
}

#[derive(sqlx::FromRow)]
struct Poll {
    group_id: Id,
    time_ms: i64,
    mac: Option<Vec<u8>>,
}

impl Poll {
    fn mac(ledger: &Ledger, group: Id, time_ms: i64) -> Vec<u8> {
        ledger.keys().keyed_hash("agent poll", &(group, time_ms)).0.into()
    }

    fn is_genuine(&self, ledger: &Ledger) -> bool {
        self.mac == Some(Self::mac(ledger, self.group_id, self.time_ms))
    }
}

/// The groups whose rows in `agent_polls` no server wrote.
pub async fn forged(ledger: &Ledger) -> sqlx::Result<Vec<Id>> {
    let polls = sqlx::query_as::<_, Poll>("SELECT * FROM agent_polls").fetch_all(ledger.pool());
    Ok(polls.await?.iter().filter(|it| !it.is_genuine(ledger)).map(|it| it.group_id).collect())
}
