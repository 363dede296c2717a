//! Carries a message to whichever replica holds a client's open stream.
//!
//! A client of the 2025 revisions answers a question in a new request, which any replica may get.
//! Messages travel sealed, as Postgres notifications, and are stored nowhere.

use std::{sync::Arc, time::Duration};

use countersign_aggregates::Id;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::{OnceCell, broadcast};

use crate::{gateway::Gateway, identity::Caller, ledger::Error};

const CHANNEL: &str = "countersign_mcp";
/// A notification holds under 8000 bytes.
const PIECE_BYTES: usize = 7800;
const BACKLOG: usize = 2048;

pub struct Mailbox {
    gateway: Gateway,
    /// Each is an address and a piece of a message. An empty piece ends the message.
    pieces: OnceCell<broadcast::Sender<Arc<str>>>,
}

pub struct Inbox {
    gateway: Gateway,
    address: String,
    pieces: broadcast::Receiver<Arc<str>>,
    sealed: String,
}

impl Mailbox {
    pub fn new(gateway: Gateway) -> Self {
        Self { gateway, pieces: OnceCell::new() }
    }

    /// Receives what the same agent sends to this name from now on.
    pub async fn open(&self, caller: &Caller, name: Id) -> Result<Inbox, Error> {
        let pieces = self.pieces.get_or_try_init(|| self.listen()).await?.subscribe();
        let (gateway, address) = (self.gateway.clone(), self.address(caller, name));
        Ok(Inbox { gateway, address, pieces, sealed: String::new() })
    }

    pub async fn send(
        &self,
        caller: &Caller,
        name: Id,
        message: &impl Serialize,
    ) -> Result<(), Error> {
        let address = self.address(caller, name);
        let sealed = self.gateway.ledger.keys().seal_ticket(&address, message);
        let pieces = sealed.as_bytes().chunks(PIECE_BYTES).chain([&[][..]]);
        let pieces: Vec<_> =
            pieces.map(|piece| format!("{address}{}", String::from_utf8_lossy(piece))).collect();
        // One transaction's notifications arrive together and in order.
        let notify = sqlx::query("SELECT pg_notify($1, piece) FROM unnest($2::text[]) piece");
        notify.bind(CHANNEL).bind(pieces).execute(self.gateway.ledger.pool()).await?;
        Ok(())
    }

    fn address(&self, caller: &Caller, name: Id) -> String {
        let keys = self.gateway.ledger.keys();
        format!("mailbox {} ", keys.keyed_id("mailbox", &(caller.token().agent, name)))
    }

    /// On a connection of its own, so that the ledger keeps all of its pool.
    async fn listen(&self) -> Result<broadcast::Sender<Arc<str>>, Error> {
        let options = (*self.gateway.ledger.pool().connect_options()).clone();
        let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.listen(CHANNEL).await?;
        let pieces = broadcast::Sender::new(BACKLOG);
        let heard = pieces.clone();
        self.gateway.in_background(async move {
            loop {
                match listener.recv().await {
                    Ok(piece) => drop(heard.send(Arc::from(piece.payload()))),
                    Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                }
            }
        });
        Ok(pieces)
    }
}

impl Inbox {
    /// Passes over whatever was damaged or forged.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> T {
        loop {
            let piece = match self.pieces.recv().await {
                Ok(piece) => piece,
                Err(broadcast::error::RecvError::Lagged(_)) => continue,
                Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
            };
            match piece.strip_prefix(&self.address) {
                Some("") => {
                    let sealed = std::mem::take(&mut self.sealed);
                    if let Some(it) = self.gateway.ledger.keys().open_ticket(&self.address, &sealed)
                    {
                        return it;
                    }
                }
                Some(more) if self.sealed.len() < BACKLOG * PIECE_BYTES => self.sealed += more,
                _ => {}
            }
        }
    }
}
