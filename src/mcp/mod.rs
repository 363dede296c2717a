//! `/mcp`: the agents' front end.

mod endpoint;
mod handler;
mod own_tools;
mod results;

pub use endpoint::router;
