//! The four ways of testing a write before anyone reviews it.

use std::time::Instant;

use countersign_aggregates::{
    Actor, Hash, Id, Period, Refusal,
    control::{self, ControlChange, StopCause, Target},
    group::GroupChange,
    policy::{DraftMethod, DryRun, Pointer, ReadBefore},
};
use serde_json::{Map, Value, json};

use super::{
    Action, Catalog, Gateway, Kind,
    records::{Answer, BeforeAndAfter, DRAFT_BYTES_MAX, DraftRecord, Method, RequestRecord, less},
};
use crate::{
    ledger::{Entry, Error, Fault},
    upstreams::{contract, exchange::HttpAnswer, mcp::ToolAnswer},
};

/// Time, beyond a first draft's own, to record that the upstream ignored the flag.
const PROVING_MARGIN: Period = Period::seconds(5);

pub struct Drafted {
    pub record: DraftRecord,
    /// A keyed hash of what must not move. None if the draft failed.
    pub fingerprint: Option<Hash>,
    /// The header by which the real request has the upstream check the last instant.
    pub guard: Option<(String, String)>,
}

/// A draft under way. Each method fills in its evidence, and returns what must not move.
struct Drafting<'a> {
    action: &'a Action,
    request: &'a RequestRecord,
    record: DraftRecord,
    guard: Option<(String, String)>,
}

type Stable = Result<Value, String>;

impl Drafted {
    pub fn entry(&self, gateway: &Gateway, group: Id, call: Id) -> Result<Entry, Fault> {
        let drafted = GroupChange::Drafted { call, fingerprint: self.fingerprint };
        Ok(Entry::new(Actor::System, group, drafted).with(gateway.ledger.seal(&self.record)?))
    }
}

/// The read that a draft of these arguments makes, and its own checked arguments.
pub fn helper_call(
    catalog: &Catalog,
    action: &Action,
    arguments: &Value,
) -> Result<Option<(std::sync::Arc<Action>, Value)>, Refusal> {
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
    let checked = helper.checked(given)?;
    helper.terms.permit(&checked)?;
    Ok(Some((helper, checked)))
}

/// A write's arguments for its preview or status tool: all of them, if the tool accepts that.
pub fn arguments_for(tool: &Action, arguments: &Value) -> Map<String, Value> {
    let all = arguments.as_object().cloned().unwrap_or_default();
    if tool.checked(all.clone()).is_ok() { all } else { taken_by(tool, arguments) }
}

fn taken_by(action: &Action, arguments: &Value) -> Map<String, Value> {
    let all = arguments.as_object().into_iter().flatten();
    all.filter(|(name, _)| action.kind.takes(name))
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect()
}

impl Gateway {
    /// Runs the action's draft for the recorded proposal `call`.
    pub(super) async fn draft(
        &self,
        catalog: &Catalog,
        action: &Action,
        request: &RequestRecord,
        call: Id,
    ) -> Result<Drafted, Error> {
        let is_proven =
            || action.terms.draft.is_some() || self.proven.lock().contains(&action.definition);
        if is_proven() {
            return self.run_draft(catalog, action, request, call).await;
        }
        // An endpoint that does not know the flag applies the write, so it gets only one request,
        // from any replica, before we have seen its answer.
        let turn = self.proving.lock(action.upstream.clone()).await;
        if is_proven() {
            drop(turn);
            return self.run_draft(catalog, action, request, call).await;
        }
        let mut everywhere = self.ledger.pool().acquire().await?.detach();
        // If this process freezes, Postgres ends the transaction and other replicas go on.
        sqlx::raw_sql("BEGIN").execute(&mut everywhere).await?;
        let lock = "SELECT set_config('idle_in_transaction_session_timeout', $1::text, true),
            pg_advisory_xact_lock(7411, hashtext($2))";
        let held_for = action.timeout().0 + PROVING_MARGIN.0;
        let lock = sqlx::query(lock).bind(held_for.to_string()).bind(&action.upstream);
        lock.execute(&mut everywhere).await?;
        self.ledger.sync().await?.state.control.require_running(&action.upstream, None)?;
        let drafted = self.run_draft(catalog, action, request, call).await?;
        if drafted.fingerprint.is_some() {
            self.proven.lock().insert(action.definition);
        }
        Ok(drafted)
    }

    async fn run_draft(
        &self,
        catalog: &Catalog,
        action: &Action,
        request: &RequestRecord,
        call: Id,
    ) -> Result<Drafted, Error> {
        let began = Instant::now();
        let record = DraftRecord::empty(match &action.terms.draft {
            None => Method::Contract,
            Some(DraftMethod::Preview { .. }) => Method::Preview,
            Some(DraftMethod::DryRun(_)) => Method::DryRun,
            Some(DraftMethod::ReadBefore(_)) => Method::ReadBefore,
        });
        let mut drafting = Drafting { action, request, record, guard: None };
        let stable = match (&action.terms.draft, helper_call(catalog, action, &request.arguments)?)
        {
            (Some(DraftMethod::DryRun(dry_run)), _) => drafting.dry_run(dry_run).await,
            (Some(DraftMethod::Preview { version_argument, .. }), Some((tool, arguments))) => {
                drafting.preview(&tool, &arguments, version_argument).await
            }
            (Some(DraftMethod::ReadBefore(read)), Some((tool, arguments))) => {
                drafting.read_before(&tool, &arguments, read).await
            }
            _ => drafting.contract().await,
        };
        let Drafting { mut record, guard, .. } = drafting;
        record.took_ms = began.elapsed().as_millis() as u64;
        let drafted = self.conclude(record, stable, guard);
        if drafted.record.may_have_written {
            Box::pin(self.suspend(action, call, &drafted.record)).await?;
        }
        Ok(drafted)
    }

    pub(super) fn conclude(
        &self,
        mut record: DraftRecord,
        stable: Stable,
        guard: Option<(String, String)>,
    ) -> Drafted {
        let fingerprint = stable.map(|mut stable| {
            stable.sort_all_objects();
            self.ledger.keys().keyed_hash("draft", &stable)
        });
        record.problem = fingerprint.as_ref().err().cloned();
        Drafted { record, fingerprint: fingerprint.ok(), guard }
    }

    /// Stops the upstream's writes, and makes the proposal's outcome unknown, in one commit.
    async fn suspend(&self, action: &Action, call: Id, draft: &DraftRecord) -> Result<(), Error> {
        tracing::error!(
            "{}: a draft of {} may have been a real write; its writes are stopped",
            action.upstream,
            action.name
        );
        self.proven.lock().remove(&action.definition);
        let (target, cause) =
            (Target::Upstream(action.upstream.clone()), StopCause::DraftIgnored(call));
        let stopped = ControlChange::WritesStopped { target, cause };
        let group = self.ledger.head()?.state.groups.of_call(call).map_or(call, |group| group.id);
        let ignored = Entry::new(Actor::System, group, GroupChange::DraftIgnored { call });
        let entries = vec![
            Entry::new(Actor::System, control::STREAM, stopped),
            ignored.with(self.ledger.seal(draft)?),
        ];
        self.ledger.record_all(entries).await?;
        Ok(())
    }
}

impl DraftRecord {
    pub(super) fn empty(method: Method) -> Self {
        Self {
            method,
            problem: None,
            answer: None,
            change: None,
            checksum: None,
            may_have_written: false,
            took_ms: 0,
        }
    }
}

impl Drafting<'_> {
    async fn ask(action: &Action, arguments: &Value, as_draft: bool) -> Result<Answer, String> {
        let http =
            action.http_request(arguments, as_draft).map_err(|refusal| refusal.to_string())?;
        action.send(arguments, http.as_ref(), None).await.map_err(|cause| cause.to_string())
    }

    /// Keeps the answer as evidence, if it is whole and small enough to review.
    fn keep(&mut self, answer: Answer) -> Result<&Answer, String> {
        let size = match &answer {
            Answer::Http(http) => http.body.len(),
            tool => tool.text().len().max(tool.value().to_string().len()),
        };
        if size > DRAFT_BYTES_MAX {
            return Err(format!(
                "its answer has {size} bytes, and a draft may have {DRAFT_BYTES_MAX}"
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
        let arguments = self.action.checked(arguments).map_err(|refusal| refusal.to_string())?;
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
