//! Turns one operation into the keys of a call.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use super::{
    document::{Document, Operation},
    entries, items, parameters, schemas, text_of, unique,
};
use crate::upstreams::description::{DRAFT, FORM, METHODS};

const JSON: &str = "application/json";

#[derive(Default)]
pub struct Call {
    pub path: String,
    pub params: Map<String, Value>,
    pub required: Vec<String>,
    pub query: Map<String, Value>,
    pub headers: Map<String, Value>,
    pub body: Option<Value>,
    pub content_type: Option<String>,
    /// What the file leaves out, as sentences.
    pub caveats: BTreeSet<String>,
    names: HashSet<String>,
}

impl Call {
    /// Declares a parameter under a name as near to `wanted` as the format allows.
    pub fn declare(
        &mut self,
        wanted: &str,
        schema: Map<String, Value>,
        is_required: bool,
    ) -> String {
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        if name == DRAFT || !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            name.insert_str(0, "param_");
        }
        let name = unique(name, &mut self.names);
        self.params.insert(name.clone(), schema.into());
        self.required.extend(is_required.then(|| name.clone()));
        name
    }

    /// A required part that cannot be sent stops the import; an optional one is noted.
    pub fn leave_out(&mut self, what: &str, why: &str, is_required: bool) -> Result<(), String> {
        if is_required {
            return Err(format!("it needs {what}, and {why}"));
        }
        self.caveats.insert(format!("It cannot send {what}: {why}."));
        Ok(())
    }
}

pub fn build(document: &Document, operation: &Operation) -> Result<Call, String> {
    if !METHODS.contains(&operation.method.as_str()) {
        return Err(format!("a description cannot use the method {}", operation.method));
    }
    if !operation.source.is_object() || operation.source.get("$ref").is_some() {
        return Err("it is not written out in the document; bundle the document first".into());
    }
    let parameters = parameters::of(document, operation)?;
    let mut call = Call::default();
    let path = parameters::path(document, operation.path, &parameters, &mut call)?;
    call.path = document.base_path(operation)? + &path;
    for parameter in &parameters {
        match text_of(&parameter["in"]) {
            "path" => {}
            "body" => swagger_body(document, operation, parameter, &mut call)?,
            "formData" => form_field(document, operation, parameter, &mut call)?,
            _ => parameters::add(document, parameter, &mut call)?,
        }
    }
    if let Some(body) = operation.source.get("requestBody") {
        let body = document.resolve(body)?;
        let types: Vec<_> = entries(&body["content"]).map(|(name, _)| name.as_str()).collect();
        let media_type = best(&types);
        let content = &body["content"][media_type];
        if content.get("encoding").is_some() {
            call.caveats.insert("The body's `encoding` is not applied.".into());
        }
        add_body(document, body, &types, &content["schema"], &mut call)?;
    }
    Ok(call)
}

/// How a body goes out, from the most to the least useful.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Encoding {
    Json,
    Form,
    Text,
    Multipart,
}

fn encoding(media_type: &str) -> Encoding {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match essence.as_str() {
        FORM => Encoding::Form,
        "*/*" | "application/*" => Encoding::Json,
        name if name.ends_with("/json") || name.ends_with("+json") => Encoding::Json,
        name if name.starts_with("multipart/") => Encoding::Multipart,
        _ => Encoding::Text,
    }
}

fn best<'a>(types: &[&'a str]) -> &'a str {
    // Where a service takes several kinds of patch, its schema describes the merging kinds.
    let rank = |name: &&str| (encoding(name), *name != JSON, name.contains("json-patch"));
    types.iter().copied().min_by_key(rank).unwrap_or(JSON)
}

fn consumes<'a>(document: &'a Document, operation: &Operation<'a>) -> Vec<&'a str> {
    let list = operation.source.get("consumes").unwrap_or(&document.root["consumes"]);
    items(list).iter().map(text_of).collect()
}

fn swagger_body(
    document: &Document,
    operation: &Operation,
    parameter: &Value,
    call: &mut Call,
) -> Result<(), String> {
    add_body(document, parameter, &consumes(document, operation), &parameter["schema"], call)
}

fn add_body(
    document: &Document,
    body: &Value,
    types: &[&str],
    source: &Value,
    call: &mut Call,
) -> Result<(), String> {
    let is_text = document.resolve(source)?["type"] == "string";
    let plain = types.iter().copied().find(|name| is_text && name.starts_with("text/"));
    let media_type = plain.unwrap_or_else(|| best(types));
    let mut schema = schemas::convert(document, source, &mut call.caveats)?;
    let encoding = encoding(media_type);
    let caveat = match encoding {
        Encoding::Multipart => return Err(NO_MULTIPART.into()),
        Encoding::Json if is_text => {
            Some("`body` is sent as it is, so give it as JSON, with its quotes.".into())
        }
        Encoding::Json => None,
        Encoding::Form => (entries(&schema.get("properties").cloned().unwrap_or_default()))
            .any(|(_, field)| field["type"] == "object")
            .then(|| "A form field that is an object is sent as JSON text.".into()),
        Encoding::Text => Some(format!("`body` is sent as {media_type}, and can only be text.")),
    };
    if encoding == Encoding::Text && !is_text || encoding == Encoding::Json && is_text {
        schema = Map::from_iter([("type".into(), "string".into())]);
    }
    call.caveats.extend(caveat);
    if types.len() > 1 && !types.contains(&JSON) {
        call.caveats.insert(format!("Of the body's media types, only {media_type} is sent."));
    }
    schemas::introduce(&mut schema, text_of(&body["description"]));
    call.content_type = match (media_type.contains('*'), encoding) {
        (false, _) => Some(media_type.into()),
        (true, Encoding::Json) => Some(JSON.into()),
        (true, _) => None,
    };
    call.body = Some(json!({"$param": call.declare("body", schema, body["required"] == true)}));
    Ok(())
}

const NO_MULTIPART: &str = "its body is multipart, which a description cannot send";

fn form_field(
    document: &Document,
    operation: &Operation,
    parameter: &Value,
    call: &mut Call,
) -> Result<(), String> {
    let encodings: Vec<_> = consumes(document, operation).into_iter().map(encoding).collect();
    let is_multipart =
        encodings.contains(&Encoding::Multipart) && !encodings.contains(&Encoding::Form);
    if is_multipart || parameter["type"] == "file" {
        return Err(NO_MULTIPART.into());
    }
    call.content_type = Some(FORM.into());
    parameters::add(document, parameter, call)
}
