//! Connections that send nothing, and more of them than the server may hold.

use std::{net::SocketAddr, process::Stdio, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use countersign::{
    cli::serve::listen,
    web::connections::{self, Limits},
};
use futures::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
    sync::Notify,
};

use crate::support::{Reply, eventually, http, quota::Quota, world::World};

fn serve(app: Router, limits: Limits) -> SocketAddr {
    let listener = listen(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(connections::serve(listener, app, limits, Default::default()));
    address
}

async fn sending(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// All that arrives before the server closes it.
async fn heard(mut stream: TcpStream) -> String {
    let mut text = String::new();
    let read = tokio::time::timeout(Duration::from_secs(60), stream.read_to_string(&mut text));
    read.await.expect("the connection stays open").ok();
    text
}

const REQUEST: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";

#[tokio::test]
async fn an_idle_connection_is_closed_and_a_slow_answer_is_not() {
    let idle = Duration::from_millis(500);
    let slow = async move || tokio::time::sleep(idle * 3).await;
    let address = serve(Router::new().route("/", get(slow)), Limits { connections: 10, idle });

    let [silent, unfinished, whole] = ["", "GET / HTTP/1.1\r\nhost:", REQUEST]
        .map(async |it| heard(sending(address, it).await).await);
    let (silent, unfinished, whole) = tokio::join!(silent, unfinished, whole);

    assert!(!silent.contains("200") && !unfinished.contains("200"), "{silent} {unfinished}");
    assert!(whole.starts_with("HTTP/1.1 200"), "{whole}");
}

#[tokio::test]
async fn at_the_limit_silent_connections_make_room_and_a_request_under_way_is_answered() {
    let release = Arc::new(Notify::new());
    let released = release.clone();
    let app = Router::new().route("/", get(async move || released.notified().await));
    let app = app.route("/quick", get(async || "quick"));
    let address = serve(app, Limits { connections: 3, idle: Duration::from_secs(3600) });
    let under_way = sending(address, REQUEST).await;
    let silent = [sending(address, "").await, sending(address, "GET").await];

    assert_eq!(Reply::to(http().get(format!("http://{address}/quick"))).await.status, 200);

    for stream in silent {
        assert_eq!(heard(stream).await, "");
    }
    release.notify_one();
    assert!(heard(under_way).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn more_connections_than_the_server_has_files_do_not_stop_an_approval() {
    let quota = Quota::start().await;
    let world = World::new(&quota.config("")).await;
    let mut server = Command::new("sh");
    server.args(["-c", r#"ulimit -n 100 && exec "$0" serve"#, env!("CARGO_BIN_EXE_countersign")]);
    let _server = server.current_dir(&world.dir).stderr(Stdio::null()).kill_on_drop(true).spawn();
    let ready = || Reply::try_to(http().get(format!("{}/readyz", world.url)));
    eventually("the server is ready", async || ready().await.is_ok()).await;
    let (alice, agent) = world.alice().await;

    let _silent = try_join_all((0..120).map(|_| TcpStream::connect(world.address))).await.unwrap();

    assert_eq!(alice.approve(&agent.set_quota("a", 1).await).await, "succeeded");
}
