//! `countersign demo`: a News service, a ledger in front of it, and a group that waits for review.

pub mod news;

use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Context;
use countersign_aggregates::{
    Actor,
    scopes::{self, Scopes},
};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;
use sqlx::PgPool;

use super::{
    home::Home,
    say,
    serve::{Server, listen, stop_signal},
};
use crate::{
    config::Config,
    gateway::{Gateway, Query, propose::Ask},
    ledger::{Clock, Ledger},
};

const PERSON: &str = "demo";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let listener = listen(args.listen)?;
    let stopped = stop_signal()?;
    let private = fs::Permissions::from_mode(0o700);
    let dir =
        tempfile::Builder::new().prefix("countersign-demo-").permissions(private).tempdir()?;
    let path = dir.path().join("countersign.yaml");
    fs::write(&path, "data_dir: data\n")?;
    let shown = Home::find_or_make(&Config::load(&path)?).await?.visit(async |home| {
        let config = start_news(home, dir.path(), listener.local_addr()?).await?;
        fs::write(&path, config)?;
        Ledger::create(&home.location, &Clock::default()).await?;
        let server =
            Server::start(Config::load(&path)?, home.open(Clock::default()).await?, listener)
                .await?;
        introduce(&server.gateway, &path).await?;
        stopped.await;
        server.stop().await;
        Ok(())
    });
    shown.await
}

/// Starts the News service on a database of its own, and returns a config that fronts it.
async fn start_news(home: &Home, dir: &Path, listen_on: SocketAddr) -> anyhow::Result<String> {
    let admin_url = &home.location.database_url;
    let installed = news::install(admin_url, news::DATABASE).await?;
    let close_ledger = sqlx::query("REVOKE ALL ON DATABASE postgres FROM PUBLIC");
    close_ledger.execute(&PgPool::connect(admin_url).await?).await?;
    news::write_docs(&dir.join("news"))?;
    let (token, listener) = (random_secret(), listen(([127, 0, 0, 1], 0).into())?);
    let base_url = format!("http://{}", listener.local_addr()?);
    let service = news::router(PgPool::connect(&installed.owner_url).await?, token.clone());
    tokio::spawn(axum::serve(listener, service).into_future());
    Ok(include_str!("countersign.yaml")
        .replace("{listen}", &format!("\"{listen_on}\""))
        .replace("{reader_url}", &installed.reader_url)
        .replace("{base_url}", &base_url)
        .replace("{token}", &token))
}

async fn introduce(gateway: &Gateway, config: &Path) -> anyhow::Result<()> {
    let (identity, password) = (&gateway.identity, random_secret());
    let roles = Scopes::from_iter([scopes::APPROVE, scopes::ADMIN, scopes::AUDIT]);
    let person = identity.add_account(Actor::Operator, PERSON, roles, &password).await?;
    let everything = Scopes::default().with_agent_defaults();
    let token =
        identity.create_token(Actor::Operator, person, "demo agent", everything, None).await?;
    let link = prepare_story(gateway, &token).await?;
    let (origin, config, key) = (&gateway.origin, config.display(), gateway.ledger.verifier_key()?);
    say(format_args!(
        "An agent was asked to stop watching the MiniMax news feed. Its proposal waits for you.\n\n  \
         Review:    {link}\n  Name:      {PERSON}\n  Password:  {password}\n\n\
         Connect an agent of your own:\n\n  URL:       {origin}/mcp\n  Token:     {token}\n\n\
         Prove what happened, offline:\n\n  countersign --config {config} export audit\n  \
         countersign verify audit --key {key}\n\nCtrl-C stops the demo and deletes its data."
    ))
}

/// What an agent would do, through the same calls that its tools make.
async fn prepare_story(gateway: &Gateway, token: &str) -> anyhow::Result<String> {
    const GROUP: &str = "Stop watching MiniMax";
    let agent = gateway.identity.caller(token).await?;
    let query = Query {
        database: news::DATABASE.into(),
        sql: "SELECT id FROM resources WHERE name ILIKE '%minimax%'".into(),
        purpose: "Which record is the MiniMax feed?".into(),
        docs: Vec::new(),
    };
    let id =
        gateway.query(&agent, query).await?.rows.concat().pop().context("the feed is missing")?;
    let ask = Ask {
        upstream: news::REPOSITORY.into(),
        action: "resources.delete".into(),
        arguments: json!({"id": id}).as_object().cloned().unwrap_or_default(),
        why: Some("You asked me to stop watching the MiniMax news feed.".into()),
        group: Some(GROUP.into()),
    };
    let call = gateway.propose(&agent, ask).await?.call.id();
    let meaning = "News found the feed and would remove its record. To watch it again later, it has to be added anew.";
    gateway.explain(&agent, call, meaning).await?;
    let history =
        gateway.submit(&agent, GROUP, "Remove the MiniMax feed from the watched feeds.").await?;
    Ok(gateway.group_url(history.group.id))
}

fn random_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 20)
}
