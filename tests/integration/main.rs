//! Every test that needs Postgres, a process or a file.
#![allow(clippy::unwrap_used, clippy::panic)]

mod descriptions;
mod news_service;
mod outside;
mod proofs;
mod support;
mod transports;
