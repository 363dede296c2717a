//! The event streams of the 2025 revisions, which rmcp offers only with sessions in memory.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use countersign_aggregates::{Id, Refusal};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{client::Client, handler::Handler, session::Session};
use crate::{
    identity::Caller,
    ledger::{Error, new_id},
    upstreams::mcp::Change,
};

const EVENT_STREAM: &str = "text/event-stream";
/// A client opens its stream and subscribes at about the same time, so the order is repeated.
const ORDER_ATTEMPTS: usize = 10;
const ORDER_PATIENCE: Duration = Duration::from_millis(500);

/// For the replica that holds a session's stream.
#[derive(Serialize, Deserialize)]
struct Order {
    uri: String,
    subscribe: bool,
    reply_to: Id,
}

/// The response as it is, unless a question may have to share its stream.
pub async fn with_questions(
    mut response: BoxFuture<'static, Response>,
    mut asked: mpsc::Receiver<Value>,
) -> Response {
    let (first, response) = tokio::select! {
        Some(question) = asked.recv() => (Some(question), response),
        response = &mut response => match is_stream(&response) {
            true => (None, async { response }.boxed()),
            false => return response,
        },
    };
    let questions = stream::iter(first).chain(stream::poll_fn(move |it| asked.poll_recv(it)));
    let questions = questions.map(|question| Ok(event(question.to_string().as_bytes())));
    let answer = response.into_stream().flat_map(|response| match is_stream(&response) {
        true => response.into_body().into_data_stream().boxed(),
        false => {
            let whole = axum::body::to_bytes(response.into_body(), usize::MAX);
            whole.map(|json| Ok(event(&json?))).into_stream().boxed()
        }
    });
    let headers = [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-cache")];
    (headers, Body::from_stream(stream::select(questions, answer))).into_response()
}

fn is_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == EVENT_STREAM)
}

fn event(json: &[u8]) -> Bytes {
    [b"data: ", json, b"\n\n"].concat().into()
}

/// Answers a GET with a session's change notices.
pub async fn notices(
    handler: Handler,
    caller: Caller,
    session: Session,
) -> Result<Response, Error> {
    let mut follower = handler.gateway.follow(&caller).await?;
    let mut orders = match handler.publishes_resources() {
        true => Some(handler.mailbox.open(&caller, session.id).await?),
        false => None,
    };
    let (notices, mut outgoing) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            let order = async { Some(orders.as_mut()?.receive::<Order>().await) };
            tokio::select! {
                () = notices.closed() => return,
                change = follower.next() => match change {
                    Some(change) => drop(notices.send(notice(change)).await),
                    None => return,
                },
                Some(Order { uri, subscribe, reply_to }) = order => {
                    let mut refused = None;
                    match subscribe {
                        true => refused = follower.watch(&uri).err().map(|it| it.to_string()),
                        false => follower.unwatch(&uri),
                    }
                    handler.mailbox.send(&caller, reply_to, &refused).await.ok();
                }
            }
        }
    });
    // The comment makes proxies pass the headers on at once.
    let events = stream::iter([Event::default().comment("open")])
        .chain(stream::poll_fn(move |it| outgoing.poll_recv(it)));
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()).into_response())
}

fn notice(change: Change) -> Event {
    let (method, params) = match change {
        Change::Tools => ("tools/list_changed", json!({})),
        Change::Prompts => ("prompts/list_changed", json!({})),
        Change::Resources => ("resources/list_changed", json!({})),
        Change::Resource(uri) => ("resources/updated", json!({"uri": uri})),
    };
    let method = format!("notifications/{method}");
    Event::default().data(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string())
}

/// Succeeds once the session's stream has taken the change up.
pub async fn set_subscription(client: &Client, uri: String, subscribe: bool) -> Result<(), Error> {
    let no_stream =
        || Refusal::invalid("Open the session's GET stream first. Updates arrive there.");
    let (caller, session) = (client.caller(), client.exchange.session.ok_or_else(no_stream)?);
    if subscribe {
        client.gateway.log_subscription(caller, &uri).await?;
    } else {
        client.gateway.resource_source(&uri)?;
    }
    let order = Order { uri, subscribe, reply_to: new_id() };
    let mut replies = client.mailbox.open(caller, order.reply_to).await?;
    for _ in 0..ORDER_ATTEMPTS {
        client.mailbox.send(caller, session.id, &order).await?;
        if let Ok(refused) = timeout(ORDER_PATIENCE, replies.receive::<Option<String>>()).await {
            return refused.map_or(Ok(()), |why| Err(Refusal::invalid(why).into()));
        }
    }
    Err(no_stream().into())
}
