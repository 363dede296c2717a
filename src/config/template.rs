//! A setting that may name environment variables, so that secrets stay out of the file.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::Context;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("a fixed pattern"));

/// `${NAME}` is a variable's value, and `$${NAME}` is the text `${NAME}`. It is expanded when it
/// is needed, so a command runs without the credentials of upstreams that it never calls.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub struct Template(String);

impl From<String> for Template {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Template {
    pub fn expand(&self) -> anyhow::Result<String> {
        let (mut text, mut copied) = (String::new(), 0);
        for found in VARIABLE.captures_iter(&self.0) {
            let (whole, name) = (found.get_match(), &found[2]);
            text += &self.0[copied..whole.start()];
            text += &match found[1].is_empty() {
                true => {
                    std::env::var(name).with_context(|| format!("the config needs ${{{name}}}"))?
                }
                false => format!("${{{name}}}"),
            };
            copied = whole.end();
        }
        Ok(text + &self.0[copied..])
    }

    /// The values of the variables that it names.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        VARIABLE.captures_iter(&self.0).filter_map(|found| std::env::var(&found[2]).ok())
    }
}

pub fn expand_all(settings: &BTreeMap<String, Template>) -> anyhow::Result<Vec<(String, String)>> {
    settings.iter().map(|(name, value)| Ok((name.clone(), value.expand()?))).collect()
}
