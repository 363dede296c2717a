//! A server's resident memory, at rest and under a long load.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::{
    cycles::{CLIENTS, cycle_rate},
    measure::{ROUNDS, median, resident_mb},
    rig::Rig,
};

const SAMPLE_SECONDS: u64 = 5;
const REST: Duration = Duration::from_secs(3);

pub async fn run() -> Result<()> {
    let minutes: u64 = std::env::var("BENCH_MINUTES").map_or(Ok(20), |it| it.parse())?;
    let rig = Rig::new("").await?;
    let mut idle = Vec::new();
    for _ in 0..ROUNDS {
        let server = rig.serve().await?;
        server.client.clone().cycle().await?;
        sleep(REST).await;
        idle.push(resident_mb(server.pid()?).await?);
        server.stop().await?;
    }
    println!(
        "idle, after a sign-in and a cycle: {:.0} MB, at most {:.0}",
        median(idle.clone()),
        most(&idle)
    );
    let server = rig.serve().await?;
    for quarter in 1..=4 {
        let (mut rates, mut sizes) = (Vec::new(), Vec::new());
        for _ in 0..minutes * 15 / SAMPLE_SECONDS {
            rates.push(cycle_rate(&server, CLIENTS, SAMPLE_SECONDS).await?);
            sizes.push(resident_mb(server.pid()?).await?);
        }
        let most = most(&sizes);
        println!(
            "quarter {quarter} of {minutes} minutes: {:.0} MB, at most {most:.0}, at {:.0} cycles/s",
            median(sizes),
            median(rates)
        );
    }
    server.stop().await?;
    rig.end().await;
    Ok(())
}

fn most(sizes: &[f64]) -> f64 {
    sizes.iter().copied().fold(0.0, f64::max)
}
