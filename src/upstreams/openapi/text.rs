//! Writes the text of a description file.

use serde_json::{Value, json};

use super::{
    call::Call,
    document::{Document, Operation},
    entries, items, text_of,
};
use crate::upstreams::description::shortened;

pub const CAVEATS_HEADING: &str = "Limits of this import";
const LINE_CHARS_MAX: usize = 200;
const PROSE_CHARS_MAX: usize = 8_000;

pub fn file(document: &Document, operation: &Operation, call: Call) -> String {
    let offered = ["summary", "description"].map(|key| one_line(&operation.source[key]));
    let summary = offered.into_iter().find(|line| !line.is_empty());
    let summary = summary.unwrap_or_else(|| operation.title());
    let keys = json!({
        "summary": summary,
        "params": call.params,
        "method": operation.method,
        "path": call.path,
        "required": call.required,
        "query": call.query,
        "headers": call.headers,
        "body": call.body,
        "content_type": call.content_type,
        // Even for GET: only the operator says that an action changes nothing.
        "approve_required": true,
    });
    let mut text = "---\n".to_owned();
    for (key, value) in entries(&keys) {
        if !(value.is_null() || *value == json!({}) || *value == json!([])) {
            write_entry(&mut text, key, value, 0);
        }
    }
    text += &format!("---\n\n# {summary}\n\n`{}`\n", operation.title());
    text += &prose(document, operation.source);
    text += &section(CAVEATS_HEADING, call.caveats);
    text.replace('\0', "")
}

fn prose(document: &Document, operation: &Value) -> String {
    let tags: Vec<_> = items(&operation["tags"]).iter().map(one_line).collect();
    let paragraphs = [
        (operation["deprecated"] == true).then(|| "This operation is deprecated.".into()),
        Some(shortened(text_of(&operation["description"]), PROSE_CHARS_MAX)),
        (!tags.is_empty()).then(|| format!("Topics: {}.", tags.join(", "))),
    ];
    let paragraphs = paragraphs.into_iter().flatten().filter(|text| !text.is_empty());
    let answers = entries(&operation["responses"]).filter(|(code, _)| !code.starts_with("x-"));
    let answers = answers.map(|(status, answer)| {
        match one_line(&document.resolve(answer).unwrap_or(answer)["description"]) {
            meaning if meaning.is_empty() => format!("`{status}`"),
            meaning => format!("`{status}`: {meaning}"),
        }
    });
    paragraphs.flat_map(|text| ["\n".into(), text, "\n".into()]).collect::<String>()
        + &section("Answers", answers)
}

fn section(heading: &str, points: impl IntoIterator<Item = String>) -> String {
    let list: String = points.into_iter().flat_map(|it| ["- ".into(), it, "\n".into()]).collect();
    if list.is_empty() { list } else { format!("\n## {heading}\n\n{list}") }
}

fn one_line(value: &Value) -> String {
    let text = shortened(text_of(value), LINE_CHARS_MAX);
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Objects go as YAML blocks, and the rest as JSON, which YAML reads. A YAML serializer would
/// not keep a `Value`'s exact numbers.
fn write_entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    out.extend(std::iter::repeat_n(' ', indent));
    write_string(out, key);
    out.push(':');
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            out.push('\n');
            return fields.iter().for_each(|(key, value)| write_entry(out, key, value, indent + 2));
        }
        Value::String(text) => {
            out.push(' ');
            write_string(out, text);
        }
        other => {
            out.push(' ');
            write_json(out, other);
        }
    }
    out.push('\n');
}

fn write_string(out: &mut String, text: &str) {
    const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "inf", "nan"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '$')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "$_-/".contains(c))
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { out.push_str(text) } else { write_json(out, &text.into()) }
}

fn write_json(out: &mut String, value: &Value) {
    for c in value.to_string().chars() {
        match c {
            // JSON lets these stand in a string, and YAML does not.
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                out.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => out.push(c),
        }
    }
}
