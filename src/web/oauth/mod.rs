//! Connecting agents' clients by OAuth, and signing people in through an identity provider.

mod provider;

#[allow(unused_imports)]
pub use provider::begin_step_up;

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
        .get("/oidc/sign-in", provider::sign_in)
        .get("/oidc/callback", provider::callback)
}
