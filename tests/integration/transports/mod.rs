//! The ways to reach an upstream, against servers that misbehave.

pub mod fake_mcp;
mod http;
mod mcp_http;
mod mcp_stdio;
mod secrets;
mod sql;

use std::time::Duration;

use countersign::upstreams::{
    exchange::Attribution,
    mcp::{Listing, McpUpstream},
};
use rmcp::model::JsonObject;
use serde_json::Value;
use tokio::net::TcpSocket;
use url::Url;

/// Long enough that only a broken test reaches it.
const PATIENCE: Duration = Duration::from_secs(60);
const TOKEN: &str = "s3cr3t/t0ken+value";
pub const AWKWARD_ARGUMENTS: &str =
    r#"{"z":1234567890123456789012345678901234567890,"a":"x\u0000y","price":1.10}"#;

fn ada() -> Attribution {
    Attribution {
        proposal: "p-1".into(),
        requester: "Ada Ø\r\nX: 1".into(),
        client: "cli".into(),
        onlooker: None,
    }
}

fn bearer() -> Vec<(String, String)> {
    vec![("Authorization".into(), format!("Bearer {TOKEN}"))]
}

fn object(value: Value) -> JsonObject {
    value.as_object().unwrap().clone()
}

/// An address that refuses connections for as long as the socket is kept.
pub fn closed_port() -> (Url, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()).parse().unwrap(), socket)
}

async fn listing_where(upstream: &McpUpstream, wanted: impl Fn(&Listing) -> bool) -> Listing {
    let mut listing = upstream.tools();
    // Shorter than the polling interval, so that a lost change notice shows.
    let found = tokio::time::timeout(Duration::from_secs(25), listing.wait_for(wanted)).await;
    found.unwrap_or_else(|_| panic!("still {:?}", *upstream.tools().borrow())).unwrap().clone()
}
