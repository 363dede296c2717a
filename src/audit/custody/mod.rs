//! The care of stored data: erasure, keys, backups, and holding the database against the log.

pub mod backup;
mod backup_file;
pub(super) mod contents;
pub mod erasure;
pub mod gaps;
pub mod rebuild;
mod replay;
pub mod retention;
pub mod rotation;
pub mod scrub;
mod side_tables;
pub mod subject;
pub mod undone;

use std::{sync::Arc, time::Duration};

use countersign_aggregates::{Period, Time};
use futures::TryFutureExt;
use indicatif::ProgressBar;
use tokio::time::sleep;

use crate::{config::Config, ledger::Ledger};

const TICK: Duration = Duration::from_secs(1);
const FIRST_SCRUB_AFTER: Duration = Duration::from_secs(5);
const BETWEEN_SCRUBS: Duration = Duration::from_secs(6 * 60 * 60);
const AFTER_A_FAILED_SCRUB: Duration = Duration::from_secs(5 * 60);
const BETWEEN_RETENTION_PASSES: Period = Period::minutes(1);
const BETWEEN_UNDONE_ERASURES: Period = Period::minutes(1);

/// The work that a running server does in the background.
pub async fn keep_forever(config: Arc<Config>, ledger: Ledger) {
    let retain = async {
        if let Some(retention) = config.admin.approvals.retention {
            retain_forever(&ledger, retention).await;
        }
    };
    tokio::join!(
        scrub_forever(&ledger, &config),
        forget_erased_forever(&ledger),
        repeat_erasures_forever(&ledger),
        retain
    );
}

async fn scrub_forever(ledger: &Ledger, config: &Config) {
    let (mut pause, unseen) = (FIRST_SCRUB_AFTER, ProgressBar::hidden());
    loop {
        sleep(pause).await;
        let report = |damage: &str| tracing::error!("the database is damaged: {damage}");
        let scrubbed = scrub::run(ledger, scrub::Pace::Gentle, &unseen, &report);
        pause = match scrubbed.and_then(|_| gaps::find(ledger, config)).await {
            Ok(gaps) => {
                gaps.iter().for_each(|gap| tracing::info!("{gap}"));
                BETWEEN_SCRUBS
            }
            Err(fault) => {
                tracing::warn!("the scrub did not finish: {fault}");
                AFTER_A_FAILED_SCRUB
            }
        };
    }
}

/// Any process may erase, and each keeps some contents in memory.
async fn forget_erased_forever(ledger: &Ledger) {
    let erasures = || ledger.head().ok().map(|chain| chain.state.custody.erasures);
    let mut seen = erasures();
    loop {
        sleep(TICK).await;
        let now = erasures();
        if std::mem::replace(&mut seen, now) != now {
            ledger.forget_all();
        }
    }
}

async fn repeat_erasures_forever(ledger: &Ledger) {
    let mut due = ledger.now();
    loop {
        wait_until(ledger, due).await;
        due = ledger.now() + BETWEEN_UNDONE_ERASURES;
        match undone::repeat_all(ledger).await {
            Ok(tried) => {
                for (id, _) in tried.iter().filter(|(_, repeated)| repeated.is_ok()) {
                    tracing::info!("repeated the erasure of {id}, which a restore had undone");
                }
            }
            Err(fault) => tracing::warn!("undone erasures were not looked for: {fault}"),
        }
    }
}

async fn retain_forever(ledger: &Ledger, retention: Period) {
    let mut due = ledger.now();
    loop {
        wait_until(ledger, due).await;
        due = ledger.now() + BETWEEN_RETENTION_PASSES;
        if let Err(fault) = retention::enforce(ledger, retention).await {
            tracing::warn!("retention was not enforced: {fault}");
        }
    }
}

/// By the ledger's clock, and for at least one tick.
async fn wait_until(ledger: &Ledger, due: Time) {
    sleep(TICK).await;
    while ledger.now() < due {
        sleep(TICK).await;
    }
}
