//! `/mcp`: the agents' front end.

mod client;
mod confirmation;
mod endpoint;
mod handler;
mod mailbox;
mod own_tools;
mod plain_call;
mod results;
mod session;
mod streams;
mod tasks;
mod tools;

pub use endpoint::router;
