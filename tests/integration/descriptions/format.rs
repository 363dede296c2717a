use countersign::upstreams::description::{FILE_BYTES_MAX, Schema};
use serde_json::{Value, json};

use super::{FEEDS, build, file, parse};

#[test]
fn a_file_gives_its_summary_writes_and_actions() {
    let feeds = parse(FEEDS).unwrap();
    assert_eq!(feeds.summary, "Add, find and remove the feeds that News watches.");
    assert_eq!(feeds.writes, ["news.resources.url", "news.resources.name"]);
    let facts: Vec<_> = (feeds.actions.iter())
        .map(|(name, it)| (&**name, it.approve_required, it.places_draft(), it.verify_ttl_minutes))
        .collect();
    let expected =
        [("create", true, true, 5), ("delete", true, true, 30), ("search", false, false, 30)];
    assert_eq!(facts, expected);
    let delete = &feeds.actions["delete"];
    assert_eq!(delete.checksum_header, "x-draft-checksum");
    assert_eq!(delete.input_schema["properties"], json!({"id": {"type": ["integer", "string"]}}));
    assert_eq!(delete.input_schema["required"], json!(["id"]));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", FEEDS.replace("\n---\n", "\n... \n").replace('\n', "\r\n"));
    let (windows, feeds) = (parse(&windows).unwrap(), parse(FEEDS).unwrap());
    assert_eq!(windows.prose, feeds.prose);
    assert_eq!(windows.actions["create"].definition(), feeds.actions["create"].definition());
}

#[test]
fn hashes_follow_the_route_and_the_definition_but_not_the_prose() {
    let hashes = |text: &str| {
        let create = &parse(text).unwrap().actions["create"];
        (create.route(), create.definition())
    };
    let before = hashes(FEEDS);
    for (old, new, same) in [
        ("cannot be undone", "is final", (true, true)),
        ("params:", "# A comment moves every line.\nparams:", (true, true)),
        ("maxLength: 5", "maxLength: 6", (true, false)),
        ("minutes:", "hours:", (false, false)),
        ("method: POST", "method: PUT", (false, false)),
        ("path: /api/resources\n", "path: /api/users\n", (false, false)),
        ("{$param: draft}", "1", (false, false)),
        ("verify_ttl: 5", "verify_ttl: 5\n    checksum_header: X-Sum", (false, false)),
    ] {
        let after = hashes(&FEEDS.replace(old, new));
        assert_eq!((after.0 == before.0, after.1 == before.1), same, "{new}");
    }
}

#[test]
fn each_mistake_names_its_line_and_cause() {
    for (old, new, line, cause) in [
        ("writes:", "write:", 2, "unknown key `write`"),
        ("news.resources.name", "news.resources.url", 4, "twice"),
        ("news.resources.name", "shop.resources.name", 4, "project's databases"),
        ("news.resources.name", "news.Resources", 4, "database.table.field"),
        ("params:", "method: GET\nparams:", 5, "beside `actions`"),
        ("params:", "params:\n  spare: {}", 6, "no call uses"),
        ("params:", "params:\n  draft: {}", 6, "built in"),
        ("^https://", "^(?=h)", 7, "RE2"),
        ("maxLength: 5", "required: true", 8, "call's `required`"),
        ("maxLength: 5", "$ref: 'http://127.0.0.1:1/s.json'", 8, "cannot be followed"),
        ("maxLength: 5", "items: {$ref: '#'}", 8, "`$ref`s loop"),
        ("maxLength: 5", "maxLength: five", 8, "bad schema"),
        ("default: 60", "default: soon", 9, "default does not fit"),
        ("  base:", "  base:\n    verify_ttl: 3", 13, "`base` cannot"),
        ("/{$id}", "/{id}", 13, "write `{$id}`"),
        ("/{$id}", "/{$key}", 13, "not declared"),
        ("/{$id}", "/{$id}?a=1", 13, "cannot hold"),
        ("/{$id}", "\\{$id}", 13, "cannot hold"),
        ("/{$id}", "//{$id}", 13, "empty segment"),
        ("/{$id}", "/.%2E/{$id}", 13, "`..`"),
        ("/{$id}", "/%{$id}", 13, "hex digits"),
        ("required: [url]", "required: [id]", 19, "no parameter of this call"),
        ("verify_ttl: 5", "verify_ttl: 10081", 20, "1 to 10080"),
        ("verify_ttl: 5", "approve_required: no", 20, "true or false"),
        ("verify_ttl: 5", "headers: {COOKIE: a}", 20, "only the gateway"),
        ("verify_ttl: 5", "headers: {x-api-key: a}", 20, "operator's file"),
        ("verify_ttl: 5", "headers: {X-Draft-Checksum: a}", 20, "checksum header"),
        ("verify_ttl: 5", "headers: {a: b, A: c}", 20, "twice"),
        ("verify_ttl: 5", "headers: {a: \"b\\nc\"}", 20, "one line"),
        ("{$param: url}", "{$param: url, a: 1}", 22, "no keys beside"),
        ("{$param: url}", "'{{url}}'", 22, "write `{$url}`"),
        ("  delete:", "  default:", 25, "cannot name an action"),
        ("method: DELETE", "body: {}", 25, "`method` is missing"),
        ("method: DELETE", "method: HEAD", 26, "must be one of"),
        ("method: GET", "method: GET\n    verify_ttl: 3", 29, "requires approval"),
        ("\n---\n", "\n", 1, "never closed"),
    ] {
        let problem = parse(&FEEDS.replace(old, new)).map(drop).expect_err(new);
        assert!(problem.message.contains(cause), "{new}: {problem}");
        assert_eq!(problem.line, Some(line), "{new}: {problem}");
    }
    let long = FEEDS.to_owned() + &"x".repeat(FILE_BYTES_MAX);
    assert!(parse(&long).unwrap_err().message.contains("larger than"));
}

#[test]
fn an_action_merges_into_base_at_every_depth() {
    let text = file(
        "params: {x: {}}
actions:
  base: {method: PUT, path: /a, body: {a: {b: 1, c: 2}, d: {$param: x}, e: {f: 1}}}
  one: {body: {a: {c: null, g: 3}, d: {h: 4}, e: {$param: x}}}",
    );
    let request = build(&parse(&text).unwrap().actions["one"], json!({"x": 0}), false).unwrap();
    assert_eq!(request.body.unwrap(), r#"{"a":{"b":1,"g":3},"d":{"h":4},"e":0}"#);
}

#[test]
fn a_parameter_keeps_its_own_references() {
    let text = file(
        "params: {x: {$ref: '#/$defs/n', $defs: {n: {type: integer}}}}\nmethod: GET\npath: /{$x}",
    );
    let schema =
        Schema::compile(&json!(parse(&text).unwrap().actions["default"].input_schema)).unwrap();
    assert!(schema.check(&json!({"x": 1})).is_ok());
    assert!(schema.check(&json!({"x": "1"})).is_err());
}

#[test]
fn references_that_multiply_are_refused() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), if n < 30 { json!({"anyOf": [next, next]}) } else { json!(false) })
    };
    let x = json!({"$ref": "#/$defs/0", "$defs": (0..=30).map(level).collect::<Value>()});
    let keys = json!({"params": {"x": x}, "method": "GET", "path": "/{$x}"});
    assert!(parse(&file(&keys.to_string())).unwrap_err().message.contains("expand beyond"));
}

#[test]
fn patterns_are_re2() {
    for (pattern, good, bad) in [
        (r"^\d+$", "12", "١٢"),
        (r"^[[:punct:][:space:]]+$", "[~ !", "a"),
        (r"(?i)abc", "xABCx", "ab"),
        (r"^\pL+\z", "é", "1"),
        (r"\A[[:alpha:]]+$", "ab", "1"),
        (r"^(?P<word>\w+)\-\_$", "a-_", "é-_"),
        (r"^[\w.-]+/\p{Greek}$", "a.b/α", "a/a"),
    ] {
        let keys = json!({"params": {"x": {"pattern": pattern}}, "method": "GET", "path": "/{$x}"});
        let action = &parse(&file(&keys.to_string())).unwrap().actions["default"];
        assert!(build(action, json!({"x": good}), false).is_ok(), "{pattern}");
        assert!(build(action, json!({"x": bad}), false).is_err(), "{pattern}");
    }
}

#[test]
fn a_schema_names_the_place_in_a_short_message() {
    let schema = Schema::compile(&json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"edits": {"items": [{"type": "integer"}]}},
        "additionalProperties": false,
    }));
    let (schema, long) = (schema.unwrap(), "x".repeat(10_000));
    let message = schema.check(&json!({"edits": [long]})).unwrap_err();
    assert_eq!(message, "at /edits/0: the value is not of type \"integer\"");
    assert!(schema.check(&json!({long: 1})).unwrap_err().len() < 500);
}
