//! The queue's lists, and deciding several proposals at once.

use super::{READY_YES, approve, assert_has, assert_sound, choice, open_as, path, tick_box};
use crate::{
    outside::browser::Browser,
    support::{agent::id, eventually, quota::Quota, world::World},
};

fn rows(page: &str) -> usize {
    page.matches("<li id=\"row-").count()
}

#[tokio::test]
async fn the_queue_is_filtered_and_paged() {
    let quota = Quota::start().await;
    let config = quota.config_with_rule("approval: {environment: production}");
    let world = World::start(&(config + "limits: {active_per_requester: 50}")).await;
    let (alice, agent) = world.alice().await;
    let oldest = agent.set_quota("work", 0).await;
    for limit in 1..27 {
        agent.set_quota("work", limit).await;
    }
    alice.decide(&agent.set_quota("home", 1).await, "rejected").await.ok();

    let first = alice.get("/").await.text;
    let (waiting, recent) = first.split_once("id=\"recent\"").unwrap();
    assert_eq!((rows(waiting), rows(recent)), (25, 1));
    assert_has(waiting, &["23 h left", "(27) Queue"]);
    let older = first.split_once("class=\"button\" href=\"").unwrap().1.split('"').next().unwrap();
    let second = alice.get(&older.replace("&#38;", "&")).await.text;
    assert_eq!((rows(&second), second.contains(id(&oldest))), (2, true));
    for (filter, count) in [
        ("status=rejected&tool=quota.set&subject=alice&environment=production", 1),
        ("tool=quota.get", 0),
        ("subject=bob", 0),
        ("environment=staging&status=", 0),
    ] {
        assert_eq!(rows(&alice.get(&format!("/?{filter}")).await.text), count, "{filter}");
    }
    assert_eq!(alice.get("/?status=done").await.status, 400);
}

#[tokio::test]
async fn lists_details_and_counts_keep_to_a_reviewers_resources() {
    let quota = Quota::start().await;
    let rule = "approval: {resource_arguments: [/project], approvers: [{subjects: [alice]},
        {subjects: [bob], resources: [{argument: /project, allowed_values: [work]}]}]}";
    let world = World::start(&quota.config_with_rule(&rule.replace('\n', ""))).await;
    let ((_, agent), bob) = (world.alice().await, world.reviewer("bob").await);
    let calls = agent.set_quotas(&["payroll", "work"], 20).await;
    let lone = agent.set_quota("payroll", 30).await;

    let group = format!("/groups/{}", calls[0]["group_id"].as_str().unwrap());
    for page in ["/", "/?view=all", "/?view=expanded", &group] {
        let shown = bob.get(page).await.text;
        assert_has(&shown, &["project work"]);
        for hidden in ["payroll", "more call", "Raise the quotas"] {
            assert!(!shown.contains(hidden), "{page} shows {hidden}");
        }
    }
    assert_has(&bob.get("/").await.text, &["(1) Queue"]);
    assert_has(&bob.get(&group).await.text, &["make 1 change", "not yours to see"]);
    for hidden in [&calls[0], &lone] {
        assert_eq!(bob.get(&path(hidden)).await.status, 404);
        let vote =
            [("decision", "approved"), ("ready_reason", READY_YES), ("call", &choice(hidden))];
        assert_eq!(bob.submit("/", &vote).await.status, 404);
    }
}

#[tokio::test]
async fn several_are_read_and_decided_together_but_none_that_needs_a_step_up() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let rule = "approval: {action: Set a quota, environment: production, resource_arguments: [/project], \
        risk_rules: [{when: \"args.limit > 100\", require_step_up: true}]}";
    let world = World::start(&quota.config_with_rule(rule)).await;
    let (alice, agent) = world.alice().await;
    let small = [
        agent.set_quota("a", 1).await,
        agent.set_quota("b", 2).await,
        agent.set_quota("c", 3).await,
    ];
    let risky = agent.set_quota("d", 999).await;
    agent.set_quotas(&["e", "f"], 5).await;
    assert_has(&alice.get(&path(&risky)).await.text, &["data-step-up=\"any\""]);

    let page = open_as(&browser, "alice", &format!("{}/", world.url)).await;
    assert_sound(&page, "queue").await;
    page.click("text=Decide several").await;
    assert_eq!((page.count("input[name=call]").await, page.count("#listed li").await), (3, 2));
    for proposal in &small[..2] {
        page.check(&tick_box(proposal), true).await;
    }
    assert_sound(&page, "expanded").await;
    approve(&page).await;
    eventually("two are sent", async || quota.writes().len() == 2).await;
    assert_eq!(["a", "b", "c"].map(|it| quota.limit(it)), [Some(1), Some(2), None]);

    let (last, risky) = (choice(&small[2]), choice(&risky));
    let both = [("decision", "approved"), ("reason", "fine"), ("call", &last), ("call", &risky)];
    let refused = alice.submit("/?view=expanded", &both).await;
    assert_has(&refused.text, &["Only 1 of 2 were decided. Verify your identity"]);
    assert_eq!(quota.limit("d"), None);
}
