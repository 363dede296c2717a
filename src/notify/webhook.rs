//! Every notice as JSON, signed as Standard Webhooks describes.

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::notice::{About, Notice};
use crate::{
    audit::feed::Remote, config::notifications, gateway::records::without_nulls, ledger::Ledger,
};

const SECRET_BYTES_MIN: usize = 24;

pub struct Webhook {
    remote: Remote,
    key: Hmac<Sha256>,
}

impl Webhook {
    pub fn new(settings: &notifications::Webhook) -> anyhow::Result<Self> {
        let secret = settings.secret.expand()?;
        let key = match secret.strip_prefix("whsec_") {
            Some(key) => BASE64_STANDARD.decode(key).ok().context("base64 must follow whsec_")?,
            None => secret.into_bytes(),
        };
        ensure!(key.len() >= SECRET_BYTES_MIN, "secret needs at least {SECRET_BYTES_MIN} bytes");
        Ok(Self { remote: Remote::new(&settings.url.expand()?)?, key: Hmac::new_from_slice(&key)? })
    }

    pub async fn send(&self, ledger: &Ledger, notice: &Notice, link: &str) -> anyhow::Result<()> {
        let (id, body) = (notice.id(ledger.keys()), payload(notice, link).to_string());
        let now = ledger.now().timestamp().as_second();
        let mac = self.key.clone().chain_update(format!("{id}.{now}.{body}")).finalize();
        let request = self
            .remote
            .post("")
            .header("content-type", "application/json")
            .header("webhook-id", id.to_string())
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes())))
            .body(body);
        Remote::deliver(request).await
    }
}

fn payload(notice: &Notice, link: &str) -> Value {
    let mut data = json!({
        "event_index": notice.index,
        "group_id": notice.group(),
        "url": link,
        "expires_at": notice.deadline().map(|time| time.to_string()),
    });
    match &notice.about {
        About::Calls { calls, .. } => {
            let calls = calls.iter().map(|call| {
                let (upstream, action) = (&call.proposal.upstream, &call.proposal.action);
                json!({"id": call.id(), "upstream": upstream, "action": action, "status": call.status})
            });
            data["approvals"] = calls.collect();
        }
        About::Writes { upstream, actions } => {
            (data["upstream"], data["actions"]) = (json!(upstream), json!(actions));
        }
    }
    let (kind, time) = (<&str>::from(notice.kind), notice.time.to_string());
    json!({"type": kind, "timestamp": time, "data": without_nulls(data)})
}
