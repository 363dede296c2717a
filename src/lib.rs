//! Countersign stands between AI agents and production. `docs/architecture.md` is the map.

pub mod cli;
pub mod config;
pub mod ledger;
pub mod proof;
pub mod upstreams;
