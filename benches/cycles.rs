//! What a second replica, and the logging of a read, cost.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::{
    measure::{ROUNDS, median, p50, rate},
    rig::{Rig, Server},
};

pub const CLIENTS: usize = 256;

pub async fn cycle_rate(server: &Server, clients: usize, seconds: u64) -> Result<f64> {
    let client = server.client.clone();
    rate(clients, Duration::from_secs(seconds), move || client.clone().cycle()).await
}

pub async fn replicas() -> Result<()> {
    let rig = Rig::new("").await?;
    let first = rig.serve().await?;
    let (mut alone, mut together, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        alone.push(cycle_rate(&first, CLIENTS, 3).await?);
        let second = rig.serve().await?;
        let (one, other) = tokio::try_join!(
            cycle_rate(&first, CLIENTS / 2, 3),
            cycle_rate(&second, CLIENTS / 2, 3)
        )?;
        together.push(one + other);
        shares.push(one.min(other) / (one + other));
        second.stop().await?;
    }
    let (alone, together) = (median(alone), median(together));
    println!("one replica: {alone:.0} cycles/s");
    println!(
        "two replicas: {together:.0} cycles/s, {:.0}% of one; the slower did {:.0}%",
        together / alone * 100.0,
        median(shares) * 100.0
    );
    first.stop().await?;
    rig.end().await;
    Ok(())
}

pub async fn logged_read() -> Result<()> {
    let rig = Rig::new("").await?;
    let server = rig.serve().await?;
    sqlx::query("CREATE TABLE baseline (n bigserial PRIMARY KEY)").execute(&rig.pool).await?;
    let connection = tokio::sync::Mutex::new(rig.pool.acquire().await?.detach());
    let read =
        json!({"repository": "acme/quota", "api": "quota", "action": "get", "why": "asked for"});
    let (mut added, mut commits) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let direct = p50(300, async || {
            Ok(server
                .client
                .http
                .get(format!("{}/quota", rig.upstream))
                .send()
                .await?
                .bytes()
                .await?)
        })
        .await?;
        added.push(
            p50(300, async || server.client.call("prepare_call", read.clone()).await).await?
                - direct,
        );
        let insert = async || {
            Ok(sqlx::query("INSERT INTO baseline DEFAULT VALUES")
                .execute(&mut *connection.lock().await)
                .await?)
        };
        commits.push(p50(300, insert).await?);
    }
    let (added, commit) = (median(added), median(commits));
    println!(
        "a logged read adds {added:.2} ms; one commit takes {commit:.2} ms; ratio {:.1}",
        added / commit
    );
    server.stop().await?;
    rig.end().await;
    Ok(())
}
