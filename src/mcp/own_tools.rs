//! The tools that are Countersign's own. The JSON files beside this one describe them.

use std::{sync::LazyLock, time::Duration};

use countersign_aggregates::{Id, Mode, Refusal, ensure, group::Status};
use rmcp::model::{JsonObject, ServerResult, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::Client,
    confirmation,
    results::{Failure, outcome, structured},
    tasks,
};
use crate::{
    gateway::{
        Called, Docs, Gateway, Query, agent::WAIT_MAX, listing::Filter, progress::Progress,
        propose::Ask,
    },
    identity::Caller,
    ledger::Error,
    upstreams::description::DEFAULT_ACTION,
};

static ALWAYS: LazyLock<Vec<Tool>> = LazyLock::new(|| described(include_str!("own_tools.json")));
static FOR_PROJECTS: LazyLock<Vec<Tool>> =
    LazyLock::new(|| described(include_str!("project_tools.json")));

fn described(json: &str) -> Vec<Tool> {
    serde_json::from_str(json).expect("a fixed list of tools")
}

pub fn list(with_projects: bool) -> impl Iterator<Item = Tool> {
    ALWAYS.iter().chain(FOR_PROJECTS.iter().filter(move |_| with_projects)).cloned()
}

/// Takes a call's arguments one at a time, so that an error can name the one at fault.
struct Arguments(JsonObject);

impl Arguments {
    /// Refuses any that the tool does not take.
    fn for_tool(name: &str, given: JsonObject) -> Result<Self, Refusal> {
        let tool = ALWAYS.iter().chain(FOR_PROJECTS.iter()).find(|tool| tool.name == name);
        let known = &tool.ok_or(Refusal::NotFound("tool"))?.input_schema["properties"];
        match given.keys().find(|key| known.get(key).is_none()) {
            Some(key) => Err(Refusal::InvalidArguments(format!("{name} takes no {key:.100?}"))),
            None => Ok(Self(given)),
        }
    }

    fn optional<T: for<'a> Deserialize<'a>>(&mut self, key: &str) -> Result<Option<T>, Refusal> {
        let value = self.0.swap_remove(key).unwrap_or_default();
        serde_json::from_value(value)
            .map_err(|error| Refusal::InvalidArguments(format!("`{key}`: {error:.200}")))
    }

    fn required<T: for<'a> Deserialize<'a>>(&mut self, key: &str) -> Result<T, Refusal> {
        self.optional(key)?.ok_or_else(|| Refusal::InvalidArguments(format!("`{key}` is missing")))
    }

    fn text(&mut self, key: &str) -> Result<String, Refusal> {
        self.required(key)
    }

    fn id(&mut self) -> Result<Id, Refusal> {
        self.required("approval_id")
    }

    /// Moved and not deserialized, which could respell a number.
    fn object(&mut self, key: &str) -> Result<JsonObject, Refusal> {
        match self.0.swap_remove(key) {
            Some(Value::Object(object)) => Ok(object),
            None | Some(Value::Null) => Ok(JsonObject::new()),
            Some(_) => Err(Refusal::InvalidArguments(format!("`{key}` must be an object"))),
        }
    }
}

pub async fn call(client: &Client, name: &str, given: JsonObject) -> Result<ServerResult, Failure> {
    let arguments = Arguments::for_tool(name, given)?;
    match name {
        "prepare_call" => prepare_call(client, arguments).await,
        // Boxed, or every call would carry room for the largest of them.
        _ => Box::pin(call_other(client, name, arguments)).await,
    }
}

async fn call_other(
    client: &Client,
    name: &str,
    mut it: Arguments,
) -> Result<ServerResult, Failure> {
    let (gateway, caller) = (&client.gateway, client.caller());
    let value = match name {
        "resume_approval" => {
            let id = it.id()?;
            let resumed = client.relay(Default::default(), |_, onlooker| async move {
                gateway.onlookers.add(caller.token().agent, id, &onlooker);
                Ok(outcome(gateway, gateway.resume(caller, id).await?).into())
            });
            return Box::pin(resumed).await;
        }
        "confirm_action" => return confirmation::confirm(client, it.id()?).await,
        "approval_status" => status(gateway, caller, it).await?,
        "list_approvals" => list_approvals(gateway, caller, it).await?,
        "cancel_approval" => {
            let reason: Option<String> = it.optional("reason")?;
            gateway.cancel(caller, it.id()?, reason.as_deref()).await?.to_json(gateway)
        }
        "explain" => gateway.explain(caller, it.id()?, &it.text("text")?).await?.to_json(gateway),
        "submit_group" => {
            let history = gateway.submit(caller, &it.text("group")?, &it.text("summary")?).await?;
            gateway.group_progress(&history).await?
        }
        "query" => {
            let (database, sql, purpose) =
                (it.text("database")?, it.text("sql")?, it.text("purpose")?);
            let docs = it.optional("docs")?.unwrap_or_default();
            json!(gateway.query(caller, Query { database, sql, purpose, docs }).await?)
        }
        "list_schemas" => gateway.schemas(caller)?,
        "read_doc" => gateway.page(caller, &it.text("repository")?, &it.text("path")?).await?,
        "list_columns" => json!({"columns": gateway.columns(caller, &it.text("database")?).await?}),
        "find_api" => gateway.apis_writing(caller, &it.text("writes")?).await?,
        "search_docs" => gateway.search(caller, &it.text("words")?).await?,
        _ => return Err(Refusal::NotFound("tool").into()),
    };
    Ok(structured(value, false).into())
}

async fn prepare_call(client: &Client, mut it: Arguments) -> Result<ServerResult, Failure> {
    let gateway = &client.gateway;
    let (upstream, api) = (it.text("repository")?, it.text("api")?);
    let action: Option<String> = it.optional("action")?;
    let action = action.as_deref().unwrap_or(DEFAULT_ACTION);
    gateway.require_described(&upstream, &api, action)?;
    let ask = Ask {
        upstream,
        action: Docs::action_name(&api, action),
        arguments: it.object("params")?,
        why: Some(it.text("why")?),
        group: it.optional("group")?,
    };
    match gateway.call(client.caller(), ask).await? {
        Called::Read(answer) => Ok(structured(answer.to_json(), !answer.is_success()).into()),
        Called::Proposed(progress) => first_answer(client, *progress).await,
    }
}

/// Answers a write in the best way that this client can wait.
pub async fn first_answer(client: &Client, progress: Progress) -> Result<ServerResult, Failure> {
    if client.is_connected() {
        client.gateway.delivered(client.caller(), &progress).await;
    }
    match progress.call.mode {
        Mode::Confirm if client.can_ask_its_person() => {
            Box::pin(confirmation::start(client, progress)).await
        }
        Mode::Approve if client.follows_tasks() && tasks::can_follow(&progress) => {
            Ok(tasks::create(&client.gateway, &progress).into())
        }
        _ => Ok(outcome(&client.gateway, progress).into()),
    }
}

async fn status(gateway: &Gateway, caller: &Caller, mut it: Arguments) -> Result<Value, Error> {
    let wait = Duration::from_secs(it.optional("wait_seconds")?.unwrap_or(0));
    ensure(wait <= WAIT_MAX, Refusal::InvalidArguments("`wait_seconds` is at most 50".into()))?;
    let observes = it.optional("query_upstream")?.unwrap_or(false);
    match (it.optional::<Id>("approval_id")?, it.optional::<Id>("group_id")?) {
        (Some(id), None) => {
            let history = gateway.status(caller, id, false, wait).await?;
            let mut status = gateway.progress_in(&history, id).await?.to_json(gateway);
            if observes {
                status["observation"] = gateway.observe(caller.actor(), id).await?.to_json();
            }
            Ok(status)
        }
        (None, Some(id)) if !observes => {
            gateway.group_progress(&gateway.status(caller, id, true, wait).await?).await
        }
        _ => {
            let why = "give one of `approval_id` and `group_id`; `query_upstream` needs the first";
            Err(Refusal::InvalidArguments(why.into()).into())
        }
    }
}

async fn list_approvals(
    gateway: &Gateway,
    caller: &Caller,
    mut it: Arguments,
) -> Result<Value, Error> {
    let status: Option<Status> = it.optional("status")?;
    let cursor = it.optional::<String>("cursor")?.map(|cursor| cursor.parse()).transpose();
    let cursor =
        cursor.map_err(|_| Refusal::InvalidArguments("`cursor` is not one that we gave".into()))?;
    let page =
        gateway.list(caller.actor(), &Filter { status, cursor, ..Filter::default() }).await?;
    let approvals: Vec<_> =
        page.items.into_iter().map(|item| item.into_progress().to_listed_json(gateway)).collect();
    Ok(
        json!({"approvals": approvals, "next_cursor": page.next_cursor.map(|cursor| cursor.to_string())}),
    )
}
