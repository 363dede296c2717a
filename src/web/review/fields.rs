//! A JSON value as a flat list of named fields, and long text in parts.

use askama::Template;
use serde_json::Value;

use super::visible::Text;

/// Past these, a value stays whole as JSON, so that names cannot multiply a page's size.
const NAME_BYTES_MAX: usize = 80;
const ITEMS_MAX: usize = 20;
const UNFOLDED_BYTES_MAX: usize = 1500;

/// Fields that usually say which record is meant, the surest first.
pub const IDENTIFYING: [&str; 6] = ["id", "key", "path", "slug", "name", "title"];

pub struct Field {
    pub name: Text,
    pub value: Folded,
}

/// All of a text. If it is long, the rest waits behind a count.
#[derive(Template)]
#[template(path = "review/folded.html")]
pub struct Folded {
    start: Text,
    rest: Text,
}

impl Folded {
    pub fn new(text: &str) -> Self {
        // White space stays on one side, where a badge can count it all.
        let cut = text.floor_char_boundary(UNFOLDED_BYTES_MAX);
        let rest = text[cut..].trim_start();
        match rest.len() > UNFOLDED_BYTES_MAX {
            true => Self { start: text[..text.len() - rest.len()].into(), rest: rest.into() },
            false => Self { start: text.into(), rest: Text::default() },
        }
    }
}

impl Field {
    pub fn new(name: &str, value: &Value) -> Self {
        Self { name: name.into(), value: Folded::new(&literal(value)) }
    }

    pub fn all(value: &Value) -> Vec<Self> {
        flatten(value).into_iter().map(|(name, value)| Self::new(&name, value)).collect()
    }
}

/// Quotes tell the string "29" from the number, and show where a string ends.
pub fn literal(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| format!("\"{text}\""))
}

/// The leaves in their own order, with names such as `edits[0].oldText`.
pub fn flatten(value: &Value) -> Vec<(String, &Value)> {
    let mut leaves = Vec::new();
    if !value.is_null() && value.as_object().is_none_or(|fields| !fields.is_empty()) {
        descend(String::new(), value, &mut leaves);
    }
    leaves
}

fn descend<'a>(name: String, value: &'a Value, leaves: &mut Vec<(String, &'a Value)>) {
    match value {
        _ if name.len() > NAME_BYTES_MAX => leaves.push((name, value)),
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| descend(member(&name, key), value, leaves));
        }
        Value::Array(items) if (1..=ITEMS_MAX).contains(&items.len()) => {
            for (position, item) in items.iter().enumerate() {
                descend(format!("{name}[{position}]"), item, leaves);
            }
        }
        _ => leaves.push((name, value)),
    }
}

/// An unusual key is quoted, so that no two leaves share a name and none passes for our words.
fn member(parent: &str, key: &str) -> String {
    let dot = if parent.is_empty() { "" } else { "." };
    match !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || "_-".contains(it)) {
        true => format!("{parent}{dot}{key}"),
        false => format!("{parent}{dot}{}", Value::from(key)),
    }
}
