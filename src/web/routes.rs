//! A router that can be listed, that sets the security headers, and that turns agents' tokens away
//! from every write by default.

use axum::{
    Router,
    extract::Request,
    handler::Handler,
    http::{HeaderName, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use countersign_aggregates::{Hash, Refusal};
use futures::{
    FutureExt,
    future::{Either, Map, Ready, ready},
};

use super::{Problem, agents::bearer};
use crate::gateway::Gateway;

pub const USUAL_CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

static SECURITY_HEADERS: [(HeaderName, HeaderValue); 5] = [
    (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(USUAL_CONTENT_POLICY)),
    (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
    (
        HeaderName::from_static("cross-origin-opener-policy"),
        HeaderValue::from_static("same-origin"),
    ),
    (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
];

#[derive(Default)]
pub struct Routes {
    router: Router<Gateway>,
    pub listed: Vec<(Method, &'static str)>,
}

impl Routes {
    pub fn get<T: 'static>(self, path: &'static str, handler: impl Handler<T, Gateway>) -> Self {
        self.add(Method::GET, path, get(Secured { handler, tokens: Tokens::Allowed }))
    }

    pub fn post<T: 'static>(self, path: &'static str, handler: impl Handler<T, Gateway>) -> Self {
        self.add(Method::POST, path, post(Secured { handler, tokens: Tokens::Refused }))
    }

    pub fn post_for_agents<T: 'static>(
        self,
        path: &'static str,
        handler: impl Handler<T, Gateway>,
    ) -> Self {
        self.add(Method::POST, path, post(Secured { handler, tokens: Tokens::Allowed }))
    }

    /// A file that is compiled into the binary.
    pub fn asset(self, path: &'static str, content_type: &'static str, body: &'static str) -> Self {
        let etag = format!("\"{}\"", Hash::of(&[body.as_bytes()]));
        self.get(path, async move |headers: header::HeaderMap| {
            let cached = headers.get(header::IF_NONE_MATCH).is_some_and(|held| *held == etag);
            let (status, body) =
                if cached { (StatusCode::NOT_MODIFIED, "") } else { (Default::default(), body) };
            (
                status,
                [("content-type", content_type), ("cache-control", "no-cache")],
                [("etag", etag)],
                body,
            )
        })
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.listed.extend(other.listed);
        Self { router: self.router.merge(other.router), ..self }
    }

    pub fn into_router<T: 'static>(self, not_found: impl Handler<T, Gateway>) -> Router<Gateway> {
        let (handler, tokens) = (async || StatusCode::METHOD_NOT_ALLOWED, Tokens::Allowed);
        let router = self.router.method_not_allowed_fallback(Secured { handler, tokens });
        router.fallback(Secured { handler: not_found, tokens })
    }

    fn add(
        mut self,
        method: Method,
        path: &'static str,
        route: axum::routing::MethodRouter<Gateway>,
    ) -> Self {
        self.listed.push((method, path));
        Self { router: self.router.route(path, route), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tokens {
    Allowed,
    Refused,
}

/// Not a layer, which would clone and box its way through every request.
#[derive(Clone)]
struct Secured<H> {
    handler: H,
    tokens: Tokens,
}

impl<T, H: Handler<T, Gateway>> Handler<T, Gateway> for Secured<H> {
    type Future = Map<Either<H::Future, Ready<Response>>, fn(Response) -> Response>;

    fn call(self, request: Request, gateway: Gateway) -> Self::Future {
        let answer = if self.tokens == Tokens::Refused && bearer(request.headers()).is_some() {
            Either::Right(ready(Problem::from(Refusal::SessionRequired).into_response()))
        } else {
            Either::Left(self.handler.call(request, gateway))
        };
        answer.map(with_security_headers)
    }
}

/// A handler that sets one of these headers itself keeps its own.
fn with_security_headers(mut response: Response) -> Response {
    response.headers_mut().reserve(SECURITY_HEADERS.len());
    for (name, value) in &SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(value.clone());
    }
    response
}
