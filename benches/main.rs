//! Countersign's own benchmarks, on the real binary and a real Postgres, all on loopback.
//!
//! `cargo bench` runs them all, and `cargo bench -- NAME…` runs some. `BENCH_EVENTS` sets the size
//! of the large ledger.

mod cycles;
mod growth;
mod measure;
mod rig;
mod service;
mod sizes;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let wanted = |name: &str| {
        let runs = names.is_empty() || names.iter().any(|it| it == name);
        if runs {
            println!("\n## {name}");
        }
        runs
    };
    if wanted("replicas") {
        cycles::replicas().await?;
    }
    if wanted("reads") {
        cycles::logged_read().await?;
    }
    if wanted("pages") {
        sizes::crowded_pages().await?;
    }
    if wanted("inputs") {
        sizes::large_inputs().await?;
    }
    if wanted("growth") {
        growth::run().await?;
    }
    Ok(())
}
