//! A person's own credentials, step-up, and signing in with a passkey.

pub mod credentials;
mod page;
pub mod verify;

use super::Routes;

const SCRIPT: &str = "text/javascript";

pub fn routes() -> Routes {
    Routes::default()
        .get("/account", page::show)
        .post("/account/password", page::change_password)
        .get("/api/v1/account", credentials::show)
        .post("/api/v1/account/password", credentials::change_password)
        .post("/api/v1/account/totp/setup", credentials::begin_totp)
        .post("/api/v1/account/totp", credentials::enrol_totp)
        .post("/api/v1/account/totp/remove", credentials::remove_totp)
        .post("/api/v1/account/passkeys/options", credentials::passkey_options)
        .post("/api/v1/account/passkeys", credentials::enrol_passkey)
        .post("/api/v1/account/passkeys/remove", credentials::remove_passkey)
        .post("/api/v1/session/passkey/challenge", credentials::sign_in_challenge)
        .post("/api/v1/session/passkey", credentials::sign_in)
        .post("/api/v1/account/verify", verify::for_factors)
        .post("/api/v1/approvals/{id}/verify", verify::for_approval)
        .post("/api/v1/groups/{id}/verify", verify::for_group)
        .asset("/assets/account/api.js", SCRIPT, include_str!("../assets/account/api.js"))
        .asset("/assets/account/factors.js", SCRIPT, include_str!("../assets/account/factors.js"))
        .asset("/assets/account/passkeys.js", SCRIPT, include_str!("../assets/account/passkeys.js"))
        .asset("/assets/account/sign_in.js", SCRIPT, include_str!("../assets/account/sign_in.js"))
        .asset("/assets/account/step_up.js", SCRIPT, include_str!("../assets/account/step_up.js"))
        .asset("/assets/account/verifier.js", SCRIPT, include_str!("../assets/account/verifier.js"))
}
