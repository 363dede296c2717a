//! What a person or a token may do.

use std::{collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, ensure};

pub const APPROVE: &str = "countersign:approve";
pub const ADMIN: &str = "countersign:admin";
pub const SECURITY: &str = "countersign:security";
pub const AUDIT: &str = "countersign:audit";

const SCOPES_MAX: usize = 200;
const SCOPE_BYTES_MAX: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
// Shared, so that a look at every open proposal reads the same few sets.
pub struct Scopes(pub Arc<BTreeSet<String>>);

impl Scopes {
    pub fn one(scope: &str) -> Self {
        Self::from_iter([scope])
    }

    /// `read:*` and `write:*` cover their kind. No other scope implies another.
    pub fn grants(&self, scope: &str) -> bool {
        self.0.contains(scope)
            || (scope.starts_with("read:") && self.0.contains("read:*"))
            || (scope.starts_with("write:") && self.0.contains("write:*"))
    }

    pub fn covers(&self, needed: &Self) -> bool {
        needed.iter().all(|scope| self.grants(scope))
    }

    /// Refuses with the needed scopes that any of the holders lacks.
    pub fn require(holders: &[&Self], needed: &Self) -> Result<(), Refusal> {
        let lacking = |scope: &&str| holders.iter().any(|held| !held.grants(scope));
        let missing: Self = needed.iter().filter(lacking).collect();
        ensure(missing.0.is_empty(), Refusal::InsufficientScope(missing))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// A person who is given no agent scope of their own may read and propose everywhere.
    pub fn with_agent_defaults(mut self) -> Self {
        if !self.iter().any(|scope| scope.starts_with("read:") || scope.starts_with("write:")) {
            self.extend(["read:*", "write:*"]);
        }
        self
    }

    /// Scopes travel in HTTP challenges, so they keep to OAuth's alphabet.
    pub fn validate(&self) -> Result<(), Refusal> {
        ensure(self.0.len() <= SCOPES_MAX, Refusal::invalid("There are more than 200 scopes."))?;
        self.iter().try_for_each(|scope| {
            let plain =
                scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\,".contains(&byte));
            let known = !scope.starts_with("countersign:")
                || [APPROVE, ADMIN, SECURITY, AUDIT].contains(&scope);
            if plain && known && (1..=SCOPE_BYTES_MAX).contains(&scope.len()) {
                return Ok(());
            }
            Err(Refusal::invalid(format!(
                "{scope:?} is not a scope; people have {APPROVE}, {ADMIN}, {SECURITY} or {AUDIT}, \
                 and agents have read:UPSTREAM or write:CLASS"
            )))
        })
    }
}

impl<S: Into<String>> FromIterator<S> for Scopes {
    fn from_iter<I: IntoIterator<Item = S>>(scopes: I) -> Self {
        Self(Arc::new(scopes.into_iter().map(Into::into).collect()))
    }
}

impl<S: Into<String>> Extend<S> for Scopes {
    fn extend<I: IntoIterator<Item = S>>(&mut self, scopes: I) {
        scopes.into_iter().for_each(|scope| _ = Arc::make_mut(&mut self.0).insert(scope.into()));
    }
}

impl std::fmt::Display for Scopes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.iter().collect::<Vec<_>>().join(" "))
    }
}
