//! Turns a document's schemas into self-contained JSON Schema 2020-12.
//!
//! Whatever is left out only ever loosens a schema, so a call that the service accepts is never
//! refused here. The service still checks everything.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{document::Document, entries, items, text_of};
use crate::upstreams::description::{Schema, shortened};

/// References are written out in place, so a schema is cut at the first depth that fits.
const DEPTHS: [usize; 7] = [12, 8, 6, 4, 3, 2, 1];
const NODES_MAX: usize = 600;
const ENUM_VALUES_MAX: usize = 500;
const DESCRIPTION_CHARS_MAX: usize = 500;
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const CUT: &str = "Parts of a schema are recursive, too deep or too large to be checked here.";

pub fn convert(
    document: &Document,
    source: &Value,
    caveats: &mut BTreeSet<String>,
) -> Result<Map<String, Value>, String> {
    for depth in DEPTHS {
        let mut walk = Walk { document, open: vec![], nodes: 0, caveats: BTreeSet::new() };
        let schema = walk.schema(source, depth)?;
        if walk.nodes <= NODES_MAX {
            caveats.append(&mut walk.caveats);
            return Ok(schema);
        }
    }
    caveats.insert(CUT.into());
    Ok(Map::new())
}

struct Walk<'a> {
    document: &'a Document,
    /// The references being written out, to notice one that leads back to itself.
    open: Vec<&'a str>,
    nodes: usize,
    caveats: BTreeSet<String>,
}

impl<'a> Walk<'a> {
    fn schema(&mut self, source: &'a Value, depth: usize) -> Result<Map<String, Value>, String> {
        self.nodes += 1;
        let reference = source["$ref"].as_str();
        let is_cycle = reference.is_some_and(|reference| self.open.contains(&reference));
        if depth == 0 || is_cycle || self.nodes > NODES_MAX || self.open.len() > 2 * DEPTHS[0] {
            self.caveats.insert(CUT.into());
            return Ok(Map::new());
        }
        let mut schema = Map::new();
        if let Some(reference) = reference {
            self.open.push(reference);
            schema = self.schema(self.document.target(reference)?, depth)?;
            self.open.pop();
        }
        for (keyword, value) in entries(source) {
            let Some(converted) = self.keyword(keyword, value, source, depth - 1)? else {
                continue;
            };
            // Real documents' alternatives overlap, and a cut one matches everything.
            let keyword = if keyword == "oneOf" { "anyOf" } else { keyword };
            if schema.contains_key(keyword) {
                self.unchecked(keyword);
            } else {
                schema.insert(keyword.into(), converted);
            }
        }
        modernise(source, &mut schema);
        describe(source, &mut schema);
        Ok(schema)
    }

    fn keyword(
        &mut self,
        keyword: &str,
        value: &'a Value,
        owner: &'a Value,
        depth: usize,
    ) -> Result<Option<Value>, String> {
        let is_type = |name: &Value| TYPES.contains(&text_of(name));
        let is_kept = match keyword {
            "properties" => {
                let mut properties = Map::new();
                for (name, property) in entries(value) {
                    properties.insert(name.clone(), self.schema(property, depth)?.into());
                }
                return Ok(Some(properties.into()));
            }
            "allOf" | "anyOf" | "oneOf" if !items(value).is_empty() => {
                let each =
                    items(value).iter().map(|item| self.schema(item, depth).map(Value::from));
                return each.collect::<Result<_, _>>().map(Some);
            }
            // Alone, these two would also cover what their dropped neighbours describe.
            "additionalProperties" if owner.get("patternProperties").is_some() => false,
            "items" if owner.get("prefixItems").is_some() => false,
            "items" | "additionalProperties" if value.is_object() => {
                return Ok(Some(self.schema(value, depth)?.into()));
            }
            "required" => return Ok(self.required(value, owner)),
            "type" => is_type(value) || value.as_array().is_some_and(|all| all.iter().all(is_type)),
            "enum" => (1..=ENUM_VALUES_MAX).contains(&items(value).len()),
            "pattern" => Schema::compile(&json!({ "pattern": value })).is_ok(),
            "const" => true,
            "format" => value.is_string(),
            "additionalProperties" | "uniqueItems" => value.is_boolean(),
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => return Ok(None),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                value.is_number()
            }
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => value.is_u64(),
            "not"
            | "if"
            | "items"
            | "contains"
            | "prefixItems"
            | "patternProperties"
            | "propertyNames"
            | "dependencies"
            | "dependentRequired"
            | "dependentSchemas"
            | "unevaluatedItems"
            | "unevaluatedProperties"
            | "$dynamicRef" => false,
            _ => return Ok(None),
        };
        if !is_kept {
            self.unchecked(keyword);
        }
        Ok(is_kept.then(|| value.clone()))
    }

    fn unchecked(&mut self, keyword: &str) {
        self.caveats.insert(format!("A schema's `{keyword}` is left to the service to check."));
    }

    /// A read-only property is required only in answers.
    fn required(&self, names: &Value, owner: &Value) -> Option<Value> {
        let is_sent = |name: &&str| {
            let property = &owner["properties"][name];
            let target = self.document.resolve(property).unwrap_or(property);
            property["readOnly"] != true && target["readOnly"] != true
        };
        let names: BTreeSet<_> =
            items(names).iter().filter_map(Value::as_str).filter(is_sent).collect();
        (!names.is_empty()).then(|| names.into_iter().collect())
    }
}

/// Respells what older versions said in their own way.
fn modernise(source: &Value, schema: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if source[exclusive] == true
            && let Some(limit) = schema.shift_remove(bound)
        {
            schema.insert(exclusive.into(), limit);
        }
    }
    // A common slip, which no value could satisfy: the choices for the items, put on the list.
    if source["type"] == "array"
        && !items(&source["enum"]).iter().any(Value::is_array)
        && let Some(choices) = schema.shift_remove("enum")
    {
        schema.entry("items").or_insert_with(|| json!({}))["enum"] = choices;
    }
    if source["nullable"] == true || source["x-nullable"] == true {
        if ["allOf", "anyOf"].iter().any(|keyword| schema.contains_key(*keyword)) {
            let either = json!([std::mem::take(schema), {"type": "null"}]);
            schema.insert("anyOf".into(), either);
        }
        if let Some(name @ Value::String(_)) = schema.get_mut("type").filter(|name| *name != "null")
        {
            *name = json!([name, "null"]);
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum")
            && !choices.contains(&Value::Null)
        {
            choices.push(Value::Null);
        }
    }
}

/// A default becomes words: as a keyword, the gateway would send what the caller left out.
fn describe(source: &Value, schema: &mut Map<String, Value>) {
    let mut words = shortened(text_of(&source["description"]), DESCRIPTION_CHARS_MAX);
    if let Some(default) = source.get("default") {
        words += &format!(" (The service's default: {}.)", shortened(&default.to_string(), 100));
    }
    if source["readOnly"] == true {
        words += " (Read-only.)";
    }
    if !words.is_empty() {
        schema.insert("description".into(), words.trim().into());
    }
}

/// Puts `words` before whatever the schema already says of itself.
pub fn introduce(schema: &mut Map<String, Value>, words: &str) {
    let words = shortened(words, DESCRIPTION_CHARS_MAX);
    let said = schema.get("description").map_or("", text_of);
    if !said.starts_with(&words) {
        let all = format!("{words} {said}");
        schema.insert("description".into(), all.trim().into());
    }
}
