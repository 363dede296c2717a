//! Crowded pages and large inputs.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    measure::{ROUNDS, median, once, p50},
    rig::{Client, Rig, id, set_call},
    service::DESCRIPTION,
};

const REPOSITORIES: usize = 100;
/// Of two actions each.
const APIS_EACH: usize = 10;
const PENDING: usize = 10_000;
const TOPICS: [&str; 8] =
    ["invoices", "feeds", "users", "alerts", "devices", "orders", "refunds", "schedules"];

pub async fn crowded_pages() -> Result<()> {
    let project = |number| {
        format!(
            "- {{repository: r{number}, docs: r{number}, api: {{base_url: UPSTREAM}}, published_tools: ['*'], tool_rules: [{{match: '*.get', effect: read}}]}}\n"
        )
    };
    let rig = Rig::new(&(0..REPOSITORIES).map(project).collect::<String>()).await?;
    for number in 0..REPOSITORIES * APIS_EACH {
        let (topic, other) = (TOPICS[number % 8], TOPICS[number / 8 % 8]);
        let prose =
            format!("Creates, changes or stops {topic}, and tells {other} about it. ").repeat(20);
        rig.write(
            &format!("r{}/docs/api/{topic}{number}.yaml.md", number / APIS_EACH),
            &format!("{DESCRIPTION}\n{prose}"),
        )?;
    }
    let server = rig.serve().await?;
    let client = &server.client;
    let proposing = stream::iter(0..PENDING).map(|_| client.call("prepare_call", set_call(0)));
    let pending: Vec<Value> = proposing.buffered(128).try_collect().await?;
    let tools: Value = serde_json::from_slice(&client.rpc("tools/list", json!({})).await?)?;
    ensure!(
        tools["result"]["tools"].as_array().is_some_and(|it| it.len() > 2000),
        "some tools are missing"
    );

    // The audit search summarises new events once the ledger is quiet, and would share the cores.
    let behind = "SELECT max(index) / 1024 - (SELECT count(*) FROM search_summaries) FROM events";
    while rig.number(behind).await? > 0 {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    for path in [
        "/",
        "/api/v1/approvals?status=pending",
        "/api/v1/approvals",
        &format!("/approvals/{}", id(&pending[PENDING / 2])),
    ] {
        let what = format!("{path:.32} with 10,000 pending");
        beside_readyz(client, &what, async || client.get(path).await).await?;
    }
    let list = async || client.rpc("tools/list", json!({})).await;
    beside_readyz(client, "tools/list with 2,000 actions", list).await?;
    let search = async || client.call("search_docs", json!({"words": "stop watching feeds"})).await;
    beside_readyz(client, "search_docs over 100 repositories", search).await?;
    server.stop().await?;
    rig.end().await;
    Ok(())
}

async fn beside_readyz<T>(
    client: &Client,
    what: &str,
    work: impl AsyncFn() -> Result<T>,
) -> Result<()> {
    let (mut ready, mut times) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ready.push(p50(200, async || client.get("/readyz").await).await?);
        times.push(p50(30, &work).await?);
    }
    let (ready, ms) = (median(ready), median(times));
    println!("{what}: {ms:.2} ms, {:.0} times /readyz's {ready:.2}", ms / ready);
    Ok(())
}

pub async fn large_inputs() -> Result<()> {
    let rig = Rig::new("").await?;
    let server = rig.serve().await?;
    let client = &server.client;
    println!("one cycle: {:.1} ms", p50(200, async || client.clone().cycle().await).await?);

    let mut calls = Vec::new();
    for _ in 0..100 {
        let mut call = set_call(0);
        call["group"] = "many".into();
        calls.push(client.call("prepare_call", call).await?);
    }
    let submit =
        client.call("submit_group", json!({"group": "many", "summary": "A hundred quotas"}));
    println!("100-call group, submit: {:.1} ms", once(submit).await?);
    for path in ["/groups/", "/api/v1/groups/"] {
        println!(
            "100-call group, {path}ID: {:.1} ms",
            p50(9, async || client.get(&format!("{path}{}", id(&calls[0]))).await).await?
        );
    }
    println!("100-call group, approve and send: {:.1} ms", once(client.approve(&calls)).await?);

    let large = [client.call("prepare_call", set_call(16 << 20)).await?];
    println!("16 MiB result, approve and store: {:.0} ms", once(client.approve(&large)).await?);
    let status = json!({"name": "approval_status", "arguments": {"approval_id": id(&large[0])}});
    println!(
        "16 MiB result, over MCP: {:.0} ms",
        p50(3, async || client.rpc("tools/call", status.clone()).await).await?
    );
    println!(
        "16 MiB result, its page: {:.0} ms",
        p50(3, async || client.get(&format!("/approvals/{}", id(&large[0]))).await).await?
    );

    let memory = std::fs::read_to_string(format!("/proc/{}/status", server.pid()?));
    if let Some(peak) = memory.unwrap_or_default().lines().find_map(|it| it.strip_prefix("VmHWM:"))
    {
        println!("16 MiB result, the server's peak memory: {}", peak.trim());
    }

    let before = crate::cycles::cycle_rate(&server, 64, 4).await?;
    let mut held = rig.pool.acquire().await?.detach();
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM events")
        .execute(&mut held)
        .await?;
    crate::cycles::cycle_rate(&server, 64, 8).await?;
    let during = crate::cycles::cycle_rate(&server, 64, 4).await?;
    println!("with a snapshot held open: {:.0}% of the rate before", during / before * 100.0);
    drop(held);
    server.stop().await?;
    rig.end().await;
    Ok(())
}
