//! Others' text, made safe for a line, a page or a spreadsheet.

use serde_json::Value;

const BRIEF_CHARS_MAX: usize = 400;

/// Line breaks and hidden characters become escapes, such as `\n` and `\u{202e}`.
pub fn visible(text: &str) -> String {
    text.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'").replace("\\\\", "\\")
}

/// As JSON, cut short if it is long.
pub fn brief(value: &Value) -> String {
    let json = value.to_string();
    match json.char_indices().nth(BRIEF_CHARS_MAX) {
        Some((end, _)) => format!("{}… ({} bytes in all)", &json[..end], json.len()),
        None => json,
    }
}

/// An apostrophe keeps a cell from being a formula. Some spreadsheets begin a cell at any semicolon.
pub fn cell(text: &str) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        let formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if formula { "'" } else { "" })
    };
    visible(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}
