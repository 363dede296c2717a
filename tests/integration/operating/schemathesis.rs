//! Schemathesis tries every operation of the OpenAPI document, signed in and on real proposals.

use std::fs;

use tokio::process::Command;

use crate::{
    outside::tool,
    support::{
        agent::id,
        quota::Quota,
        world::{World, run},
    },
};

#[tokio::test]
async fn the_api_passes_schemathesis() {
    let quota = Quota::start().await;
    let limits = "limits: {requests_per_second: 100000}";
    let world = World::start(&(quota.config("") + limits)).await;
    let alice = world.person("alice", &["countersign:approve", "countersign:admin"]).await;
    let agent = world.agent("alice", "assistant").await;
    let proposal = agent.set_quota("work", 20).await;
    let (url, session) = (&world.url, alice.cookie.split_once('=').unwrap().1);
    let (csrf, token, id) = (&alice.csrf_token, &agent.token, id(&proposal));
    // Whether a body makes sense can depend on the ledger, which no schema describes.
    let settings = format!(
        r#"
        auth.openapi.session.api_key = "{session}"
        auth.openapi.csrf.api_key = "{csrf}"
        auth.openapi.origin.api_key = "{url}"
        auth.openapi.token.bearer = "{token}"
        [[operations]]
        include-path-regex = "/(approvals|groups|mcp)/"
        parameters = {{ "path.id" = "{id}" }}
        [[operations]]
        include-method = "POST"
        checks.positive_data_acceptance.expected-statuses = ["2xx", 400, 401, 403, 404, 409, 429]
        "#
    );
    fs::write(world.dir.path().join("schemathesis.toml"), settings).unwrap();

    // Administration comes last, since it revokes the token and stops writes.
    for operations in ["--exclude-path-regex=/admin|/session/end", "--include-path-regex=/admin"] {
        let mut st = Command::new(tool("python/bin/st"));
        st.current_dir(world.dir.path()).env("NO_PROXY", "localhost");
        st.args(["run", &format!("{url}/api/v1/openapi.json"), operations]);
        println!("{}", run(st.args(["--max-examples=20", "--seed=1"]), "").await.ok());
    }
}
