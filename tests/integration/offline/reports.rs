//! The evidence report, as a table and in a browser.

use std::{collections::HashMap, fs};

use axum::http::StatusCode;
use countersign::audit::{
    Log,
    report::{Report, Scope},
    text,
};
use countersign_aggregates::Period;
use serde_json::Value;

use super::{Export, scene::Scene};
use crate::{
    outside::browser::Browser,
    support::{agent::id, quota::Quota, world::World},
};

const ALWAYS: [&str; 4] = ["--from", "2000-01-01", "--to", "2999-01-01"];
const BY_SIZE: &str = r#"mode: open, approval: {risk_rules: [{when: "args.limit > 10", mode: confirm}, {when: "args.limit > 100"}]}"#;
const MARKUP: &str = "<img src=x onerror=alert(1)>\u{202e}";

type Rows = HashMap<String, HashMap<String, String>>;

async fn table(export: &Export, flags: &[&str]) -> Rows {
    let csv = export.run("report", &[flags, &["--format", "csv"]].concat()).await.ok();
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize::<HashMap<_, String>>();
    rows.map(|row| row.unwrap()).map(|row| (row["proposal"].clone(), row)).collect()
}

/// One proposal before the period, five in it, and one after. Returns the five and the period.
async fn busy_day(world: &World, quota: &Quota) -> ([Value; 5], [String; 2]) {
    quota.misbehave(
        |it| it.is_write() && it.project() == "broken",
        |_| async { StatusCode::BAD_GATEWAY },
    );
    let ((alice, agent), bob) = (world.alice().await, world.reviewer("=bob()").await);
    let mark = || {
        world.advance(Period::seconds(1));
        world.clock.now().to_string()
    };
    agent.set_quota("before", 1).await;
    let from = mark();
    let (open, confirmed) = (agent.set_quota(MARKUP, 1).await, agent.set_quota("b", 50).await);
    agent.about("confirm_action", &confirmed).await;
    let (own, unknown) = (agent.set_quota("c", 500).await, agent.set_quota("broken", 500).await);
    let waiting = agent.set_quota("e", 500).await;
    world.advance(Period::minutes(1));
    alice.approve(&own).await;
    bob.approve(&unknown).await;
    world.add_account("carol", &[]).await;
    let to = mark();
    bob.approve(&waiting).await;
    agent.set_quota("after", 1).await;
    ([open, confirmed, own, unknown, waiting], [from, to])
}

#[tokio::test]
async fn the_report_lists_the_period_calls_things_out_and_draws_a_repeatable_sample() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(BY_SIZE)).await;
    let (proposals, [from, to]) = busy_day(&world, &quota).await;
    let export = world.export("export", &["--with-contents"]).await;
    let flags = ["--from", &from, "--to", &to, "--sample", "2", "--seed", "first quarter"];

    let rows = table(&export, &flags).await;
    let found = proposals.each_ref().map(|it| {
        ["status", "approvers", "called_out"].map(|column| rows[id(it)][column].as_str())
    });
    let expected = [
        ["succeeded", "", "sent with no review (open)"],
        ["succeeded", "", "sent on the requester's word (confirm)"],
        ["succeeded", "alice", "self-approved"],
        ["unknown", "'=bob()", "unknown and not investigated"],
        ["pending", "", ""],
    ];
    assert_eq!((rows.len(), found), (5, expected));
    assert_eq!(text::cell("a;=b(); \"@c"), "a;'=b();' \"@c");

    let folder = world.dir.path().join("receipts");
    let more = [&flags[..], &["--receipts", folder.to_str().unwrap()]].concat();
    assert_eq!(table(&world.export("later", &["--with-contents"]).await, &more).await, rows);
    let sampled: Vec<_> = rows.values().filter(|row| row["sampled"] == "true").collect();
    assert_eq!((sampled.len(), fs::read_dir(&folder).unwrap().count()), (2, 2));
    for row in sampled {
        let dir = folder.join(format!("{}.receipt.json", row["proposal"]));
        assert_eq!(
            Export { dir, ..export.clone() }.json("verify", &[]).await["status"],
            row["status"]
        );
    }

    let scope = Scope {
        from: from.parse().unwrap(),
        to: to.parse().unwrap(),
        sample: 2,
        seed: flags[7].into(),
    };
    let log = Log::live_with_contents(&world.gateway().ledger).await.unwrap();
    let (mut report, mut live) =
        (log.run(|log| Report::build(log, scope)).await.unwrap(), Vec::new());
    report.write_csv(&mut live).unwrap();
    let offline = export.run("report", &[&flags[..], &["--format", "csv"]].concat()).await.stdout;
    assert_eq!(String::from_utf8(live).unwrap(), offline);
    let backwards = export.run("report", &["--from", &to, "--to", &from]).await;
    assert!(backwards.refused().contains("must end after it begins"));
}

#[tokio::test]
async fn the_report_says_how_each_approver_proved_it_and_how_fast() {
    let Scene { world, proposal, .. } = Scene::play().await;
    let mut forger = world.forger().await;
    // However slow this machine was, the votes now come with the draft.
    let first = forger.events[forger.all("stepped_up")[0]].time;
    let proposed = forger.last("proposed");
    forger.events[proposed].time = first;
    let at = forger.all("voted")[0];
    forger.events[at].time = first;
    forger.with_contents = true;
    let rows = table(&forger.export(), &ALWAYS).await;
    let found = ["approvers", "proofs", "called_out"].map(|column| &rows[id(&proposal)][column]);
    assert_eq!(found, ["bob | carol", "passkey | passkey", "approved in under 5 seconds"]);

    forger.events.remove(at);
    let forged = forger.export().run("report", &ALWAYS).await;
    assert_eq!((forged.code, forged.stdout.as_str()), (1, ""));
}

#[tokio::test]
async fn the_page_stands_alone_and_keeps_others_text_as_text() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(BY_SIZE)).await;
    let (_, [from, to]) = busy_day(&world, &quota).await;
    let export = world.export("export", &["--with-contents"]).await;
    let html = export.run("report", &["--from", &from, "--to", &to, "--sample", "2"]).await.ok();
    let file = world.dir.path().join("report.html");
    fs::write(&file, html).unwrap();

    let page = Browser::launch().page().await;
    page.goto(&format!("file://{}", file.display())).await;
    let text = page.text("main").await;
    for phrase in [
        "Of 5 proposals, 4 went to execution",
        "with no gap",
        "no later event belongs to it",
        r"<img src=x onerror=alert(1)>\u{202e}",
        "By the operator: account added (carol",
    ] {
        assert!(text.contains(phrase), "{phrase} is not in:\n{text}");
    }
    assert_eq!((page.count("[src], link, script").await, page.count("a[download]").await), (0, 2));
    assert_eq!(page.console_errors().await, [""; 0]);
    assert_eq!(page.accessibility_violations().await, [""; 0]);
    page.set_viewport(360, 800).await;
    assert_eq!(page.evaluate("document.documentElement.scrollWidth").await, 360);
}
