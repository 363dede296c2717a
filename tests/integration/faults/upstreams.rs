//! Services that misbehave, with the real server under a cap on its memory.

use std::convert::Infallible;

use axum::{
    body::{Body, Bytes},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use futures::{future::join_all, stream};
use serde_json::json;

use crate::support::{
    eventually,
    quota::{Quota, Request, set_call},
    world::World,
};

fn endless() -> Response {
    let chunk = Ok::<_, Infallible>(Bytes::from(vec![b'a'; 1 << 16]));
    Body::from_stream(stream::repeat(chunk)).into_response()
}

async fn misbehave(request: Request) -> Response {
    match request.project() {
        "hangs" => std::future::pending().await,
        // Unwinding closes the connection, with no answer.
        "closes" => std::panic::resume_unwind(Box::new(())),
        "redirects" => Redirect::temporary("/quota/elsewhere").into_response(),
        "crashes" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        "refuses" => StatusCode::NOT_FOUND.into_response(),
        "binary" => vec![0xff, 0, 0xfe].into_response(),
        _ => endless(),
    }
}

#[tokio::test]
async fn each_bad_answer_gets_one_send_and_an_honest_status() {
    let (quota, world) = (Quota::start().await, World::new("").await);
    world.write_config(&quota.config("").replace("20s", "10s"));
    let mut server = world.capped_server().await;
    let (alice, agent) = world.alice().await;
    quota.misbehave(Request::is_write, misbehave);
    let cases = [
        ("hangs", "unknown"),
        ("closes", "unknown"),
        ("redirects", "unknown"),
        ("crashes", "unknown"),
        ("refuses", "failed"),
        ("binary", "succeeded"),
        ("endless", "succeeded"),
    ];
    join_all(cases.map(async |(project, status)| {
        let proposal = agent.set_quota(project, 1).await;
        alice.decide(&proposal, "approved").await.ok();
        let is_sending = |status: String| ["approved", "executing"].contains(&&*status);
        eventually(project, async || !is_sending(agent.status(&proposal).await)).await;
        assert_eq!(agent.about("resume_approval", &proposal).await["status"], status, "{project}");
    }))
    .await;
    server.kill().await;
    assert_eq!(quota.writes().len(), cases.len());
    world.reckon(&quota).await;
}

#[tokio::test]
async fn many_endless_drafts_fit_in_memory_and_spare_other_upstreams() {
    let (quota, sound, world) = (Quota::start().await, Quota::start().await, World::new("").await);
    let second = quota.config("").replace("projects:\n", "").replace("acme/quota", "acme/endless");
    world.write_config(&format!(
        "limits: {{active_per_requester: 100}}\n{}{second}",
        sound.config("")
    ));
    let mut server = world.capped_server().await;
    let (alice, agent) = world.alice().await;
    let propose = async |limit: i64| {
        let mut call = set_call(json!({"project": "work", "limit": limit}));
        call["repository"] = "acme/endless".into();
        agent.call("prepare_call", call).await["status"].take()
    };
    assert_eq!(propose(0).await, "pending");
    quota.misbehave(|_| true, |_| async { (StatusCode::BAD_REQUEST, endless()) });

    let (drafts, approved) = tokio::join!(join_all((1..=40).map(propose)), async {
        alice.approve(&agent.set_quota("work", 1).await).await
    });
    assert!(drafts.iter().all(|status| status == "draft_failed"), "{drafts:?}");
    assert_eq!(approved, "succeeded");
    server.kill().await;
    assert_eq!((world.reckon(&sound).await.count("writes"), quota.writes().len()), (1, 0));
}
