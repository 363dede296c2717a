//! The promises, under crashes, replicas, floods and bad input.

mod commits;
mod connections;
mod files;
pub mod fleet;
mod fuzz;
mod limits;
mod postgres;
mod reckoning;
mod relay;
mod replicas;
mod storm;
mod time;
mod upstreams;

/// A number that `scripts/long-faults` raises.
fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(format!("COUNTERSIGN_FAULTS_{name}")).map_or(usual, |it| it.parse().unwrap())
}
