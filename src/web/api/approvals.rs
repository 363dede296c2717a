//! Reviewing through the API.

use axum::{Json, extract::State};
use countersign_aggregates::{
    Hash, Id, Refusal, ensure,
    group::{Call, Finding, Group, ReturnCause, Status},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    gateway::{
        Gateway,
        decide::{Chosen, Decision, Verdict},
        listing::Filter,
    },
    web::{
        Problem,
        extract::{JsonBody, Params, PathId, Person},
    },
};

type Answer = Result<Json<Value>, Problem>;

pub async fn list(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    Params(filter): Params<Filter>,
) -> Answer {
    let page = gateway.list(actor, &filter).await?;
    let mut items = Vec::new();
    for listed in page.items {
        let requester = gateway.identity.name_of(&page.state, listed.call.proposed_by).await?;
        let mut item = listed.into_progress().to_listed_json(&gateway);
        item["requester"] = requester.into();
        items.push(item);
    }
    Ok(Json(
        json!({"items": items, "next_cursor": page.next_cursor.map(|cursor| cursor.to_string())}),
    ))
}

pub async fn show(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
) -> Answer {
    Ok(Json(gateway.detail(&gateway.proposal_history(actor, id).await?, id, actor).await?))
}

pub async fn show_group(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
) -> Answer {
    Ok(Json(gateway.group_detail(&gateway.group_history(actor, id).await?, actor).await?))
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SingleDecision {
    decision: Verdict,
    reason: String,
    digest: Option<Hash>,
    outcome: Option<Finding>,
    typed: Option<String>,
    #[serde(default)]
    send_now: bool,
}

pub async fn decide(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
    JsonBody(given): JsonBody<SingleDecision>,
) -> Result<Json<Standing>, Problem> {
    let SingleDecision { decision, reason, digest, outcome, typed, send_now } = given;
    let calls = vec![Chosen { id, digest, typed }];
    let group =
        gateway.decide(actor, Decision { decision, reason, calls, outcome, send_now }).await?;
    Ok(Json(standing(&gateway, &group, group.call(id)?)))
}

pub async fn decide_group(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
    JsonBody(decision): JsonBody<Decision>,
) -> Answer {
    let history = gateway.group_history(actor, id).await?;
    let all_here = decision.calls.iter().all(|chosen| history.group.call(chosen.id).is_ok());
    ensure(all_here, Refusal::NotFound("proposal in this group"))?;
    let group = gateway.decide(actor, decision).await?;
    let visible = group.calls.iter().filter(|call| call.is_visible_to(actor, &history.state));
    let calls: Vec<_> = visible.map(|call| standing(&gateway, &group, call)).collect();
    let status = (calls.len() == group.calls.len()).then(|| group.status(gateway.ledger.now()));
    Ok(Json(json!({"id": id, "status": status, "calls": calls})))
}

#[derive(Serialize)]
pub struct Standing {
    id: Id,
    status: Status,
    applied: &'static str,
    digest: Hash,
    votes: usize,
    changed: bool,
    returned: Option<ReturnCause>,
}

fn standing(gateway: &Gateway, group: &Group, call: &Call) -> Standing {
    let status = group.status_at(call, gateway.ledger.now());
    Standing {
        id: call.id(),
        status,
        applied: status.applied(),
        digest: call.digest(),
        votes: call.votes.len(),
        changed: call.changed,
        returned: call.returned,
    }
}

pub async fn draft_again(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
) -> Answer {
    gateway.draft_again(actor, id).await?;
    show(State(gateway), Person(actor), PathId(id)).await
}

pub async fn observe(
    State(gateway): State<Gateway>,
    Person(actor): Person,
    PathId(id): PathId,
) -> Answer {
    Ok(Json(json!({"observation": gateway.observe(actor, id).await?.to_json()})))
}
