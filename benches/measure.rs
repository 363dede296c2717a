//! Medians, rates and memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub const ROUNDS: usize = 5;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Milliseconds that one run takes.
pub async fn once<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

/// The median of `count` runs, in milliseconds.
pub async fn p50<T>(count: usize, work: impl AsyncFn() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..count {
        times.push(once(work()).await?);
    }
    Ok(median(times))
}

/// Runs a second, with this many clients that each start again as soon as they finish.
pub async fn rate<F>(
    clients: usize,
    length: Duration,
    work: impl Fn() -> F + Clone + Send + 'static,
) -> Result<f64>
where
    F: Future<Output = Result<()>> + Send,
{
    let (began, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
    for _ in 0..clients {
        let work = work.clone();
        tasks.spawn(async move {
            let mut done = 0_u32;
            while began.elapsed() < length {
                work().await?;
                done += 1;
            }
            anyhow::Ok(done)
        });
    }
    let done = tasks.join_all().await.into_iter().sum::<Result<u32>>()?;
    Ok(f64::from(done) / began.elapsed().as_secs_f64())
}

/// A process's resident memory in MB, or nothing once it has ended.
pub async fn resident_mb(pid: u32) -> Result<f64> {
    let ps = tokio::process::Command::new("ps")
        .args(["-o", "rss=", "-p", &pid.to_string()])
        .output()
        .await?;
    let kilobytes: f64 = String::from_utf8(ps.stdout)?.trim().parse().context("it has ended")?;
    Ok(kilobytes / 1024.0)
}
