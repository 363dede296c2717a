//! The servers that an MCP client's file lists.

use std::{collections::BTreeMap, path::Path};

use anyhow::bail;
use serde::Deserialize;
use serde_json::Value;

use crate::{cli::read_text, gateway::strict_json};

#[derive(Deserialize)]
struct ClientFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Entry>,
}

/// Clients add keys of their own, which mean nothing here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub command: Option<String>,
    pub args: Vec<Word>,
    pub env: BTreeMap<String, Word>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: BTreeMap<String, Word>,
    #[serde(rename = "type")]
    transport: Option<String>,
    disabled: bool,
}

/// Text, though a port or a flag is often written without quotes.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Word(pub String);

impl TryFrom<Value> for Word {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}

impl Entry {
    pub fn why_left_out(&self, name: &str) -> Option<&'static str> {
        let given = |it: &Option<String>| it.as_ref().is_some_and(|it| !it.trim().is_empty());
        if name == "countersign" {
            Some("it is this gateway")
        } else if self.disabled {
            Some("it is disabled")
        } else if self.transport.as_deref() == Some("sse") {
            Some("it uses SSE, and a backend needs stdio or streamable HTTP")
        } else if given(&self.command) == given(&self.url) {
            Some("it needs either a command or a url")
        } else {
            None
        }
    }
}

pub fn read(path: &Path) -> anyhow::Result<BTreeMap<String, Entry>> {
    match strict_json::parse(read_text(path)?.as_bytes()) {
        Ok(ClientFile { servers }) => Ok(servers),
        Err(error) => bail!("{} is not JSON that lists `mcpServers`: {error}", path.display()),
    }
}
