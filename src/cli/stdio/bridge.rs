//! Passes messages between standard streams and a server, each of them once.

use std::{
    collections::HashSet,
    io::{BufRead, Read},
};

use anyhow::bail;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use rmcp::{
    ErrorData,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage,
    },
    transport::Transport,
};
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, sync::mpsc};
use url::Url;

use crate::{
    gateway::strict_json,
    upstreams::mcp::{Remote, describe_failure},
};

/// Above the server's own limit, so that the server's refusal is the one that a client sees.
const LINE_BYTES_MAX: u64 = 16 << 20;

/// The requests whose answers are still to come. A subscription has no end to wait for.
#[derive(Default)]
struct Awaited(HashSet<RequestId>);

/// Ends when the input has, and every request has its answer.
pub async fn run(remote: &Remote, url: &Url) -> anyhow::Result<()> {
    let (mut lines, mut output) = (input_lines(), tokio::io::stdout());
    let mut server = remote.transport();
    let (mut sending, mut awaited) = (FuturesUnordered::new(), Awaited::default());
    let (mut client_is_there, mut server_is_there, mut failure) = (true, true, None);
    while !sending.is_empty() || (server_is_there && (client_is_there || !awaited.0.is_empty())) {
        let for_client = tokio::select! {
            line = lines.recv(), if client_is_there => {
                client_is_there = line.is_some();
                let Some(line) = line.filter(|line| !line.trim_ascii().is_empty()) else { continue };
                match strict_json::parse::<ClientJsonRpcMessage>(&line) {
                    Ok(message) => {
                        let id = awaited.note_sent(&message);
                        sending.push(server.send(message).map(|sent| (id, sent)));
                        continue;
                    }
                    Err(error) => unreadable(&line, &error),
                }
            }
            Some((id, sent)) = sending.next() => {
                let Err(error) = sent else { continue };
                let why = failure.insert(format!("{url}: {}", describe_failure(&error))).clone();
                let Some(id) = id else { continue };
                JsonRpcMessage::error(ErrorData::internal_error(why, None), Some(id))
            }
            message = server.receive(), if server_is_there => {
                server_is_there = message.is_some();
                let Some(message) = message else { continue };
                failure = None;
                message
            }
        };
        awaited.note_received(&for_client);
        output.write_all((serde_json::to_string(&for_client)? + "\n").as_bytes()).await?;
        output.flush().await?;
    }
    match failure {
        Some(failure) => bail!(failure),
        None if server_is_there => Ok(()),
        None => bail!("{url} does not answer as an MCP server"),
    }
}

/// On a thread of its own, since a read of tokio's would keep a failed bridge from exiting.
fn input_lines() -> mpsc::Receiver<Vec<u8>> {
    let (lines, received) = mpsc::channel(1);
    std::thread::spawn(move || {
        let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
        while (&mut input).take(LINE_BYTES_MAX).read_until(b'\n', &mut line).is_ok_and(|it| it > 0)
            && lines.blocking_send(std::mem::take(&mut line)).is_ok()
        {}
    });
    received
}

/// Refused here, since a duplicate key would not survive the passage.
fn unreadable(line: &[u8], error: &serde_json::Error) -> ServerJsonRpcMessage {
    #[derive(Deserialize)]
    struct Request {
        id: RequestId,
    }
    let id = serde_json::from_slice::<Request>(line).ok().map(|request| request.id);
    JsonRpcMessage::error(ErrorData::parse_error(error.to_string(), None), id)
}

impl Awaited {
    /// Returns its id, if it is a request.
    fn note_sent(&mut self, message: &ClientJsonRpcMessage) -> Option<RequestId> {
        if let JsonRpcMessage::Notification(it) = message
            && let ClientNotification::CancelledNotification(cancelled) = &it.notification
        {
            self.0.remove(cancelled.params.request_id.as_ref()?);
        }
        let JsonRpcMessage::Request(it) = message else { return None };
        if !matches!(it.request, ClientRequest::SubscriptionsListenRequest(_)) {
            self.0.insert(it.id.clone());
        }
        Some(it.id.clone())
    }

    fn note_received(&mut self, message: &ServerJsonRpcMessage) {
        let answered = match message {
            JsonRpcMessage::Response(it) => Some(&it.id),
            JsonRpcMessage::Error(it) => it.id.as_ref(),
            _ => None,
        };
        if let Some(id) = answered {
            self.0.remove(id);
        }
    }
}
