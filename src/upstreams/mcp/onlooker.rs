//! What passes between an agent's client and an upstream while a call runs.

use rmcp::model::{ClientCapabilities, ErrorData, InputResponses, JsonObject, RequestMetaObject};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::upstreams::secrets::Secrets;

const NOTICE_BYTES_MAX: usize = 64 << 10;

/// The client on whose behalf a call is made.
#[derive(Debug)]
pub struct Onlooker {
    /// The kinds of input that it can give.
    pub capabilities: ClientCapabilities,
    pub log_level: Option<String>,
    pub notices: mpsc::Sender<Notice>,
}

/// What a client adds when it repeats a request that asked for input. It is empty at first.
#[derive(Clone, Default)]
pub struct Round {
    pub responses: Option<InputResponses>,
    pub state: Option<String>,
}

#[derive(Deserialize)]
pub struct Notice {
    pub method: String,
    pub params: JsonObject,
}

/// Listens in the transport, because rmcp's handlers learn neither which call a notice belongs to
/// nor whether it came before the result.
pub struct Tap {
    notices: mpsc::Sender<Notice>,
    secrets: Secrets,
}

impl Round {
    pub fn foreign_state() -> ErrorData {
        let why = "`requestState` has expired, or was not given for this request. Start again without it.";
        ErrorData::invalid_params(why, None)
    }
}

impl Onlooker {
    pub const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";

    pub(super) fn meta(&self) -> RequestMetaObject {
        let mut meta = RequestMetaObject::new();
        meta.set_client_capabilities(self.capabilities.clone());
        if let Some(level) = &self.log_level {
            meta.insert(Self::LOG_LEVEL_KEY.into(), Value::from(level.as_str()));
        }
        meta
    }

    pub(super) fn tap(&self, secrets: &Secrets) -> Tap {
        Tap { notices: self.notices.clone(), secrets: secrets.clone() }
    }
}

impl Tap {
    /// A client that reads slowly misses notices, and holds up nobody.
    pub fn overhear(&self, message: &str) {
        if message.len() <= NOTICE_BYTES_MAX
            && let Ok(mut notice) = serde_json::from_str::<Notice>(message)
        {
            notice.params.values_mut().for_each(|value| self.secrets.redact_json(value));
            self.notices.try_send(notice).ok();
        }
    }
}
