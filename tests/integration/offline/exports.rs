//! `export` and `verify`, on honest histories and on damaged files.

use crate::support::{quota::Quota, world::World};

#[tokio::test]
async fn an_execution_with_no_approval_is_rejected_though_it_is_signed() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    alice.approve(&agent.set_quota("work", 20).await).await;
    assert_eq!(world.verify().await["executions"], 1);

    let mut forger = world.forger().await;
    forger.with_contents = true;
    forger.export().run("verify", &[]).await.ok();
    forger.events.remove(forger.last("voted"));
    let start = forger.last("execution_started") as u64;
    assert_eq!(forger.export().finding(&[]).await, (Some(start), "wrong_status".into()));
}
