//! The four ways of testing a write before anyone reviews it.

use std::{borrow::Cow, sync::Arc};

use countersign_aggregates::{
    Refusal,
    policy::{DraftMethod, DryRun, Pointer, ReadBefore},
};
use serde_json::{Map, Value, json};

use crate::{
    gateway::{
        Action, Catalog, Kind,
        action::Purpose,
        records::{
            Answer, BeforeAndAfter, DRAFT_BYTES_MAX, DraftRecord, Method, RequestRecord, less,
        },
    },
    upstreams::{contract, exchange::HttpAnswer, mcp::ToolAnswer},
};

/// A draft under way. Each method fills in its evidence, and returns what must not move.
pub struct Drafting<'a> {
    catalog: &'a Catalog,
    pub action: &'a Action,
    request: &'a RequestRecord,
    pub record: DraftRecord,
    pub guard: Option<(String, String)>,
}

pub type Stable = Result<Value, String>;

/// The read that a draft of these arguments makes, and its own checked arguments.
pub fn helper_call(
    catalog: &Catalog,
    action: &Action,
    arguments: &Value,
) -> Result<Option<(Arc<Action>, Value)>, Refusal> {
    let (tool, mapping) = match &action.terms.draft {
        Some(DraftMethod::Preview { tool, .. }) => (tool, None),
        Some(DraftMethod::ReadBefore(read)) => (&read.tool, read.arguments.as_ref()),
        _ => return Ok(None),
    };
    let helper = catalog.callable(&action.upstream, tool)?;
    let given = match mapping {
        Some(mapping) => mapping
            .iter()
            .filter_map(|(name, from)| Some((name.clone(), from.find(arguments)?.clone())))
            .collect(),
        None if matches!(action.terms.draft, Some(DraftMethod::Preview { .. })) => {
            arguments_for(&helper, arguments)
        }
        None => taken_by(&helper, arguments),
    };
    let checked = helper.checked(Cow::Owned(given))?;
    helper.terms.permit(&checked)?;
    Ok(Some((helper, checked)))
}

/// A write's arguments for its preview or status tool: all of them, if the tool accepts that.
pub fn arguments_for(tool: &Action, arguments: &Value) -> Map<String, Value> {
    let all = arguments.as_object().cloned().unwrap_or_default();
    if tool.checked(Cow::Borrowed(&all)).is_ok() { all } else { taken_by(tool, arguments) }
}

fn taken_by(action: &Action, arguments: &Value) -> Map<String, Value> {
    let all = arguments.as_object().into_iter().flatten();
    all.filter(|(name, _)| action.kind.takes(name))
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect()
}

impl<'a> Drafting<'a> {
    pub fn new(catalog: &'a Catalog, action: &'a Action, request: &'a RequestRecord) -> Self {
        let record = DraftRecord::empty(match &action.terms.draft {
            None => Method::Contract,
            Some(DraftMethod::Preview { .. }) => Method::Preview,
            Some(DraftMethod::DryRun(_)) => Method::DryRun,
            Some(DraftMethod::ReadBefore(_)) => Method::ReadBefore,
        });
        Self { catalog, action, request, record, guard: None }
    }

    pub async fn run(&mut self) -> Result<Stable, Refusal> {
        let (catalog, action) = (self.catalog, self.action);
        Ok(match (&action.terms.draft, helper_call(catalog, action, &self.request.arguments)?) {
            (Some(DraftMethod::DryRun(dry_run)), _) => self.dry_run(dry_run).await,
            (Some(DraftMethod::Preview { version_argument, .. }), Some((tool, arguments))) => {
                self.preview(&tool, &arguments, version_argument).await
            }
            (Some(DraftMethod::ReadBefore(read)), Some((tool, arguments))) => {
                self.read_before(&tool, &arguments, read).await
            }
            _ => self.contract().await,
        })
    }

    async fn ask(action: &Action, arguments: &Value, as_draft: bool) -> Result<Answer, String> {
        let http =
            action.http_request(arguments, as_draft).map_err(|refusal| refusal.to_string())?;
        action
            .send(arguments, http.as_ref(), Purpose::Draft)
            .await
            .map_err(|cause| cause.to_string())
    }

    /// Keeps the answer as evidence, if it is whole and small enough to review.
    fn keep(&mut self, answer: Answer) -> Result<&Answer, String> {
        let size = match &answer {
            Answer::Http(http) => http.body.len(),
            tool => tool.text().len().max(tool.value().to_string().len()),
        };
        if size > DRAFT_BYTES_MAX {
            return Err(format!(
                "its answer has more than the {DRAFT_BYTES_MAX} bytes that a draft may have"
            ));
        }
        let answer = self.record.answer.insert(answer);
        answer.http().and_then(|http| http.body_problem.clone()).map_or(Ok(&*answer), Err)
    }

    fn keep_success(&mut self, answer: Answer) -> Result<&Answer, String> {
        let answer = self.keep(answer)?;
        match answer.http() {
            _ if answer.is_success() => Ok(answer),
            Some(http) => Err(format!("the upstream answered {}", http.status)),
            None => Err("the tool answered with an error".into()),
        }
    }

    async fn contract(&mut self) -> Stable {
        let Kind::Call { call, .. } = &self.action.kind else {
            return Err("it has no draft".into());
        };
        let answer = Self::ask(self.action, &self.request.arguments, true).await?;
        let marks = answer.http().map(|http| contract::draft_checksum(http, &call.checksum_header));
        // A form handler answers a write that it has applied with one of these redirects.
        let see_other = answer.http().is_some_and(|http| [302, 303].contains(&http.status));
        self.record.may_have_written =
            (answer.is_success() || see_other) && !matches!(marks, Some(Ok(_)));
        let kept = self.keep_success(answer).map(drop);
        let checksum = match marks {
            Some(Err(lack)) if self.record.may_have_written => {
                return Err(format!(
                    "{lack}, so the write MAY HAVE BEEN APPLIED, and this upstream's writes are stopped"
                ));
            }
            marks => kept.and(marks.unwrap_or(Err("it has no draft".into())))?,
        };
        self.guard_with(&call.checksum_header, &checksum);
        Ok(checksum.into())
    }

    async fn preview(
        &mut self,
        tool: &Action,
        arguments: &Value,
        version_argument: &Pointer,
    ) -> Stable {
        let preview = self.keep_success(Self::ask(tool, arguments, false).await?)?.value();
        let (Some(Value::String(version)), Some(before), Some(after)) =
            (preview.get("version"), preview.get("before"), preview.get("after"))
        else {
            return Err("the preview lacks `version`, `before` or `after`".into());
        };
        if version_argument.find(&self.request.arguments).and_then(Value::as_str) != Some(version) {
            return Err(format!(
                "the present version is not the one in {}",
                version_argument.as_str()
            ));
        }
        // The version is among the arguments, so the real request carries it already.
        self.record.checksum = Some(version.clone());
        Ok(json!([version, before, after]))
    }

    async fn dry_run(&mut self, dry_run: &DryRun) -> Stable {
        let mut arguments = self.request.arguments.as_object().cloned().unwrap_or_default();
        arguments.extend(dry_run.arguments.clone());
        let arguments =
            self.action.checked(Cow::Owned(arguments)).map_err(|refusal| refusal.to_string())?;
        let answer =
            Self::ask(self.action, &arguments, self.action.kind.follows_contract()).await?;
        Ok(less(self.keep_success(answer)?.value(), &dry_run.volatile))
    }

    async fn read_before(&mut self, tool: &Action, arguments: &Value, read: &ReadBefore) -> Stable {
        let answer = Self::ask(tool, arguments, false).await?;
        // A write often creates what is not there yet, so that answer is evidence too.
        let absent = match &answer {
            Answer::Http(HttpAnswer { status, .. }) => [404, 410].contains(status),
            Answer::Mcp(ToolAnswer::Result(_)) => !answer.is_success(),
            Answer::Mcp(_) => false,
        };
        let after = self.new_value(read);
        let answer = if absent { self.keep(answer) } else { self.keep_success(answer) }?;
        let before = match (absent, after.is_string()) {
            (true, _) => Value::Null,
            (false, true) => answer.text().into(),
            (false, false) => answer.value(),
        };
        let etag = answer
            .http()
            .and_then(|http| http.header("etag"))
            .filter(|_| !absent)
            .map(str::to_owned);
        let stable = json!([absent, less(before.clone(), &read.volatile), etag]);
        let method = self.request.http.as_ref().map(|http| http.method.as_str());
        let after = if method == Some("PATCH") { patched(&before, after) } else { after };
        self.record.change = Some(BeforeAndAfter { before, after });
        match etag {
            // A weak ETag never matches, so it would make every write stale.
            Some(etag) if !etag.starts_with("W/") => self.guard_with("if-match", &etag),
            None if absent && method == Some("PUT") => self.guard_with("if-none-match", "*"),
            _ => {}
        }
        Ok(stable)
    }

    fn new_value(&self, read: &ReadBefore) -> Value {
        let arguments = &self.request.arguments;
        match (&read.compare, &self.request.http) {
            (Some(pointer), _) => pointer.find(arguments).cloned().unwrap_or_default(),
            (None, None) => arguments.clone(),
            (None, Some(http)) => http.body.as_deref().map_or(Value::Null, |body| {
                let is_json = http
                    .headers
                    .iter()
                    .any(|(name, it)| name == "content-type" && it.contains("json"));
                serde_json::from_str(body).ok().filter(|_| is_json).unwrap_or_else(|| body.into())
            }),
        }
    }

    /// Unless the request sets that header itself, in which case it goes as it was shown.
    fn guard_with(&mut self, header: &str, value: &str) {
        let mut own = self.request.http.iter().flat_map(|http| &http.headers);
        if !own.any(|(name, _)| name == header) {
            self.record.checksum = Some(value.to_owned());
            self.guard = Some((header.to_owned(), value.to_owned()));
        }
    }
}

/// A PATCH leaves alone the fields that it does not name.
fn patched(before: &Value, patch: Value) -> Value {
    match (before.clone(), patch) {
        (Value::Object(mut fields), Value::Object(named)) => {
            fields.extend(named);
            Value::Object(fields)
        }
        (_, patch) => patch,
    }
}
