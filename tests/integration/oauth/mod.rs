//! Agents that connect by OAuth, and an outside identity provider.

mod app;
mod consent;
mod documents;
mod grants;
mod official_clients;
mod outside_tokens;
pub mod provider;
mod sign_in;
mod step_up;
