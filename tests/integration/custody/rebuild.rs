//! The projections follow from the log alone.

use std::cell::Cell;

use axum::http::StatusCode;
use countersign_aggregates::{Actor, Period, Read};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use super::{ON_RESUME, audit, number, projections, read_quota, tamper};
use crate::support::{
    agent::Agent,
    person::Person,
    quota::{Quota, Request},
    world::World,
};

const EMPTY: &str = "TRUNCATE audit_trail, review_queue, execution_state";

/// Any of these may be refused, which is part of a history too.
async fn wander(world: &World, (alice, agent): &(Person, Agent), seed: u64, steps: i64) {
    let (mut random, mut proposals) = (StdRng::seed_from_u64(seed), Vec::<Value>::new());
    for step in 0..steps {
        let recent = proposals.len().saturating_sub(random.random_range(1..5));
        match (random.random_range(0..20), proposals.get(recent)) {
            (_, None) | (0..3, _) => {
                let project = ["good", "good", "lost", "refused"][random.random_range(0..4)];
                proposals.push(agent.set_quota(project, step).await);
            }
            (3, _) => proposals.extend(agent.set_quotas(&["a", "lost", "b"], step).await),
            (4, _) => drop(agent.set_quota("draft fails", -1).await),
            (5, _) => read_quota(agent, "good").await,
            (6, _) => world.advance(Period::minutes(random.random_range(1..9))),
            (7, Some(it)) => drop(alice.decide(it, "rejected").await),
            (8, Some(it)) => drop(alice.decide(it, "revoked").await),
            (9, Some(it)) => drop(agent.about("cancel_approval", it).await),
            (10..12, Some(it)) => drop(alice.investigate(it, "applied").await),
            (12..14, Some(it)) => drop(alice.decide(it, "approved").await),
            (_, Some(it)) => {
                alice.decide(it, "approved").await;
                agent.about("resume_approval", it).await;
            }
        }
    }
}

async fn unreliable() -> (Quota, World) {
    let quota = Quota::start().await;
    quota.misbehave(
        |request: &Request| request.is_write() && ["lost", "refused"].contains(&request.project()),
        |request| async move {
            if request.project() == "lost" {
                StatusCode::BAD_GATEWAY
            } else {
                StatusCode::FORBIDDEN
            }
        },
    );
    let limits = "limits: {active_per_requester: 1000, requests_per_second: 10000}";
    let world = World::start(&(quota.config_with_rule(ON_RESUME) + limits)).await;
    (quota, world)
}

/// Enough events that a history spans more than one stretch of a replay.
async fn pad(world: &World, agent: &Agent) {
    let gateway = world.gateway();
    let by: Actor = gateway.identity.caller(&agent.token).await.unwrap().actor();
    let read =
        Read { upstream: "acme/quota".into(), action: "pad".into(), scopes: Default::default() };
    let entry =
        |_| countersign::ledger::Entry::new(by, countersign::ledger::new_id(), read.clone());
    let decisions = gateway.ledger.record_all((0..1000).map(entry).collect()).await.unwrap();
    assert!(decisions.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_rebuild_gives_identical_projections_after_a_random_history() {
    let (quota, mut world) = unreliable().await;
    let users = world.alice().await;
    wander(&world, &users, 7, 70).await;
    pad(&world, &users.1).await;
    wander(&world, &users, 8, 40).await;
    world.stop().await;
    let written_live = projections(&world).await;
    assert!(number(&world, "SELECT count(DISTINCT status) FROM review_queue").await >= 6);

    for damage in [
        "",
        EMPTY,
        "UPDATE review_queue SET position = position + 1, action = 'x';
         UPDATE execution_state SET attempt = NULL; UPDATE audit_trail SET time_ms = 0",
    ] {
        tamper(&world, damage).await;
        assert_eq!(world.cli(&["scrub"]).await.code, i32::from(!damage.is_empty()));
        world.cli(&["rebuild"]).await.ok();
        assert_eq!(projections(&world).await, written_live, "after {damage:?}");
    }
    audit(&world, &quota).await;
}

#[tokio::test]
async fn rebuilds_and_scrubs_run_beside_a_busy_server() {
    let (quota, world) = unreliable().await;
    let users = world.alice().await;
    wander(&world, &users, 1, 20).await;
    tamper(&world, EMPTY).await;
    world.cli(&["rebuild"]).await.ok();

    let busy = Cell::new(true);
    let work = async {
        wander(&world, &users, 2, 80).await;
        busy.set(false);
    };
    let repeat = async |command| {
        while busy.get() {
            world.cli(&[command]).await.ok();
        }
    };
    tokio::join!(work, repeat("rebuild"), repeat("scrub"));
    audit(&world, &quota).await;
}
