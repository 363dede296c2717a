//! An HTTP receiver that keeps what it is sent.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::serve_at;
use crate::support::eventually;

#[derive(Clone, Debug)]
pub struct Received {
    pub headers: HeaderMap,
    pub body: String,
    pub json: Value,
}

pub struct Inbox {
    pub url: String,
    /// What it answers.
    pub status: Arc<Mutex<StatusCode>>,
    received: Arc<Mutex<Vec<Received>>>,
    _task: AbortOnDropHandle<()>,
}

impl Inbox {
    pub fn at(address: SocketAddr) -> Self {
        let status = Arc::new(Mutex::new(StatusCode::OK));
        let received = Arc::<Mutex<Vec<_>>>::default();
        let (answer, kept) = (status.clone(), received.clone());
        let take = async move |headers, body: String| {
            let json = serde_json::from_str(&body).unwrap();
            kept.lock().push(Received { headers, body, json });
            (*answer.lock(), [("location", "/hook")])
        };
        let app = Router::new().route("/hook", post(take));
        let task = serve_at(address, app);
        Self { url: format!("http://{address}/hook"), status, received, _task: task }
    }

    pub async fn at_least(&self, count: usize) -> Vec<Received> {
        let enough = async || self.received.lock().len() >= count;
        eventually(&format!("{count} messages arrive"), enough).await;
        self.received.lock().clone()
    }
}

pub fn kinds(messages: &[Received]) -> Vec<&str> {
    let kinds = messages.iter().map(|it| it.json["type"].as_str().unwrap());
    kinds.map(|kind| kind.strip_prefix("approval.").unwrap()).collect()
}
