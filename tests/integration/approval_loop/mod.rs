//! A proposal's life, from an agent's call to the upstream's answer.

mod access;
mod bad_input;
mod commands;
mod crashes;
mod ledger;
mod life;
mod plain_calls;
mod projections;
