//! Stopping writes, and resuming them.

use serde_json::json;

use crate::support::{
    quota::{Quota, Request},
    world::{World, free_address},
};

#[tokio::test]
async fn each_switch_holds_back_an_approved_write_on_every_replica() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("approval: {run: on_resume}")).await;
    let ((alice, agent), address) = (world.alice().await, free_address());
    let replica = world.replica(address).await;
    let switches: [&[&str]; 3] =
        [&["--all"], &["--upstream", "acme/quota"], &["--user", "alice", "--client", "assistant"]];

    for (sent, switch) in switches.into_iter().enumerate() {
        let proposal = agent.set_quota("work", 20 + sent as i64).await;
        assert_eq!(alice.approve(&proposal).await, "approved");
        let said = world.cli(&[&["stop", "--reason", "incident"], switch].concat()).await.ok();
        assert!(said.starts_with("Stopped: "), "{said}");
        for agent in [agent.at(address), agent.clone()] {
            assert_eq!(agent.about("resume_approval", &proposal).await["code"], "writes_stopped");
            assert_eq!(agent.set_quota("home", 1).await["code"], "writes_stopped");
        }
        assert_eq!(quota.writes().len(), sent);

        assert_eq!(world.cli(&[&["resume"], switch].concat()).await.ok(), "No writes are stopped.");
        agent.at(address).about("resume_approval", &proposal).await;
        assert_eq!(quota.writes().len(), sent + 1);
    }
    replica.stop().await;
}

#[tokio::test]
async fn stopping_one_agent_spares_the_others_and_outlasts_its_token() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (root, _) = (world.root().await, world.alice().await);
    let switch = json!({"user": "alice", "client": "assistant"});
    root.post("/api/v1/admin/stop", json!({"switch": switch, "reason": "looping"})).await.ok();

    let (other, renewed) =
        (world.agent("alice", "other").await, world.agent("alice", "assistant").await);
    assert_eq!(other.set_quota("work", 20).await["code"], "approval_pending");
    assert_eq!(renewed.set_quota("work", 20).await["code"], "writes_stopped");
    let stop = root.get("/api/v1/admin").await.ok()["stopped"][0].take();
    assert_eq!(
        (&stop["what"], &stop["reason"]),
        (&json!("alice's agent assistant"), &json!("looping"))
    );

    root.edit_account("alice", json!({"change": "disable"})).await.ok();
    root.post("/api/v1/admin/resume", json!({"switch": switch})).await.ok();
    assert_eq!(root.get("/api/v1/admin").await.ok()["stopped"], json!([]));
}

#[tokio::test]
async fn the_switch_works_with_no_server_and_refuses_what_would_stop_nothing() {
    let quota = Quota::start().await;
    let mut world = World::new(&quota.config("")).await;
    world.add_account("alice", &[]).await;
    let refused = async |arguments| world.cli(arguments).await.refused();
    assert!(refused(&["stop", "--upstream", "acme/typo"]).await.contains("no such upstream"));
    assert!(refused(&["stop", "--user", "alice", "--client", "x"]).await.contains("no such agent"));
    assert!(refused(&["resume", "--all"]).await.contains("no such stop switch"));
    for wrong in [&["stop"][..], &["stop", "--user", "alice"], &["stop", "--all", "--client", "x"]]
    {
        assert_eq!(world.cli(wrong).await.code, 2, "{wrong:?}");
    }

    world.cli(&["stop", "--upstream", "acme/quota"]).await.ok();
    world.serve().await;
    let agent = world.agent("alice", "assistant").await;
    assert_eq!(agent.set_quota("work", 20).await["code"], "writes_stopped");
}

#[tokio::test]
async fn an_upstream_that_ignored_a_draft_shows_as_suspended_until_resumed() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (root, (_, agent)) = (world.root().await, world.alice().await);
    quota.misbehave(Request::is_draft, async |_| "{}");
    agent.set_quota("work", 20).await;
    assert!(root.get("/admin").await.text.contains("Suspended: <bdi>acme/quota"));

    quota.behave();
    root.submit("/admin/resume", &[("switch", r#"{"upstream":"acme/quota"}"#)]).await;
    assert_eq!(agent.set_quota("work", 21).await["code"], "approval_pending");
}
