//! The projections, which are written a moment after the log.

use countersign::ledger::store::Lock;
use sqlx::PgConnection;

use crate::support::{
    eventually,
    quota::Quota,
    world::{World, free_address},
};

impl World {
    async fn column(&self, query: &'static str) -> Vec<String> {
        sqlx::query_scalar(query).fetch_all(&self.database.pool).await.unwrap()
    }

    async fn statuses(&self) -> Vec<String> {
        self.column("SELECT status FROM review_queue ORDER BY position").await
    }

    /// No process writes a projection until this is dropped.
    async fn hold_up_projections(&self) -> PgConnection {
        let mut holder = self.database.pool.acquire().await.unwrap().detach();
        let hold = sqlx::query("SELECT pg_advisory_lock($1)").bind(Lock::Projection as i64);
        hold.execute(&mut holder).await.unwrap();
        holder
    }
}

#[tokio::test]
async fn the_three_projections_follow_the_log() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    alice.approve(&agent.set_quota("a", 1).await).await;
    agent.set_quota("b", 1).await;

    eventually("both have rows", async || world.statuses().await == ["succeeded", "pending"]).await;

    assert_eq!(world.column("SELECT outcome FROM execution_state").await, ["succeeded"]);
    let kinds: Vec<_> = world.events().await.iter().map(|event| event.change.name()).collect();
    assert_eq!(world.column("SELECT kind FROM audit_trail ORDER BY index").await, kinds);
}

#[tokio::test]
async fn rows_that_a_crash_left_unwritten_are_written_by_a_survivor_or_the_next_start() {
    for has_survivor in [true, false] {
        let quota = Quota::start().await;
        let mut world = World::new(&quota.config("")).await;
        world.serve_as_process().await;
        let (alice, agent) = world.alice().await;
        let mut survivor = None;
        if has_survivor {
            survivor = Some(world.replica(free_address()).await);
        }
        let holder = world.hold_up_projections().await;
        let (first, second) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);
        assert_eq!(alice.approve(&first).await, "succeeded");
        assert_eq!(alice.approve(&second).await, "succeeded");
        assert_eq!(agent.status(&first).await, "succeeded");

        world.stop().await;
        assert_eq!(world.statuses().await, [""; 0]);
        drop(holder);
        if survivor.is_none() {
            world.serve().await;
        }

        eventually("both have rows", async || world.statuses().await == ["succeeded"; 2]).await;
        world.cli(&["scrub"]).await.ok();
    }
}

#[tokio::test]
async fn a_list_is_refused_and_never_short_while_its_rows_cannot_be_written() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let run = async |sql| sqlx::raw_sql(sql).execute(&world.database.pool).await.unwrap();
    run("ALTER TABLE review_queue ADD CONSTRAINT stuck CHECK (false)").await;

    let proposal = agent.set_quota("a", 1).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");

    assert_eq!(alice.get("/api/v1/approvals").await.refusal(), (503, "ledger_unavailable"));
    run("ALTER TABLE review_queue DROP CONSTRAINT stuck").await;
    let listed = alice.get("/api/v1/approvals").await.ok();
    assert_eq!(listed["items"][0]["approval_id"], proposal["approval_id"]);
}
