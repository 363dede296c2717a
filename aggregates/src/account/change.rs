//! The events of a person's stream.

use serde::{Deserialize, Serialize};

use super::step_up::{Method, Passkey};
use crate::{Hash, Id, Time, scopes::Scopes};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum AccountChange {
    /// The contents are the name. An outside account is vouched for by an identity provider.
    AccountAdded {
        subject: Id,
        scopes: Scopes,
        outside: bool,
    },
    ScopesChanged {
        scopes: Scopes,
    },
    AccountDisabled,
    AccountEnabled,
    /// For good: the name is free again, and the contents may be erased.
    AccountRemoved,
    /// The contents are the password's hash.
    PasswordSet,
    SignInFailed,
    SignedIn {
        session: Id,
        secret: Hash,
        expires_at: Time,
        method: SignInMethod,
    },
    SignedOut,
    /// The contents are the secret.
    TotpEnrolled {
        step: u64,
    },
    TotpRemoved,
    /// The contents are what its owner calls it.
    PasskeyEnrolled(Passkey),
    PasskeyRemoved {
        id: String,
    },
    FactorsReset,
    StepUpFailed,
    /// `binding` names the one decision that this is good for.
    SteppedUp {
        binding: Hash,
        method: Method,
    },
    /// The contents are the client's name. `code` is the authorization code that it spends.
    TokenIssued {
        token: Id,
        client: Id,
        scopes: Scopes,
        secrets: TokenSecrets,
        code: Option<Hash>,
    },
    /// `presented` is the hash of the refresh token that it spends.
    TokenRenewed {
        token: Id,
        presented: Hash,
        secrets: TokenSecrets,
    },
    TokenRevoked {
        token: Id,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SignInMethod {
    Password,
    Passkey { challenge: Hash },
    Oidc { nonce: Hash },
}

/// Hashes only: the log never holds what a caller presents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSecrets {
    pub access: Hash,
    pub access_until: Option<Time>,
    pub refresh: Option<Hash>,
    /// When the token ends, refresh and all.
    pub until: Option<Time>,
}

impl AccountChange {
    pub(crate) fn needs_anchor(&self) -> bool {
        !matches!(
            self,
            Self::SignInFailed
                | Self::SignedIn { .. }
                | Self::StepUpFailed
                | Self::SteppedUp { .. }
        )
    }
}

impl SignInMethod {
    pub(super) fn nonce(&self) -> Option<Hash> {
        match *self {
            Self::Password => None,
            Self::Passkey { challenge: nonce } | Self::Oidc { nonce } => Some(nonce),
        }
    }
}
