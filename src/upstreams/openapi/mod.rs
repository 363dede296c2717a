//! Writes API descriptions from a Swagger 2.0 or OpenAPI 3 document, one file per operation.

mod call;
mod document;
mod parameters;
mod schemas;
mod text;

use std::collections::HashSet;

use serde_json::Value;

use self::document::{Document, Operation};
use super::{
    checkout::{FILES_MAX, TOTAL_BYTES_MAX},
    description::{Description, Rules},
};
use crate::config::draft_flag::DraftFlag;

pub const DOCUMENT_BYTES_MAX: usize = 64 << 20;
const NAME_CHARS_MAX: usize = 100;

#[derive(Debug, Default)]
pub struct Import {
    /// Each API's name and text, for `docs/api/<name>.yaml.md`.
    pub files: Vec<(String, String)>,
    pub skipped: Vec<Skipped>,
    /// Sentences for the operator: the `base_url` and credentials to set, and what was left out.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Skipped {
    /// Such as `POST /pets`.
    pub operation: String,
    pub reason: String,
}

pub fn import(document: &str) -> Result<Import, String> {
    if document.len() > DOCUMENT_BYTES_MAX {
        return Err(format!("the document is larger than {DOCUMENT_BYTES_MAX} bytes"));
    }
    let document = Document::parse(document)?;
    let mut import = Import { notes: document.notes(), ..Import::default() };
    let (mut names, mut bytes, mut with_caveats) = (HashSet::new(), 0, 0);
    for (path, item) in document.paths() {
        let operations = document.operations(path, item).unwrap_or_else(|reason| {
            import.skipped.push(Skipped { operation: path.clone(), reason });
            vec![]
        });
        for operation in operations {
            match describe(&document, &operation) {
                Ok((text, has_caveats)) => {
                    bytes += text.len();
                    with_caveats += usize::from(has_caveats);
                    import.files.push((unique(file_name(&operation), &mut names), text));
                }
                Err(reason) => {
                    import.skipped.push(Skipped { operation: operation.title(), reason })
                }
            }
            if import.files.len() + import.skipped.len() > FILES_MAX || bytes > TOTAL_BYTES_MAX {
                return Err(format!(
                    "a project holds at most {FILES_MAX} operations and {TOTAL_BYTES_MAX} bytes of \
                     descriptions; split the document"
                ));
            }
        }
    }
    if import.files.is_empty() && import.skipped.is_empty() {
        return Err("the document has no operations under `paths`".into());
    }
    if with_caveats > 0 {
        import.notes.push(format!(
            "Files that say under \"{}\" what they leave out: {with_caveats}.",
            text::CAVEATS_HEADING
        ));
    }
    Ok(import)
}

/// The file's text, and whether it leaves something out.
fn describe(document: &Document, operation: &Operation) -> Result<(String, bool), String> {
    let call = call::build(document, operation)?;
    let has_caveats = !call.caveats.is_empty();
    let text = text::file(document, operation, call);
    let rules = Rules { databases: &[], reserved_headers: &[], draft_flag: &DraftFlag::default() };
    Description::parse(&text, &rules).map_err(|problem| problem.message)?;
    Ok((text, has_caveats))
}

/// The operation's id, or else its method and path, in snake case.
fn file_name(operation: &Operation) -> String {
    let id = operation.source["operationId"].as_str();
    let id = id.filter(|id| id.contains(|c: char| c.is_ascii_alphanumeric()));
    let source = id.map_or_else(|| operation.title(), str::to_owned);
    let chars: Vec<_> = source.chars().take(NAME_CHARS_MAX).collect();
    let mut spaced = String::new();
    for (at, c) in chars.iter().enumerate() {
        let is_lower = |at: usize| chars.get(at).is_some_and(char::is_ascii_lowercase);
        if c.is_ascii_uppercase() && at > 0 && (is_lower(at - 1) || is_lower(at + 1)) {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().collect::<Vec<_>>().join("_")
}

/// `name`, with a number after it if it is taken.
fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let (mut candidate, mut number) = (name.clone(), 1);
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{name}_{number}");
    }
    candidate
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A string's text without its margins, or nothing for any other value.
fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}
