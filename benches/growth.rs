//! Two ledgers, one ten times the other, and the offline commands on each.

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
    let rigs = [filled(large / 10).await?, filled(large).await?];
    for (rig, is_large) in rigs.iter().zip([false, true]) {
        offline(rig, is_large).await?;
    }
    // The two take turns, so that a slow spell of the machine falls on both.
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (rig, rounds) in rigs.iter().zip(&mut rounds) {
            rounds.push(round(rig).await?);
        }
    }
    for (position, (what, _)) in rounds[0][0].iter().enumerate() {
        let of = |rounds: &Vec<Figures>| median(rounds.iter().map(|it| it[position].1).collect());
        let [small, large] = rounds.each_ref().map(of);
        println!("{what}: {small:.2} ms, then {large:.2} ms, {:.2} times", large / small);
    }
    let bytes = rigs[1].number("SELECT pg_database_size(current_database())").await?;
    let cycles = rigs[1].number("SELECT count(*) FROM review_queue").await?;
    println!("stored: {} bytes a cycle", bytes / cycles);
    for rig in rigs {
        rig.end().await;
    }
    Ok(())
}

/// A ledger that has run cycles until it has this many events.
async fn filled(events: i64) -> Result<Rig> {
    let rig = Rig::new("").await?;
    let server = rig.serve().await?;
    while rig.number(EVENTS).await? < events {
        cycle_rate(&server, CLIENTS, 2).await?;
    }
    server.stop().await?;
    Ok(rig)
}

async fn round(rig: &Rig) -> Result<Figures> {
    let mut figures = vec![("start-up", once(rig.spawn()).await?)];
    let server = rig.serve().await?;
    figures.extend(pages(rig, &server).await?);
    figures.push(("a thousand cycles", 1e6 / cycle_rate(&server, CLIENTS, 2).await?));
    server.stop().await?;
    Ok(figures)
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

async fn offline(rig: &Rig, is_large: bool) -> Result<()> {
    let (events, key) = (rig.number(EVENTS).await?, &rig.run(&["key"]).await?);
    let period = ["--from", "2000-01-01", "--to", "2100-01-01", "--format", "csv"];
    let commands: [&[&str]; 6] = [
        &["export", "export"],
        &["export", "export"],
        &["verify", "export", "--key", key],
        &["replay", "export", "--key", key, "--json"],
        &[&["report", "export", "--key", key][..], &period].concat(),
        &["rebuild"],
    ];
    for arguments in &commands[..if is_large { 3 } else { commands.len() }] {
        let before = strict_rate().await?;
        let (seconds, peak) = watch(rig, arguments).await?;
        let strict = before.midpoint(strict_rate().await?);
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
