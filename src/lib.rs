//! Countersign stands between AI agents and production. `docs/architecture.md` is the map.

pub mod audit;
pub mod cli;
pub mod config;
pub mod gateway;
pub mod identity;
pub mod ledger;
pub mod mcp;
pub mod notify;
pub mod proof;
pub mod telemetry;
pub mod upstreams;
pub mod web;
