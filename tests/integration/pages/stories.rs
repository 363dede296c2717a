//! From a real client's call to a real change, by way of a reviewer in Chromium.

use std::{
    fs,
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
};

use axum::{extract::Request, middleware::Next};
use countersign::cli::demo::news;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{approve, assert_has, assert_sound, card, link, open_as, sign_in};
use crate::{
    news_service::{News, TOKEN},
    outside::{
        browser::Browser,
        mcp_client::{McpClient, Sdk},
        servers::filesystem_command,
    },
    support::{
        agent::id,
        world::{World, binary, free_address},
    },
};

async fn ask(client: &McpClient, tool: &str, arguments: Value) -> Value {
    let mut result = client.call(tool, arguments).await;
    assert_ne!(result["isError"], true, "{result}");
    result["structuredContent"].take()
}

#[tokio::test]
async fn each_official_client_edits_a_real_file_once_after_a_review() {
    let (root, browser) = (TempDir::new().unwrap(), Browser::launch());
    let world = World::start(&format!(
        "backends:
  - id: files
    command: {}
    published_tools: [edit_file]
    tool_rules:
      - {{match: edit_file, effect: write, approval: {{dry_run: {{arguments: {{dryRun: true}}}}}}}}",
        json!(filesystem_command(root.path()))
    ))
    .await;
    let (_, agent) = world.alice().await;
    for sdk in Sdk::ALL {
        let file = root.path().canonicalize().unwrap().join(format!("{sdk:?}.txt"));
        fs::write(&file, "To buy\nmilk\n").unwrap();
        let client = McpClient::connect(sdk, &format!("{}/mcp", world.url), &agent.token).await;
        // A second send of this edit would add a second line.
        let edit = json!({"path": file, "edits": [{"oldText": "milk", "newText": "milk\neggs"}]});
        let proposal = client.call("files_edit_file", edit).await["structuredContent"].take();
        assert_eq!(proposal["code"], "approval_pending", "{sdk:?}: {proposal}");

        let page = open_as(&browser, "alice", link(&proposal)).await;
        assert_eq!(page.text("ins bdi").await, "eggs");
        assert_eq!(page.text("#approve").await, "Approve for the agent to make 1 change");
        if sdk == Sdk::Python {
            assert_sound(&page, "file-edit").await;
        }
        approve(&page).await;
        page.wait_for_text("Approved, not sent yet").await;
        assert_eq!(fs::read_to_string(&file).unwrap(), "To buy\nmilk\n");

        let resume = json!({"approval_id": id(&proposal)});
        for answer in client.call_in_parallel(20, "resume_approval", resume).await {
            assert_has(&answer.unwrap().to_string(), &["+eggs"]);
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), "To buy\nmilk\neggs\n");
        page.wait_for_text("The upstream applied it").await;
    }
}

async fn in_front_of(news: &News) -> (World, McpClient, TempDir) {
    let checkout = TempDir::new().unwrap();
    news::write_docs(checkout.path()).unwrap();
    let world = World::start(&format!(
        "projects:
  - repository: acme/news
    docs: {}
    databases: {{news: \"{}\"}}
    api: {{base_url: \"{}\", headers: {{Authorization: Bearer {TOKEN}}}}}
    tool_rules:
      - {{match: resources.delete, approval: {{action: Stop watching a feed, resource_arguments: [/id]}}}}",
        checkout.path().display(),
        news.installed.reader_url,
        news.base_url
    ))
    .await;
    let (_, agent) = world.alice().await;
    let url = format!("{}/mcp", world.url);
    (world, McpClient::connect(Sdk::TypeScript, &url, &agent.token).await, checkout)
}

fn feed_call(action: &str, params: Value) -> Value {
    json!({"repository": "acme/news", "api": "resources", "action": action, "params": params,
        "why": "You asked for it.", "group": "feeds"})
}

#[tokio::test]
async fn a_question_becomes_a_deleted_feed() {
    let (news, browser) = (News::start().await, Browser::launch());
    let (_world, client, _docs) = in_front_of(&news).await;

    assert_has(&ask(&client, "list_schemas", json!({})).await.to_string(), &["db/resources.md"]);
    let doc = json!({"repository": "acme/news", "path": "docs/db/resources.md"});
    let doc = ask(&client, "read_doc", doc).await;
    let query = json!({"database": "news", "purpose": "Which record is the MiniMax feed?",
        "sql": "SELECT id FROM resources WHERE name ILIKE '%minimax%'",
        "docs": [{"path": doc["path"], "commit": doc["commit"]}]});
    let feed = ask(&client, "query", query).await["rows"][0][0].take();
    let apis = ask(&client, "find_api", json!({"writes": "news.resources"})).await;
    assert_has(&apis.to_string(), &["resources.yaml.md"]);
    let call = ask(&client, "prepare_call", feed_call("delete", json!({"id": feed}))).await;
    let explain =
        async |text| ask(&client, "explain", json!({"approval_id": id(&call), "text": text})).await;
    explain("The feed's record would be deleted.").await;
    let group =
        ask(&client, "submit_group", json!({"group": "feeds", "summary": "Drop MiniMax"})).await;

    let page = open_as(&browser, "alice", link(&group)).await;
    let shown = page.text("main").await;
    assert_has(&shown, &["asks to delete 1 record in acme/news", "Draft passed", "Drop MiniMax"]);
    assert_has(&page.text(".diff").await, &["−\n\"MiniMax news\""]);
    assert_has(&page.text(".plan .words >> nth=0").await, &["agent's words", "would be deleted"]);
    page.click("text=Exact request and details").await;
    page.wait_for_text("DELETE /api/resources/29").await;
    page.click("text=docs/api/resources.yaml.md").await;
    page.wait_for_text("# Watched feeds").await;
    assert_sound(&page, "description").await;
    assert_eq!(news.feed(29).await.unwrap(), "MiniMax news");

    page.goto(link(&group)).await;
    assert_eq!(page.text("#approve").await, "Approve and delete 1 record");
    approve(&page).await;
    page.wait_for_text("The upstream applied it").await;
    assert_eq!(news.feed(29).await, None);
    explain("Done as planned.").await;
    page.wait_for_text("The agent's words, on the result").await;
    assert_sound(&page, "result").await;
}

#[tokio::test]
async fn a_group_stops_at_the_call_that_gets_412() {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    let spoil_fourth = async |mut request: Request, next: Next| {
        if request.uri().query() == Some("draft=0") && WRITES.fetch_add(1, Ordering::SeqCst) == 3 {
            request.headers_mut().insert("x-draft-checksum", "moved".parse().unwrap());
        }
        next.run(request).await
    };
    let news = News::start_wrapped(|it| it.layer(axum::middleware::from_fn(spoil_fourth))).await;
    let (browser, (_world, client, _docs)) = (Browser::launch(), in_front_of(&news).await);
    let mut calls = Vec::new();
    for feed in 24..29 {
        let rename = feed_call("update", json!({"id": feed, "name": "Renamed"}));
        calls.push(ask(&client, "prepare_call", rename).await);
    }
    calls.push(ask(&client, "prepare_call", feed_call("delete", json!({"id": 29}))).await);
    let group = ask(&client, "submit_group", json!({"group": "feeds", "summary": "Tidy up"})).await;

    let page = open_as(&browser, "alice", link(&group)).await;
    assert_eq!(page.count("input:checked").await, 0);
    assert_has(&page.text("#index").await, &["resources.update id 24", "Deletion"]);
    page.click("#tick-routine").await;
    assert_eq!(page.text("#approve").await, "Approve and make 5 changes");
    page.press(&super::tick_box(&calls[5]), "Space").await;
    assert_eq!(page.text("#approve").await, "Approve and make 5 changes and delete 1 record");
    approve(&page).await;

    page.wait_for_text("Stale: 1").await;
    assert_has(&page.text("#overview").await, &["Applied: 3", "Waiting for review: 2"]);
    assert_has(&page.text(&card(&calls[3])).await, &["HTTP 412", "applied nothing"]);
    assert_has(
        &page.text(&card(&calls[4])).await,
        &["An earlier call in the group did not succeed"],
    );
    assert_eq!((WRITES.load(Ordering::SeqCst), page.count("input[name=call]").await), (4, 2));
    assert_eq!(news.feed(26).await.unwrap(), "Renamed");
    assert_eq!(news.feed(27).await.unwrap(), "Kubernetes blog");
    assert_sound(&page, "stopped-group").await;
}

#[tokio::test]
async fn the_demo_prints_a_way_in_and_stops_cleanly() {
    let (address, browser) = (free_address().to_string(), Browser::launch());
    let mut demo =
        binary().args(["demo", "--listen", &address]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let mut printed = async |label: &str| loop {
        let line = lines.next_line().await.unwrap().expect("the demo ended");
        if let Some(value) = line.trim().strip_prefix(label) {
            return value.split_whitespace().next().unwrap().to_owned();
        }
    };
    let (url, name, password) =
        (printed("Review:").await, printed("Name:").await, printed("Password:").await);
    let config = printed("countersign --config").await;

    let page = browser.page().await;
    page.goto(&url).await;
    assert_sound(&page, "sign-in").await;
    sign_in(&page, &name, &password, &url).await;
    assert_sound(&page, "demo").await;
    approve(&page).await;
    page.wait_for_text("The upstream applied it").await;

    // The open page holds a stream, which must not keep the server from stopping.
    kill_process(Pid::from_raw(demo.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert!(demo.wait().await.unwrap().success());
    assert!(!fs::exists(config).unwrap());
    page.wait_for_text("Live updates have stopped").await;
}
