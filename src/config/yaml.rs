//! The one place that reads YAML: the config, API descriptions and OpenAPI documents.

use std::{collections::HashSet, fmt, thread};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::{
    Error, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter,
};

pub const NESTING_MAX: usize = 64;
/// How many nodes, and how many bytes of text, aliases may add to a document.
const ALIAS_NODES_MAX: usize = 100_000;
const ALIAS_BYTES_MAX: usize = 4 << 20;
const STACK_BYTES: usize = 16 << 20;

/// The message quotes keys but no source lines, which may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YamlError {
    pub line: Option<u64>,
    pub message: String,
}

impl YamlError {
    /// As a compiler would put it: `file:line: cause`.
    pub fn in_file(&self, file: impl std::fmt::Display) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{file}{line}: {}", self.message)
    }

    pub fn at(line: u64, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into() }
    }
}

impl fmt::Display for YamlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for YamlError {}

impl From<Error> for YamlError {
    fn from(error: Error) -> Self {
        let message = match error.original_error() {
            // The library's own wording would repeat the value.
            Error::SerdeInvalidType { expected, .. }
            | Error::SerdeInvalidValue { expected, .. } => {
                format!("expected {expected}")
            }
            Error::InvalidScalar { ty, .. } if ty.starts_with(['u', 'i']) => {
                "expected a whole number within this setting's range, with no quotes".into()
            }
            Error::Unexpected { expected: "mapping start", .. } => {
                "expected `key: value` entries, indented under this key".into()
            }
            Error::Unexpected { expected: "sequence start", .. } => {
                "expected a list, such as [a, b]".into()
            }
            other => UserMessageFormatter.format_message(other).into_owned(),
        };
        Self { line: error.location().map(|at| at.line()).filter(|line| *line > 0), message }
    }
}

/// Reads a document into a type. A number that could be rounded on the way is refused.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    let text = without_bom(text);
    Node::read(text, Digits::WithinFloat)?;
    read(text)
}

/// A value that knows its line, and whose numbers are exact at any size.
#[derive(Clone, Debug)]
pub struct Node {
    /// For a value in a map, the line of its key.
    pub line: u64,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn parse(text: &str) -> Result<Self, YamlError> {
        Self::read(without_bom(text), Digits::Any)
    }

    pub fn into_value(self) -> Value {
        match self.kind {
            Kind::Scalar(value) => value,
            Kind::List(items) => items.into_iter().map(Self::into_value).collect(),
            Kind::Map(map) => map.into_iter().map(|(key, node)| (key, node.into_value())).collect(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Scalar(Value::Null))
    }

    pub fn problem(&self, message: impl Into<String>) -> YamlError {
        YamlError::at(self.line, message)
    }

    /// Has its own thread, because the deepest document needs more stack than an async worker has.
    fn read(text: &str, digits: Digits) -> Result<Self, YamlError> {
        let failed = |message| YamlError { line: None, message };
        thread::scope(|scope| {
            let reader = thread::Builder::new().stack_size(STACK_BYTES);
            let reader = reader.spawn_scoped(scope, || Self::from_raw(read(text)?, text, digits));
            let reader =
                reader.map_err(|error| failed(format!("cannot start a thread: {error}")))?;
            reader.join().map_err(|_| failed("the YAML parser failed".into()))?
        })
    }

    fn from_raw(raw: Spanned<Raw>, text: &str, digits: Digits) -> Result<Self, YamlError> {
        let line = raw.referenced.line().max(1);
        let child = |raw| Self::from_raw(raw, text, digits);
        let kind = match raw.value {
            Raw::Scalar(value) => Kind::Scalar(value),
            Raw::Float(float) => {
                let span = raw.defined.span();
                let range = span.byte_offset().zip(span.byte_len());
                let source = range.and_then(|(at, len)| text.get(at as usize..(at + len) as usize));
                let number = source.and_then(|source| exact_number(source, float, digits));
                let refusal = "this number cannot be kept exactly; put it in quotes if it is text";
                Kind::Scalar(number.ok_or_else(|| YamlError::at(line, refusal))?.into())
            }
            Raw::List(items) => Kind::List(items.into_iter().map(child).collect::<Result<_, _>>()?),
            Raw::Map(map) => {
                let entries = map.into_iter().map(|(key, raw)| {
                    Ok((key.value, Self { line: key.defined.line(), kind: child(raw)?.kind }))
                });
                Kind::Map(entries.collect::<Result<_, YamlError>>()?)
            }
        };
        Ok(Self { line, kind })
    }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    options.emit_comments = false;
    options.reject_unsupported_tags = true;
    options.leading_zero_numbers_as_strings = true;
    // `exact_number` judges these by their spelling.
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    options.alias_limits.max_total_replayed_events = ALIAS_NODES_MAX;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = NESTING_MAX;
        budget.max_nodes = text.len() + ALIAS_NODES_MAX;
        budget.max_events = 2 * budget.max_nodes;
        budget.max_total_scalar_bytes = text.len() + ALIAS_BYTES_MAX;
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| with_unseen_cause(error.into(), text))
}

/// Text copied from a page has spaces that YAML takes for letters, and often fails a line later.
fn with_unseen_cause(mut error: YamlError, text: &str) -> YamlError {
    let near = error.line.map_or(0..=0, |line| line - 1..=line);
    let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
    let mut lines = (1..).zip(text.lines()).filter(|(number, _)| near.contains(number));
    if let Some((number, _)) = lines.find(|(_, line)| line.contains(is_odd_space)) {
        error.message += &format!(" (line {number} has a no-break or wide space; use a plain one)");
    }
    error
}

#[derive(Clone, Copy, PartialEq)]
enum Digits {
    Any,
    WithinFloat,
}

/// The library hands over a float for any decimal or huge integer; the source has every digit.
fn exact_number(source: &str, float: f64, digits: Digits) -> Option<Number> {
    let significant = |number: &str| {
        let mantissa = number.chars().take_while(|c| !matches!(c, 'e' | 'E'));
        mantissa.filter(char::is_ascii_digit).collect::<String>().trim_matches('0').to_owned()
    };
    let as_written = source.parse().ok().filter(|_| digits == Digits::Any);
    let is_unrounded = || significant(source) == significant(&format!("{float:e}"));
    as_written.or_else(|| Number::from_f64(float).filter(|_| is_unrounded()))
}

enum Raw {
    Scalar(Value),
    Float(f64),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            serde_json::to_value(value).map(Raw::Scalar).map_err(E::custom)
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool: bool, visit_str: &str);
    visit_scalars!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_f64<E>(self, value: f64) -> Result<Raw, E> {
        Ok(Raw::Float(value))
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Raw, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element()? {
            items.push(item);
        }
        Ok(Raw::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        let mut entries: Vec<(Spanned<String>, _)> = Vec::new();
        // YAML tells `1` from `"1"`, but as keys they become the same text.
        let mut keys = HashSet::new();
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            if !keys.insert(key.value.clone()) {
                return Err(de::Error::custom(format!("duplicate mapping key `{}`", key.value)));
            }
            entries.push((key, map.next_value()?));
        }
        Ok(Raw::Map(entries))
    }
}
