//! Reads: checked, logged, and only then made.

mod changes;
mod published;
mod relay;

use std::borrow::Cow;

use countersign_aggregates::{Actor, Read, Refusal, ensure, policy::Policy, scopes::Scopes};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Action, Gateway, Kind, Project,
    action::Purpose,
    records::{Answer, ReadRecord, Words},
};
use crate::{
    identity::Caller,
    ledger::{Entry, Error, new_id},
    upstreams::sql::{Database, Rows, SqlError, TableColumn},
};

const CITED_DOCS_MAX: usize = 50;

/// A document as it was at one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DocVersion {
    pub path: String,
    pub commit: String,
}

pub struct Query {
    pub database: String,
    pub sql: String,
    pub purpose: String,
    pub docs: Vec<DocVersion>,
}

impl Gateway {
    pub async fn read(
        &self,
        caller: &Caller,
        action: &Action,
        arguments: Map<String, Value>,
        purpose: Option<String>,
    ) -> Result<Answer, Error> {
        let client = Some(self.identity.client_name(caller.token()).await?);
        self.read_as(
            caller.actor(),
            action,
            arguments,
            ReadRecord { client, purpose, ..Default::default() },
        )
        .await
    }

    pub(super) async fn read_as(
        &self,
        actor: Actor,
        action: &Action,
        arguments: Map<String, Value>,
        record: ReadRecord,
    ) -> Result<Answer, Error> {
        let record = self.log_read(actor, action, arguments, record).await?;
        let http = action.http_request(&record.arguments, false)?;
        let answer = action.send(&record.arguments, http.as_ref(), Purpose::Read).await;
        Ok(answer.map_err(|cause| Refusal::UpstreamUnavailable(cause.to_string()))?)
    }

    /// Everything that comes before a read is sent. Returns the record, with the checked arguments.
    pub async fn log_read(
        &self,
        actor: Actor,
        action: &Action,
        arguments: Map<String, Value>,
        mut record: ReadRecord,
    ) -> Result<ReadRecord, Error> {
        ensure(action.is_read(), Refusal::WrongMode)?;
        action.require_callable()?;
        record.arguments = action.checked(Cow::Owned(arguments))?;
        action.terms.permit(&record.arguments)?;
        if let Kind::Call { doc, .. } = &action.kind {
            record.docs.push(doc.clone());
        }
        let (upstream, scopes) = (action.upstream.clone(), action.terms.scopes.clone());
        self.record_read(actor, Read { upstream, action: action.name.clone(), scopes }, &record)
            .await?;
        Ok(record)
    }

    pub async fn record_read(
        &self,
        actor: Actor,
        read: Read,
        record: &ReadRecord,
    ) -> Result<(), Error> {
        let entry = Entry::new(actor, new_id(), read).with(self.ledger.seal(record)?);
        self.ledger.record(entry).await.map(drop)
    }

    pub async fn query(&self, caller: &Caller, query: Query) -> Result<Rows, Error> {
        let purpose = Words::new("The purpose", &query.purpose)?.text;
        ensure(query.docs.len() <= CITED_DOCS_MAX, Refusal::invalid("Cite at most 50 docs."))?;
        let arguments = json!({"database": query.database, "sql": query.sql});
        let record =
            ReadRecord { arguments, purpose: Some(purpose), docs: query.docs, client: None };
        let database = self.log_sql(caller, &query.database, "query", record).await?;
        Ok(database.query(&query.sql).await.map_err(refusal)?)
    }

    pub async fn columns(&self, caller: &Caller, name: &str) -> Result<Vec<TableColumn>, Error> {
        let record = ReadRecord { arguments: json!({"database": name}), ..Default::default() };
        Ok(self
            .log_sql(caller, name, "list_columns", record)
            .await?
            .columns()
            .await
            .map_err(refusal)?)
    }

    async fn log_sql(
        &self,
        caller: &Caller,
        name: &str,
        action: &str,
        mut record: ReadRecord,
    ) -> Result<&Database, Error> {
        let found =
            self.projects().find_map(|project| Some((project, project.databases.get(name)?)));
        let (project, database) = found.ok_or(Refusal::NotFound("database"))?;
        let active = self.has_active_address(project.name()).await?;
        ensure(active, Refusal::GenerationDiffers(name.to_owned()))?;
        // Whatever the agent cites, the log also says which commit it could have read.
        record.docs.extend(
            project
                .docs
                .load()
                .iter()
                .map(|it| DocVersion { path: "docs".into(), commit: it.commit.clone() }),
        );
        record.client = Some(self.identity.client_name(caller.token()).await?);
        let read = Read {
            upstream: project.name().into(),
            action: action.into(),
            scopes: project.read_scope(),
        };
        self.record_read(caller.actor(), read, &record).await?;
        Ok(database)
    }

    /// Whether this process reaches the upstream where the active generation says it is.
    async fn has_active_address(&self, upstream: &str) -> Result<bool, Error> {
        let address = |policy: &Policy| policy.upstreams.get(upstream).map(|it| it.address);
        Ok(address(&self.current_catalog().await?.policy) == address(&self.file))
    }
}

impl Project {
    pub fn read_scope(&self) -> Scopes {
        read_scope(self.name())
    }
}

fn read_scope(upstream: &str) -> Scopes {
    Scopes::one(&format!("read:{upstream}"))
}

fn refusal(error: SqlError) -> Refusal {
    match error {
        SqlError::Unavailable(cause) => Refusal::UpstreamUnavailable(cause),
        SqlError::UnsafeRole(advice) => Refusal::UnsafeRole(advice),
        refused => Refusal::QueryRefused(refused.to_string()),
    }
}
