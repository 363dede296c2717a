//! A proposal as a task. The two share an id, so any replica answers from the ledger.

use std::time::Duration;

use countersign_aggregates::{Id, Refusal, Time, group::Status};
use rmcp::model::{CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus};
use serde_json::{Value, json};

use super::{client::Client, results::outcome};
use crate::{
    gateway::{Gateway, progress::Progress},
    ledger::Error,
};

const POLL_INTERVAL_MS: u64 = 1000;

/// An agent that still has its group to submit must not be kept waiting.
pub fn can_follow(progress: &Progress) -> bool {
    progress.status.is_open() && progress.group.name.is_none()
}

pub fn create(gateway: &Gateway, progress: &Progress) -> CreateTaskResult {
    CreateTaskResult::new(working(gateway, progress, progress.call.proposed_at))
}

/// Following a task is resuming it: an approved write that waits for its agent is sent.
pub async fn get(client: &Client, task: &str) -> Result<GetTaskResult, Error> {
    let (gateway, caller, id) = (&client.gateway, client.caller(), proposal(task)?);
    let mut history = gateway.status(caller, id, false, Duration::ZERO).await?;
    let (mut progress, mut held_back) = (gateway.progress_in(&history, id).await?, None);
    if progress.next() == "resume_approval" {
        match gateway.resume(caller, id).await {
            Err(Error::Refused(refusal)) if !matches!(refusal, Refusal::InsufficientScope(_)) => {
                held_back = Some(format!("Not applied yet. {refusal}"));
            }
            resumed => drop(resumed?),
        }
        history = gateway.proposal_history(caller.actor(), id).await?;
        progress = gateway.progress_in(&history, id).await?;
    }
    let updated = history.timeline(id).next_back().map(|(event, _)| event.time);
    let mut task = working(gateway, &progress, updated.unwrap_or(progress.call.proposed_at));
    if !progress.status.is_open() {
        task.status_message = Some(progress.message());
    } else if held_back.is_some() {
        task.status_message = held_back;
    }
    let payload = match progress.status {
        status if status.is_open() => TaskPayload::Working,
        Status::Cancelled => TaskPayload::Cancelled,
        _ => match json!(outcome(gateway, progress)) {
            Value::Object(result) => TaskPayload::Completed { result },
            _ => return Err(Refusal::NotFound("result").into()),
        },
    };
    Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
}

/// No task of ours asks for input, so there is only the caller's right to check.
pub async fn update(client: &Client, task: &str) -> Result<(), Error> {
    client.gateway.proposal_history(client.caller().actor(), proposal(task)?).await.map(drop)
}

/// It may come too late, and then the task's next status says what happened.
pub async fn cancel(client: &Client, task: &str) -> Result<(), Error> {
    match client.gateway.cancel(client.caller(), proposal(task)?, None).await {
        Err(Error::Refused(Refusal::WrongStatus(_) | Refusal::Expired(_))) => Ok(()),
        cancelled => cancelled.map(drop),
    }
}

fn proposal(task: &str) -> Result<Id, Refusal> {
    task.parse().map_err(|_| Refusal::NotFound("task"))
}

fn working(gateway: &Gateway, progress: &Progress, updated: Time) -> Task {
    let (id, created) = (progress.call.id(), progress.call.proposed_at);
    let message = match progress.status {
        Status::Preparing | Status::Pending => {
            format!("Not applied yet. It waits for review at {}", gateway.approval_url(id))
        }
        _ => "It is approved, and its outcome is not known yet.".to_owned(),
    };
    Task::new(id.to_string(), TaskStatus::Working, created.to_string(), updated.to_string())
        .with_status_message(message)
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}
