//! Values with places for parameters.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::{
    Problem,
    params::{DRAFT, Params, is_name, is_name_char},
    shape,
};
use crate::config::yaml::{Kind, Node};

/// Bounds how much larger a request can be than its parameters.
const PLACES_PER_PARAM_MAX: usize = 16;

#[derive(Debug, Serialize)]
pub enum Template {
    Fixed(Value),
    Param(String),
    Text(Vec<Piece>),
    List(Vec<Template>),
    Object(Vec<Field>),
}

#[derive(Debug, Serialize)]
pub enum Piece {
    Text(String),
    Param(String),
}

#[derive(Debug, Serialize)]
pub struct Field {
    pub key: String,
    #[serde(skip)]
    pub line: u64,
    pub value: Template,
}

/// The values of one request.
pub struct Arguments<'a> {
    pub params: &'a Map<String, Value>,
    pub draft: Value,
}

impl Arguments<'_> {
    pub fn get(&self, name: &str) -> Option<&Value> {
        if name == DRAFT { Some(&self.draft) } else { self.params.get(name) }
    }
}

/// A value as it is written into a string: text as it is, anything else as JSON.
pub fn written_out(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Number(number) => number.as_str().into(),
        other => other.to_string().into(),
    }
}

impl Template {
    /// Nothing, if the value rests on a parameter that was not given.
    pub fn fill<'a>(&'a self, arguments: &'a Arguments) -> Option<Cow<'a, Value>> {
        let built = match self {
            Self::Fixed(value) => return Some(Cow::Borrowed(value)),
            Self::Param(name) => return arguments.get(name).map(Cow::Borrowed),
            Self::Text(pieces) => {
                let texts = pieces.iter().map(|piece| match piece {
                    Piece::Text(text) => Some(text.into()),
                    Piece::Param(name) => arguments.get(name).map(written_out),
                });
                Value::String(texts.collect::<Option<_>>()?)
            }
            Self::List(_) | Self::Object(_) => serde_json::json!(self.filled(arguments)),
        };
        Some(Cow::Owned(built))
    }

    /// As [`Self::fill`], for writing out with no copy of the parameters.
    pub fn filled<'a>(&'a self, arguments: &'a Arguments) -> Option<Filled<'a>> {
        Some(match self {
            Self::List(items) => Filled::List(items, arguments),
            Self::Object(fields) => Filled::Object(fields, arguments),
            single => Filled::Value(single.fill(arguments)?),
        })
    }

    /// Whether this is the draft flag and nothing else.
    pub fn is_flag(&self) -> bool {
        match self {
            Self::Param(name) => name == DRAFT,
            Self::Text(pieces) => matches!(&pieces[..], [Piece::Param(name)] if name == DRAFT),
            _ => false,
        }
    }
}

pub enum Filled<'a> {
    Value(Cow<'a, Value>),
    List(&'a [Template], &'a Arguments<'a>),
    Object(&'a [Field], &'a Arguments<'a>),
}

impl Serialize for Filled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => value.serialize(serializer),
            Self::List(items, arguments) => {
                serializer.collect_seq(items.iter().filter_map(|item| item.filled(arguments)))
            }
            Self::Object(fields, arguments) => serializer.collect_map(
                fields.iter().filter_map(|it| Some((&it.key, it.value.filled(arguments)?))),
            ),
        }
    }
}

/// Whether a map is `{$param: …}` or `{$literal: …}`, and so stands for one value.
pub fn is_directive(entries: &shape::Entries) -> bool {
    entries.iter().any(|(key, _)| key == "$param" || key == "$literal")
}

/// Reads the templates of one call, and notes the lines on which each parameter is placed.
pub struct Reader<'a> {
    pub params: &'a Params,
    pub places: BTreeMap<String, Vec<u64>>,
}

impl Reader<'_> {
    pub fn template(&mut self, node: &Node) -> Result<Template, Problem> {
        match &node.kind {
            Kind::Scalar(Value::String(text)) => {
                let pieces = self.pieces(text, node.line)?;
                Ok(match &pieces[..] {
                    [Piece::Text(text)] => Template::Fixed(text.as_str().into()),
                    _ => Template::Text(pieces),
                })
            }
            Kind::Scalar(value) => Ok(Template::Fixed(value.clone())),
            Kind::List(items) => {
                let items = items.iter().map(|item| self.template(item));
                items.collect::<Result<_, _>>().map(Template::List)
            }
            Kind::Map(entries) if is_directive(entries) => match &entries[..] {
                [(key, value)] if key == "$literal" => Ok(literal(value)),
                [(_, name)] => {
                    let name = shape::line(name, "`$param`")?;
                    self.place(name, node.line).map(Template::Param)
                }
                _ => Err(node.problem("`$param` and `$literal` take no keys beside them")),
            },
            Kind::Map(entries) => {
                let fields = entries.iter().map(|(key, node)| self.field(key, node));
                fields.collect::<Result<_, _>>().map(Template::Object)
            }
        }
    }

    /// The query or the headers, whose keys are the file's to choose and never a caller's.
    pub fn fields(&mut self, node: Option<&Node>, what: &str) -> Result<Vec<Field>, Problem> {
        let Some(node) = node else { return Ok(vec![]) };
        match self.template(node)? {
            Template::Object(fields) => Ok(fields),
            _ => Err(node.problem(format!("`{what}` must be an object that spells out its keys"))),
        }
    }

    fn field(&mut self, key: &str, node: &Node) -> Result<Field, Problem> {
        let mut starts = key.match_indices('{');
        if starts.any(|(at, _)| enclosed(&key[at..], "{$", "}").is_some()) {
            return Err(node.problem(format!("the key `{key}` cannot hold a parameter")));
        }
        Ok(Field { key: key.to_owned(), line: node.line, value: self.template(node)? })
    }

    pub fn pieces(&mut self, source: &str, line: u64) -> Result<Vec<Piece>, Problem> {
        let (mut pieces, mut text, mut rest) = (vec![], String::new(), source);
        while let Some(at) = rest.find('{') {
            text.push_str(&rest[..at]);
            rest = &rest[at..];
            if let Some((name, after)) = enclosed(rest, "{{$", "}}") {
                text.extend(["{$", name, "}"]);
                rest = after;
            } else if let Some((name, after)) = enclosed(rest, "{$", "}") {
                pieces.extend((!text.is_empty()).then(|| Piece::Text(std::mem::take(&mut text))));
                pieces.push(Piece::Param(self.place(name, line)?));
                rest = after;
            } else {
                self.refuse_lookalike(rest, ("{{", "}}"), line)?;
                text.push('{');
                rest = &rest[1..];
            }
        }
        text.push_str(rest);
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        Ok(pieces)
    }

    /// Refuses text that begins with a parameter in another template language's braces.
    pub fn refuse_lookalike(
        &self,
        text: &str,
        (open, close): (&str, &str),
        line: u64,
    ) -> Result<(), Problem> {
        match enclosed(text, open, close).filter(|(name, _)| self.params.knows(name)) {
            Some((name, _)) => Err(Problem::at(
                line,
                format!("write `{{${name}}}` for the parameter, not `{open}{name}{close}`"),
            )),
            None => Ok(()),
        }
    }

    fn place(&mut self, name: &str, line: u64) -> Result<String, Problem> {
        if !self.params.knows(name) {
            return Err(Problem::at(line, format!("`{name}` is not declared in `params`")));
        }
        let places = self.places.entry(name.to_owned()).or_default();
        places.push(line);
        if places.len() > PLACES_PER_PARAM_MAX {
            let message = format!("`{name}` is placed more than {PLACES_PER_PARAM_MAX} times");
            return Err(Problem::at(line, message));
        }
        Ok(name.to_owned())
    }
}

/// The name between `open` and `close` at the start of `text`, and what follows.
fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let inner = text.strip_prefix(open)?;
    let (name, rest) = inner.split_at(inner.find(|c| !is_name_char(c))?);
    is_name(name).then_some((name, rest.strip_prefix(close)?))
}

/// An object stays a list of fields, so that the rules about keys see them.
fn literal(node: &Node) -> Template {
    let fixed = |node: &Node| Template::Fixed(node.clone().into_value());
    let field = |(key, node): &(String, Node)| Field {
        key: key.clone(),
        line: node.line,
        value: fixed(node),
    };
    match &node.kind {
        Kind::Map(entries) => Template::Object(entries.iter().map(field).collect()),
        _ => fixed(node),
    }
}
