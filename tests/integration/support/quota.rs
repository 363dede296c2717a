//! A small service that keeps projects' limits, follows the draft contract, records every request
//! and can be told to misbehave.

use std::{collections::HashMap, fs, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::agent::Agent;

pub const DESCRIPTION: &str = "---
params:
  project: {type: string}
  limit: {type: integer}
  note: {}
actions:
  set:
    method: POST
    path: /quota/{$project}
    required: [project, limit]
    query: {draft: {$param: draft}}
    body: {limit: {$param: limit}, note: {$param: note}}
  get:
    method: GET
    path: /quota/{$project}
    required: [project]
---
Sets or reads a project's quota.
";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn is_draft(&self) -> bool {
        self.uri.query().is_some_and(|query| query.starts_with("draft=1"))
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.is_draft()
    }

    pub fn project(&self) -> &str {
        self.uri.path().trim_start_matches("/quota/")
    }
}

/// Given a request, the answer to give instead of the proper one.
type Override = Box<dyn Fn(&Request) -> Option<BoxFuture<'static, Response>> + Send>;

#[derive(Default)]
struct Inner {
    limits: HashMap<String, Value>,
    requests: Vec<Request>,
    instead: Option<Override>,
}

pub struct Quota {
    pub url: String,
    /// The checkout that holds its `docs/`.
    pub docs: TempDir,
    inner: Arc<Mutex<Inner>>,
    _task: AbortOnDropHandle<()>,
}

impl Quota {
    pub async fn start() -> Self {
        let inner = Arc::new(Mutex::new(Inner::default()));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().fallback(handle).with_state(inner.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async {
            axum::serve(listener, app).await.unwrap()
        }));
        let quota = Self { url, docs: TempDir::new().unwrap(), inner, _task: task };
        quota.describe("quota", DESCRIPTION);
        quota
    }

    pub fn describe(&self, api: &str, text: &str) {
        fs::create_dir_all(self.docs.path().join("docs/api")).unwrap();
        fs::write(self.docs.path().join(format!("docs/api/{api}.yaml.md")), text).unwrap();
    }

    /// A config whose project `acme/quota` has these further keys, written with no indent.
    pub fn config(&self, project_keys: &str) -> String {
        let (docs, url, more) =
            (self.docs.path().display(), &self.url, project_keys.replace('\n', "\n    "));
        format!(
            "projects:\n  - repository: acme/quota\n    docs: {docs}\n    api: {{base_url: \"{url}\", timeout: 20s}}\n    {more}\n"
        )
    }

    /// A config in which `quota.set` has a rule with these further keys, in flow style.
    pub fn config_with_rule(&self, rule_keys: &str) -> String {
        self.config(&format!(
            "tool_rules:\n- {{match: quota.get, effect: read}}\n- {{match: quota.set, {rule_keys}}}"
        ))
    }

    /// Changes a limit behind the gateway's back.
    pub fn set(&self, project: &str, limit: i64) {
        self.inner.lock().limits.insert(project.into(), limit.into());
    }

    pub fn limit(&self, project: &str) -> Option<i64> {
        self.inner.lock().limits.get(project).and_then(Value::as_i64)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.inner.lock().requests.clone()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// From now on, a request that `when` picks is recorded and gets this answer, with no effect.
    pub fn misbehave<F: Future<Output: IntoResponse> + Send + 'static>(
        &self,
        when: impl Fn(&Request) -> bool + Send + 'static,
        answer: impl Fn(Request) -> F + Send + 'static,
    ) {
        self.inner.lock().instead = Some(Box::new(move |request| {
            let answering = when(request).then(|| answer(request.clone()))?;
            Some(Box::pin(async { answering.await.into_response() }))
        }));
    }

    pub fn behave(&self) {
        self.inner.lock().instead = None;
    }
}

async fn handle(
    State(inner): State<Arc<Mutex<Inner>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let request = Request { method, uri, headers, body };
    let instead = {
        let mut inner = inner.lock();
        inner.requests.push(request.clone());
        inner.instead.as_ref().and_then(|instead| instead(&request))
    };
    match instead {
        Some(answer) => answer.await,
        None => answer(&mut inner.lock().limits, &request),
    }
}

fn answer(limits: &mut HashMap<String, Value>, request: &Request) -> Response {
    let before = limits.get(request.project()).cloned().unwrap_or(10.into());
    if request.method == Method::GET {
        return Json(json!({"limit": before})).into_response();
    }
    let after = serde_json::from_str::<Value>(&request.body).unwrap()["limit"].take();
    let checksum = format!("was-{before}");
    if after.as_i64().is_some_and(|limit| limit < 0) {
        return (StatusCode::UNPROCESSABLE_ENTITY, "a limit is not negative").into_response();
    }
    if request.headers.get("x-draft-checksum").is_some_and(|sent| *sent != checksum) {
        return StatusCode::PRECONDITION_FAILED.into_response();
    }
    if request.is_write() {
        limits.insert(request.project().into(), after.clone());
    }
    let marks =
        [("x-draft", u8::from(request.is_draft()).to_string()), ("x-draft-checksum", checksum)];
    (marks, Json(json!({"before": {"limit": before}, "after": {"limit": after}}))).into_response()
}

/// The arguments of `prepare_call` for `quota.set`.
pub fn set_call(params: Value) -> Value {
    json!({"repository": "acme/quota", "api": "quota", "action": "set", "params": params, "why": "asked for"})
}

impl Agent {
    pub async fn set_quota(&self, project: &str, limit: i64) -> Value {
        self.call("prepare_call", set_call(json!({"project": project, "limit": limit}))).await
    }

    /// Prepares a call for each project, and submits them as one group.
    pub async fn set_quotas(&self, projects: &[&str], limit: i64) -> Vec<Value> {
        let mut calls = Vec::new();
        for project in projects {
            let mut call = set_call(json!({"project": project, "limit": limit}));
            call["group"] = "quotas".into();
            calls.push(self.call("prepare_call", call).await);
        }
        let submitted = self
            .call("submit_group", json!({"group": "quotas", "summary": "Raise the quotas"}))
            .await;
        assert_eq!(submitted["group_id"], calls[0]["group_id"], "{submitted}");
        calls
    }
}
