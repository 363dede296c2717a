//! Pages about what has gone wrong, or has gone.

use countersign::ledger::Entry;
use countersign_aggregates::{Actor, custody::CustodyChange};
use http::StatusCode;

use super::{assert_has, assert_sound, link, open_as, path, tick_box};
use crate::{
    outside::browser::Browser,
    support::{
        agent::id,
        quota::{Quota, Request},
        world::World,
    },
};

#[tokio::test]
async fn unknown_outcomes_are_investigated_together_and_never_retried() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config_with_rule("approval: {status_tool: quota.get}")).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, async |_| StatusCode::BAD_GATEWAY);
    let lost = [agent.set_quota("a", 20).await, agent.set_quota("b", 20).await];
    for proposal in &lost {
        assert_eq!(alice.approve(proposal).await, "unknown");
    }
    let repeat = alice.get(&path(&agent.set_quota("a", 20).await)).await.text;
    assert_has(&repeat, &["repeats a call whose outcome is unknown", &path(&lost[0])]);

    let page = open_as(&browser, "alice", link(&lost[0])).await;
    assert_eq!(page.text("#buttons").await, "Record the finding");
    quota.set("a", 4242);
    page.click("text=Ask the status tool").await;
    assert_has(&page.text("#observation").await, &["4242"]);
    assert_sound(&page, "unknown").await;

    page.goto(&world.url).await;
    page.click("text=To investigate").await;
    for proposal in &lost {
        page.check(&tick_box(proposal), true).await;
    }
    page.click("text=It was not applied").await;
    page.fill("#reason", "The service's log has neither.").await;
    assert_sound(&page, "investigate").await;
    page.click("#investigate").await;
    page.wait_for_text("Nothing to investigate").await;
    for proposal in &lost {
        assert_eq!(alice.detail(proposal).await["finding"], "not_applied");
    }
    assert_eq!(quota.writes().len(), 2);

    assert_eq!(page.goto(&format!("{}/groups/{}", world.url, uuid::Uuid::nil())).await, 404);
    page.console_errors().await;
    assert_sound(&page, "not-found").await;
}

#[tokio::test]
async fn a_suspension_shows_as_a_banner() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let waiting = agent.set_quota("a", 20).await;
    assert!(!alice.get("/").await.text.contains("id=\"stops\""));
    quota.misbehave(Request::is_draft, async |_| "applied, flag or no flag");
    agent.set_quota("b", 20).await;
    assert_has(&alice.get("/").await.text, &["Writes to acme/quota are suspended"]);
    assert_has(&alice.get(&path(&waiting)).await.text, &["A stop switch covers this call"]);
}

#[tokio::test]
async fn erased_contents_name_the_event_that_erased_them() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("secret-project", 20).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    let erase = Entry::new(
        Actor::Operator,
        id(&proposal).parse().unwrap(),
        CustodyChange::Erased { call: None },
    );
    let index = world.gateway().ledger.record(erase).await.unwrap().event.index;

    let shown = alice.get(&path(&proposal)).await.text;
    assert_has(&shown, &[&format!("erased by event {index}"), "The upstream applied it"]);
    assert!(!shown.contains("secret-project"));
    assert_has(&alice.get("/").await.text, &["quota.set"]);
}

#[tokio::test]
async fn a_link_that_was_cut_short_gets_a_page() {
    let world = World::start("").await;
    let root = world.person("root", &["countersign:admin", "countersign:audit"]).await;
    for (link, status) in [
        ("/approvals/0194", 404),
        ("/groups/0194", 404),
        ("/admin/accounts/0194", 404),
        ("/audit/events/x", 404),
        ("/audit?from=2027-", 400),
        ("/oidc/callback?code=1", 400),
    ] {
        let reply = root.get(link).await;
        assert_eq!(reply.status, status, "{link}");
        assert!(reply.text.contains("Back to the queue"), "{link}: {}", reply.text);
    }
}
