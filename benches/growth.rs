//! One ledger at two sizes, a factor of ten apart, and the offline commands on it.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use ed25519_dalek::{Signer, SigningKey};

use crate::{
    cycles::{CLIENTS, cycle_rate},
    measure::{ROUNDS, median, once, p50, resident_mb},
    rig::{Rig, Server},
};

const EVENTS: &str = "SELECT max(index) + 1 FROM events";

/// What was measured, and its milliseconds.
type Figures = Vec<(&'static str, f64)>;

pub async fn run() -> Result<()> {
    let large: i64 =
        std::env::var("BENCH_EVENTS").map_or(Ok(5_000_000), |events| events.parse())?;
    let rig = Rig::new("").await?;
    let key = rig.run(&["key"]).await?;
    let mut all = Vec::new();
    for size in [large / 10, large] {
        let server = rig.serve().await?;

        let rate = fill(&rig, &server, size).await?;
        let mut figures = vec![("a thousand cycles", 1e6 / rate)];
        figures.extend(pages(&rig, &server).await?);
        server.stop().await?;
        figures.push(("start-up", p50(ROUNDS, async || rig.spawn().await).await?));
        offline(&rig, &key, size == large).await?;
        all.push(figures);
    }
    for ((what, small), (_, large)) in all[0].iter().zip(&all[1]) {
        println!("{what}: {small:.1} ms, then {large:.1} ms, {:.2} times", large / small);
    }
    let bytes = rig.number("SELECT pg_database_size(current_database())").await?;
    println!(
        "stored: {} bytes a cycle",
        bytes / rig.number("SELECT count(*) FROM review_queue").await?
    );
    rig.end().await;
    Ok(())
}

/// Runs cycles until the ledger has this many events. Returns the rate at the end.
async fn fill(rig: &Rig, server: &Server, events: i64) -> Result<f64> {
    let mut rates = Vec::new();
    while rates.len() < ROUNDS || rig.number(EVENTS).await? < events {
        rates.push(cycle_rate(server, CLIENTS, 3).await?);
    }
    Ok(median(rates.split_off(rates.len() - ROUNDS)))
}

async fn pages(rig: &Rig, server: &Server) -> Result<Figures> {
    let old =
        "SELECT proposal::text, position FROM review_queue ORDER BY position OFFSET 1000 LIMIT 1";
    let (proposal, index): (String, i64) = sqlx::query_as(old).fetch_one(&rig.pool).await?;
    let get = async |path: &str| p50(30, async || server.client.get(path).await).await;
    // The search opens the newest block first, so it is timed with that block full.
    let before = rig.number(EVENTS).await? / 1024 * 1024;
    let receipt =
        async || server.client.submit_form(&format!("/audit/events/{index}/receipt")).await;
    Ok(vec![
        ("queue page", get("/?status=succeeded").await?),
        ("audit search", get(&format!("/audit?person=reviewer&before={before}")).await?),
        ("one proposal's page", get(&format!("/approvals/{proposal}")).await?),
        ("one receipt", p50(ROUNDS, receipt).await?),
    ])
}

async fn offline(rig: &Rig, key: &str, is_large: bool) -> Result<()> {
    let events = rig.number(EVENTS).await?;
    let period = ["--from", "2000-01-01", "--to", "2100-01-01", "--format", "csv"];
    let commands: [&[&str]; 6] = [
        &["export", "export"],
        &["export", "export"],
        &["verify", "export", "--key", key],
        &["replay", "export", "--key", key, "--json"],
        &[&["report", "export", "--key", key][..], &period].concat(),
        &["rebuild"],
    ];
    let strict = strict_rate().await?;
    for arguments in &commands[..if is_large { 3 } else { commands.len() }] {
        let (seconds, peak) = watch(rig, arguments).await?;
        let rate = events as f64 / seconds;
        let ratio = (arguments[0] == "verify")
            .then(|| format!(", {:.1} times one core's verify_strict", rate / strict));
        println!(
            "{} of {events} events: {seconds:.2} s, {rate:.0}/s, {peak:.0} MB{}",
            arguments[0],
            ratio.unwrap_or_default()
        );
    }
    Ok(())
}

/// A command's seconds, and the most memory that it was seen with.
async fn watch(rig: &Rig, arguments: &[&str]) -> Result<(f64, f64)> {
    let mut child = rig.command(arguments).stdout(Stdio::null()).spawn()?;
    let (pid, mut peak) = (child.id().context("it has ended")?, 0.0_f64);
    let sample = async {
        loop {
            peak = peak.max(resident_mb(pid).await.unwrap_or_default());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let finish = once(async {
        ensure!(child.wait().await?.success(), "countersign {arguments:?} failed");
        Ok(())
    });
    let ms = tokio::select! { ms = finish => ms?, () = sample => 0.0 };
    Ok((ms / 1e3, peak))
}

/// Signatures a second on one core, for messages the size of a leaf.
async fn strict_rate() -> Result<f64> {
    let (key, message) = (SigningKey::from_bytes(&[1; 32]), [7; 560]);
    let (signature, public) = (key.sign(&message), key.verifying_key());
    Ok(1e3 / p50(10_000, async || Ok(public.verify_strict(&message, &signature)?)).await?)
}
