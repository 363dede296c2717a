//! Before and after: by field, and by line for text.

use std::{collections::HashMap, time::Duration};

use askama::Template;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{
    fields::{Field, Folded, IDENTIFYING, flatten, literal},
    visible::Text,
    wording::counted,
};

const CONTEXT_LINES: usize = 3;
const HEADING_LINES_MAX: usize = 5;
/// How the lines begin that tools put before a diff's first hunk.
const HEADING_STARTS: [&str; 7] = ["```", "diff ", "index ", "Index: ", "===", "--- ", "+++ "];
/// After this the diff is coarser, and still true.
const DIFF_WITHIN: Duration = Duration::from_millis(50);

#[derive(Default, Template)]
#[template(path = "review/diff.html")]
pub struct Diff {
    identity: Vec<Field>,
    changes: Vec<FieldChange>,
    unchanged: Vec<Field>,
}

struct FieldChange {
    name: Text,
    hunks: Vec<Hunk>,
}

struct Hunk {
    /// What to call its lines, if they are folded away.
    folded: Option<&'static str>,
    lines: Vec<Line>,
}

struct Line {
    tag: ChangeTag,
    text: Folded,
}

impl Diff {
    pub fn between(before: &Value, after: &Value) -> Self {
        let (before, after) = (flatten(before), flatten(after));
        let mut later: HashMap<_, _> = after.iter().map(|(name, it)| (name, *it)).collect();
        let mut diff = Self::default();
        for (name, old) in &before {
            match later.remove(name) {
                Some(new) if new != *old => diff.change(name, Some(old), Some(new)),
                None => diff.change(name, Some(old), None),
                _ if IDENTIFYING.contains(&&**name) => diff.identity.push(Field::new(name, old)),
                _ => diff.unchanged.push(Field::new(name, old)),
            }
        }
        for (name, new) in after.iter().filter(|(name, _)| later.contains_key(name)) {
            diff.change(name, None, Some(new));
        }
        diff
    }

    /// A diff that the upstream wrote itself. Only a usual heading is folded, since the upstream
    /// may be telling of a deletion, and then repeating an argument that looks like a diff.
    pub fn unified(text: &str) -> Option<Self> {
        let (heading, body) = text.split_at(text.find("\n@@ -")?);
        let is_usual = |line: &str| HEADING_STARTS.iter().any(|start| line.starts_with(start));
        let is_plain =
            heading.lines().count() <= HEADING_LINES_MAX && heading.lines().all(is_usual);
        let body = body[1..].trim_end_matches('\n').split('\n');
        let body = body.map(|line| match line.split_at_checked(1) {
            Some(("+", rest)) => (ChangeTag::Insert, rest),
            Some(("-", rest)) => (ChangeTag::Delete, rest),
            Some((" ", rest)) => (ChangeTag::Equal, rest),
            _ => (ChangeTag::Equal, line),
        });
        let heading =
            Hunk::new(is_plain.then_some("The diff's heading"), &[(ChangeTag::Equal, heading)]);
        let hunks = vec![heading, Hunk::new(None, &body.collect::<Vec<_>>())];
        Some(Self {
            changes: vec![FieldChange { name: Text::default(), hunks }],
            ..Self::default()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    fn change(&mut self, name: &str, old: Option<&Value>, new: Option<&Value>) {
        let sides = [old, new].map(|side| side.map_or(Some(""), Value::as_str));
        let hunks = match sides {
            [Some(old), Some(new)] if old.contains('\n') || new.contains('\n') => by_line(old, new),
            _ => {
                let sides = [(ChangeTag::Delete, old), (ChangeTag::Insert, new)].into_iter();
                let lines = sides.filter_map(|(tag, side)| Some(Line::new(tag, &literal(side?))));
                vec![Hunk { folded: None, lines: lines.collect() }]
            }
        };
        self.changes.push(FieldChange { name: name.into(), hunks });
    }
}

fn by_line(old: &str, new: &str) -> Vec<Hunk> {
    // Only a line feed ends a line, so a carriage return stays in it and shows as a badge.
    let [old, new] =
        [old, new].map(|text| text.split('\n').filter(|_| !text.is_empty()).collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_WITHIN).diff_slices(&old, &new);
    let tagged: Vec<_> = diff.iter_all_changes().map(|it| (it.tag(), it.value())).collect();
    let mut hunks = Vec::new();
    for run in tagged.chunk_by(|one, next| one.0 == next.0) {
        if run[0].0 == ChangeTag::Equal && run.len() > 3 * CONTEXT_LINES {
            let (first, rest) = run.split_at(CONTEXT_LINES);
            let (middle, last) = rest.split_at(rest.len() - CONTEXT_LINES);
            hunks.extend([
                Hunk::new(None, first),
                Hunk::new(Some("Unchanged lines"), middle),
                Hunk::new(None, last),
            ]);
        } else {
            hunks.push(Hunk::new(None, run));
        }
    }
    hunks
}

impl Hunk {
    /// Blank lines in a row become one, so that a flood of them shows as a badge.
    fn new(folded: Option<&'static str>, tagged: &[(ChangeTag, &str)]) -> Self {
        let blank = |(_, text): &(ChangeTag, &str)| text.trim().is_empty();
        let rows = tagged.chunk_by(|one, next| one.0 == next.0 && blank(one) && blank(next));
        let lines = rows.map(|row| {
            Line::new(row[0].0, &row.iter().map(|(_, text)| *text).collect::<Vec<_>>().join("\n"))
        });
        Self { folded, lines: lines.collect() }
    }
}

impl Line {
    fn new(tag: ChangeTag, text: &str) -> Self {
        Self { tag, text: Folded::new(text) }
    }
}
