//! What goes to an upstream and what comes back, as plain data.

use serde::{Deserialize, Serialize};

/// The most that is read of any answer.
pub const ANSWER_BYTES_MAX: usize = 16 << 20;

/// A request without its base URL or credentials, which join at the moment of sending.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    /// The encoded path and query, to be appended to the base URL.
    pub target: String,
    /// Names are lower case. `content-type` is here when there is a body.
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpAnswer {
    pub status: u16,
    /// Names are lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// Why `body` is not exactly what the upstream sent: cut short, too long or not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_problem: Option<String>,
}

impl HttpAnswer {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// A request that got no answer. The text names the cause and holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unanswered {
    /// Certainly nothing reached the upstream.
    #[error("{0}")]
    NotSent(String),
    /// The upstream may have received it and acted on it.
    #[error("{0}")]
    MaybeSent(String),
}

/// Who stands behind a real write. It travels in headers or in `_meta`.
#[derive(Clone, Debug, Serialize)]
pub struct Attribution {
    pub proposal: String,
    pub requester: String,
    pub client: String,
    /// The client that waits for this write, and hears its progress.
    #[serde(skip)]
    pub onlooker: Option<std::sync::Arc<super::mcp::Onlooker>>,
}
