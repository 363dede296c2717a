//! How to reach others: MCP servers, HTTP services, their databases and their docs.

pub mod checkout;
pub mod contract;
pub mod description;
pub mod exchange;
pub mod http;
pub mod mcp;
pub mod openapi;
pub mod secrets;
pub mod sql;
