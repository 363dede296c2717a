//! The `sign_in` settings: an outside identity provider, and where clients describe themselves.

use std::{collections::BTreeMap, path::PathBuf};

use countersign_aggregates::scopes::Scopes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use url::{Host, Url};

use super::Template;

/// In `groups`, everyone for whom the provider vouches.
const EVERYONE: &str = "*";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignIn {
    #[serde(deserialize_with = "checked")]
    pub oidc: Option<Oidc>,
    /// Hosts from which a client's metadata document is fetched although they are private.
    pub private_client_hosts: Vec<String>,
    /// PEM certificates to trust, beside the system's, for the provider and for those documents.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub name: String,
    /// Text and not a URL, since tokens must name it exactly.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<Template>,
    /// Asked of the provider beside `openid`.
    #[serde(default = "default_request_scopes")]
    pub request_scopes: Vec<String>,
    #[serde(default = "default_groups_claim")]
    pub groups_claim: String,
    pub groups: BTreeMap<String, Scopes>,
    /// With one, the provider's access tokens for this audience are accepted from agents.
    pub agent_audience: Option<String>,
}

fn default_request_scopes() -> Vec<String> {
    vec!["profile".into(), "email".into()]
}

fn default_groups_claim() -> String {
    "groups".into()
}

fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Oidc>, D::Error> {
    let oidc = Oidc::deserialize(deserializer)?;
    oidc.check().map(|()| Some(oidc)).map_err(de::Error::custom)
}

impl Oidc {
    /// What the members of these groups may do. With no group that the file names, nothing.
    pub fn scopes_of(&self, groups: &[String]) -> Scopes {
        let names = groups.iter().map(String::as_str).chain([EVERYONE]);
        let granted: Vec<_> = names.filter_map(|name| self.groups.get(name)).collect();
        let scopes: Scopes = granted.iter().flat_map(|scopes| scopes.iter()).collect();
        if granted.is_empty() { scopes } else { scopes.with_agent_defaults() }
    }

    fn check(&self) -> Result<(), String> {
        if !Url::parse(&self.issuer).is_ok_and(|url| is_protected(&url) && url.query().is_none()) {
            return Err("issuer is an https URL, or an http one on this machine".into());
        }
        if self.agent_audience.as_ref() == Some(&self.client_id) {
            return Err("agent_audience must differ from client_id, or a person's ID token \
                        would pass for an agent's token"
                .into());
        }
        if self.groups.is_empty() {
            return Err("groups is empty, so nobody could sign in".into());
        }
        self.groups.values().try_for_each(Scopes::validate).map_err(|it| it.to_string())
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether a secret may be sent there: by HTTPS or within one machine, with no login or fragment.
pub fn is_protected(url: &Url) -> bool {
    let plain = url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    plain && (url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)))
}
