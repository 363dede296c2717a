//! Countersign's own benchmarks, on the real binary and a real Postgres, all on loopback.
//!
//! `cargo bench` runs them all, and `cargo bench -- NAME…` runs some. `BENCH_EVENTS` sets the size
//! of the large ledger, and `BENCH_MINUTES` the length of the long load.

mod cycles;
mod growth;
mod import;
mod measure;
mod memory;
mod rig;
mod service;
mod sizes;
mod stdio;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|it| it == stdio::FLAG) {
        return stdio::be_a_backend();
    }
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
    if wanted("stdio") {
        stdio::run().await?;
    }
    if wanted("import") {
        import::run().await?;
    }
    if wanted("growth") {
        growth::run().await?;
    }
    if wanted("memory") {
        memory::run().await?;
    }
    Ok(())
}
