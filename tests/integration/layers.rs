//! Imports point one way, as `docs/architecture.md` says.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

/// A folder may import from any row below its own.
const ROWS: [&[&str]; 5] = [
    &["cli", "mcp", "web", "telemetry"],
    &["notify", "audit", "gateway"],
    &["identity", "upstreams"],
    &["ledger", "config"],
    &["proof"],
];

/// Who imports from whom within a row. Each points rightwards in [`ROWS`], so none makes a cycle.
const WITHIN_A_ROW: [(&str, &str); 7] = [
    ("cli", "mcp"),
    ("cli", "web"),
    ("cli", "telemetry"),
    ("mcp", "web"),
    ("notify", "audit"),
    ("notify", "gateway"),
    ("audit", "gateway"),
];

/// Its row, and its place in that row.
fn place(folder: &str) -> (usize, usize) {
    let mut rows = ROWS.iter().enumerate();
    let found = rows.find_map(|(row, all)| Some((row, all.iter().position(|it| *it == folder)?)));
    found.unwrap_or_else(|| panic!("src/{folder} is in no row"))
}

/// The first name of each path that follows `root`, also within braces.
fn imported<'a>(source: &'a str, root: &Regex) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for found in root.find_iter(source) {
        let mut depth = 0;
        let mut starts_path = true;
        for piece in source[found.end()..].split_inclusive(['{', '}', ',']) {
            let name =
                piece.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next();
            names.extend(name.filter(|name| starts_path && !name.is_empty()));
            depth += i32::from(piece.ends_with('{') && (depth > 0 || piece == "{"));
            depth -= i32::from(piece.ends_with('}'));
            starts_path = depth == 1;
            if depth <= 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn no_folder_imports_from_a_row_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut within = BTreeSet::new();
    for entry in walkdir::WalkDir::new(&src).min_depth(2) {
        let file = entry.unwrap().into_path();
        if file.extension().is_none_or(|it| it != "rs" && it != "html") {
            continue;
        }
        let path = file.strip_prefix(&src).unwrap();
        let folder = path.iter().next().unwrap().to_str().unwrap();
        // Enough `super`s reach the crate's root too.
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let root = Regex::new(&format!(r"\bcrate::|(?:super::){{{depth}}}")).unwrap();
        for other in imported(&fs::read_to_string(&file).unwrap(), &root) {
            let (from, to) = (place(folder), place(other));
            assert!(from <= to, "{} imports from {other}", path.display());
            if from != to && from.0 == to.0 {
                within.insert((folder.to_owned(), other.to_owned()));
            }
        }
    }
    assert_eq!(within, WITHIN_A_ROW.map(|(from, to)| (from.into(), to.into())).into());
}
