//! Reads YAML nodes as the shapes that the format expects.

use serde_json::Value;

use super::Problem;
use crate::config::yaml::{Kind, Node};

pub type Entries = [(String, Node)];

/// A key that is set to null counts as absent.
pub fn get<'a>(entries: &'a Entries, key: &str) -> Option<&'a Node> {
    entries.iter().find(|(name, node)| name == key && !node.is_null()).map(|(_, node)| node)
}

pub fn map<'a>(node: &'a Node, what: &str) -> Result<&'a Entries, Problem> {
    match &node.kind {
        Kind::Map(entries) => Ok(entries),
        _ => Err(node.problem(format!("{what} must be an object"))),
    }
}

pub fn list<'a>(node: &'a Node, what: &str) -> Result<&'a [Node], Problem> {
    match &node.kind {
        Kind::List(items) => Ok(items),
        _ => Err(node.problem(format!("{what} must be a list"))),
    }
}

pub fn line<'a>(node: &'a Node, what: &str) -> Result<&'a str, Problem> {
    match &node.kind {
        Kind::Scalar(Value::String(text)) if is_one_line(text.trim()) => Ok(text.trim()),
        _ => Err(node.problem(format!("{what} must be one line of text"))),
    }
}

pub fn scalar(node: &Node) -> Option<&Value> {
    match &node.kind {
        Kind::Scalar(value) => Some(value),
        _ => None,
    }
}

pub fn is_one_line(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}'))
}

pub fn only_keys(entries: &Entries, known: &[&str]) -> Result<(), Problem> {
    match entries.iter().find(|(key, _)| !known.contains(&key.as_str())) {
        Some((key, node)) => {
            Err(node.problem(format!("unknown key `{key}`; the keys here are {}", listed(known))))
        }
        None => Ok(()),
    }
}

/// Names for a message.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if quoted.is_empty() { "none".into() } else { quoted.join(", ") }
}
