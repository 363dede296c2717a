//! An upstream's tools, as the official clients meet them.

use std::fs;

use serde_json::{Value, json};

use super::{Fixture, backend, editor, names, text, wire::Stateless};
use crate::{
    outside::{mcp_client::Sdk, servers::filesystem_command, tool as installed},
    support::{self, agent::id, eventually, world::World},
    transports::{
        AWKWARD_ARGUMENTS, closed_port,
        fake_mcp::{Era, FakeMcp, Reply, tool},
    },
};

fn shaped(name: &str) -> Value {
    let schema = json!({
        "type": "object", "properties": {"line": {"type": "integer"}},
        "required": ["line"], "additionalProperties": false,
    });
    json!({"name": name, "inputSchema": schema, "outputSchema": schema})
}

async fn echo(era: Era, tools: Vec<Value>) -> FakeMcp {
    let answer = FakeMcp::start(era, tools, |call| {
        Reply::Result(json!({"content": [], "structuredContent": call.arguments}))
    });
    answer.await
}

#[tokio::test]
async fn every_client_reads_writes_and_is_refused_at_upstreams_of_both_eras() {
    let tools = || vec![shaped("look"), shaped("edit")];
    let (new, old) = (echo(Era::Stateless, tools()).await, echo(Era::Sessions, tools()).await);
    let rules = "tool_rules: [{match: look, effect: read}]";
    let (new_url, old_url) = (&new.url, &old.url);
    let config = format!(
        "backends:\n- {{id: new, url: '{new_url}', {rules}}}\n- {{id: old, url: '{old_url}', {rules}}}"
    );
    let world = World::start(&config).await;
    let (alice, agent) = world.alice().await;
    let (good, bad) = (json!({"line": 7}), json!({"line": "seven"}));

    for (sdk, revision) in Sdk::ALL.into_iter().zip(["2026-07-28", "2026-07-28", "2025-11-25"]) {
        let client = agent.sdk(sdk, json!({})).await;
        assert_eq!(client.revision, revision);
        for [look, edit] in [["new_look", "new_edit"], ["old_look", "old_edit"]] {
            assert_eq!(client.call(look, good.clone()).await["structuredContent"], good);
            for tool in [look, edit] {
                let refusal = client.call(tool, bad.clone()).await;
                assert!(refusal["isError"] == true && text(&refusal).contains("invalid_arguments"));
            }
            let pending = client.call(edit, good.clone()).await;
            assert!(text(&pending).starts_with("Not applied yet"), "{pending}");
            let proposal = &pending["structuredContent"];
            alice.approve(proposal).await;
            let result = client.call("resume_approval", json!({"approval_id": id(proposal)})).await;
            assert_eq!(result["structuredContent"], good);
        }
        let unknown = client.try_call("new_erase", json!({})).await.unwrap_err();
        assert!(unknown.contains("no tool named"), "{unknown}");
    }
    assert_eq!((new.calls().len(), old.calls().len(), world.count("read").await), (6, 6, 6));
}

#[tokio::test]
async fn every_client_reaches_children_of_both_eras_and_only_published_tools() {
    let notes = tempfile::tempdir().unwrap();
    let path = notes.path().join("note.txt");
    fs::write(&path, "before").unwrap();
    let config = format!(
        "{}- {{id: files, command: {}, published_tools: ['read_text_*', write_file], \
         tool_rules: [{{match: 'read_*', effect: read}}]}}",
        Fixture::config(&Fixture::on_stdio("2026-07-28")),
        json!(filesystem_command(notes.path())),
    );
    let world = World::start(&config).await;
    let (_, agent) = world.alice().await;
    let listed = async || {
        let tools = agent.tools().await;
        ["files_write_file", "test_simple_text"].iter().all(|it| names(&tools, "name").contains(it))
    };
    eventually("both have started", listed).await;

    for sdk in Sdk::ALL {
        let client = agent.sdk(sdk, json!({})).await;
        let tools = client.list_tools().await;
        let files = names(&tools, "name").into_iter().filter(|name| name.starts_with("files_"));
        assert_eq!(files.collect::<Vec<_>>(), ["files_read_text_file", "files_write_file"]);
        assert_eq!(
            text(&client.call("files_read_text_file", json!({"path": path})).await),
            "before"
        );
        let write =
            client.call("files_write_file", json!({"path": path, "content": "after"})).await;
        assert_eq!(write["structuredContent"]["code"], "approval_pending");
        client.try_call("files_read_file", json!({"path": path})).await.unwrap_err();
        let mixed = client.call("test_multiple_content_types", json!({})).await;
        assert_eq!(
            names(mixed["content"].as_array().unwrap(), "type"),
            ["text", "image", "resource"]
        );
    }
    assert_eq!(fs::read_to_string(path).unwrap(), "before");
}

#[tokio::test]
async fn schemas_arguments_and_results_cross_the_gateway_unharmed() {
    let awkward: Value = serde_json::from_str(AWKWARD_ARGUMENTS).unwrap();
    let schema =
        json!({"type": "object", "$defs": {"it": {"const": awkward}}, "$ref": "#/$defs/it"});
    let look =
        json!({"name": "look", "title": "Look", "inputSchema": schema, "outputSchema": schema});
    for era in [Era::Stateless, Era::Sessions] {
        let fake = echo(era, vec![look.clone(), tool("edit")]).await;
        let keys = "prefix: '', tool_rules: [{match: look, effect: read}]";
        let world = World::start(&backend(&fake, keys)).await;
        let (alice, agent) = world.alice().await;
        assert!(agent.tools().await.contains(&look));

        let read = Stateless::new(&agent, json!({})).call("look", awkward.clone()).await;
        assert_eq!(read["structuredContent"].to_string(), AWKWARD_ARGUMENTS);
        let proposal = agent.call("edit", AWKWARD_ARGUMENTS).await;
        alice.approve(&proposal).await;
        assert_eq!(agent.about("resume_approval", &proposal).await.to_string(), AWKWARD_ARGUMENTS);
        assert!(!format!("{:?}", fake.calls()).contains(&agent.token));
    }
}

#[tokio::test]
async fn a_mirrored_argument_must_match_its_header() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let look = json!({"name": "look", "inputSchema": {"properties": {"region": region}}});
    let fake = echo(Era::Stateless, vec![look]).await;
    let world = World::start(&backend(&fake, "tool_rules: [{match: look, effect: read}]")).await;
    let client = Stateless::new(&world.alice().await.1, json!({}));
    let call = json!({"name": "notes_look", "arguments": {"region": "north"}});
    let request = || client.request("tools/call", call.clone());

    for wrong in [request(), request().header("mcp-param-region", "south")] {
        let reply = support::Reply::to(wrong).await;
        assert_eq!((reply.status, &reply.json["error"]["code"]), (400, &json!(-32020)));
    }
    support::Reply::to(request().header("mcp-param-region", "north")).await.ok();
    let [call] = &fake.calls()[..] else { panic!("{:?}", fake.calls()) };
    assert_eq!(call.headers["mcp-param-region"], "north");
}

#[tokio::test]
async fn an_upstream_that_is_down_stops_nothing_else() {
    let (fake, (url, _socket)) = (editor(Era::Sessions, Reply::text("ok")).await, closed_port());
    let config = format!(
        "{}- {{id: down, url: '{url}', published_prompts: ['*']}}\n- {{id: gone, command: [/no/such]}}",
        backend(&fake, "tool_rules: [{match: edit, effect: read}]")
    );
    let world = World::start(&config).await;
    let (_, agent) = world.alice().await;
    assert_eq!(text(&agent.result("notes_edit", "{}").await), "ok");
    for tool in ["down_edit", "gone_edit"] {
        let error = &agent.reply(tool, "{}").await.json["error"];
        assert_eq!(error["data"]["code"], "upstream_unavailable", "{error}");
    }
    let prompts = Stateless::new(&agent, json!({})).result("prompts/list", json!({})).await;
    assert_eq!(prompts["prompts"], json!([]));
    support::Reply::to(support::http().get(format!("{}/readyz", world.url))).await.ok();
}

#[tokio::test]
async fn a_dead_child_is_restarted() {
    let dir = tempfile::tempdir().unwrap();
    let script =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/transports/stdio_server.py");
    let config = format!(
        "backends:\n- {{id: child, command: {}, cwd: {}, env: {{API_TOKEN: unused-token}}, \
         tool_rules: [{{match: echo, effect: read}}]}}",
        json!([installed("python/bin/python"), script]),
        json!(dir.path())
    );
    let world = World::start(&config).await;
    let (_, agent) = world.alice().await;
    let pid = async || agent.call("child_echo", "{}").await["pid"].as_i64();
    let first = pid().await.unwrap();
    let child = rustix::process::Pid::from_raw(first as i32).unwrap();
    rustix::process::kill_process(child, rustix::process::Signal::KILL).unwrap();
    eventually("another child answers", async || pid().await.is_some_and(|it| it != first)).await;
}

#[tokio::test]
async fn long_and_colliding_names_are_shortened_the_same_way_every_time() {
    let long = "x".repeat(60);
    let own = [&format!("{long}1"), &format!("{long}2"), "a.b", "a_b", "resume_approval"];
    let fake = FakeMcp::start(Era::Stateless, own.map(tool).into(), |call| Reply::text(&call.tool));
    let fake = fake.await;
    let config = backend(&fake, "prefix: '', tool_rules: [{match: '*', effect: read}]");
    let mut world = World::start(&config).await;
    let (_, agent) = world.alice().await;
    let before = agent.tools().await;

    let mut reached = Vec::new();
    for name in &names(&before, "name")[..own.len()] {
        assert!(name.len() <= 48 && !own.contains(name) && !name.contains('.'), "{name}");
        reached.push(text(&agent.result(name, "{}").await).to_owned());
    }
    assert!(own.iter().all(|name| reached.iter().any(|it| it == name)), "{reached:?}");
    fake.set_tools(own.into_iter().rev().map(tool).collect());
    world.restart_with(&config).await;
    assert_eq!(agent.tools().await, before);
}
