//! A router that can be listed, and that turns agents' tokens away from every write by default.

use axum::{
    Router,
    extract::Request,
    handler::Handler,
    http::{Method, header},
    middleware::{self, Next},
    response::Response,
    routing::{get, post},
};
use countersign_aggregates::{Hash, Refusal, ensure};

use super::{Problem, agents::bearer};
use crate::gateway::Gateway;

#[derive(Default)]
pub struct Routes {
    router: Router<Gateway>,
    pub listed: Vec<(Method, &'static str)>,
}

impl Routes {
    pub fn get<T: 'static>(self, path: &'static str, handler: impl Handler<T, Gateway>) -> Self {
        self.add(Method::GET, path, get(handler))
    }

    pub fn post<T: 'static>(self, path: &'static str, handler: impl Handler<T, Gateway>) -> Self {
        self.add(Method::POST, path, post(handler).route_layer(middleware::from_fn(refuse_tokens)))
    }

    pub fn post_for_agents<T: 'static>(
        self,
        path: &'static str,
        handler: impl Handler<T, Gateway>,
    ) -> Self {
        self.add(Method::POST, path, post(handler))
    }

    /// A file that is compiled into the binary.
    pub fn asset(self, path: &'static str, content_type: &'static str, body: &'static str) -> Self {
        let etag = format!("\"{}\"", Hash::of(&[body.as_bytes()]));
        self.get(path, async move |headers: header::HeaderMap| {
            let cached = headers.get(header::IF_NONE_MATCH).is_some_and(|held| *held == etag);
            let (status, body) = if cached {
                (axum::http::StatusCode::NOT_MODIFIED, "")
            } else {
                (Default::default(), body)
            };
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

    pub fn into_router(self) -> Router<Gateway> {
        self.router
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

async fn refuse_tokens(request: Request, next: Next) -> Result<Response, Problem> {
    ensure(bearer(request.headers()).is_none(), Refusal::SessionRequired)?;
    Ok(next.run(request).await)
}
