//! Keeps a client file's secrets out of the config, by naming a variable in the place of each.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use url::Url;

use crate::upstreams::secrets::Secrets;

/// `${NAME}`, or as editors write it, `${env:NAME}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)\}").expect("a fixed pattern")
});

/// The variables that the server will need, each with where its value is to be found.
#[derive(Default)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// For `env` and `headers`. No name tells for sure what is secret, so no value is copied.
    pub fn for_setting(&mut self, id: &str, kind: &str, key: &str, value: &str) -> String {
        match REFERENCE.replace_all(value, "").trim() {
            "" | "Bearer" => self.keep(value),
            _ => self.replace(&format!("{id}_{key}"), format!("{key} in the {kind} of {id}")),
        }
    }

    /// For a word of a command, or a URL: it is copied unless it looks like a credential.
    pub fn for_word(&mut self, id: &str, place: &str, before: &str, word: &str) -> String {
        let literal = REFERENCE.replace_all(word, "");
        match literal.contains("${") || holds_a_credential(before, &literal) {
            true => self.replace(&format!("{id}_{place}"), format!("{place} of {id}")),
            false => self.keep(word),
        }
    }

    fn keep(&mut self, text: &str) -> String {
        for found in REFERENCE.captures_iter(text) {
            self.0.entry(found[1].into()).or_insert_with(|| "as your client had it".into());
        }
        with_plain_references(text)
    }

    fn replace(&mut self, wanted: &str, source: String) -> String {
        let mut name = wanted.replace(|it: char| !it.is_ascii_alphanumeric(), "_").to_uppercase();
        if name.starts_with(|it: char| it.is_ascii_digit()) {
            name.insert(0, '_');
        }
        let name = unused(name, |name| self.0.contains_key(name));
        self.0.insert(name.clone(), source);
        format!("${{{name}}}")
    }
}

pub fn with_plain_references(text: &str) -> String {
    REFERENCE.replace_all(text, "$${$1}").into_owned()
}

/// The name, with a number after it if it is taken.
pub fn unused(name: String, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2_u64..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|it| !is_taken(it)).unwrap_or_default()
}

/// Sees `--token X`, `--token=X`, `TOKEN=X`, `Authorization: X`, and a URL with a login or query.
fn holds_a_credential(before: &str, word: &str) -> bool {
    let flag = if before.starts_with('-') && !word.starts_with('-') { before } else { "" };
    let named = [Some((flag, word)), word.split_once('='), word.split_once(':')];
    let named: Vec<_> =
        named.iter().flatten().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let has_extras = |url: Url| url.query().is_some() || !url.username().is_empty();
    Secrets::of_settings(&named).redact(word) != word
        || named.iter().any(|(_, value)| Url::parse(value).is_ok_and(has_extras))
}
