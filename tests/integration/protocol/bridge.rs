//! `countersign stdio`.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{backend, editor, text, wire::initialize};
use crate::{
    outside::mcp_client::Sdk,
    support::{
        agent::id,
        world::{World, binary, run},
    },
    transports::{
        AWKWARD_ARGUMENTS, closed_port,
        fake_mcp::{Era, FakeMcp, Reply, tool},
    },
};

#[tokio::test]
async fn every_client_proposes_and_confirms_through_the_bridge() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let schema = json!({"type": "object", "properties": {"region": region}});
    let tools = vec![json!({"name": "edit", "inputSchema": schema}), tool("tag")];
    let fake = FakeMcp::start(Era::Stateless, tools, |call| Reply::text(&call.tool)).await;
    let world = World::start(&backend(&fake, "tool_rules: [{match: tag, mode: confirm}]")).await;
    let (alice, agent) = world.alice().await;
    let answer = json!({"action": "accept", "content": {"confirm": true}});
    for sdk in Sdk::ALL {
        let options = json!({"bridge": env!("CARGO_BIN_EXE_countersign"), "answer": answer});
        let client = agent.sdk(sdk, options).await;
        let pending = client.call("notes_edit", json!({"region": "north"})).await;
        alice.approve(&pending["structuredContent"]).await;
        let about = json!({"approval_id": id(&pending["structuredContent"])});
        assert_eq!(text(&client.call("resume_approval", about).await), "edit");
        assert_eq!(text(&client.call("notes_tag", json!({})).await), "tag");
        assert_eq!(client.questions().await.len(), 1);
    }
    assert_eq!(fake.calls().len(), 6);
}

#[tokio::test]
async fn the_bridge_says_why_it_cannot_work() {
    let fake = editor(Era::Stateless, Reply::text("edited")).await;
    let world = World::start(&backend(&fake, "")).await;
    let (ours, (closed, _socket)) = (format!("{}/mcp", world.url), closed_port());
    let input = format!("{}\n", initialize(json!({})));
    let token_file = world.dir.path().join("token");
    std::fs::write(&token_file, "cs_token_wrong\n").unwrap();

    for (url, cause) in [(&*ours, "HTTP 401"), (closed.as_str(), "refused")] {
        let output =
            run(binary().args(["stdio", url, "--token-file"]).arg(&token_file), &input).await;
        let answer: Value = serde_json::from_str(&output.stdout).unwrap();
        assert!(answer["error"]["message"].as_str().unwrap().contains(cause), "{answer}");
        assert!(output.code == 1 && output.stderr.contains(cause), "{output:?}");
    }
    for (url, advice) in [(&*ours, "COUNTERSIGN_TOKEN"), ("http://gateway.invalid/mcp", "https")] {
        let output = run(binary().args(["stdio", url]).env_remove("COUNTERSIGN_TOKEN"), "").await;
        assert!(output.refused().contains(advice));
    }
}

#[tokio::test]
async fn the_bridge_keeps_arguments_exact_and_refuses_duplicate_keys() {
    let fake = editor(Era::Stateless, Reply::text("read")).await;
    let world = World::start(&backend(&fake, "tool_rules: [{match: edit, effect: read}]")).await;
    let (_, agent) = world.alice().await;
    let call = |id, arguments| {
        let params = format!(r#"{{"name":"notes_edit","arguments":{arguments}}}"#);
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
    };
    let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let (exact, twice) = (call(2, AWKWARD_ARGUMENTS), call(3, r#"{"a":1,"a":2}"#));
    let input = format!("{}\n{ready}\n{exact}\n{twice}\n", initialize(json!({})));
    let mut bridge = binary();
    bridge.args(["stdio", &format!("{}/mcp", world.url)]).env("COUNTERSIGN_TOKEN", &agent.token);

    let printed = run(&mut bridge, &input).await.ok();
    let answers: Vec<Value> = printed.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let answer = |id| answers.iter().find(|it| it["id"] == id).unwrap();
    assert_eq!((text(&answer(2)["result"]), &answer(3)["error"]["code"]), ("read", &json!(-32700)));
    let [call] = &fake.calls()[..] else { panic!("{printed}") };
    assert_eq!(call.arguments.to_string(), AWKWARD_ARGUMENTS);
}

#[tokio::test]
async fn a_bridge_that_cannot_connect_exits_while_its_client_is_still_there() {
    let (closed, _socket) = closed_port();
    let mut bridge = binary();
    bridge
        .args(["stdio", closed.as_str()])
        .env("COUNTERSIGN_TOKEN", "unused")
        .stdin(Stdio::piped());
    let mut bridge = bridge.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = bridge.stdin.take().unwrap();
    input.write_all(format!("{}\n", initialize(json!({}))).as_bytes()).await.unwrap();
    let ended = tokio::time::timeout(Duration::from_secs(60), bridge.wait()).await;
    assert_eq!(ended.expect("it is still running").unwrap().code(), Some(1));
}
