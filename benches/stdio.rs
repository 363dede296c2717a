//! A backend that is a child process. The child is this program, given [`FLAG`].

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    measure::{p50, rate},
    rig::{Client, Rig, set_call},
};

pub const FLAG: &str = "--be-a-backend";

pub fn be_a_backend() -> Result<()> {
    let schema = json!({"type": "object", "properties": {"dryRun": {"type": "boolean"}}});
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let (key, answer) = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => {
                let about = json!({"name": "quota", "version": "1"});
                let offer = json!({"tools": {}});
                (
                    "result",
                    json!({"protocolVersion": "2025-11-25", "capabilities": offer, "serverInfo": about}),
                )
            }
            Some("tools/list") => {
                let tools = ["get", "set"].map(|name| json!({"name": name, "inputSchema": schema}));
                ("result", json!({"tools": tools}))
            }
            Some("tools/call") => {
                ("result", json!({"content": [], "structuredContent": {"limit": 10}}))
            }
            _ => ("error", json!({"code": -32601, "message": "no such method"})),
        };
        let answer = json!({"jsonrpc": "2.0", "id": request["id"], key: answer});
        std::io::stdout().write_all(format!("{answer}\n").as_bytes())?;
    }
    Ok(())
}

async fn cycle(client: &Client) -> Result<()> {
    let proposal = client.call("quota_set", set_call(0)["params"].take()).await?;
    client.approve(&[proposal]).await
}

pub async fn run() -> Result<()> {
    let program = json!(std::env::current_exe()?);
    let rules = "[{match: get, effect: read}, {match: set, approval: {run: on_approval, dry_run: {arguments: {dryRun: true}}}}]";
    let backend = format!(
        "backends: [{{id: quota, command: [{program}, {FLAG}], published_tools: ['*'], tool_rules: {rules}}}]"
    );
    let rig = Rig::new(&backend).await?;
    let server = rig.serve().await?;
    let client = server.client.clone();
    ensure!(client.call("quota_get", json!({})).await?["limit"] == 10, "the backend is not there");

    println!(
        "a read: {:.2} ms",
        p50(500, async || client.call("quota_get", json!({})).await).await?
    );
    println!("one cycle: {:.2} ms", p50(300, async || cycle(&client).await).await?);
    let work = move || {
        let client = client.clone();
        async move { cycle(&client).await }
    };
    println!(
        "64 clients: {:.0} cycles/s",
        rate(64, std::time::Duration::from_secs(4), work).await?
    );
    server.stop().await?;
    rig.end().await;
    Ok(())
}
