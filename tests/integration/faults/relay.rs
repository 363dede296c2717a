//! A relay between the servers and Postgres, which can spoil commits.

use std::{collections::HashSet, io, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UnixStream},
};
use tokio_util::task::AbortOnDropHandle;

use super::postgres::socket_folder;
use crate::support::eventually;

const EVENT: &str = r#"{"format":1,"index":"#;
/// Postgres's message that it is ready, and in no transaction.
const IDLE: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It never reaches Postgres.
    Lost,
    /// Postgres saves it, and its answer is lost.
    Saved,
    /// It reaches Postgres after its sender has given it up.
    Late,
}

#[derive(Default)]
struct Orders {
    socket: PathBuf,
    every: Option<Fate>,
    once: Option<(String, Fate)>,
    /// While it holds, nothing is passed on.
    stalled: bool,
    /// While it holds, new connections are closed.
    refusing: bool,
    spoiled: HashSet<String>,
}

pub struct Relay {
    pub url: String,
    orders: Arc<Mutex<Orders>>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(database_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, database) = (listener.local_addr().unwrap(), url::Url::parse(database_url));
        let url =
            format!("postgres://countersign@{address}{}?sslmode=disable", database.unwrap().path());
        let orders = Arc::new(Mutex::new(Orders::default()));
        let shared = orders.clone();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if !shared.lock().refusing {
                    tokio::spawn(carry(client, shared.clone()));
                }
            }
        });
        let relay = Self { url, orders, _task: AbortOnDropHandle::new(task) };
        relay.point_at(database_url);
        relay
    }

    pub fn point_at(&self, database_url: &str) {
        self.orders.lock().socket = socket_folder(database_url).join(".s.PGSQL.5432");
    }

    /// Spoils the first offer of every batch.
    pub fn spoil_every(&self, fate: Option<Fate>) {
        self.orders.lock().every = fate;
    }

    pub fn spoiled(&self) -> usize {
        self.orders.lock().spoiled.len()
    }

    /// Spoils the next commit that holds this type of event, and then refuses new connections.
    pub fn cut_at(&self, kind: &str, fate: Fate) {
        self.orders.lock().once = Some((format!(r#"{{"{kind}""#), fate));
    }

    pub async fn is_cut(&self) {
        eventually("the commit is cut", async || self.orders.lock().refusing).await;
    }

    pub fn stall(&self) {
        self.orders.lock().stalled = true;
    }

    pub fn mend(&self) {
        let mut orders = self.orders.lock();
        (orders.refusing, orders.stalled) = (false, false);
    }
}

impl Orders {
    /// What becomes of this batch, and whether the relay is cut after it.
    fn fate_of(&mut self, batch: &str) -> Option<(Fate, bool)> {
        if let Some((_, fate)) = self.once.take_if(|(kind, _)| batch.contains(kind.as_str())) {
            return Some((fate, true));
        }
        let (fate, start) = (self.every?, batch.split_once(EVENT)?.1.chars().take(300));
        self.spoiled.insert(start.collect()).then_some((fate, false))
    }
}

async fn carry(mut client: TcpStream, orders: Arc<Mutex<Orders>>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let socket = orders.lock().socket.clone();
    let mut server = UnixStream::connect(socket).await?;
    let (mut up, mut down) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    let (mut in_turn, mut doomed) = (false, None);
    let (fate, cuts) = loop {
        let read = tokio::select! {
            read = client.read_buf(&mut up) => read?,
            read = server.read_buf(&mut down) => read?,
        };
        if read == 0 {
            return Ok(());
        }
        while orders.lock().stalled {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // A writer that has the turn commits in a message of its own.
        let text = String::from_utf8_lossy(&up);
        in_turn = (in_turn || text.contains("BEGIN; ")) && !text.contains("COMMIT\0");
        doomed = doomed.or_else(|| orders.lock().fate_of(&text));
        if let Some(doomed) = doomed.filter(|_| !in_turn) {
            break doomed;
        }
        server.write_all(&up).await?;
        client.write_all(&down).await?;
        up.clear();
        down.clear();
    };
    if fate == Fate::Late {
        client.shutdown().await?;
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..40))).await;
    }
    if fate != Fate::Lost {
        server.write_all(&up).await?;
        while !down.ends_with(IDLE) && server.read_buf(&mut down).await? > 0 {}
    }
    orders.lock().refusing |= cuts;
    Ok(())
}
