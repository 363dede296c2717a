//! The endpoints that create, update and delete a feed. Each does its real work in one
//! transaction, which a draft rolls back.

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, Query, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response},
    routing::{patch, post},
};
use countersign_aggregates::Hash;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{PgPool, PgTransaction, error::ErrorKind};
use subtle::ConstantTimeEq;

const CHECKSUM: &str = "x-draft-checksum";

/// Every request needs `Authorization: Bearer <token>`.
pub fn router(pool: PgPool, token: String) -> Router {
    Router::new()
        .route("/api/resources", post(create))
        .route("/api/resources/{id}", patch(update).delete(delete))
        .with_state(Service { pool, authorization: format!("Bearer {token}") })
}

#[derive(Clone)]
struct Service {
    pool: PgPool,
    authorization: String,
}

#[derive(Serialize, sqlx::FromRow)]
struct Resource {
    id: i64,
    name: String,
    url: String,
    interval_minutes: i32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    name: Option<String>,
    url: Option<String>,
    interval_minutes: Option<i32>,
}

async fn create(State(service): State<Service>, call: Call, Json(new): Json<Fields>) -> Answer {
    let mut transaction = service.pool.begin().await?;
    let holder = sqlx::query_as("SELECT * FROM resources WHERE url = $1 FOR UPDATE").bind(&new.url);
    let holder: Option<Resource> = holder.fetch_optional(&mut *transaction).await?;
    let checksum = call.compare(&(&new.url, holder))?;
    let after = sqlx::query_as(
        "INSERT INTO resources (name, url, interval_minutes)
         VALUES ($1, $2, coalesce($3, 60)) RETURNING *",
    );
    let after = after.bind(new.name).bind(new.url).bind(new.interval_minutes);
    let after = Some(after.fetch_one(&mut *transaction).await?);
    call.finish(transaction, checksum, Change { before: None, after }).await
}

async fn update(
    State(service): State<Service>,
    call: Call,
    Path(id): Path<i64>,
    Json(new): Json<Fields>,
) -> Answer {
    let mut transaction = service.pool.begin().await?;
    let (before, checksum) = call.lock(&mut transaction, id).await?;
    let after = sqlx::query_as(
        "UPDATE resources SET name = coalesce($2, name), url = coalesce($3, url),
             interval_minutes = coalesce($4, interval_minutes)
         WHERE id = $1 RETURNING *",
    );
    let after = after.bind(id).bind(new.name).bind(new.url).bind(new.interval_minutes);
    let after = Some(after.fetch_one(&mut *transaction).await?);
    call.finish(transaction, checksum, Change { before: Some(before), after }).await
}

async fn delete(State(service): State<Service>, call: Call, Path(id): Path<i64>) -> Answer {
    let mut transaction = service.pool.begin().await?;
    let (before, checksum) = call.lock(&mut transaction, id).await?;
    sqlx::query("DELETE FROM resources WHERE id = $1").bind(id).execute(&mut *transaction).await?;
    call.finish(transaction, checksum, Change { before: Some(before), after: None }).await
}

#[derive(Serialize)]
struct Change {
    before: Option<Resource>,
    after: Option<Resource>,
}

/// An authorised request, and its side of the draft contract.
struct Call {
    is_draft: bool,
    expected_checksum: Option<Vec<u8>>,
}

impl FromRequestParts<Service> for Call {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Flag {
            draft: Option<u8>,
        }

        let header = |name| parts.headers.get(name).map(|value| value.as_bytes());
        let given = header(AUTHORIZATION.as_str()).unwrap_or_default();
        if !bool::from(given.ct_eq(service.authorization.as_bytes())) {
            return Err(Refusal(StatusCode::UNAUTHORIZED, "the bearer token is wrong".into()));
        }
        let is_draft = match Query::<Flag>::try_from_uri(&parts.uri).map(|flag| flag.draft) {
            Ok(None | Some(0)) => false,
            Ok(Some(1)) => true,
            _ => return Err(Refusal(StatusCode::BAD_REQUEST, "`draft` must be 0 or 1".into())),
        };
        Ok(Self { is_draft, expected_checksum: header(CHECKSUM).map(Vec::from) })
    }
}

impl Call {
    /// The checksum of the data that the change depends on, unless the caller expected another.
    fn compare(&self, data: &impl Serialize) -> Result<String, Refusal> {
        let checksum = hex::encode(&Hash::of_json("news", data).0[..16]);
        if self.expected_checksum.as_ref().is_some_and(|expected| expected != checksum.as_bytes()) {
            let reason = "the feed has changed since the draft".into();
            return Err(Refusal(StatusCode::PRECONDITION_FAILED, reason));
        }
        Ok(checksum)
    }

    /// Holds a record still until the transaction ends, so that its checksum stays true.
    async fn lock(
        &self,
        transaction: &mut PgTransaction<'_>,
        id: i64,
    ) -> Result<(Resource, String), Refusal> {
        let found = sqlx::query_as("SELECT * FROM resources WHERE id = $1 FOR UPDATE").bind(id);
        let found: Option<Resource> = found.fetch_optional(&mut **transaction).await?;
        let checksum = self.compare(&found)?;
        let missing = || Refusal(StatusCode::NOT_FOUND, format!("there is no feed {id}"));
        Ok((found.ok_or_else(missing)?, checksum))
    }

    async fn finish(
        self,
        transaction: PgTransaction<'_>,
        checksum: String,
        change: Change,
    ) -> Answer {
        let status = if change.before.is_none() { StatusCode::CREATED } else { StatusCode::OK };
        if self.is_draft {
            transaction.rollback().await?;
            let marks = [("x-draft", "1".to_owned()), (CHECKSUM, checksum)];
            return Ok((status, marks, Json(change)).into_response());
        }
        transaction.commit().await?;
        Ok((status, Json(change)).into_response())
    }
}

type Answer = Result<Response, Refusal>;

struct Refusal(StatusCode, String);

impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().map(|refused| (refused.kind(), refused)) {
            Some((ErrorKind::UniqueViolation, _)) => {
                Self(StatusCode::CONFLICT, "a feed with this url is already watched".into())
            }
            Some((ErrorKind::CheckViolation | ErrorKind::NotNullViolation, refused)) => {
                Self(StatusCode::UNPROCESSABLE_ENTITY, refused.message().into())
            }
            // Class 22 is a value that Postgres cannot store, such as a text with a NUL.
            Some((_, refused)) if refused.code().is_some_and(|code| code.starts_with("22")) => {
                Self(StatusCode::UNPROCESSABLE_ENTITY, refused.message().into())
            }
            _ => {
                tracing::error!("the News database failed: {error}");
                Self(StatusCode::INTERNAL_SERVER_ERROR, "the database failed".into())
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
