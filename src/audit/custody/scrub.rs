//! Holds everything that is stored against the signed log. It changes nothing and takes no lock.

use countersign_aggregates::{Id, State};
use indicatif::ProgressBar;
use sqlx::{AssertSqlSafe, Row};
use tokio::time::{Instant, sleep};

use super::{
    contents,
    replay::{BY_INDEX, GROUPS_AT_ONCE, Replay, Stretch},
};
use crate::ledger::{Fault, Ledger};

/// Further findings are only counted, so that a lost table does not flood a log.
const REPORTED_MAX: u64 = 100;
/// A gentle scrub rests for this many times as long as it has worked.
const REST_PER_WORK: u32 = 50;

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
    if let Err(fault) = scrub.everything(progress).await {
        scrub.found([contents::cause(fault)?]);
    }
    if scrub.findings > REPORTED_MAX {
        report(&format!("and so in {} more places", scrub.findings - REPORTED_MAX));
    }
    Ok(Scrubbed { events: scrub.replay.state.size, findings: scrub.findings })
}

impl Scrub<'_> {
    async fn everything(&mut self, progress: &ProgressBar) -> Result<(), Fault> {
        self.outside_the_log().await?;
        self.sealed_copies().await?;
        self.rest().await;
        let chain = self.ledger.sync().await?;
        progress.set_length(chain.size());
        while let Some(stretch) = self.replay.next(self.ledger, &chain).await? {
            let wrong = self.wrong_rows(&stretch).await?;
            self.found(wrong.into_iter().map(describe));
            self.found(contents::damage(self.ledger, &chain, &stretch).await?);
            progress.set_position(self.replay.state.size);
            self.rest().await;
        }
        for groups in self.replay.live_groups().chunks(GROUPS_AT_ONCE) {
            self.live_groups(groups).await?;
            self.rest().await;
        }
        Ok(())
    }

    /// A group that moved on meanwhile is left to the next scrub.
    async fn live_groups(&mut self, groups: &[Id]) -> Result<(), Fault> {
        let before = self.ledger.sync().await?;
        let mut wrong = self.wrong_rows(&Stretch::of_live(&before.state, groups)).await?;
        let after = self.ledger.sync().await?;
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
            let log = 0..self.ledger.sync().await?.size() as i64;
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

    async fn sealed_copies(&mut self) -> Result<(), Fault> {
        let newest = "SELECT wrapped_key, sealed FROM snapshots ORDER BY size DESC LIMIT 1";
        let snapshot: Option<(Vec<u8>, Vec<u8>)> =
            sqlx::query_as(newest).fetch_optional(self.ledger.pool()).await?;
        let ledger = self.ledger.clone();
        let fails =
            move || snapshot.is_some_and(|(key, it)| ledger.keys().open(&key, &it).is_err());
        if tokio::task::spawn_blocking(fails).await.map_err(Fault::unavailable)? {
            self.found(["the snapshot does not decrypt".to_owned()]);
        }
        let changed = contents::changed_docs(self.ledger).await?;
        self.found(changed.iter().map(|it| format!("the stored docs of {it:?} were changed")));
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

    /// On a busy server the work takes longer, and so does the rest.
    async fn rest(&mut self) {
        if self.pace == Pace::Gentle {
            sleep(self.working_since.elapsed() * REST_PER_WORK).await;
            self.working_since = Instant::now();
        }
    }
}

fn describe((table, key): (String, String)) -> String {
    format!("{table} does not say of {key} what the log says")
}
