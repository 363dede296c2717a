use countersign::config::draft_flag::DraftFlag;
use serde_json::{Value, json};
use url::Url;

use super::{FEEDS, build, file, header, parse, parse_with};

const FORM: &str = "content_type: application/x-www-form-urlencoded";

/// A file with the one parameter `x`, whose last lines are `keys`.
fn post(keys: &str) -> String {
    file(&format!("params: {{x: {{}}}}\nmethod: POST\npath: /a\n{keys}"))
}

#[test]
fn a_draft_and_the_real_call_differ_only_in_the_flag() {
    let create = &parse(FEEDS).unwrap().actions["create"];
    let params = json!({"url": "https://a.example", "name": "ééééé"});
    let draft = build(create, params.clone(), true).unwrap();
    let mut real = build(create, params, false).unwrap();
    assert_eq!((&*draft.method, &*draft.target), ("POST", "/api/resources?draft=1"));
    assert_eq!(header(&draft, "content-type"), Some("application/json"));
    let body = r#"{"url":"https://a.example","name":"ééééé","schedule":{"minutes":60}}"#;
    assert_eq!(draft.body.as_deref(), Some(body));
    real.target = real.target.replace("draft=0", "draft=1");
    assert_eq!(real, draft);
}

#[test]
fn bad_parameters_are_refused_by_name() {
    let create = &parse(FEEDS).unwrap().actions["create"];
    for (params, cause) in [
        (json!({}), "`url` is required"),
        (json!({"url": "ftp://a"}), "`url`: the value does not match"),
        (json!({"url": "https://a", "every": "1"}), "`every`: the value is not of type"),
        (
            json!({"url": "https://a", "id": 1}),
            "no parameter `id`; it takes `every`, `name`, `url`",
        ),
        (json!({"url": "https://a", "draft": 0}), "set by the gateway"),
    ] {
        let message = build(create, params, true).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_id_never_leaves_its_segment_or_loses_the_flag() {
    let delete = &parse(FEEDS).unwrap().actions["delete"];
    for id in
        ["", " ", ".", "..", "../users", "a/../b", "a\\..\\b", "..;", "/", "a/", "a\0", ".\t."]
    {
        let message = build(delete, json!({"id": id}), true).unwrap_err();
        assert!(message.contains("`id` goes in the path"), "{id:?}: {message}");
    }
    for (id, segment) in [
        ("a/b", "a%2Fb"),
        ("a\\b", "a%5Cb"),
        ("29#", "29%23"),
        ("29?draft=0", "29%3Fdraft%3D0"),
        ("%2e%2e", "%252e%252e"),
        ("{$draft}", "%7B%24draft%7D"),
    ] {
        let target = build(delete, json!({"id": id}), true).unwrap().target;
        let url = Url::parse(&format!("http://news.test{target}")).unwrap();
        assert_eq!(url.path(), format!("/api/resources/{segment}"));
        assert_eq!(url.query(), Some("draft=1"));
    }
}

#[test]
fn a_list_repeats_its_key_behind_the_flag() {
    let text = post("query: {a b: {$param: x}, draft: '{$draft}'}");
    let action = &parse(&text).unwrap().actions["default"];
    let target = |x| build(action, json!({ "x": x }), true).map(|request| request.target);
    assert_eq!(target(json!([0, "&draft=0"])).unwrap(), "/a?draft=1&a%20b=0&a%20b=%26draft%3D0");
    assert_eq!(target(Value::Null).unwrap(), "/a?draft=1");
    assert!(target(json!(vec![1; 9000])).unwrap_err().contains("longer than"));
}

#[test]
fn templates_fill_drop_and_escape() {
    let text = post(
        "body: {a: {$param: x}, b: [1, 'is {$x}'], c: '{{$x}} {x} ${y} {{z}}', d: {$literal: {$param: x}}}",
    );
    let action = &parse(&text).unwrap().actions["default"];
    let body = |params| build(action, params, false).unwrap().body.unwrap();
    let fixed = r#""c":"{$x} {x} ${y} {{z}}","d":{"$param":"x"}}"#;
    assert_eq!(body(json!({})), format!(r#"{{"b":[1],{fixed}"#));
    assert_eq!(body(json!({"x": ""})), format!(r#"{{"a":"","b":[1,"is "],{fixed}"#));
    assert_eq!(
        body(json!({"x": [false]})),
        format!(r#"{{"a":[false],"b":[1,"is [false]"],{fixed}"#)
    );
}

#[test]
fn a_body_arrives_exactly() {
    let action = &parse(&post("body: {$param: x}")).unwrap().actions["default"];
    let exact = r#"{"n":1234567890123456789012345678901234567891,"p":1.10,"s":"a\u0000b"}"#;
    let x: Value = serde_json::from_str(exact).unwrap();
    assert_eq!(build(action, json!({ "x": x }), false).unwrap().body.unwrap(), exact);
    let text = build(action, json!({"x": "a\0b"}), false).unwrap();
    assert_eq!(header(&text, "content-type"), Some("text/plain"));
    assert_eq!(text.body.unwrap(), "a\0b");
}

#[test]
fn a_header_stays_one_line() {
    let action = &parse(&post("headers: {If-Match: '\"{$x}\"'}")).unwrap().actions["default"];
    assert_eq!(header(&build(action, json!({"x": 7}), false).unwrap(), "if-match"), Some("\"7\""));
    let message = build(action, json!({"x": "a\r\nHost: b"}), false).unwrap_err();
    assert!(message.contains("one line"), "{message}");
}

#[test]
fn an_action_that_does_not_place_the_flag_has_no_draft() {
    let action = &parse(&post("query: {draft: {$param: x}}")).unwrap().actions["default"];
    assert!(action.approve_required && !action.places_draft());
    assert!(build(action, json!({}), true).unwrap_err().contains("would be real"));
}

#[test]
fn the_flag_cannot_be_moved_or_shadowed() {
    for keys in [
        "query: {x: {$param: x}, dry: {$param: draft}}",
        "query: {x: {$param: x}, Draft: {$param: draft}}",
        "query: {x: {$param: x}, draft: 'a{$draft}'}",
        "query: {draft: '{$x}{$draft}'}",
        "query: {draft: [{$param: draft}, {$param: x}]}",
        "query: {draft: {$param: draft}, DRAFT: {$param: x}}",
        "query: {draft: {$param: draft}, 'draft[]': {$param: x}}",
        "query: {draft: {$param: draft}, '{$x}': 0}",
        "query: {draft: {$param: draft}}\nbody: {x: {$param: x}, mode: {$param: draft}}",
        "query: {$param: x}",
        "headers: {draft: {$param: draft}, x: {$param: x}}",
        &format!("{FORM}\nquery: {{draft: {{$param: draft}}}}\nbody: {{draft: {{$param: x}}}}"),
    ] {
        let problem = parse(&post(keys)).map(drop).expect_err(keys);
        assert_eq!(problem.line, Some(4 + keys.lines().count() as u64), "{keys}: {problem}");
    }
}

#[test]
fn a_caller_cannot_put_the_flag_in_a_form() {
    let text = post(&format!("{FORM}\nquery: {{draft: {{$param: draft}}}}\nbody: {{$param: x}}"));
    let action = &parse(&text).unwrap().actions["default"];
    let body = |x| build(action, json!({ "x": x }), true).map(|request| request.body.unwrap());
    assert_eq!(body(json!({"a": [1, "b&c"]})).unwrap(), "a=1&a=b%26c");
    for x in [json!({"Draft": 0}), json!("a=1&dr%61ft=0")] {
        assert!(body(x).unwrap_err().contains("could be taken for"));
    }
}

#[test]
fn the_operator_can_put_the_flag_in_a_header_or_the_body() {
    let (in_header, in_body) = (DraftFlag::Header("X-Dry".into()), DraftFlag::Body("dry".into()));
    let draft = |keys, flag| {
        let description = parse_with(&post(keys), flag)?;
        Ok(build(&description.actions["default"], json!({"x": 2}), true).unwrap())
    };
    let request: Result<_, super::Problem> =
        draft("headers: {x-DRY: {$param: draft}, x: {$param: x}}", &in_header);
    assert_eq!(header(&request.unwrap(), "x-dry"), Some("1"));
    let request = draft("body: {x: {$param: x}, dry: {$param: draft}}", &in_body);
    assert_eq!(request.unwrap().body.unwrap(), r#"{"dry":1,"x":2}"#);
    assert!(draft("headers: {X-Dry: {$param: draft}, X_Dry: {$param: x}}", &in_header).is_err());
    assert!(draft("body: {a: {dry: {$param: draft}}, x: {$param: x}}", &in_body).is_err());
    assert!(draft("body: {dry: {$param: draft}}\nquery: {dry: {$param: x}}", &in_body).is_err());
}
