//! The draft flag goes where the operator says, once, and nothing else can stand in for it.
//! An endpoint that misses the flag applies the write.

use super::{Problem, template::Field};
use crate::config::draft_flag::DraftFlag;

/// The keyed parts of a call.
pub struct Parts<'a> {
    pub query: &'a mut [Field],
    pub headers: &'a mut [Field],
    pub body: &'a mut [Field],
    pub body_is_form: bool,
}

/// Checks a call that uses `draft` on the given lines, and moves the flag to the front, where
/// a parser that stops after so many keys still finds it.
pub fn secure(flag: &DraftFlag, lines: &[u64], parts: Parts) -> Result<(), Problem> {
    // Many frameworks read the query and a form as one set of values.
    let (key, home, neighbours): (_, _, &[Field]) = match flag {
        DraftFlag::Query(key) if parts.body_is_form => (key, parts.query, parts.body),
        DraftFlag::Query(key) => (key, parts.query, &[]),
        DraftFlag::Header(name) => (&name.to_ascii_lowercase(), parts.headers, &[]),
        DraftFlag::Body(key) => (key, parts.body, parts.query),
    };
    let found = home.iter().position(|field| field.key == *key && field.value.is_flag());
    let (Some(at), [_]) = (found, lines) else {
        let stray = lines.iter().find(|line| found.is_none_or(|at| home[at].line != **line));
        return Err(Problem {
            line: stray.or(lines.first()).copied(),
            message: format!("`draft` may only be placed once, as the whole value of {flag}"),
        });
    };
    home[..=at].rotate_right(1);
    match home[1..].iter().chain(neighbours).find(|field| is_alike(&field.key, key)) {
        Some(rival) => {
            Err(Problem::at(rival.line, format!("`{}` could be taken for {flag}", rival.key)))
        }
        None => Ok(()),
    }
}

/// Checks a finished form, whose keys a caller may have chosen.
pub fn check_form(flag: &DraftFlag, form: &str) -> Result<(), String> {
    let (key, allowed) = match flag {
        DraftFlag::Query(key) => (key, 0),
        DraftFlag::Body(key) => (key, 1),
        DraftFlag::Header(_) => return Ok(()),
    };
    let pairs = form.split(';').flat_map(|part| url::form_urlencoded::parse(part.as_bytes()));
    if pairs.filter(|(name, _)| is_alike(name, key)).count() > allowed {
        return Err(format!("the form has a field that could be taken for {flag}"));
    }
    Ok(())
}

/// Whether some server reads both keys as one: they may ignore case, read `a[]` or `[a]` as `a`,
/// stop at a NUL, and turn punctuation into `_`.
fn is_alike(one: &str, other: &str) -> bool {
    fn folded(key: &str) -> impl Iterator<Item = char> {
        let stem = key.trim().trim_start_matches('[').chars();
        stem.take_while(|c| !matches!(c, '[' | ']' | '\0'))
            .map(|c| if matches!(c, '-' | '.' | ' ') { '_' } else { c })
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
    }
    folded(one).eq(folded(other))
}
