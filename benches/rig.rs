//! A ledger on a private cluster with stock settings, its servers, and a client of theirs.

use std::{fs, net::TcpListener, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use countersign::ledger::cluster::{self, Cluster};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::service;

const ORIGIN: &str = "http://localhost";
const PASSWORD: &str = "a password for the benchmarks";

pub struct Rig {
    pub upstream: String,
    pub pool: PgPool,
    token: String,
    cluster: Cluster,
    dir: tempfile::TempDir,
}

pub struct Server {
    pub client: Arc<Client>,
    pub process: Child,
}

pub struct Client {
    pub http: reqwest::Client,
    url: String,
    token: String,
    cookie: String,
    csrf_token: String,
}

impl Rig {
    /// Its one project is `acme/quota`. `more` continues the config's list of projects, and has
    /// the upstream's URL in place of `UPSTREAM`.
    pub async fn new(more: &str) -> Result<Self> {
        let (dir, upstream) = (tempfile::tempdir()?, service::start().await?);
        let config = format!(
            "public_url: {ORIGIN}\ndata_dir: data\nlimits: {{active_per_requester: 20000, requests_per_second: 1000000}}\n\
             projects:\n- {{repository: acme/quota, docs: quota, api: {{base_url: UPSTREAM}}, tool_rules: [{{match: quota.get, effect: read}}]}}\n{more}"
        );
        fs::write(
            dir.path().join("countersign.yaml"),
            config.replace("UPSTREAM", &format!("\"{upstream}\"")),
        )?;
        let cluster = cluster::ensure_running(&dir.path().join("data/postgres")).await?;
        let pool = PgPool::connect(&cluster.url()).await?;
        let mut rig = Self { upstream, pool, token: String::new(), cluster, dir };
        rig.write("quota/docs/api/quota.yaml.md", service::DESCRIPTION)?;
        rig.run(&["init"]).await?;
        rig.run(&[
            "user",
            "add",
            "reviewer",
            "--scopes",
            "countersign:approve,countersign:audit",
            "--password-stdin",
        ])
        .await?;
        rig.token =
            rig.run(&["token", "create", "--user", "reviewer", "--client", "bench"]).await?;
        Ok(rig)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        fs::create_dir_all(self.path(name).parent().context("a file has a folder")?)?;
        Ok(fs::write(self.path(name), text)?)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_countersign"));
        command
            .current_dir(&self.dir)
            .env("COUNTERSIGN_LOG", "error")
            .args(arguments)
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut child =
            self.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        drop(child.stdin.take().context("it has no input")?.write_all(PASSWORD.as_bytes()).await);
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "countersign {arguments:?} failed");
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    /// Starts a server, and returns it with its URL once it is ready.
    pub async fn spawn(&self) -> Result<(Child, String)> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let process = self.command(&["serve", "--listen", &address]).spawn()?;
        let (http, url) = (new_client()?, format!("http://{address}"));
        for _ in 0..20_000 {
            if http
                .get(format!("{url}/readyz"))
                .send()
                .await
                .is_ok_and(|it| it.status().is_success())
            {
                return Ok((process, url));
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
        anyhow::bail!("the server did not start")
    }

    pub async fn serve(&self) -> Result<Server> {
        let ((process, url), http) = (self.spawn().await?, new_client()?);
        let credentials = json!({"username": "reviewer", "password": PASSWORD});
        let answer = http
            .post(format!("{url}/api/v1/session"))
            .json(&credentials)
            .send()
            .await?
            .error_for_status()?;
        let cookie = answer.headers()["set-cookie"].to_str()?.split(';').take(1).collect();
        let csrf_token = answer.json::<Value>().await?["csrf_token"]
            .as_str()
            .context("no CSRF token")?
            .to_owned();
        Ok(Server {
            client: Client { http, url, token: self.token.clone(), cookie, csrf_token }.into(),
            process,
        })
    }

    pub async fn number(&self, query: &'static str) -> Result<i64> {
        Ok(sqlx::query_scalar(query).fetch_one(&self.pool).await?)
    }

    pub async fn end(self) {
        self.pool.close().await;
        self.cluster.release().await;
    }
}

fn new_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}

impl Server {
    pub fn pid(&self) -> Result<u32> {
        self.process.id().context("the server has ended")
    }

    pub async fn stop(mut self) -> Result<()> {
        Command::new("kill").arg(self.pid()?.to_string()).status().await?;
        self.process.wait().await?;
        Ok(())
    }
}

/// About 500 bytes of arguments that never repeat.
pub fn set_call(answer_bytes: usize) -> Value {
    let mut text = Alphanumeric.sample_string(&mut rand::rng(), 460);
    let params =
        json!({"note": text.split_off(12), "project": text, "limit": 20, "bytes": answer_bytes});
    json!({"repository": "acme/quota", "api": "quota", "action": "set", "params": params, "why": "asked for"})
}

impl Client {
    pub async fn rpc(&self, method: &str, params: Value) -> Result<axum::body::Bytes> {
        let request = self.http.post(format!("{}/mcp", self.url)).bearer_auth(&self.token);
        let request = request
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2025-11-25");
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        Ok(request.json(&body).send().await?.error_for_status()?.bytes().await?)
    }

    /// A tool's structured content.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let mut answer: Value = serde_json::from_slice(
            &self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).await?,
        )?;
        ensure!(answer["result"].is_object() && answer["result"]["isError"] != true, "{answer}");
        Ok(answer["result"]["structuredContent"].take())
    }

    pub async fn get(&self, path: &str) -> Result<axum::body::Bytes> {
        let request = self.http.get(format!("{}{path}", self.url)).header("cookie", &self.cookie);
        Ok(request.send().await?.error_for_status()?.bytes().await?)
    }

    fn post(&self, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.post(format!("{}{path}", self.url)).header("cookie", &self.cookie);
        request.header("origin", ORIGIN).header("x-csrf-token", &self.csrf_token)
    }

    pub async fn submit_form(&self, path: &str) -> Result<axum::body::Bytes> {
        Ok(self
            .post(path)
            .form(&[("csrf_token", &self.csrf_token)])
            .send()
            .await?
            .error_for_status()?
            .bytes()
            .await?)
    }

    /// Approves one proposal, or all these calls of a group, and sees them sent.
    pub async fn approve(&self, calls: &[Value]) -> Result<()> {
        let seen =
            calls.iter().map(|call| json!({"id": call["approval_id"], "digest": call["digest"]}));
        let (route, key, chosen) = match calls {
            [lone] => ("approvals", "digest", lone["digest"].clone()),
            _ => ("groups", "calls", seen.collect()),
        };
        let request = self.post(&format!("/api/v1/{route}/{}", id(&calls[0])));
        let answer: Value = request
            .json(&json!({"decision": "approved", "reason": "checked", key: chosen}))
            .send()
            .await?
            .json()
            .await?;
        ensure!(answer["status"] == "succeeded", "{answer}");
        Ok(())
    }

    pub async fn cycle(self: Arc<Self>) -> Result<()> {
        self.approve(&[self.call("prepare_call", set_call(0)).await?]).await
    }
}

pub fn id(proposal: &Value) -> &str {
    proposal["approval_id"].as_str().unwrap_or_default()
}
