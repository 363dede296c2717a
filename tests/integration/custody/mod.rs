//! The care of stored data: erasure, keys, backups, and a database that lies.

mod erasure;
mod format;
mod keys;
mod lies;
mod rebuild;
mod restore;

use std::{collections::BTreeSet, path::PathBuf};

use countersign::ledger::{Entry, Recorded};
use countersign_aggregates::{
    Actor, Change, Id, Intent,
    control::{self, ControlChange, Target},
    group::GroupChange,
};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use crate::support::{
    agent::{Agent, id},
    quota::Quota,
    world::World,
};

const ON_RESUME: &str = "approval: {run: on_resume}";

fn uuid(proposal: &Value) -> Id {
    id(proposal).parse().unwrap()
}

async fn read_quota(agent: &Agent, project: &str) {
    let call = json!({"repository": "acme/quota", "api": "quota", "action": "get",
        "params": {"project": project}, "why": "to look"});
    let result = agent.result("prepare_call", call).await;
    assert_ne!(result["isError"], true, "{result}");
}

/// As the database's owner, whom no trigger stops.
pub async fn tamper(world: &World, sql: &str) {
    world.project().await;
    let sql = format!("SET LOCAL session_replication_role = replica; {sql}");
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.database.pool).await.unwrap();
}

async fn number(world: &World, sql: &str) -> i64 {
    world.project().await;
    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&world.database.pool).await.unwrap()
}

/// Every row of the three projections.
async fn projections(world: &World) -> Vec<String> {
    world.project().await;
    let all = "SELECT it::text FROM audit_trail it UNION ALL SELECT it::text FROM review_queue it
        UNION ALL SELECT it::text FROM execution_state it ORDER BY 1";
    sqlx::query_scalar(all).fetch_all(&world.database.pool).await.unwrap()
}

/// The types of this stream's events whose contents are stored.
async fn stored(world: &World, stream: Id) -> Vec<String> {
    world.project().await;
    let kinds =
        "SELECT kind FROM contents JOIN audit_trail USING (index) WHERE stream = $1 ORDER BY index";
    sqlx::query_scalar(kinds).bind(stream).fetch_all(&world.database.pool).await.unwrap()
}

fn key_file(world: &World, name: &str) -> PathBuf {
    world.dir.path().join("data/keys").join(name)
}

async fn as_operator(world: &World, stream: Id, intent: impl Into<Intent>) -> Recorded {
    world.gateway().ledger.record(Entry::new(Actor::Operator, stream, intent)).await.unwrap()
}

async fn resume_writes(world: &World) {
    as_operator(world, control::STREAM, ControlChange::WritesResumed { target: Target::All }).await;
}

/// The upstream got each write once, and only those that the log started or calls unknown. The
/// database agrees with the log, and an auditor accepts it.
pub async fn audit(world: &World, quota: &Quota) {
    let mut accounted = BTreeSet::new();
    for event in world.events().await {
        match event.change {
            Change::Group(GroupChange::ExecutionStarted(start)) => accounted.insert(start.call.id),
            Change::Group(GroupChange::Abandoned { events_lost: true }) => {
                accounted.insert(event.stream)
            }
            _ => false,
        };
    }
    for write in quota.writes() {
        let proposal = write.headers["x-countersign-proposal"].to_str().unwrap();
        assert!(accounted.remove(&proposal.parse().unwrap()), "{proposal} was sent unrecorded");
    }
    world.cli(&["scrub"]).await.ok();
    world.verify().await;
}
