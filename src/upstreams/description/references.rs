//! Bounds what a parameter's `$ref`s can cost. Anyone who can push a file chooses its schemas,
//! and references that loop or multiply would exhaust the validator's stack or time.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const STEPS_MAX: usize = 20_000;
const DEPTH_MAX: usize = 128;

pub fn has_any(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(has_any),
        Value::Object(keywords) => keywords.iter().any(|(keyword, value)| {
            matches!(&**keyword, "$ref" | "$dynamicRef" | "$recursiveRef") && value.is_string()
                || has_any(value)
        }),
        _ => false,
    }
}

/// Walks the schema as if each reference were written out in place.
pub fn check(schema: &Value) -> Result<(), String> {
    if has_any(schema) { walk(schema, schema, 0, &mut 0) } else { Ok(()) }
}

fn walk(root: &Value, value: &Value, depth: usize, steps: &mut usize) -> Result<(), String> {
    *steps += 1;
    if depth > DEPTH_MAX || *steps > STEPS_MAX {
        return Err(format!(
            "its `$ref`s loop, or expand beyond {DEPTH_MAX} levels or {STEPS_MAX} values"
        ));
    }
    for item in value.as_array().into_iter().flatten() {
        walk(root, item, depth + 1, steps)?;
    }
    for (keyword, child) in value.as_object().into_iter().flatten() {
        let next = match (&**keyword, child.as_str()) {
            ("$ref", Some(reference)) => (reference.strip_prefix('#'))
                .and_then(|pointer| root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())),
            // Each of these could send a reference somewhere other than where its pointer says.
            ("$dynamicRef" | "$recursiveRef", Some(_)) => None,
            ("$id", Some(_)) if depth > 0 => None,
            ("$schema", Some(draft)) if draft.contains("draft-04") => None,
            _ => Some(child),
        };
        let next = next.ok_or_else(|| {
            format!(
                "`{keyword}` cannot be followed; refer to this schema's parts as `#/$defs/name`"
            )
        })?;
        walk(root, next, depth + 1, steps)?;
    }
    Ok(())
}
