//! Keeps credentials out of whatever an upstream sends back.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeSet, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use regex::{Regex, RegexBuilder};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

pub const REDACTED: &str = "[redacted]";

/// Hiding a shorter value, such as `1`, `true` or a port, would mangle ordinary results.
const POSSIBLE_SECRET_BYTES_MIN: usize = 8;
/// The same bound for a value whose name or place says that it is a credential.
const KNOWN_SECRET_BYTES_MIN: usize = 6;

/// A setting holds a credential when a word of its name ends in one of these...
const CREDENTIAL_WORDS: &str =
    "auth authorization cookie credential jwt key pass passphrase passwd password secret token";
/// ...unless its last word says that it only describes one, as in `TOKEN_FILE`.
const DESCRIBING_WORDS: &str = "dir file header host method mode name path type url user version";

/// The credentials of one upstream. Cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Known>>);

struct Known {
    values: BTreeSet<String>,
    pattern: Result<Regex, regex::Error>,
}

impl Secrets {
    /// From values that may be credentials. Those under eight bytes are taken not to be.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let possible = values.into_iter().filter(|value| value.len() >= POSSIBLE_SECRET_BYTES_MIN);
        Self::of_known(possible.flat_map(|value| with_parts(&value)))
    }

    /// From headers or environment variables: those named like a credential, and any URL's password.
    pub fn of_settings<'a>(pairs: impl IntoIterator<Item = &'a (String, String)>) -> Self {
        Self::of_known(pairs.into_iter().flat_map(|(name, value)| {
            if name.eq_ignore_ascii_case("cookie") {
                cookie_values(value)
            } else if names_a_credential(name) || after_scheme(value).is_some() {
                with_parts(value)
            } else {
                url_password(value).into_iter().collect()
            }
        }))
    }

    pub fn merge(&self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => Self::of_known(&ours.values | &theirs.values),
            (Some(_), None) => self.clone(),
            (None, _) => other.clone(),
        }
    }

    fn of_known(values: impl IntoIterator<Item = String>) -> Self {
        let values: BTreeSet<String> =
            values.into_iter().filter(|value| value.len() >= KNOWN_SECRET_BYTES_MIN).collect();
        if values.is_empty() {
            return Self(None);
        }
        // The first alternative that matches wins, and one secret may begin with another.
        let mut longest_first: Vec<&String> = values.iter().collect();
        longest_first.sort_by_key(|value| Reverse(value.len()));
        let alternatives: Vec<String> =
            longest_first.iter().map(|value| value.chars().map(spellings).collect()).collect();
        let pattern = RegexBuilder::new(&alternatives.join("|")).size_limit(1 << 30).build();
        Self(Some(Arc::new(Known { values, pattern })))
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.0.as_deref().map(|known| &known.pattern) {
            None => Cow::Borrowed(text),
            Some(Ok(pattern)) => pattern.replace_all(text, REDACTED),
            // Secrets too large to search for: show nothing rather than leak them.
            Some(Err(_)) => Cow::Owned(REDACTED.to_owned()),
        }
    }

    /// Like [`Self::redact`], without a copy when there is nothing to hide.
    pub fn redact_string(&self, text: String) -> String {
        self.changed(&text).unwrap_or(text)
    }

    pub fn redact_json(&self, value: &mut Value) {
        if self.0.is_none() {
            return;
        }
        let hidden = match value {
            Value::Null | Value::Bool(_) => None,
            Value::Number(number) => self.changed(number.as_str()),
            Value::String(text) => self.changed(text),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.changed(key).is_some()) {
                    let old = std::mem::take(fields).into_iter();
                    fields.extend(old.map(|(key, field)| (self.redact_string(key), field)));
                }
                return fields.values_mut().for_each(|field| self.redact_json(field));
            }
        };
        if let Some(hidden) = hidden {
            *value = Value::String(hidden);
        }
    }

    /// Redacts every string in `value`. Fails if what is left no longer fits its type.
    pub fn redact_typed<T: Serialize + DeserializeOwned>(&self, value: T) -> serde_json::Result<T> {
        if self.0.is_none() || self.changed(&serde_json::to_string(&value)?).is_none() {
            return Ok(value);
        }
        let mut json = serde_json::to_value(&value)?;
        self.redact_json(&mut json);
        // Through text, since `from_value` refuses long integers inside tagged enums.
        serde_json::from_str(&json.to_string())
    }

    fn changed(&self, text: &str) -> Option<String> {
        match self.redact(text) {
            Cow::Borrowed(_) => None,
            Cow::Owned(changed) => Some(changed),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secrets(..)")
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|character: char| !character.is_ascii_alphabetic());
    let last = words.clone().next_back();
    let is_credential = |word: &str| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let ends_in = |ending| word.ends_with(ending) || singular.ends_with(ending);
        word == "pat" || CREDENTIAL_WORDS.split(' ').any(ends_in)
    };
    words.any(is_credential) && !DESCRIBING_WORDS.split(' ').any(|word| Some(word) == last)
}

/// A credential, and each part of it that an upstream might echo alone.
fn with_parts(value: &str) -> Vec<String> {
    let value = value.trim();
    let mut parts = vec![value.to_owned()];
    parts.extend(url_password(value));
    if let Some(token) = after_scheme(value) {
        parts.push(token.to_owned());
        let login = BASE64_STANDARD.decode(token).ok().and_then(|raw| String::from_utf8(raw).ok());
        if let Some((user, password)) = login.as_deref().and_then(|login| login.split_once(':')) {
            // Some services take their key as the user name, with no password.
            parts.push(if password.is_empty() { user } else { password }.to_owned());
        }
    }
    // A child's output is redacted line by line, and a private key has many.
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= 32);
    parts.extend(lines.map(str::to_owned));
    parts
}

fn after_scheme(value: &str) -> Option<&str> {
    let (scheme, token) = value.trim().split_once(' ')?;
    let token = token.trim_start();
    let is_scheme =
        ["bearer", "basic", "token", "apikey", "bot"].contains(&&*scheme.to_ascii_lowercase());
    (is_scheme && !token.contains(' ')).then_some(token)
}

fn cookie_values(header: &str) -> Vec<String> {
    let values = header.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1.trim()));
    let possible = values.filter(|value| value.len() >= POSSIBLE_SECRET_BYTES_MIN);
    possible.chain([header]).map(str::to_owned).collect()
}

fn url_password(value: &str) -> Option<String> {
    let url = Url::parse(value).ok()?;
    Some(percent_decode_str(url.password()?).decode_utf8_lossy().into_owned())
}

/// A pattern for one character: plain, percent-encoded or JSON-escaped, however often.
/// Encoders differ in which characters they touch, so each is matched on its own.
fn spellings(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.to_string();
    }
    let text = character.to_string();
    let plain = regex::escape(&text);
    let percent: String = text.bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
    let unicode: String = text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
    let short = match character {
        ' ' => r"|\+",
        '\n' => r"|\\+n",
        '\r' => r"|\\+r",
        '\t' => r"|\\+t",
        '\u{8}' => r"|\\+b",
        '\u{c}' => r"|\\+f",
        '"' | '/' | '\\' => &format!(r"|\\+{plain}"),
        _ => "",
    };
    format!("(?:(?i-u:{percent}|{unicode}){short}|{plain})")
}
