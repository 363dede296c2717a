//! Connecting agents' clients by OAuth, and signing people in through an identity provider.

mod clients;
mod consent;
mod endpoints;
mod provider;

pub use provider::begin_step_up;

use super::Routes;

pub const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource/mcp";

pub fn routes() -> Routes {
    Routes::default()
        .get(RESOURCE_METADATA_PATH, endpoints::resource_metadata)
        .get("/.well-known/oauth-protected-resource", endpoints::resource_metadata)
        .get("/.well-known/oauth-authorization-server", endpoints::server_metadata)
        .post("/oauth/register", endpoints::register)
        .post("/oauth/token", endpoints::token)
        .get("/oauth/authorize", consent::ask)
        .post("/oauth/authorize", consent::answer)
        .get("/clients", clients::list)
        .post("/clients/revoke", clients::revoke)
        .get("/oidc/sign-in", provider::sign_in)
        .get("/oidc/callback", provider::callback)
}
