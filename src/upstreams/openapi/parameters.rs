//! Places an operation's path, query, header and form parameters.

use serde_json::{Map, Value, json};

use super::{
    call::Call,
    document::{Document, Operation},
    entries, items, schemas, text_of,
};
use crate::upstreams::description::{PARAMS_MAX, is_gateway_header};

type Schema = Map<String, Value>;

/// The path item's parameters, and the operation's own in place of those they override.
pub fn of<'a>(document: &'a Document, operation: &Operation<'a>) -> Result<Vec<&'a Value>, String> {
    let mut all: Vec<&Value> = Vec::new();
    for owner in [operation.item, operation.source] {
        for parameter in items(document.resolve(&owner["parameters"])?) {
            let parameter = document.resolve(parameter)?;
            all.retain(|other| ["name", "in"].iter().any(|key| other[key] != parameter[key]));
            all.push(parameter);
            if all.len() > PARAMS_MAX {
                return Err(format!("it has more than {PARAMS_MAX} parameters"));
            }
        }
    }
    Ok(all)
}

/// Declares the parameters that a path names, and returns its template.
pub fn path(
    document: &Document,
    path: &str,
    parameters: &[&Value],
    call: &mut Call,
) -> Result<String, String> {
    let undeclared = json!({"in": "path", "type": "string", "schema": {"type": "string"}});
    let mut declared = Map::new();
    let mut parts = path.split('{');
    let mut template = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or("its path has a `{` that is never closed")?;
        let found = parameters.iter().find(|it| it["in"] == "path" && it["name"] == name);
        let parameter = found.copied().unwrap_or(&undeclared);
        if !matches!(text_of(&parameter["style"]), "" | "simple") {
            return Err(format!("the path's `{name}` has a style that a description cannot write"));
        }
        if !declared.contains_key(name) {
            let schema = as_one_value(schema(document, parameter, call)?, parameter);
            declared.insert(name.into(), call.declare(name, schema, true).into());
        }
        template.extend(["{$", text_of(&declared[name]), "}", rest]);
    }
    Ok(template)
}

pub fn add(document: &Document, parameter: &Value, call: &mut Call) -> Result<(), String> {
    let (place, name) = (text_of(&parameter["in"]), text_of(&parameter["name"]));
    let is_required = parameter["required"] == true;
    let what = format!("the {place} parameter `{name}`");
    if place == "header" && name.eq_ignore_ascii_case("content-type") {
        return Ok(());
    }
    if place == "header" && is_gateway_header(name) || document.is_credential(place, name) {
        let why = "credentials and transport headers come only from the gateway";
        return call.leave_out(&what, why, is_required && place == "query");
    }
    if !matches!(place, "query" | "header" | "formData") || name.is_empty() {
        return call.leave_out(&what, "a description has no place for it", is_required);
    }
    let schema = schema(document, parameter, call)?;
    if place == "header" {
        let schema = as_one_value(schema, parameter);
        let param = call.declare(&name.to_ascii_lowercase(), schema, is_required);
        call.headers.insert(name.into(), json!({ "$param": param }));
        return Ok(());
    }

    let is_spread = is_exploded(document, parameter);
    if !(is_spread && has_type(&schema, "object")) {
        let repeats_key = is_spread && has_type(&schema, "array");
        let schema = if repeats_key { schema } else { as_one_value(schema, parameter) };
        add_pair(call, place, name, schema, is_required);
        return Ok(());
    }
    let schema = Value::from(schema);
    let is_flat = |(_, it): (_, &Value)| it["type"] != "object" && it["items"]["type"] != "object";
    if entries(&schema["properties"]).next().is_none()
        || !entries(&schema["properties"]).all(is_flat)
    {
        return call.leave_out(&what, "its keys are not fixed, or are nested", is_required);
    }
    for (field, property) in entries(&schema["properties"]) {
        let is_deep = parameter["style"] == "deepObject";
        let key = if is_deep { format!("{name}[{field}]") } else { field.clone() };
        let is_required = is_required && items(&schema["required"]).iter().any(|it| it == field);
        add_pair(call, place, &key, property.as_object().cloned().unwrap_or_default(), is_required);
    }
    Ok(())
}

fn add_pair(call: &mut Call, place: &str, key: &str, schema: Schema, is_required: bool) {
    let value = json!({"$param": call.declare(key, schema, is_required)});
    match place {
        "query" => drop(call.query.insert(key.into(), value)),
        _ => call.body.get_or_insert_with(|| json!({}))[key] = value,
    }
}

fn schema(document: &Document, parameter: &Value, call: &mut Call) -> Result<Schema, String> {
    let mut schema = match entries(&parameter["content"]).next() {
        Some((media_type, _)) => text_schema(&format!("Text in the format {media_type}.")),
        // In Swagger, a parameter is its own schema.
        None => {
            let source = parameter.get("schema").filter(|_| parameter.get("type").is_none());
            schemas::convert(document, source.unwrap_or(parameter), &mut call.caveats)?
        }
    };
    schemas::introduce(&mut schema, text_of(&parameter["description"]));
    Ok(schema)
}

/// Whether each item or property of the value gets a key of its own.
fn is_exploded(document: &Document, parameter: &Value) -> bool {
    match (document.is_swagger, text_of(&parameter["style"])) {
        (true, _) => parameter["collectionFormat"] == "multi",
        (false, "deepObject") => true,
        (false, style) => parameter["explode"].as_bool().unwrap_or(matches!(style, "" | "form")),
    }
}

fn has_type(schema: &Schema, name: &str) -> bool {
    let own = schema.get("type").unwrap_or(&Value::Null);
    let mut parts =
        ["allOf", "anyOf"].into_iter().filter_map(|key| schema.get(key)).flat_map(items);
    own == name
        || items(own).iter().any(|it| it == name)
        || parts.any(|part| part.as_object().is_some_and(|part| has_type(part, name)))
}

/// A description cannot join items, so a list that travels as one value is asked for as text.
fn as_one_value(schema: Schema, parameter: &Value) -> Schema {
    let separator = match (text_of(&parameter["collectionFormat"]), text_of(&parameter["style"])) {
        ("ssv", _) | (_, "spaceDelimited") => "spaces",
        ("pipes", _) | (_, "pipeDelimited") => "`|`",
        ("tsv", _) => "tabs",
        _ => "commas",
    };
    let parts = match (has_type(&schema, "array"), has_type(&schema, "object")) {
        (true, _) => "Values",
        (_, true) if parameter["explode"] == true => "`key=value` pairs",
        (_, true) => "Keys and values in turn,",
        _ => return schema,
    };
    let schema = Value::from(schema);
    let mut words = format!("{parts} separated by {separator}.");
    if let Some(choices) = schema["items"].get("enum") {
        words += &format!(" Each is one of {choices}.");
    }
    let mut text = text_schema(&words);
    schemas::introduce(&mut text, text_of(&schema["description"]));
    text
}

fn text_schema(words: &str) -> Schema {
    Schema::from_iter([("type".into(), "string".into()), ("description".into(), words.into())])
}
