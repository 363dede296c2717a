//! Pages that follow the ledger.

use super::{assert_has, assert_sound, card, link, open_as, path, tick_box};
use crate::{
    outside::browser::Browser,
    support::{
        eventually, http,
        quota::Quota,
        world::{World, free_address},
    },
};

const TYPED: &str = "document.getElementById('reason').value";

#[tokio::test]
async fn a_vote_on_another_replica_appears_and_disturbs_nothing() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config_with_rule("approval: {required_approvals: 2}")).await;
    let ((_, agent), bob) = (world.alice().await, world.reviewer("bob").await);
    world.reviewer("carol").await;
    let (calls, address) = (agent.set_quotas(&["a", "b"], 20).await, free_address());
    let replica = world.replica(address).await;

    let page = open_as(&browser, "carol", link(&calls[0])).await;
    page.check(&tick_box(&calls[0]), true).await;
    assert_eq!(page.text("#approve").await, "Vote to make 1 change");
    page.fill("#reason", "half a thou").await;
    bob.at(address).decide_group(&calls, "approved").await.ok();

    page.wait_for_text("1 of 2 votes: bob. Can still vote: carol").await;
    assert_eq!(page.text("#approve").await, "Approve and make 1 change");
    assert_eq!(page.evaluate(TYPED).await, "half a thou");
    assert_eq!(page.evaluate("document.activeElement.id").await, "reason");
    page.click("#approve").await;
    page.wait_for_text("Applied: 1").await;
    assert_eq!((quota.limit("a"), quota.limit("b")), (Some(20), None));
    replica.stop().await;
}

#[tokio::test]
async fn a_new_draft_never_slips_under_a_tick() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let (calls, lone) = (agent.set_quotas(&["a", "b"], 20).await, agent.set_quota("c", 20).await);
    let draft_again = async |call| {
        assert_eq!(alice.submit(&(path(call) + "/draft"), &[("back", "/")]).await.status, 303);
    };

    let page = open_as(&browser, "alice", link(&calls[0])).await;
    page.click("#tick-routine").await;
    page.fill("#reason", "both fine").await;
    quota.set("a", 777);
    draft_again(&calls[0]).await;
    page.wait_for_text("This has changed since you began").await;
    assert!(!page.text(&card(&calls[0])).await.contains("777"));

    page.click("text=Show the changes").await;
    assert_has(&page.text(&card(&calls[0])).await, &["How the data moved", "777"]);
    assert_eq!(
        page.attribute("input[name=call]:checked", "value").await,
        Some(super::choice(&calls[1]))
    );
    assert_eq!(page.evaluate(TYPED).await, "both fine");
    assert_sound(&page, "changed").await;

    page.goto(link(&lone)).await;
    quota.set("c", 888);
    draft_again(&lone).await;
    page.wait_for_text("This has changed since you began").await;
    super::approve(&page).await;
    page.wait_for_text("is not the one that was shown").await;
    assert!(quota.writes().is_empty());
}

#[tokio::test]
async fn the_queue_fills_by_itself_and_notifies() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let page = open_as(&browser, "alice", &format!("{}/", world.url)).await;
    assert_has(&page.text("#empty").await, &["Nothing waits for you", "/mcp"]);
    assert_sound(&page, "empty-queue").await;
    // Headless Chromium shows no notifications, so this records them.
    let record = "void (window.tags = [], window.Notification = class extends EventTarget {
        static permission = 'granted'; constructor(_, {tag}) { super(); tags.push(tag); } })";
    page.evaluate(record).await;

    let proposal = agent.set_quota("work", 20).await;
    page.wait_for_text("quota.set").await;
    eventually("it notifies", async || page.evaluate("tags[0]").await == proposal["group_id"])
        .await;
    assert_eq!(page.evaluate("document.title").await, "(1) Queue · Countersign");
}

#[tokio::test]
async fn a_stream_is_only_for_those_who_may_see_and_ends_with_the_session() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let stream = path(&agent.set_quota("work", 20).await) + "/live";
    assert_eq!(world.person("carol", &[]).await.get(&stream).await.status, 404);

    let open = http().get(format!("{}{stream}", world.url)).header("cookie", &alice.cookie);
    let mut open = open.send().await.unwrap();
    assert!(open.chunk().await.unwrap().unwrap().starts_with(b"data:"));
    alice.submit("/sign-out", &[]).await;
    open.bytes().await.unwrap();
    assert_eq!(alice.get(&stream).await.status, 401);
}

#[tokio::test]
async fn one_person_holds_only_so_many_streams() {
    let world = World::start("limits: {requests_per_second: 1000}").await;
    let (alice, bob) = (world.reviewer("alice").await, world.reviewer("bob").await);
    let open = async |cookie: &str| {
        http().get(format!("{}/live", world.url)).header("cookie", cookie).send().await.unwrap()
    };
    let mut held = futures::future::join_all((0..32).map(|_| open(&alice.cookie))).await;
    assert!(held.iter().all(|stream| stream.status() == 200));
    assert_eq!(open(&alice.cookie).await.status(), 429);
    assert_eq!(open(&bob.cookie).await.status(), 200);
    held.pop();
    eventually("its place is free", async || open(&alice.cookie).await.status() == 200).await;
}
