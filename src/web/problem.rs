//! An error as `application/problem+json`, with the same code as over MCP.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use countersign_aggregates::Refusal;
use serde_json::json;

use crate::ledger::Error;

pub struct Problem(pub Error);

impl<E: Into<Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Problem {
    pub fn status(&self) -> StatusCode {
        use Refusal as R;
        let Error::Refused(refusal) = &self.0 else { return StatusCode::SERVICE_UNAVAILABLE };
        match refusal {
            R::InvalidRequest(_)
            | R::InvalidArguments(_)
            | R::QueryRefused(_)
            | R::MalformedEvent(_) => StatusCode::BAD_REQUEST,
            R::Unauthenticated | R::WrongCredentials => StatusCode::UNAUTHORIZED,
            R::CrossSiteRequest
            | R::SessionRequired
            | R::WrongActor
            | R::InsufficientScope(_)
            | R::PasskeyRefused(_)
            | R::ActionOff(_)
            | R::ResourceNotAllowed(_)
            | R::NoEligibleReviewer
            | R::GovernanceRequired
            | R::BelowFloor(..)
            | R::NotEligible
            | R::SelfApproval
            | R::StepUpRequired
            | R::PasskeyRequired => StatusCode::FORBIDDEN,
            R::NotFound(_) => StatusCode::NOT_FOUND,
            R::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            R::RateLimited | R::AccountLocked(_) | R::TooManyActive(_) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            R::UpstreamUnavailable(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::CONFLICT,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, (code, detail)) = (self.status(), self.0.for_client());
        let body = json!({"status": status.as_u16(), "title": status.canonical_reason(), "code": code, "detail": detail});
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body.to_string())
                .into_response();
        if matches!(self.0, Error::Refused(Refusal::RateLimited)) {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        response
    }
}
