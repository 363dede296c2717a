//! The log as C2SP tlog-tiles, for auditors and their followers. It holds no contents.

use axum::{
    extract::{FromRequestParts, Path, State},
    http::{header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;

use super::{Problem, Routes, agents::bearer, extract::Person};
use crate::{
    audit::{
        feed::{require_auditor, require_follower},
        log::Live,
        witness,
    },
    gateway::Gateway,
    identity::Caller,
    notify::cosigned_by,
};

const TEXT: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "text/plain; charset=utf-8")];

pub fn routes() -> Routes {
    Routes::default()
        .get("/audit/log/checkpoint", checkpoint)
        .get("/audit/log/tile/{*path}", tile)
        .get("/audit/log/cosigned/{*witness}", cosigned)
}

/// The ledger as it is now, for an auditor's session or their follower's token.
struct Readable(Live);

impl FromRequestParts<Gateway> for Readable {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Response> {
        let refuse = |problem: Problem| problem.into_response();
        let now = async || Live::now(&gateway.ledger).await.map_err(|it| refuse(it.into()));
        let (live, allowed);
        if bearer(&parts.headers).is_some() {
            let caller = Caller::from_request_parts(parts, gateway).await?;
            live = now().await?;
            allowed = require_follower(&live.chain.state, &caller);
        } else {
            let Person(actor) = Person::from_request_parts(parts, gateway).await.map_err(refuse)?;
            live = now().await?;
            allowed = require_auditor(&live.chain.state, actor);
        }
        allowed.map(|()| Self(live)).map_err(|it| refuse(it.into()))
    }
}

/// With the lines of the witnesses that have cosigned this very head.
async fn checkpoint(
    State(gateway): State<Gateway>,
    Readable(live): Readable,
) -> Result<Response, Problem> {
    let note = gateway.ledger.sign_checkpoint(&live.chain)?;
    let mut lines = String::new();
    for settings in &gateway.config.audit.witnesses {
        let newest = cosigned_by(&gateway.ledger, settings).await?.unwrap_or_default();
        lines.extend(witness::cosignature(&note, &newest, &settings.key.0));
    }
    Ok((TEXT, note + &lines).into_response())
}

async fn tile(Readable(live): Readable, Path(path): Path<String>) -> Result<Response, Problem> {
    let bytes = live.tile_named(&format!("tile/{path}")).await?.ok_or(Refusal::NotFound("tile"))?;
    let forever = "private, max-age=31536000, immutable";
    Ok(([("cache-control", forever)], bytes).into_response())
}

/// The newest checkpoint that one witness has cosigned. A busy ledger's head is always ahead of it.
async fn cosigned(
    State(gateway): State<Gateway>,
    _: Readable,
    Path(name): Path<String>,
) -> Result<Response, Problem> {
    let found = gateway.config.audit.witnesses.iter().find(|it| it.key.0.name() == name);
    let settings = found.ok_or(Refusal::NotFound("witness"))?;
    // The file may have given the witness another key since.
    let note = cosigned_by(&gateway.ledger, settings).await?;
    let note = note.filter(|note| witness::has_cosigned(&settings.key.0, note));
    Ok((TEXT, note.ok_or(Refusal::NotFound("cosigned checkpoint"))?).into_response())
}
