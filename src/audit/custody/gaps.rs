//! What is missing or out of date in the tables that only save work. Someone may have deleted those
//! rows or put old ones back, but a server that is stopped or behind leaves the same gaps.

use countersign_aggregates::{Id, State};

use crate::{
    audit::{feed::cursor, search::outdated_blocks},
    config::Config,
    ledger::{Fault, Ledger, SNAPSHOT_EVERY},
};

pub async fn find(ledger: &Ledger, config: &Config) -> Result<Vec<String>, Fault> {
    let (chain, pool, mut gaps) = (ledger.sync().await?, ledger.pool(), Vec::new());
    let newest = sqlx::query_scalar("SELECT coalesce(max(size), 0) FROM snapshots");
    let newest: i64 = newest.fetch_one(pool).await?;
    let uncovered = chain.size().saturating_sub(newest.max(0).cast_unsigned());
    if uncovered > SNAPSHOT_EVERY {
        gaps.push(format!("no snapshot covers the newest {uncovered} events"));
    }
    let blocks = outdated_blocks(ledger, &chain).await?.len();
    if blocks > 0 {
        gaps.push(format!("search_summaries has no current row for {blocks} of its blocks"));
    }
    let copies = sqlx::query_scalar("SELECT repository FROM docs_copies");
    let copies: Vec<String> = copies.fetch_all(pool).await?;
    let uncopied = config.projects.iter().filter(|it| !copies.contains(&it.repository));
    gaps.extend(uncopied.map(|it| format!("docs_copies has no row for {}", it.repository)));
    let unasked = sqlx::query_scalar(
        "SELECT count(*) FROM unnest($1::uuid[]) AS id
         WHERE NOT EXISTS (SELECT FROM agent_polls WHERE group_id = id)",
    );
    let unasked: i64 = unasked.bind(awaiting_agents(&chain.state)).fetch_one(pool).await?;
    if unasked > 0 {
        gaps.push(format!(
            "agent_polls has no row for {unasked} of the groups that await a resume"
        ));
    }
    for receiver in cursor::enrolled(&chain.state).into_keys() {
        let next = cursor::Cursor::load(ledger, receiver).await?.map(|it| it.next_index);
        let owed = next.filter(|next| *next < chain.size());
        gaps.extend(owed.map(|it| format!("the delivery cursor of {receiver:?} is at event {it}")));
    }
    Ok(gaps)
}

fn awaiting_agents(state: &State) -> Vec<Id> {
    let groups = state.groups.iter();
    groups.filter(|it| it.calls.iter().any(|call| call.awaits_resume())).map(|it| it.id).collect()
}
