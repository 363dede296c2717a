//! Rules about the value of one argument.

use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A JSON Pointer into a call's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self(text));
        }
        Err(format!("`{text}` is not a JSON Pointer; write /{text}"))
    }
}

impl Pointer {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn find<'a>(&self, arguments: &'a Value) -> Option<&'a Value> {
        arguments.pointer(&self.0)
    }

    /// A key on the way that an upstream which ignores case could take for the one named here.
    pub(super) fn look_alike<'a>(&self, arguments: &'a Value) -> Option<&'a String> {
        let mut at = arguments;
        for segment in self.0.split('/').skip(1) {
            let name = segment.replace("~1", "/").replace("~0", "~");
            let mut keys = at.as_object().into_iter().flat_map(|object| object.keys());
            if let Some(key) = keys.find(|key| differ_only_by_case(key, &name)) {
                return Some(key);
            }
            at = at.pointer(&format!("/{segment}"))?;
        }
        None
    }
}

pub(super) fn differ_only_by_case(one: &str, other: &str) -> bool {
    // Up and then down, so that the long s and the Kelvin sign fold as they do in Go.
    let fold = |text: &str| text.to_uppercase().to_lowercase();
    one != other && fold(one) == fold(other)
}

/// A case-sensitive glob. In a path, `*` stays within a segment and `**` crosses them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Arc<GlobMatcher>, Arc<GlobMatcher>);

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        let matcher = |for_paths| {
            let glob = GlobBuilder::new(&text).literal_separator(for_paths).build()?;
            // A set gives an error for a glob that is too deep, where a matcher would panic.
            GlobSet::new([&glob]).map(|_| glob.compile_matcher().into())
        };
        Ok(Self(matcher(true)?, matcher(false)?))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// In a name a slash is a character like any other, so that `*` means every action.
    pub fn matches_name(&self, name: &str) -> bool {
        self.1.is_match(name)
    }

    /// A relative path could be anywhere, so an absolute pattern cannot judge it, or the reverse.
    fn can_judge(&self, path: &str) -> bool {
        self.as_str().starts_with("**") || self.as_str().starts_with('/') == path.starts_with('/')
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceRule {
    pub argument: Pointer,
    #[serde(default)]
    pub allowed_values: Vec<String>,
    /// Matched against the path once `.`, `..` and repeated slashes are resolved.
    #[serde(default)]
    pub allowed_paths: Vec<Pattern>,
}

impl ResourceRule {
    /// Every value certainly matches.
    pub(super) fn allows(&self, arguments: &Value) -> bool {
        self.verdicts(arguments).iter().all(|verdict| *verdict == Some(true))
    }

    /// Some value matches, or may.
    pub(super) fn may_match(&self, arguments: &Value) -> bool {
        self.verdicts(arguments).iter().any(|verdict| *verdict != Some(false))
    }

    /// One for each value, and never empty. `None` is a value that cannot be judged.
    fn verdicts(&self, arguments: &Value) -> Vec<Option<bool>> {
        let values = match self.argument.find(arguments) {
            Some(Value::Array(values)) if !values.is_empty() => values.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => return vec![None],
        };
        values.iter().map(|value| self.judge(value.as_str().filter(|it| !it.is_empty())?)).collect()
    }

    fn judge(&self, value: &str) -> Option<bool> {
        let exact = self.allowed_values.iter().any(|allowed| allowed == value);
        if exact || self.allowed_paths.is_empty() {
            return Some(exact);
        }
        let path = normalise(value)?;
        if self.allowed_paths.iter().any(|pattern| pattern.matches(&path)) {
            return Some(true);
        }
        self.allowed_paths.iter().all(|pattern| pattern.can_judge(&path)).then_some(false)
    }
}

/// Nothing for a path that climbs out of its root, or that systems read in different ways.
fn normalise(path: &str) -> Option<String> {
    // Some servers trim quotes and spaces from a path before they use it.
    let trimmed = path.trim_matches(|it: char| it.is_whitespace() || it == '"' || it == '\'');
    if trimmed != path || path.starts_with('~') || path.contains(['\\', '\0']) {
        return None;
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            name => segments.push(name),
        }
    }
    Some(format!("{}{}", if path.starts_with('/') { "/" } else { "" }, segments.join("/")))
}
