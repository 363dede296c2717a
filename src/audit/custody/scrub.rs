//! Holds everything that is stored against the signed log. It changes nothing and takes no lock.

use countersign_aggregates::{Id, State};
use indicatif::ProgressBar;
use sqlx::{AssertSqlSafe, Row};
use tokio::time::{Instant, sleep};

use super::{
    contents,
    replay::{BY_INDEX, GROUPS_AT_ONCE, Replay, Stretch},
    side_tables,
};
use crate::ledger::{Fault, Ledger};

/// Further findings are only counted, so that a lost table does not flood a log.
const REPORTED_MAX: u64 = 100;
/// A gentle scrub rests for this many times as long as it has worked.
const REST_PER_WORK: u32 = 50;
/// It rests again while the ledger grows faster than this, but not for ever.
const BUSY_EVENTS_PER_SECOND: u128 = 100;
const RESTS_WHEN_BUSY_MAX: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Full,
    Gentle,
}

pub struct Scrubbed {
    pub events: u64,
    pub findings: u64,
}

type Report<'a> = &'a (dyn Fn(&str) + Sync);

struct Scrub<'a> {
    ledger: &'a Ledger,
    pace: Pace,
    report: Report<'a>,
    replay: Replay,
    findings: u64,
    working_since: Instant,
}

/// Damage goes to `report`. A fault means that the scrub could not finish.
pub async fn run(
    ledger: &Ledger,
    pace: Pace,
    progress: &ProgressBar,
    report: Report<'_>,
) -> Result<Scrubbed, Fault> {
    let (replay, working_since) = (Replay::default(), Instant::now());
    let mut scrub = Scrub { ledger, pace, report, replay, findings: 0, working_since };
    // Nothing after a changed event can be replayed.
    let replayed = scrub.the_log(progress).await;
    scrub.found(replayed.err().map(contents::cause).transpose()?);
    scrub.outside_the_log().await?;
    let checked = scrub.side_tables().await;
    scrub.found(checked.err().map(contents::cause).transpose()?);
    if scrub.findings > REPORTED_MAX {
        report(&format!("and so in {} more places", scrub.findings - REPORTED_MAX));
    }
    Ok(Scrubbed { events: scrub.replay.state.size, findings: scrub.findings })
}

impl Scrub<'_> {
    async fn the_log(&mut self, progress: &ProgressBar) -> Result<(), Fault> {
        let chain = self.ledger.projected().await?;
        progress.set_length(chain.size());
        while let Some(stretch) = self.replay.next(self.ledger, &chain).await? {
            let wrong = self.wrong_rows(&stretch).await?;
            self.found(wrong.into_iter().map(describe));
            self.found(contents::damage(self.ledger, &chain, &stretch).await?);
            progress.set_position(self.replay.state.size);
            self.rest().await?;
        }
        for groups in self.replay.live_groups().chunks(GROUPS_AT_ONCE) {
            self.live_groups(groups).await?;
            self.rest().await?;
        }
        Ok(())
    }

    /// A group that moved on meanwhile is left to the next scrub.
    async fn live_groups(&mut self, groups: &[Id]) -> Result<(), Fault> {
        let before = self.ledger.projected().await?;
        let mut wrong = self.wrong_rows(&Stretch::of_live(&before.state, groups)).await?;
        let after = self.ledger.projected().await?;
        wrong.retain(|(_, key)| {
            let version = |state: &State| Some(state.groups.of_call(key.parse().ok()?)?.version);
            version(&before.state) == version(&after.state)
        });
        self.found(wrong.into_iter().map(describe));
        Ok(())
    }

    async fn wrong_rows(&self, stretch: &Stretch) -> Result<Vec<(String, String)>, Fault> {
        let rows = stretch.bind(include_str!("compare.sql")).fetch_all(self.ledger.pool()).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    async fn outside_the_log(&mut self) -> Result<(), Fault> {
        for (table, column) in BY_INDEX.into_iter().chain([("events", "index")]) {
            let ends = AssertSqlSafe(format!("SELECT min({column}), max({column}) FROM {table}"));
            let (first, last): (Option<i64>, Option<i64>) =
                sqlx::query_as(ends).fetch_one(self.ledger.pool()).await?;
            let log = 0..self.ledger.projected().await?.size() as i64;
            let stray = first.into_iter().chain(last).find(|index| !log.contains(index));
            self.found(
                stray
                    .map(|it| format!("{table} has a row for event {it}, which is not in the log")),
            );
        }
        let orphans = sqlx::query_scalar(
            "SELECT proposal::text FROM execution_state AS execution
             WHERE NOT EXISTS (SELECT FROM review_queue WHERE proposal = execution.proposal) LIMIT 1000",
        );
        let orphans: Vec<String> = orphans.fetch_all(self.ledger.pool()).await?;
        self.found(
            orphans.iter().map(|it| format!("execution_state has {it}, and review_queue has not")),
        );
        Ok(())
    }

    async fn side_tables(&mut self) -> Result<(), Fault> {
        self.found(side_tables::damage(self.ledger).await?);
        let mut next = Some(i64::MIN);
        while let Some(first) = next {
            self.rest().await?;
            let damage;
            (damage, next) = side_tables::summaries(self.ledger, first).await?;
            self.found(damage);
        }
        Ok(())
    }

    fn found(&mut self, damage: impl IntoIterator<Item = String>) {
        for damage in damage {
            self.findings += 1;
            if self.findings <= REPORTED_MAX {
                (self.report)(&damage);
            }
        }
    }

    async fn rest(&mut self) -> Result<(), Fault> {
        if self.pace == Pace::Full {
            return Ok(());
        }
        let rest = self.working_since.elapsed() * REST_PER_WORK;
        for _ in 0..RESTS_WHEN_BUSY_MAX {
            let before = self.ledger.head()?.size();
            sleep(rest).await;
            let recorded = self.ledger.head()?.size() - before;
            if u128::from(recorded) * 1000 <= BUSY_EVENTS_PER_SECOND * rest.as_millis() {
                break;
            }
        }
        self.working_since = Instant::now();
        Ok(())
    }
}

fn describe((table, key): (String, String)) -> String {
    format!("{table} does not say of {key} what the log says")
}
