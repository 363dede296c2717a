//! SIGHUP.

use std::fs;

use tokio_util::sync::CancellationToken;

use super::Running;
use crate::support::{
    eventually,
    quota::{Quota, Request},
    world::World,
};

#[tokio::test]
async fn a_reload_applies_the_file_while_a_send_finishes() {
    let quota = Quota::start().await;
    let world = World::new(&quota.config("")).await;
    let mut server = Running::start(&mut world.command(&["serve"])).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    let release = CancellationToken::new();
    let held = release.clone();
    quota.misbehave(Request::is_write, move |_| held.clone().cancelled_owned());
    let approving = tokio::spawn(async move { alice.approve(&proposal).await });
    eventually("the write arrives", async || quota.writes().len() == 1).await;

    world.write_config(&quota.config_with_rule("mode: off"));
    server.reload("reloaded").await;

    assert_eq!(agent.set_quota("home", 30).await["code"], "action_off");
    release.cancel();
    assert_eq!(approving.await.unwrap(), "succeeded");
    assert_eq!((quota.writes().len(), world.count("generation_started").await), (1, 2));
    server.stop().await;
}

#[tokio::test]
async fn a_bad_file_keeps_the_old_generation() {
    let quota = Quota::start().await;
    let world = World::new(&quota.config("")).await;
    let mut server = Running::start(&mut world.command(&["serve"])).await;
    let (alice, agent) = world.alice().await;
    let (proposal, good) = (agent.set_quota("work", 20).await, fs::read(&world.config).unwrap());

    for (yaml, cause) in [
        ("bakends: []", "countersign.yaml:4: "),
        (
            "backends: [{id: a, command: [cat], env: {A: '${NO_SUCH_VARIABLE}'}}]",
            "NO_SUCH_VARIABLE",
        ),
        ("backends: [{id: a, command: [cat, data]}]", "holds Countersign's keys"),
        ("public_url: http://approve.example.com", "plain HTTP"),
        ("keys_dir: elsewhere", "needs a restart"),
    ] {
        world.write_config(yaml);
        let said = server.reload("the reload failed").await;
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(agent.status(&proposal).await, "pending");
    fs::write(&world.config, good).unwrap();
    server.reload("reloaded").await;

    assert_eq!(alice.approve(&proposal).await, "succeeded");
    assert_eq!(world.count("generation_started").await, 1);
    server.stop().await;
}
