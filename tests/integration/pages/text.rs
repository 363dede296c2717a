//! Text that tries to mislead, and pages that have a great deal to show.

use axum::Json;
use serde_json::{Value, json};

use super::{approve, assert_fits, assert_has, assert_sound, link, open_as, path};
use crate::{
    outside::browser::Browser,
    support::{
        agent::id,
        quota::{Quota, Request, set_call},
        world::World,
    },
};

const MARKS: [(&str, &str); 2] = [("x-draft", "1"), ("x-draft-checksum", "c")];

/// Markup, a bidi override, a zero-width space, and a word behind padding.
fn hostile(place: &str, spaces: usize) -> String {
    format!("{place}<img src=x onerror=alert(1)>\u{202E}\u{200B}{}DELETE", " ".repeat(spaces))
}

fn revealed(place: &str, spaces: usize) -> String {
    format!("{place}<img src=x onerror=alert(1)>[U+202E][U+200B][{spaces} spaces]DELETE")
}

#[tokio::test]
async fn misleading_text_is_visible_and_inert_and_is_sent_unchanged() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&quota.config("")).await;
    world.reviewer("alice").await;
    // Names and words have limits of their own, so they get as much padding as fits.
    let agent = world.agent("alice", &hostile("client", 140)).await;
    quota.misbehave(
        |_| true,
        async |request| {
            let answer = Json(json!({"before": "old", "after": hostile("answer", 5000)}));
            (request.is_draft().then_some(MARKS), answer)
        },
    );
    let ordinary = "مرحبا بالعالم こんにちは 👩\u{200D}💻";
    let note = json!({hostile("key", 5000): hostile("value", 5000), "host": "p\u{430}y.example", "prose": ordinary});
    let mut call = set_call(json!({"project": "work", "limit": 20, "note": note}));
    (call["group"], call["why"]) = (hostile("group", 140).into(), hostile("why", 1900).into());
    let proposal = agent.call("prepare_call", &call).await;
    agent
        .call("explain", json!({"approval_id": id(&proposal), "text": hostile("words", 1900)}))
        .await;
    agent
        .call("submit_group", json!({"group": call["group"], "summary": hostile("summary", 1900)}))
        .await;

    let page = open_as(&browser, "alice", &format!("{}/", world.url)).await;
    assert_has(&page.text("main").await, &[&revealed("client", 140), &revealed("group", 140)]);
    assert_sound(&page, "hostile-queue").await;
    page.goto(link(&proposal)).await;
    let shown = page.text("main").await;
    let places =
        [("key", 5000), ("value", 5000), ("answer", 5000), ("client", 140), ("group", 140)];
    for (place, spaces) in
        places.into_iter().chain(["why", "words", "summary"].map(|it| (it, 1900)))
    {
        assert_has(&shown, &[&revealed(place, spaces)]);
    }
    assert_has(&shown, &["has hidden characters", "[U+0430, not a]", ordinary]);
    assert!(!shown.contains(['\u{202E}', '\u{200B}']));
    assert_eq!(page.count("main img").await, 0);
    assert_sound(&page, "hostile").await;

    approve(&page).await;
    page.wait_for_text("The upstream applied it").await;
    assert_has(&page.text(".result").await, &[&revealed("answer", 5000)]);
    assert_eq!(quota.writes()[0].body, json!({"limit": 20, "note": note}).to_string());
}

#[tokio::test]
async fn a_hundred_calls_and_a_large_request_stay_readable() {
    let (quota, browser) = (Quota::start().await, Browser::launch());
    let world = World::start(&(quota.config("") + "limits: {requests_per_second: 1000}")).await;
    let (_, agent) = world.alice().await;
    let projects: Vec<_> = (0..100).map(|number| format!("p{number}")).collect();
    let calls =
        agent.set_quotas(&projects.iter().map(String::as_str).collect::<Vec<_>>(), 20).await;
    let note = format!("{}THE END", "x".repeat(61_000));
    let large = agent
        .call("prepare_call", set_call(json!({"project": "a", "limit": 1, "note": note})))
        .await;

    let page = open_as(&browser, "alice", link(&large)).await;
    assert_sound(&page, "large").await;
    page.click("text=/Show the other 59\\d+ characters/").await;
    assert_has(&page.text(".plan > .fields").await.replace('\n', ""), &["xTHE END"]);
    page.set_viewport(360, 800).await;
    assert_fits(&page).await;

    page.goto(link(&calls[0])).await;
    assert_fits(&page).await;
    page.click("#tick-routine").await;
    assert_eq!(page.text("#approve").await, "Approve and make 100 changes");
    approve(&page).await;
    crate::support::eventually("all are sent", async || quota.writes().len() == 100).await;
    page.wait_for_text("asked to make 100 changes").await;
    assert_eq!(page.console_errors().await, [""; 0]);
}

#[tokio::test]
async fn a_huge_result_is_cut_with_a_link_to_the_whole() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, async |_| "y".repeat(1 << 20) + "THE END");
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");

    let (page, whole) =
        (alice.get(&path(&proposal)).await.text, path(&proposal) + "/download?part=result");
    assert!(page.len() < 200 << 10 && page.contains("Cut short") && page.contains(&whole));
    assert!(alice.get(&whole).await.text.ends_with("yTHE END"));
    assert_eq!(world.person("carol", &[]).await.get(&whole).await.status, 404);
}

#[tokio::test]
async fn text_is_compared_by_line_and_what_is_unchanged_is_folded() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let side =
        |last: &str| -> Value { json!({"id": 7, "size": 1, "text": "same\n".repeat(20) + last}) };
    quota.misbehave(Request::is_draft, move |_| async move {
        (MARKS, Json(json!({"before": side("old line"), "after": side("new line")})))
    });
    let page = alice.get(&path(&agent.set_quota("work", 20).await)).await.text;
    assert_has(&page, &["−</span><div><bdi>old line<", "+</span><div><bdi>new line<"]);
    assert_has(&page, &["Unchanged lines", "1 unchanged field<"]);
    assert_eq!((page.matches("<del>").count(), page.matches("<ins>").count()), (1, 1));
}

#[tokio::test]
async fn a_group_too_large_for_one_page_links_to_the_calls_left_out() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let mut last = Value::Null;
    for limit in 0..20 {
        let mut call =
            set_call(json!({"project": "a", "limit": limit, "note": "x".repeat(60_000)}));
        call["group"] = "large".into();
        last = agent.call("prepare_call", call).await;
    }
    agent.call("submit_group", json!({"group": "large", "summary": "Long notes"})).await;
    let page = alice.get(link(&last).trim_start_matches(&world.url)).await.text;
    assert_has(&page, &["A group of 20 calls", "only the first 18", &path(&last)]);
    assert_eq!(page.matches("name=\"call\"").count(), 18);
}

#[tokio::test]
async fn an_upstreams_diff_folds_away_nothing_but_its_usual_heading() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    for (limit, heading, is_folded) in [(1, "--- a\n+++ b", true), (2, "Drops 9 tables:", false)] {
        quota.misbehave(Request::is_draft, move |_| async move {
            (MARKS, format!("{heading}\n@@ -1 +1 @@\n-old\n+new\u{A0}\n"))
        });
        let page = alice.get(&path(&agent.set_quota("work", limit).await)).await.text;
        assert_eq!(page.contains("s heading</summary>"), is_folded, "{heading}");
        assert_has(&page, &["+</span><div><bdi>new<span"]);
    }
}

#[tokio::test]
async fn deep_nesting_does_not_multiply_the_size_of_a_page() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (auditor, (_, agent)) =
        (world.person("ada", &["countersign:audit"]).await, world.alice().await);
    let deep = (0..40).fold(json!(vec![0; 10_000]), |inner, _| json!([inner]));
    for (note, shown) in [(json!([0]), ": [\n"), (deep, "[0,0,0,")] {
        agent
            .call("prepare_call", set_call(json!({"project": "a", "limit": 1, "note": note})))
            .await;
        let events = world.events().await;
        let proposed = events.iter().rfind(|it| it.change.name() == "proposed").unwrap().index;
        let page = auditor.submit(&format!("/audit/events/{proposed}"), &[]).await.text;
        assert!(page.len() < 100 << 10, "{} bytes", page.len());
        assert_has(&page, &[shown]);
    }
}

#[tokio::test]
async fn a_clients_name_cannot_reorder_the_list_of_stop_switches() {
    let world = World::start("").await;
    let root = world.person("root", &["countersign:admin"]).await;
    world.agent("root", "a\u{202E}b").await;
    assert_has(&root.get("/admin").await.text, &[r"agent a\u{202e}b</option>"]);
}
