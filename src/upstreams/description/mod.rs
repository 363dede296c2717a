//! API descriptions: the files that say which calls an agent may prepare, and how each is built.
//! `docs/api-descriptions.md` is the format's reference.

mod action;
mod call;
mod flag;
mod front_matter;
mod params;
mod path;
mod references;
mod schema;
mod shape;
mod template;

use std::{collections::BTreeMap, sync::Arc};

pub use action::Action;
pub(super) use call::{METHODS, is_gateway_header};
pub(super) use params::{DRAFT, PARAMS_MAX};
pub use schema::Schema;
pub(super) use schema::shortened;

use self::{call::CALL_KEYS, params::Params, shape::Entries};
/// Why a file cannot be used, and on which of its lines.
pub use crate::config::yaml::YamlError as Problem;
use crate::config::{draft_flag::DraftFlag, yaml::Node};

pub const FILE_BYTES_MAX: usize = 1 << 20;
pub const ACTIONS_MAX: usize = 200;
/// The name of the action in a file that has one call's keys at the top level.
pub const DEFAULT_ACTION: &str = "default";
pub(super) const FORM: &str = "application/x-www-form-urlencoded";

const FILE_KEYS: [&str; 4] = ["summary", "writes", "params", "actions"];

/// What the operator's file fixes for a project, whatever its repository says.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub databases: &'a [String],
    pub reserved_headers: &'a [String],
    pub draft_flag: &'a DraftFlag,
}

#[derive(Debug)]
pub struct Description {
    pub summary: String,
    pub writes: Vec<String>,
    pub prose: String,
    pub actions: BTreeMap<String, Arc<Action>>,
}

impl Description {
    pub fn parse(text: &str, rules: &Rules) -> Result<Self, Problem> {
        if text.len() > FILE_BYTES_MAX {
            let message = format!("the file is larger than {FILE_BYTES_MAX} bytes");
            return Err(Problem { line: None, message });
        }
        let (yaml, prose) = front_matter::split(text)?;
        let root = Node::parse(yaml)?;
        let top = shape::map(&root, "the front matter")?;
        shape::only_keys(top, &[&FILE_KEYS[..], &CALL_KEYS[..]].concat())?;

        let summary = match shape::get(top, "summary") {
            Some(node) => shape::line(node, "`summary`")?.to_owned(),
            None => front_matter::first_paragraph(&prose),
        };
        let writes = shape::get(top, "writes").map_or(Ok(vec![]), |node| writes(node, rules))?;
        let params = Params::parse(shape::get(top, "params"))?;

        let mut actions = BTreeMap::new();
        for (name, line, keys) in calls(&root, top)? {
            let action =
                call::compile(&keys, line, &params, &writes, rules).map_err(|problem| Problem {
                    message: format!("action `{name}`: {}", problem.message),
                    ..problem
                })?;
            actions.insert(name.to_owned(), Arc::new(action));
        }
        let is_used = |name: &str| actions.values().any(|action| action.uses(name));
        if let Some(unused) = params.iter().find(|param| !is_used(&param.name)) {
            let message = format!("no call uses the parameter `{}`", unused.name);
            return Err(Problem::at(unused.line, message));
        }
        Ok(Self { summary, writes, prose, actions })
    }
}

/// Whether `text` is made of lower-case letters, digits and `_`.
fn is_lower_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn writes(node: &Node, rules: &Rules) -> Result<Vec<String>, Problem> {
    let mut seen = std::collections::HashSet::new();
    let check = |item| {
        let entry = shape::line(item, "an entry of `writes`")?;
        let parts: Vec<_> = entry.split('.').collect();
        let cause = match parts[..] {
            [database, _, _] if parts.iter().all(|part| is_lower_name(part)) => {
                if !rules.databases.iter().any(|name| name == database) {
                    let known = shape::listed(rules.databases);
                    format!("names none of the project's databases ({known})")
                } else if seen.insert(entry) {
                    return Ok(entry.to_owned());
                } else {
                    "is listed twice".into()
                }
            }
            _ => "is not database.table.field in lower-case letters, digits and `_`".into(),
        };
        Err(item.problem(format!("`{entry}` in `writes` {cause}")))
    };
    shape::list(node, "`writes`")?.iter().map(check).collect()
}

/// An action's name, its line, and its keys once laid over those of `base`.
type Call<'a> = (&'a str, u64, Vec<(String, Node)>);

fn calls<'a>(root: &Node, top: &'a Entries) -> Result<Vec<Call<'a>>, Problem> {
    let mut call_keys = top.iter().filter(|(key, _)| CALL_KEYS.contains(&key.as_str())).peekable();
    let node = match (shape::get(top, "actions"), call_keys.peek()) {
        (Some(node), None) => node,
        (None, Some((_, first))) => {
            return Ok(vec![(DEFAULT_ACTION, first.line, call_keys.cloned().collect())]);
        }
        (None, None) => return Err(root.problem("give `actions`, or a `method` and a `path`")),
        (Some(_), Some((key, node))) => {
            return Err(node.problem(format!("`{key}` belongs in an action, not beside `actions`")));
        }
    };
    let actions = shape::map(node, "`actions`")?;
    let base = shape::get(actions, "base").map_or(Ok(&[][..]), call::base)?;
    let callable: Vec<_> = actions.iter().filter(|(name, _)| name != "base").collect();
    if !(1..=ACTIONS_MAX).contains(&callable.len()) {
        return Err(node.problem(format!("give 1 to {ACTIONS_MAX} actions, not counting `base`")));
    }
    let resolve = |(name, node): &'a (String, Node)| {
        if !is_lower_name(name) || name == DEFAULT_ACTION {
            return Err(node.problem(format!(
                "`{name}` cannot name an action: use lower-case letters, digits and `_`, \
                 and not `{DEFAULT_ACTION}`"
            )));
        }
        let own = shape::map(node, &format!("action `{name}`"))?;
        shape::only_keys(own, &CALL_KEYS)?;
        Ok((name.as_str(), node.line, call::merge(base, own)))
    };
    callable.into_iter().map(resolve).collect()
}
