//! The audit pages.

use countersign::{
    audit::custody::gaps, config::Config, ledger::SNAPSHOT_EVERY, proof::history_tree::HistoryTree,
};
use std::fs;

use countersign::ledger::Entry;
use countersign_aggregates::{Actor, Change, Period, custody::CustodyChange};
use regex::Regex;
use serde_json::json;

use super::{ADMIN, AUDITOR, assert_usable_at_every_width};
use crate::{
    custody::tamper,
    outside::browser::Browser,
    support::{
        agent::id,
        eventually,
        person::Person,
        quota::{Quota, set_call},
        world::{PASSWORD, World},
    },
};

impl Person {
    /// The events of the items that a search lists, and its cursor.
    async fn found(&self, query: &str) -> (Vec<u64>, Option<u64>) {
        let page = self.get(&format!("/audit?{query}")).await;
        assert_eq!(page.status, 200, "{}", page.text);
        let numbers = |pattern| -> Vec<u64> {
            let pattern = Regex::new(pattern).unwrap();
            pattern.captures_iter(&page.text).map(|it| it[1].parse().unwrap()).collect()
        };
        (numbers(r#"href="/audit/events/(\d+)""#), numbers(r#""before" value="(\d+)""#).pop())
    }

    async fn download(&self, path: &str, fields: &[(&str, &str)]) -> Vec<u8> {
        let form = [fields, &[("csrf_token", &self.csrf_token)]].concat();
        let response = self.request(path).form(&form).send().await.unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
        assert!(response.headers()["content-disposition"].as_bytes().starts_with(b"attachment"));
        response.bytes().await.unwrap().into()
    }
}

impl World {
    async fn indexes_of(&self, kind: &str) -> Vec<u64> {
        let events = self.events().await.into_iter();
        events.filter(|event| event.change.name() == kind).map(|event| event.index).collect()
    }

    async fn summaries(&self) -> Vec<(i64, Vec<u8>)> {
        let query = sqlx::query_as("SELECT unsettled, sealed FROM search_summaries");
        query.fetch_all(&self.database.pool).await.unwrap()
    }

    fn today(&self) -> String {
        self.clock.now().to_string()[..10].into()
    }
}

#[tokio::test]
async fn searches_find_the_same_before_and_after_their_block_is_summarised() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule("effect: write")).await;
    let ((_, agent), bob) = (world.alice().await, world.reviewer("bob").await);
    let (other, olga) = (world.agent("bob", "Cron").await, world.person("olga", AUDITOR).await);
    assert_eq!(bob.approve(&agent.set_quota("Moon-Base", 20).await).await, "succeeded");
    let waiting = agent.set_quota("base-moon", 20).await;
    world.log_reads(&other, ["moon-base.md"]).await;
    let [sent, open] = world.indexes_of("proposed").await[..] else { panic!() };
    let read = world.indexes_of("read").await[0];
    let filler = world.agent("olga", "filler").await;

    for summarised in [false, true] {
        if summarised {
            world.log_reads(&filler, 0..1030).await;
            eventually("it is summarised", async || world.summaries().await.len() == 1).await;
        }
        for (query, expected) in [
            ("person=alice", vec![open, sent]),
            ("person=bob", vec![read, sent]),
            ("person=nobody", vec![]),
            ("agent=assistant", vec![open, sent]),
            ("agent=Cron&outcome=read", vec![read]),
            ("action=quota.set&outcome=open", vec![open]),
            ("action=acme/quota&outcome=succeeded", vec![sent]),
            ("resource=moon-base", vec![read, sent]),
            ("resource=/notes/moon&action=files_read_file", vec![read]),
            ("resource=mars", vec![]),
            ("person=alice&to=2001-01-01", vec![]),
        ] {
            assert_eq!(olga.found(query).await, (expected, None), "{query}");
        }
    }

    let (first, cursor) = olga.found("agent=filler").await;
    let (second, _) = olga.found(&format!("agent=filler&before={}", cursor.unwrap())).await;
    let newest = world.indexes_of("read").await.into_iter().rev().take(50);
    assert!(newest.eq([first, second].concat()));

    // What happens to a proposal after its block was summarised is found at once.
    world.reviewer("carol").await.decide(&waiting, "rejected").await.ok();
    assert_eq!(olga.found("outcome=rejected&person=carol").await.0, [open]);
    eventually("it is summarised again", async || world.summaries().await[0].0 == 0).await;
    assert_eq!(olga.found("outcome=rejected&person=carol").await.0, [open]);
    assert!(olga.get("/audit").await.text.contains("Reads: 1031"));

    // A block that cannot match is not opened, and one that can is checked against the log.
    let pool = &world.database.pool;
    let hide = "UPDATE contents SET sealed = substring(sealed FROM 2) || substring(sealed FOR 1) \
                WHERE index = $1";
    sqlx::query(hide).bind(read as i64).execute(pool).await.unwrap();
    assert_eq!(olga.found("resource=mars").await, (vec![], None));
    assert_eq!(olga.get("/audit?resource=moon").await.status, 503);
}

#[tokio::test]
async fn summaries_tell_the_database_nothing_and_go_with_erased_contents() {
    let world = World::start("").await;
    let ((_, agent), olga) = (world.alice().await, world.person("olga", AUDITOR).await);
    world.log_reads(&agent, ["zanzibar"]).await;
    world.log_reads(&agent, 0..1030).await;
    let summarised = async || world.summaries().await.len() == 1;
    eventually("it is summarised", summarised).await;
    let (found, _) = olga.found("resource=zanzibar").await;
    let before = world.summaries().await;
    assert!(!before[0].1.windows(5).any(|bytes| bytes == b"reads" || bytes == b"zanzi"));

    let blank = sqlx::query(r"UPDATE search_summaries SET sealed = '\x00'");
    blank.execute(&world.database.pool).await.unwrap();
    assert_eq!(olga.found("resource=zanzibar").await.0, found);
    eventually("it is summarised again", summarised).await;

    let (before, stream) =
        (world.summaries().await, world.events().await[found[0] as usize].stream);
    let erase = Entry::new(Actor::Operator, stream, CustodyChange::Erased { call: None });
    world.gateway().ledger.record(erase.destroying(found.clone())).await.unwrap();
    assert_ne!(world.summaries().await, before);
    assert_eq!(olga.found("resource=zanzibar").await, (vec![], None));
    let page = olga.submit(&format!("/audit/events/{}", found[0]), &[]).await.text;
    assert!(page.contains("Its contents were erased") && !page.contains("zanzibar"), "{page}");
}

#[tokio::test]
async fn a_forged_summary_hides_no_match_and_is_reported() {
    let mut world = World::start("").await;
    let ((_, agent), olga) = (world.alice().await, world.person("olga", AUDITOR).await);
    world.log_reads(&agent, ["zanzibar"]).await;
    world.log_reads(&agent, 0..2050).await;
    eventually("both are summarised", async || world.summaries().await.len() == 2).await;
    let (found, _) = olga.found("resource=zanzibar").await;
    tamper(&world, "CREATE TABLE genuine AS TABLE search_summaries").await;
    let second = "SELECT wrapped_key, sealed FROM genuine WHERE block = 1";

    for (lie, block, server_down) in [
        (format!("UPDATE search_summaries SET (wrapped_key, sealed) = ({second})"), 0, false),
        (format!("INSERT INTO search_summaries SELECT 7, 0, 0, * FROM ({second}) it"), 7, false),
        (r"UPDATE search_summaries SET sealed = sealed || '\x00'".into(), 0, true),
        ("UPDATE search_summaries SET unsettled = 5".into(), 0, true),
    ] {
        if server_down {
            world.stop().await;
        }
        let undo = "DELETE FROM search_summaries; INSERT INTO search_summaries TABLE genuine";
        tamper(&world, &format!("LOCK search_summaries; {undo}; {lie}")).await;
        let said = world.cli(&["scrub"]).await.refused();
        assert!(said.contains(&format!("summary of block {block} was changed")), "{lie}: {said}");
        if server_down {
            world.serve().await;
        }
        assert_eq!(olga.found("resource=zanzibar").await.0, found, "{lie}");
        assert!(olga.get("/audit").await.text.contains("Reads: 2051"), "{lie}");
    }
    world.cli(&["rebuild"]).await.ok();
    assert_eq!(olga.found("resource=zanzibar").await.0, found);
    eventually("both are summarised again", async || world.summaries().await.len() == 2).await;
    world.cli(&["scrub"]).await.ok();
}

#[tokio::test]
async fn downloads_verify_and_taking_contents_out_is_logged() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let ((alice, agent), olga) = (world.alice().await, world.person("olga", AUDITOR).await);
    let proposal = agent.set_quota("moonshot", 20).await;
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    let item = format!("/audit/events/{}", world.indexes_of("proposed").await[0]);
    let (key, today) = (world.gateway().ledger.verifier_key().unwrap().to_string(), world.today());
    let holds_contents = |bytes: &[u8]| bytes.windows(8).any(|it| it == b"moonshot");

    for page in ["/audit", &item, "/audit/downloads"] {
        assert!(!holds_contents(olga.get(page).await.text.as_bytes()), "{page}");
    }
    for (contents, takings) in [(false, 0), (true, 4)] {
        let choice = ("contents", if contents { "true" } else { "false" });
        let receipt = olga.download(&format!("{item}/receipt"), &[choice]).await;
        fs::write(world.dir.path().join("receipt.json"), &receipt).unwrap();
        world.cli(&["verify", "receipt.json", "--key", &key]).await.ok();
        let export = olga.download("/audit/export", &[choice]).await;
        tar::Archive::new(&export[..]).unpack(world.dir.path().join(choice.1)).unwrap();
        world.cli(&["verify", &format!("{}/export", choice.1), "--key", &key]).await.ok();
        for format in ["html", "csv"] {
            let period = [("from", "2020-01-01"), ("to", &today), ("sample", "1")];
            let fields = [&period[..], &[("format", format), choice]].concat();
            let report = olga.download("/audit/report", &fields).await;
            assert!(String::from_utf8_lossy(&report).contains(id(&proposal)));
            assert_eq!(holds_contents(&report), contents, "{format}");
        }
        assert_eq!([&receipt, &export].map(|it| holds_contents(it)), [contents; 2]);
        assert_eq!(world.count("contents_exported").await, takings);
    }

    assert!(holds_contents(olga.submit(&item, &[]).await.text.as_bytes()));
    let taking = world.events().await.pop().unwrap();
    assert!(matches!(taking.change, Change::Custody(CustodyChange::ContentsExported { .. })));
    assert_eq!(taking.stream.to_string(), id(&proposal));
    let auditor = world.gateway().identity.person_named("olga").await.unwrap();
    assert_eq!(taking.actor.person(), Some(auditor.id));
}

#[tokio::test]
async fn only_auditors_get_in_and_they_decide_nothing() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let ((alice, agent), olga) = (world.alice().await, world.person("olga", AUDITOR).await);
    let proposal = agent.set_quota("work", 20).await;
    let item = format!("/audit/events/{}", world.indexes_of("proposed").await[0]);
    let (admin, size) = (world.person("root", ADMIN).await, world.events().await.len());

    let form =
        [("contents", "true"), ("from", "2020-01-01"), ("to", "2021-01-01"), ("format", "csv")];
    for outsider in [&alice, &admin] {
        for page in ["/audit", "/audit/past", "/audit/downloads", &item] {
            assert_eq!(outsider.get(page).await.status, 403, "{page}");
        }
        for path in ["/audit/export", "/audit/report", &item, &format!("{item}/receipt")] {
            assert_eq!(outsider.submit(path, &form).await.status, 403, "{path}");
        }
    }
    let forged = Person { csrf_token: "wrong".into(), ..olga.clone() };
    assert_eq!(forged.submit("/audit/export", &form).await.status, 403);
    assert_eq!(olga.decide(&proposal, "rejected").await.status, 404);
    for (path, status) in [
        ("/audit?outcome=fine", 400),
        ("/audit?resource=%2F%2F", 400),
        ("/audit?from=yesterday", 400),
        ("/audit?from=2021-01-01&to=2020-01-01", 400),
        ("/audit?person=%00&from=0001-01-01&before=0", 200),
        ("/audit/past?time=noon", 400),
        ("/audit/past?event=99999", 400),
        ("/audit/events/0", 404),
        ("/audit/events/18446744073709551615", 404),
    ] {
        assert_eq!(olga.get(path).await.status, status, "{path}");
    }
    assert_eq!(world.events().await.len(), size);
}

#[tokio::test]
async fn an_auditor_reads_the_charts_searches_and_goes_back_in_time() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, _) = world.alice().await;
    let agent = world.agent("alice", "<b>helper\u{202e}").await;
    let note = json!({"project": "work", "limit": 1, "note": "<img src=x>\u{202e}"});
    let first = agent.call("prepare_call", set_call(note)).await;
    world.advance(Period::minutes(3));
    assert_eq!(alice.approve(&first).await, "succeeded");
    world.log_reads(&agent, 0..3).await;
    world.advance(Period::hours(48));
    let (alice, later) = (Person::sign_in(&world.url, "alice", PASSWORD).await, world.today());
    alice.decide(&agent.set_quota("work", 2).await, "rejected").await.ok();
    agent.set_quota("work", 3).await;
    let olga = world.person("olga", AUDITOR).await;
    let proposed = world.indexes_of("proposed").await;
    assert_eq!(olga.found(&format!("from={later}")).await.0, [proposed[2], proposed[1]]);

    let browser = Browser::launch();
    let page = world.open_as(&browser, "olga", "/audit").await;
    let charts = page.text(".charts").await.split_whitespace().collect::<Vec<_>>().join(" ");
    for figure in ["Proposals: 3", "Reads: 3", "1 to 10 min 1", "succeeded 1 rejected 1 open 1"] {
        assert!(charts.contains(figure), "{charts}");
    }
    assert_eq!(page.count("svg.columns rect:not([height='0'])").await, 3);
    assert_usable_at_every_width(&page, "audit").await;

    page.select("select[name=outcome]", "succeeded").await;
    page.click("role=button[name='Search']").await;
    page.click("body:not(:has(.charts)) .records a").await;
    page.click("text=Open the contents").await;
    page.wait_for_text("alice approved it").await;
    assert!(page.text("pre").await.contains("<img src=x>"));
    assert_eq!(page.count("main img, main b").await, 0);
    assert_usable_at_every_width(&page, "audit-item").await;

    page.click("text=the queue at that moment").await;
    assert_eq!(page.text("#queue .badge").await, "preparing");
    page.press("input[type=range]", "ArrowRight").await;
    page.click("text=Show that moment").await;
    assert!(page.text("#queue tr:has-text('pending')").await.contains(id(&first)));
    assert_usable_at_every_width(&page, "audit-past").await;
    page.fill("#time", "2020-01-01T10:00").await;
    page.click("text=Show that time").await;
    page.wait_for_text("Nothing was open").await;

    page.click("role=link[name='Downloads']").await;
    page.wait_for_text("Evidence report").await;
    assert_usable_at_every_width(&page, "audit-downloads").await;
}

#[tokio::test]
async fn a_summary_from_before_an_erasure_and_a_missing_one_are_reported() {
    let mut world = World::start("").await;
    let (_, agent) = world.alice().await;
    world.log_reads(&agent, 0..1030).await;
    eventually("it is summarised", async || world.summaries().await.len() == 1).await;
    world.stop().await;
    assert!(!world.cli(&["scrub"]).await.ok().contains("search_summaries"));
    tamper(&world, "CREATE TABLE old AS TABLE search_summaries").await;
    let read = "SELECT stream::text FROM audit_trail WHERE index = 500";
    let read: String = sqlx::query_scalar(read).fetch_one(&world.database.pool).await.unwrap();
    world.cli(&["erase", "--read", &read, "--reason", "case 41"]).await.ok();

    assert!(world.cli(&["scrub"]).await.ok().contains("has no current row for 1 of its blocks"));
    tamper(&world, "INSERT INTO search_summaries TABLE old").await;
    assert!(world.cli(&["scrub"]).await.refused().contains("summary of block 0 was changed"));
}

#[tokio::test]
async fn an_old_snapshot_of_a_long_log_is_named_and_a_new_one_holds_the_whole_tree() {
    let mut world = World::start("").await;
    let (_, agent) = world.alice().await;
    world.gateway().ledger.save_snapshot().await.unwrap();
    tamper(&world, "CREATE TABLE old AS TABLE snapshots").await;
    world.log_reads(&agent, 0..=SNAPSHOT_EVERY).await;
    world.gateway().ledger.save_snapshot().await.unwrap();
    let roots =
        |tree: &HistoryTree| [256, 768, 4096, 19_968].map(|it| tree.root_at(it, None).unwrap());
    let before = roots(&world.gateway().ledger.head().unwrap().tree);
    world.stop().await;

    let ledger = world.open_ledger().await.unwrap();
    assert_eq!(roots(&ledger.head().unwrap().tree), before);
    let config = Config::load(&world.dir.path().join("countersign.yaml")).unwrap();
    let named = async || gaps::find(&ledger, &config).await.unwrap().concat().contains("snapshot");
    assert!(!named().await);
    tamper(&world, "DELETE FROM snapshots; INSERT INTO snapshots TABLE old").await;
    assert!(named().await);
}
