//! Webhooks and Slack: what is sent, in what order, and what happens while nobody listens.

use aws_lc_rs::hmac;
use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_STANDARD};
use countersign::{config::Config, ledger::Entry, notify::Receivers};
use countersign_aggregates::{
    Actor, Hash, Period, Time,
    control::{self, ControlChange},
};
use serde_json::{Value, json};

use super::{
    ADMIN, AUDITOR, assert_usable_at_every_width,
    inbox::{Inbox, kinds},
};
use crate::{
    outside::browser::Browser,
    support::{
        agent::id,
        eventually,
        quota::{Quota, Request},
        world::{World, free_address},
    },
};

const KEY: &[u8] = b"thirty-two bytes to sign hooks..";

fn notifications(settings: &str) -> String {
    format!("admin: {{approvals: {{notifications: {{{settings}}}}}}}\n")
}

pub fn webhook(url: &str) -> String {
    notifications(&format!("url: \"{url}\", secret: \"whsec_{}\"", BASE64_STANDARD.encode(KEY)))
}

#[tokio::test]
async fn a_webhook_gets_each_step_signed_and_without_arguments() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let rule = quota.config_with_rule("approval: {required_approvals: 2}");
    let world = World::start(&(webhook(&inbox.url) + &rule)).await;
    let (_, agent) = world.alice().await;
    let (bob, carol) = (world.reviewer("bob").await, world.reviewer("carol").await);
    // A second replica must not double anything.
    let replica = world.replica(free_address()).await;

    let proposal = agent.set_quota("moonshot", 20).await;
    assert_eq!(bob.approve(&proposal).await, "pending");
    assert_eq!(carol.approve(&proposal).await, "succeeded");
    let group = agent.set_quotas(&["moonshot-a", "moonshot-b"], 5).await;
    bob.decide_group(&group, "rejected").await.ok();
    agent.about("cancel_approval", &agent.set_quota("moonshot-c", 1).await).await;

    let messages = inbox.at_least(8).await;
    assert_eq!(
        kinds(&messages).join(" "),
        "requested voted approved executed requested rejected requested cancelled"
    );
    for message in &messages {
        let header = |name| message.headers[name].to_str().unwrap();
        let signed =
            format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), message.body);
        let tag = BASE64_STANDARD.decode(&header("webhook-signature")["v1,".len()..]).unwrap();
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes(), &tag).unwrap();
        for private in ["moonshot", "asked for", "Raise the quotas", "checked", "alice"] {
            assert!(!message.body.contains(private), "{}", message.body);
        }
    }
    let (first, call) = (&messages[0].json["data"], id(&proposal));
    assert_eq!(first["url"], format!("{}/groups/{call}", world.url));
    assert_eq!(first["expires_at"], proposal["expires_at"]);
    assert_eq!(
        messages[3].json["data"]["approvals"],
        json!([{"id": call, "upstream": "acme/quota", "action": "quota.set", "status": "succeeded"}])
    );
    assert_eq!(messages[4].json["data"]["approvals"].as_array().unwrap().len(), 2);
    replica.stop().await;
}

#[tokio::test]
async fn a_receiver_that_was_down_gets_everything_in_order_after_a_restart_of_both() {
    let (quota, address) = (Quota::start().await, free_address());
    let config = webhook(&format!("http://{address}/hook")) + &quota.config("");
    let mut world = World::new(&config).await;
    world.serve_as_process().await;
    let ((alice, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);

    let (sent, rejected) = (agent.set_quota("a", 1).await, agent.set_quota("b", 1).await);
    assert_eq!(alice.approve(&sent).await, "succeeded");
    alice.decide(&rejected, "rejected").await.ok();
    let failing = async || admin.get("/api/v1/approvals/delivery").await.ok()["failed"] == 1;
    eventually("a delivery fails", failing).await;
    let standing = admin.standing().await;
    assert_eq!(standing["pending"], 5);
    assert!(!standing.to_string().contains("/hook"), "{standing}");

    world.stop().await;
    let inbox = Inbox::at(address);
    world.serve_as_process().await;
    let messages = inbox.at_least(5).await;
    assert_eq!(kinds(&messages).join(" "), "requested requested approved executed rejected");
    let groups = messages.iter().map(|it| it.json["data"]["group_id"].as_str().unwrap());
    assert!(groups.eq([&sent, &rejected, &sent, &sent, &rejected].map(id)));
    assert_eq!(admin.await_standing("pending", 0).await["failed_attempts"], 0);
}

#[tokio::test]
async fn failures_back_off_up_to_an_hour_and_show_on_the_page() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    *inbox.status.lock() = StatusCode::TEMPORARY_REDIRECT;
    let world = World::start(&(webhook(&inbox.url) + &quota.config(""))).await;
    let ((alice, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    agent.set_quota("work", 20).await;

    let wait_left = |standing: &Value| {
        let next: Time = standing["next_attempt_at"].as_str().unwrap().parse().unwrap();
        next.since(world.clock.now())
    };
    eventually("it has failed nine times", async || {
        let standing = admin.standing().await;
        let failures = standing["failed_attempts"].as_u64().unwrap();
        if (1..9).contains(&failures) {
            world.advance(wait_left(&standing));
        }
        failures == 9
    })
    .await;
    for (attempts, seconds) in [(9, 1280), (10, 2560), (11, 3600)] {
        let wait = wait_left(&admin.await_standing("failed_attempts", attempts).await);
        assert!((Period::seconds(seconds - 100)..=Period::seconds(seconds)).contains(&wait));
        if attempts < 11 {
            world.advance(wait);
        }
    }

    let auditor = world.person("olga", AUDITOR).await;
    assert_eq!(auditor.standing().await["last_error"], "it answered 307 Temporary Redirect");
    assert_eq!(auditor.submit("/admin/delivery/retry", &[]).await.status, 403);
    let refused = alice.get("/api/v1/approvals/delivery").await;
    assert_eq!(refused.refusal(), (403, "insufficient_scope"));
    assert_eq!(alice.get("/admin/delivery").await.status, 403);

    let browser = Browser::launch();
    let page = world.open_as(&browser, "root", "/admin/delivery").await;
    page.wait_for_text("307 Temporary Redirect").await;
    assert_usable_at_every_width(&page, "delivery").await;
    *inbox.status.lock() = StatusCode::NO_CONTENT;
    page.click("text=Try again now").await;
    admin.await_standing("pending", 0).await;
    let attempts = inbox.at_least(12).await;
    assert!(
        attempts.iter().all(|it| it.headers["webhook-id"] == attempts[0].headers["webhook-id"])
    );
}

#[tokio::test]
async fn slack_hears_once_of_a_group_once_more_as_a_reminder_and_of_alerts() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let slack = notifications(&format!("slack: {{url: \"{}\"}}", inbox.url));
    let config = slack + &quota.config_with_rule("approval: {pending_ttl: 30m}");
    let mut world = World::start(&config).await;
    let (alice, agent) = world.alice().await;

    let group = agent.set_quotas(&["a", "b", "c"], 5).await;
    inbox.at_least(1).await;
    world.advance(Period::minutes(16));
    inbox.at_least(2).await;
    let admin = world.person("root", ADMIN).await;
    admin.await_standing("pending", 0).await;
    world.restart_with(&config).await;
    world.advance(Period::minutes(10));

    quota.misbehave(Request::is_write, async |_| StatusCode::BAD_GATEWAY);
    alice.decide_group(&group[..1], "approved").await.ok();
    inbox.at_least(3).await;
    quota.misbehave(Request::is_draft, async |_| "done, for real");
    agent.set_quota("d", 1).await;

    let messages = inbox.at_least(5).await;
    let texts: Vec<_> = messages.iter().map(|it| it.json["text"].as_str().unwrap()).collect();
    assert_eq!(
        texts.iter().map(|text| text.lines().next().unwrap()).collect::<Vec<_>>(),
        [
            "Review needed: 3 calls of quota.set on acme/quota",
            "Still waiting for review: 3 calls of quota.set on acme/quota",
            "Outcome unknown: quota.set on acme/quota",
            "Suspended: writes to acme/quota",
            "Outcome unknown: quota.set on acme/quota",
        ]
    );
    assert!(texts[0].contains(&format!("<{}/groups/{}|", world.url, id(&group[0]))));
}

#[tokio::test]
async fn a_failure_is_forgotten_once_its_message_is_no_longer_owed() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let slack = notifications(&format!("slack: {{url: \"{}\"}}", inbox.url));
    let world =
        World::start(&(slack + &quota.config_with_rule("approval: {pending_ttl: 30m}"))).await;
    let ((alice, agent), admin) = (world.alice().await, world.person("root", ADMIN).await);
    let proposal = agent.set_quota("work", 1).await;
    admin.await_standing("pending", 0).await;
    *inbox.status.lock() = StatusCode::BAD_GATEWAY;
    world.advance(Period::minutes(16));
    admin.await_standing("last_error", "it answered 502 Bad Gateway").await;

    alice.decide(&proposal, "rejected").await.ok();
    world.advance(Period::minutes(5));
    assert_eq!(admin.await_standing("failed_attempts", 0).await["last_error"], Value::Null);
}

#[tokio::test]
async fn a_tools_name_puts_no_markup_path_or_sentence_in_a_message() {
    let inbox = Inbox::at(free_address());
    let world = World::start(&notifications(&format!("slack: {{url: \"{}\"}}", inbox.url))).await;
    let names = ["<!channel>", "sign in at a.example/login"];
    let actions = names.map(|name| (name.to_owned(), Hash::default())).into();
    let drifted = ControlChange::ActionsDrifted { upstream: "files".into(), actions };
    let entry = Entry::new(Actor::System, control::STREAM, drifted);
    world.gateway().ledger.record(entry).await.unwrap();
    assert_eq!(
        inbox.at_least(1).await[0].json["text"].as_str().unwrap().lines().next(),
        Some("Suspended: ??channel?, sign?in?at?a.example?login on files")
    );
}

#[tokio::test]
async fn a_new_receiver_hears_only_of_what_follows_and_no_receiver_leaves_no_trace() {
    let (quota, inbox) = (Quota::start().await, Inbox::at(free_address()));
    let rule = quota.config_with_rule("approval: {pending_ttl: 30m}");
    let mut world = World::start(&rule).await;
    let (_, agent) = world.alice().await;
    agent.set_quota("work", 20).await;
    let rows = sqlx::query("SELECT FROM deliveries").fetch_all(&world.database.pool).await;
    assert_eq!(rows.unwrap().len(), 0);

    world.restart_with(&(webhook(&inbox.url) + &rule)).await;
    world.advance(Period::minutes(31));
    assert_eq!(kinds(&inbox.at_least(1).await), ["expired"]);
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let mail =
        |url, to| format!("email: {{smtp_url: '{url}', from: a@b.test, addresses: {{x: {to}}}}}");
    for (settings, cause) in [
        ("url: 'http://localhost/'".to_owned(), "needs both url and secret"),
        ("url: 'http://localhost/', secret: short".into(), "at least 24 bytes"),
        ("slack: {url: 'ftp://localhost/'}".into(), "slack settings: the URL is not http"),
        (mail("smtp://localhost", "nobody"), "countersign.yaml:1"),
        (mail("smtp://me:pw@localhost", "x@b.test"), "needs smtps://"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("countersign.yaml");
        std::fs::write(&path, notifications(&settings)).unwrap();
        let error = Config::load(&path).and_then(|config| Receivers::of(&config)).err().unwrap();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
