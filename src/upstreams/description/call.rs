//! Turns the keys of one call into an action.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use countersign_aggregates::Hash;
use serde_json::{Map, Value, json};

use super::{
    Action, FORM, Problem, Rules,
    action::{Body, Usage},
    flag,
    params::{DRAFT, Params},
    path,
    shape::{self, Entries},
    template::{Field, Piece, Reader, Template, is_directive},
};
use crate::config::{
    draft_flag::DraftFlag,
    yaml::{Kind, Node},
};

pub const CALL_KEYS: [&str; 10] = [
    "method",
    "path",
    "required",
    "query",
    "headers",
    "body",
    "content_type",
    "approve_required",
    "checksum_header",
    "verify_ttl",
];
pub const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const GATEWAY_HEADERS: [&str; 8] = [
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "proxy-authorization",
    "transfer-encoding",
];
const CHECKSUM_HEADER_DEFAULT: &str = "x-draft-checksum";
const VERIFY_TTL_MINUTES_DEFAULT: u32 = 30;
const VERIFY_TTL_MINUTES_MAX: u32 = 7 * 24 * 60;

/// Whether no file may set this header.
pub fn is_gateway_header(name: &str) -> bool {
    GATEWAY_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(name))
}

pub fn base(node: &Node) -> Result<&Entries, Problem> {
    let keys = shape::map(node, "`base`")?;
    shape::only_keys(keys, &CALL_KEYS)?;
    for key in ["approve_required", "verify_ttl"] {
        if let Some(node) = shape::get(keys, key) {
            return Err(node.problem(format!("`base` cannot set `{key}`; each action does")));
        }
    }
    Ok(keys)
}

/// Lays `own` over `base`: objects merge at every depth, and null removes.
pub fn merge(base: &Entries, own: &Entries) -> Vec<(String, Node)> {
    let mut unmerged: HashMap<_, _> = own.iter().map(|(key, node)| (key, node)).collect();
    let mut merged = Vec::new();
    for (key, under) in base {
        let node = match unmerged.remove(key) {
            None => under.clone(),
            Some(over) if over.is_null() => continue,
            Some(over) => match (&under.kind, &over.kind) {
                (Kind::Map(a), Kind::Map(b)) if !is_directive(a) && !is_directive(b) => {
                    Node { line: over.line, kind: Kind::Map(merge(a, b)) }
                }
                _ => over.clone(),
            },
        };
        merged.push((key.clone(), node));
    }
    let added = own.iter().filter(|(key, node)| unmerged.contains_key(key) && !node.is_null());
    merged.extend(added.cloned());
    merged
}

pub fn compile(
    keys: &Entries,
    line: u64,
    params: &Params,
    writes: &[String],
    rules: &Rules,
) -> Result<Action, Problem> {
    let needed =
        |key| shape::get(keys, key).ok_or_else(|| Problem::at(line, format!("`{key}` is missing")));
    let mut reader = Reader { params, places: BTreeMap::new() };
    let method = method(needed("method")?)?;
    let path_node = needed("path")?;
    let path = shape::line(path_node, "`path`")?;
    let path_pieces = path::parse(path, path_node.line, &mut reader)?;
    let (approve_required, verify_ttl_minutes) = approval(keys, &method)?;
    let checksum_header = checksum_header(keys, rules)?;
    let mut query = reader.fields(shape::get(keys, "query"), "query")?;
    let mut headers = reader.fields(shape::get(keys, "headers"), "headers")?;
    check_headers(&mut headers, &checksum_header, rules)?;
    let mut body = body(keys, &mut reader)?;

    let flag_lines = reader.places.remove(DRAFT);
    if let Some(lines) = &flag_lines {
        let body_is_form = body.as_ref().is_some_and(|body| body.is_form);
        let body = match &mut body {
            Some(Body { template: Template::Object(fields), .. }) => &mut fields[..],
            _ => &mut [],
        };
        let parts = flag::Parts { query: &mut query, headers: &mut headers, body, body_is_form };
        flag::secure(rules.draft_flag, lines, parts)?;
    }
    let flag = flag_lines.map(|_| rules.draft_flag.clone());

    let usages = usages(keys, &reader, &path_pieces)?;
    let input_schema = Arc::new(input_schema(&usages));
    let route = (&method, &path_pieces, &query, &headers, &body, &checksum_header, &flag);
    let route = Hash::of_json("countersign route", &route);
    let definition = (route, &input_schema, approve_required, verify_ttl_minutes, writes);
    let definition = Hash::of_json("countersign action", &definition);
    Ok(Action {
        method,
        path: path.to_owned(),
        approve_required,
        checksum_header,
        verify_ttl_minutes,
        path_pieces,
        query,
        headers,
        body,
        flag,
        usages,
        input_schema,
        route,
        definition,
    })
}

fn method(node: &Node) -> Result<String, Problem> {
    let method = shape::line(node, "`method`")?.to_ascii_uppercase();
    if !METHODS.contains(&method.as_str()) {
        return Err(node.problem(format!("`method` must be one of {}", shape::listed(METHODS))));
    }
    Ok(method)
}

fn approval(keys: &Entries, method: &str) -> Result<(bool, u32), Problem> {
    let is_required = match shape::get(keys, "approve_required") {
        Some(node) => (shape::scalar(node).and_then(Value::as_bool))
            .ok_or_else(|| node.problem("`approve_required` must be true or false"))?,
        None => method != "GET",
    };
    let Some(node) = shape::get(keys, "verify_ttl") else {
        return Ok((is_required, VERIFY_TTL_MINUTES_DEFAULT));
    };
    if !is_required {
        return Err(node.problem("`verify_ttl` is only for a call that requires approval"));
    }
    match shape::scalar(node).and_then(Value::as_u64).map(u32::try_from) {
        Some(Ok(minutes @ 1..=VERIFY_TTL_MINUTES_MAX)) => Ok((true, minutes)),
        _ => Err(node.problem(format!(
            "`verify_ttl` must be a whole number of minutes, from 1 to {VERIFY_TTL_MINUTES_MAX}"
        ))),
    }
}

/// The name in lower case, if a file may use it.
fn header_name(name: &str, line: u64, rules: &Rules) -> Result<String, Problem> {
    let cause = if http::HeaderName::from_bytes(name.as_bytes()).is_err() {
        "is not a header name"
    } else if is_gateway_header(name) {
        "is a header that only the gateway sets"
    } else if rules.reserved_headers.iter().any(|header| header.eq_ignore_ascii_case(name)) {
        "is a header that the operator's file sets"
    } else {
        return Ok(name.to_ascii_lowercase());
    };
    Err(Problem::at(line, format!("`{name}` {cause}")))
}

fn checksum_header(keys: &Entries, rules: &Rules) -> Result<String, Problem> {
    let Some(node) = shape::get(keys, "checksum_header") else {
        return Ok(CHECKSUM_HEADER_DEFAULT.into());
    };
    let name = header_name(shape::line(node, "`checksum_header`")?, node.line, rules)?;
    if matches!(rules.draft_flag, DraftFlag::Header(flag) if flag.eq_ignore_ascii_case(&name)) {
        return Err(node.problem(format!("`{name}` carries the draft flag, not the checksum")));
    }
    Ok(name)
}

/// Also puts the names in lower case.
fn check_headers(headers: &mut [Field], checksum: &str, rules: &Rules) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for header in headers {
        let name = header_name(&header.key, header.line, rules)?;
        let is_one_line = match &header.value {
            Template::Fixed(Value::String(text)) => shape::is_one_line(text),
            Template::Text(pieces) => pieces.iter().all(|piece| match piece {
                Piece::Text(text) => shape::is_one_line(text),
                Piece::Param(_) => true,
            }),
            Template::Fixed(_) | Template::Param(_) => true,
            Template::List(_) | Template::Object(_) => false,
        };
        let cause = if name == checksum {
            "is the checksum header, which the gateway sets"
        } else if !seen.insert(name.clone()) {
            "is set twice"
        } else if !is_one_line {
            "must be one line of text"
        } else {
            header.key = name;
            continue;
        };
        return Err(Problem::at(header.line, format!("`{}` {cause}", header.key)));
    }
    Ok(())
}

fn body(keys: &Entries, reader: &mut Reader) -> Result<Option<Body>, Problem> {
    let content_type = shape::get(keys, "content_type").map(content_type).transpose()?;
    let Some(node) = shape::get(keys, "body") else { return Ok(None) };
    let essence = content_type.as_deref().and_then(|text| text.split(';').next());
    let is_form = essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(FORM));
    match reader.template(node)? {
        Template::Fixed(Value::Bool(_) | Value::Number(_)) => {
            Err(node.problem("`body` must be an object, a list or a string"))
        }
        Template::List(_) if is_form => Err(node.problem("a list cannot be sent as a form")),
        template => Ok(Some(Body { template, content_type, is_form })),
    }
}

fn content_type(node: &Node) -> Result<String, Problem> {
    let text = shape::line(node, "`content_type`")?;
    if !text.contains('/') || !text.is_ascii() || text.contains('{') {
        return Err(node.problem("`content_type` must be a media type, such as `text/csv`"));
    }
    Ok(text.to_owned())
}

fn usages(keys: &Entries, reader: &Reader, path: &[Piece]) -> Result<Vec<Usage>, Problem> {
    let listed = shape::get(keys, "required").map(|node| shape::list(node, "`required`"));
    let mut required = HashSet::new();
    for node in listed.transpose()?.unwrap_or_default() {
        let name = shape::line(node, "an entry of `required`")?;
        if !reader.places.contains_key(name) {
            let message = format!("`required` lists `{name}`, which is no parameter of this call");
            return Err(node.problem(message));
        }
        required.insert(name);
    }
    let is_in_path =
        |name: &str| path.iter().any(|piece| matches!(piece, Piece::Param(used) if used == name));
    let used = reader.params.iter().filter(|param| reader.places.contains_key(&param.name));
    let usages = used.map(|param| Usage {
        is_required: required.contains(param.name.as_str())
            || (is_in_path(&param.name) && param.default().is_none()),
        param: param.clone(),
    });
    Ok(usages.collect())
}

fn input_schema(usages: &[Usage]) -> Map<String, Value> {
    let properties: Map<_, _> =
        usages.iter().map(|usage| (usage.param.name.clone(), usage.param.as_property())).collect();
    let required: Vec<_> =
        usages.iter().filter(|usage| usage.is_required).map(|usage| &usage.param.name).collect();
    Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), json!(required)),
        ("additionalProperties".into(), false.into()),
    ])
}
