//! The `sign_in` settings.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SignIn {}

impl SignIn {
    /// What to call the identity provider on the sign-in page, if there is one.
    pub fn provider_name(&self) -> Option<&str> {
        None
    }
}
