//! The `notifications` settings: a signed webhook, a Slack channel and mail.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use lettre::{Address, message::Mailbox};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::Template;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Notifications {
    pub webhook: Option<Webhook>,
    pub slack: Option<Slack>,
    pub email: Option<Email>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Written {
    url: Option<Template>,
    secret: Option<Template>,
    slack: Option<Slack>,
    email: Option<Email>,
}

#[derive(Clone)]
pub struct Webhook {
    pub url: Template,
    pub secret: Template,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    pub url: Template,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    pub smtp_url: Template,
    #[schemars(with = "String")]
    pub from: Parsed<Mailbox>,
    /// By account name.
    #[schemars(with = "BTreeMap<String, String>")]
    pub addresses: BTreeMap<String, Parsed<Address>>,
}

impl TryFrom<Written> for Notifications {
    type Error = &'static str;

    fn try_from(Written { url, secret, slack, email }: Written) -> Result<Self, Self::Error> {
        if url.is_some() != secret.is_some() {
            return Err("a notification webhook needs both url and secret");
        }
        let webhook = url.zip(secret).map(|(url, secret)| Webhook { url, secret });
        Ok(Self { webhook, slack, email })
    }
}

/// A setting that is parsed as the file is read, so that an error names its line.
#[derive(Clone)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map(Self).map_err(|error| de::Error::custom(format!("`{text}`: {error}")))
    }
}
