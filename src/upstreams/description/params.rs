//! The parameters that a file declares.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Problem, Schema, references, schema::spell_out_classes, shape};
use crate::config::yaml::Node;

/// The built-in parameter: 1 for a draft, 0 for the real call.
pub const DRAFT: &str = "draft";
pub const PARAMS_MAX: usize = 500;

#[derive(Debug)]
pub struct Param {
    pub name: String,
    pub line: u64,
    pub source: Value,
    pub schema: Schema,
}

impl Param {
    pub fn default(&self) -> Option<&Value> {
        self.source.get("default")
    }

    /// The schema as one property among others. An `$id` keeps its `#/…` references its own.
    pub fn as_property(&self) -> Value {
        let mut property = self.source.clone();
        if let Value::Object(keywords) = &mut property
            && references::has_any(&self.source)
        {
            keywords.entry("$id").or_insert_with(|| format!("urn:param:{}", self.name).into());
        }
        property
    }

    fn parse(name: &str, node: &Node) -> Result<Self, String> {
        if name == DRAFT {
            return Err("it is built in, so a file does not declare it".into());
        }
        if !is_name(name) {
            return Err("a name is a letter or `_`, then letters, digits, `_`, `-` or `.`".into());
        }
        let mut source = node.clone().into_value();
        spell_out_classes(&mut source)?;
        if source.get("required").is_some_and(Value::is_boolean) {
            return Err("list it in the call's `required`, not in its schema".into());
        }
        references::check(&source)?;
        let schema = Schema::compile(&source).map_err(|cause| format!("bad schema: {cause}"))?;
        if let Some(default) = source.get("default") {
            schema.check(default).map_err(|cause| format!("its default does not fit: {cause}"))?;
        }
        Ok(Self { name: name.to_owned(), line: node.line, source, schema })
    }
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_name_char)
}

pub struct Params(BTreeMap<String, Arc<Param>>);

impl Params {
    pub fn parse(node: Option<&Node>) -> Result<Self, Problem> {
        let entries = node.map_or(Ok(&[][..]), |node| shape::map(node, "`params`"))?;
        if let Some((_, node)) = entries.get(PARAMS_MAX) {
            return Err(node.problem(format!("a file has at most {PARAMS_MAX} parameters")));
        }
        let parse = |(name, node): &(String, Node)| match Param::parse(name, node) {
            Ok(param) => Ok((name.clone(), Arc::new(param))),
            Err(cause) => Err(node.problem(format!("parameter `{name}`: {cause}"))),
        };
        entries.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a template may use this name.
    pub fn knows(&self, name: &str) -> bool {
        name == DRAFT || self.0.contains_key(name)
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Param>> {
        self.0.values()
    }
}
