//! JSON Schema checks that fetch nothing and match patterns in linear time.

use jsonschema::{PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

const POINTER_CHARS_MAX: usize = 100;
const CAUSE_CHARS_MAX: usize = 300;

#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// The draft is 2020-12, unless `$schema` names another. `format` is only an annotation.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(PatternOptions::regex());
        options.build(schema).map(Self).map_err(|error| {
            let cause = match error.kind() {
                ValidationErrorKind::Format { format } if format == "regex" => {
                    format!("{error}: patterns are RE2, with no look-around or back-references")
                }
                _ => error.to_string(),
            };
            located(&error, &cause)
        })
    }

    /// The message gives the JSON pointer and the cause, without repeating the value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let explain =
            |error: ValidationError| located(&error, &error.masked_with("the value").to_string());
        self.0.validate(value).map_err(explain)
    }
}

/// RE2 has classes such as `[[:alpha:]]`, which JSON Schema would read as a few letters and a `]`.
pub fn spell_out_classes(schema: &mut Value) -> Result<(), String> {
    const CLASSES: [(&str, &str); 14] = [
        ("[:alnum:]", "0-9A-Za-z"),
        ("[:alpha:]", "A-Za-z"),
        ("[:ascii:]", r"\x00-\x7f"),
        ("[:blank:]", r"\t "),
        ("[:cntrl:]", r"\x00-\x1f\x7f"),
        ("[:digit:]", "0-9"),
        ("[:graph:]", "!-~"),
        ("[:lower:]", "a-z"),
        ("[:print:]", " -~"),
        ("[:punct:]", r"!-/:-@\[-`{-~"),
        ("[:space:]", r"\t-\r "),
        ("[:upper:]", "A-Z"),
        ("[:word:]", "0-9A-Z_a-z"),
        ("[:xdigit:]", "0-9A-Fa-f"),
    ];
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("const" | "default" | "enum" | "examples", _) => {}
            ("pattern", Value::String(pattern)) => {
                for (class, ranges) in CLASSES {
                    if pattern.contains(&class.replace("[:", "[:^")) {
                        return Err(format!("write `[^{class}]` to negate a class"));
                    }
                    *pattern = pattern.replace(class, ranges);
                }
            }
            ("properties" | "$defs", Value::Object(named)) => {
                named.values_mut().try_for_each(spell_out_classes)?;
            }
            (_, Value::Array(items)) => items.iter_mut().try_for_each(spell_out_classes)?,
            (_, other) => spell_out_classes(other)?,
        }
    }
    Ok(())
}

fn located(error: &ValidationError, cause: &str) -> String {
    let cause = shortened(cause, CAUSE_CHARS_MAX);
    match error.instance_path().as_str() {
        "" => cause,
        pointer => format!("at {}: {cause}", shortened(pointer, POINTER_CHARS_MAX)),
    }
}

pub(in crate::upstreams) fn shortened(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
