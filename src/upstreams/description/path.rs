//! Paths that no parameter can leave, and that no URL parser rewrites.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{
    Problem,
    template::{Arguments, Piece, Reader, written_out},
};

/// Everything but the characters that mean nothing in any part of a URL.
pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a template's own text may keep unencoded, beside letters and digits.
const PATH_PUNCTUATION: &str = "/%!$&'()*+,;=:@";

/// The pieces of a path, with its own text already encoded.
pub fn parse(source: &str, line: u64, reader: &mut Reader) -> Result<Vec<Piece>, Problem> {
    let refuse = |cause: &str| Err(Problem::at(line, format!("`path` {cause}")));
    if !source.starts_with('/') || source.contains("//") {
        return refuse("must begin with one `/` and have no empty segment");
    }
    if source.contains(['?', '#', '\\']) {
        return refuse("cannot hold `?`, `#` or `\\`; a query goes in `query`");
    }
    if percent_decode_str(source).decode_utf8_lossy().split(['/', '\\']).any(is_dot_segment) {
        return refuse("cannot have a `.` or `..` segment");
    }
    for (at, _) in source.match_indices('{') {
        reader.refuse_lookalike(&source[at..], ("{", "}"), line)?;
    }
    // A parameter must not be able to finish an escape, as `2e` would after `%`.
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !source.split('%').skip(1).all(is_escape) {
        return refuse("has a `%` without two hex digits; write `%25` for the sign itself");
    }
    let mut pieces = reader.pieces(source, line)?;
    for piece in &mut pieces {
        if let Piece::Text(text) = piece {
            *text = text.split_inclusive(|_| true).map(encode_own_character).collect();
        }
    }
    Ok(pieces)
}

fn encode_own_character(character: &str) -> std::borrow::Cow<'_, str> {
    match PATH_PUNCTUATION.contains(character) {
        true => character.into(),
        false => utf8_percent_encode(character, RESERVED).into(),
    }
}

/// Some servers drop what follows `;`, or trim spaces, before they resolve dots.
fn is_dot_segment(segment: &str) -> bool {
    matches!(segment.split(';').next().map(str::trim), Some("." | ".."))
}

pub fn fill(pieces: &[Piece], arguments: &Arguments, target: &mut String) -> Result<(), String> {
    for piece in pieces {
        match piece {
            Piece::Text(text) => target.push_str(text),
            Piece::Param(name) => {
                let value = arguments.get(name).filter(|value| !value.is_null());
                let text = value.map(written_out).unwrap_or_default();
                // Slashes are encoded, but a proxy may decode them and then resolve the dots.
                let is_unsafe = |part: &str| part.trim().is_empty() || is_dot_segment(part);
                let mut parts = text.split(['/', '\\']);
                let has_edge_gap =
                    parts.next().is_some_and(is_unsafe) || parts.next_back().is_some_and(is_unsafe);
                if has_edge_gap || parts.any(is_dot_segment) || text.contains(char::is_control) {
                    return Err(format!(
                        "parameter `{name}` goes in the path, so it cannot be empty, begin or end \
                         with a slash, or hold a `.` or `..` segment or a control character"
                    ));
                }
                target.extend(utf8_percent_encode(&text, RESERVED));
            }
        }
    }
    Ok(())
}
