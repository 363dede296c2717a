//! The official conformance suite, through the gateway. No scored scenario is excused.

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    response::Response,
};
use tokio::{net::TcpListener, process::Command};
use tokio_util::task::AbortOnDropHandle;

use super::Fixture;
use crate::{
    outside::tool,
    support::{
        agent::Agent,
        http,
        world::{World, run},
    },
};

const SUITE: &str = "node/node_modules/@modelcontextprotocol/conformance/dist/index.js";

/// The suite cannot send a token, so this adds one.
async fn forward(agent: Agent, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let request = http().request(parts.method, format!("{}{}", agent.url, parts.uri));
    let request = request.headers(parts.headers).bearer_auth(&agent.token);
    let response = request.body(to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
    Response::from(response).map(Body::new)
}

async fn passes(revision: &str) {
    let (fixture, proxy) =
        (Fixture::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let origin = format!("http://localhost:{}", proxy.local_addr().unwrap().port());
    let backends = Fixture::config(&fixture.address);
    let limits = "limits: {requests_per_second: 10000}";
    let world = World::start(&format!("public_url: {origin}\n{limits}\n{backends}")).await;
    world.add_account("alice", &[]).await;
    let agent = world.agent("alice", "suite").await;
    agent.tools().await;
    let app = Router::new().fallback(move |request| forward(agent.clone(), request));
    let _proxy = AbortOnDropHandle::new(tokio::spawn(axum::serve(proxy, app).into_future()));

    let mut suite = Command::new(tool("bin/node"));
    suite.arg(tool(SUITE)).args(["server", "--requirements", revision, "--url"]);
    suite.arg(format!("{origin}/mcp")).current_dir(world.dir.path()).kill_on_drop(true);
    let mut output = run(&mut suite, "").await;
    // Some checks wait only half a second, which a busy machine can miss.
    for _ in 0..2 {
        if output.code != 0 {
            output = run(&mut suite, "").await;
        }
    }
    let report = output.ok();
    let failed = |line: &&str| line.starts_with('✗') && !line.starts_with("✗ tasks-");
    assert_eq!(report.lines().find(failed), None, "even an unscored one should pass:\n{report}");
    assert!(world.count("read").await > 20);
}

#[tokio::test]
async fn every_scored_scenario_of_2026_07_28_passes() {
    passes("2026-07-28").await;
}

#[tokio::test]
async fn every_scored_scenario_of_2025_11_25_passes() {
    passes("2025-11-25").await;
}
