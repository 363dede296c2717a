//! What a card links to: whole texts, and the API description behind a call.

use askama::Template;
use axum::{extract::State, http::header, response::IntoResponse};
use countersign_aggregates::{Id, Refusal};
use serde::Deserialize;

use super::{
    card::result_of,
    evidence::{answer_text, request_text},
    visible::Text,
};
use crate::{
    gateway::{
        DocVersion, Gateway,
        records::{DraftRecord, ResultRecord},
    },
    web::page::{Frame, InPath, InQuery, PageResult, Visitor, render},
};

#[derive(Deserialize)]
pub struct Wanted {
    part: Part,
}

#[derive(Clone, Copy, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Part {
    Request,
    Draft,
    Result,
}

/// As a file, since a browser would show plain text with its hidden characters hidden.
pub async fn download(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(id): InPath<Id>,
    InQuery(Wanted { part }): InQuery<Wanted>,
) -> PageResult {
    let history = gateway.proposal_history(visitor.actor, id).await?;
    let call = history.group.call(id)?;
    let at = match part {
        Part::Request => Some(call.request),
        Part::Draft => call.draft.and_then(|draft| draft.content),
        Part::Result => result_of(&history, call),
    };
    let contents = history.contents(&gateway.ledger, at).await?;
    let text = match part {
        Part::Request => contents.get(at)?.as_ref().map(request_text),
        Part::Draft => {
            contents.get::<DraftRecord>(at)?.and_then(|it| it.answer).as_ref().map(answer_text)
        }
        Part::Result => {
            contents.get::<ResultRecord>(at)?.and_then(|it| it.answer).as_ref().map(answer_text)
        }
    };
    let name = format!("attachment; filename=\"{id}-{part}.txt\"");
    Ok(([(header::CONTENT_DISPOSITION, name)], text.ok_or(Refusal::NotFound("text"))?)
        .into_response())
}

#[derive(Template)]
#[template(path = "review/description.html")]
struct DescriptionPage {
    frame: Frame,
    call: Id,
    path: Text,
    built_from: String,
    commit: String,
    text: Text,
}

pub async fn description(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    InPath(id): InPath<Id>,
) -> PageResult {
    let progress = gateway.progress(visitor.actor, id).await?;
    let missing = || Refusal::NotFound("API description");
    let DocVersion { path, commit } =
        progress.request.and_then(|it| it.description).ok_or_else(missing)?;
    let project = gateway.projects().find(|it| it.name() == progress.call.proposal.upstream);
    let docs = project.and_then(|project| project.docs.load_full()).ok_or_else(missing)?;
    let text = docs.files.get(&path).and_then(|text| text.as_ref().ok()).ok_or_else(missing)?;
    render(&DescriptionPage {
        frame: visitor.frame,
        call: id,
        path: path.into(),
        built_from: commit,
        commit: docs.commit.clone(),
        text: text.into(),
    })
}
