use std::collections::BTreeMap;

use countersign::config::{
    draft_flag::DraftFlag,
    yaml::{self, NESTING_MAX, Node},
};
use serde_json::{Value, json};

#[test]
fn no_is_never_false() {
    assert_eq!(yaml::parse::<Value>("[no, false, 007]").unwrap(), json!(["no", false, "007"]));
    assert_eq!(yaml::parse::<BTreeMap<String, bool>>("a: true\nb: no").unwrap_err().line, Some(2));
}

#[test]
fn duplicate_keys_are_refused() {
    let error = yaml::parse::<Value>("a: 1\nb: 2\na: 3").unwrap_err();
    assert_eq!(error.line, Some(3));
    assert!(error.message.contains("duplicate"), "{error}");
    assert!(Node::parse("1: a\n'1': b").is_err());
}

#[test]
fn anchors_and_merge_keys_work_with_any_line_ending() {
    let text = "a: &a {é: 1.5, y: 2}\nb:\n  <<: *a\n  y: 3\nc: |\n  one\n  two\nd: *a\n";
    let a = json!({"é": 1.5, "y": 2});
    let expected = json!({"a": a, "b": {"é": 1.5, "y": 3}, "c": "one\ntwo\n", "d": a});
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        assert_eq!(yaml::parse::<Value>(&text).unwrap(), expected);
        assert_eq!(Node::parse(&text).unwrap().into_value(), expected);
    }
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let many_nodes = "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>();
    let many_bytes = format!("a: &a {}\nb: [{}]", "x".repeat(50_000), "*a, ".repeat(1000));
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for text in [many_nodes, many_bytes, nested(NESTING_MAX + 1)] {
        let error = Node::parse(&text).map(drop).unwrap_err();
        assert!(error.message.contains("too large or too complex"), "{error}");
    }
    let maps = "{a: ".repeat(NESTING_MAX) + &"}".repeat(NESTING_MAX);
    assert!(yaml::parse::<Value>(&maps).is_ok());
}

#[test]
fn numbers_are_exact_or_refused() {
    for number in ["1234567890123456789012345678901234567891", "0.12345678901234567890123"] {
        assert_eq!(Node::parse(number).unwrap().into_value().to_string(), number);
        assert_eq!(yaml::parse::<Value>(&format!("a: 1\nb: {number}")).unwrap_err().line, Some(2));
    }
    assert_eq!(yaml::parse::<Value>("18446744073709551615").unwrap(), json!(u64::MAX));
    assert_eq!(Node::parse("[.5, +1.5]").unwrap().into_value(), json!([0.5, 1.5]));
    assert!(Node::parse(".inf").is_err());
}

#[test]
fn errors_do_not_repeat_values() {
    for text in ["port: hunter2", "port: [hunter2", "port: \"hunter2", "port: hunter2: x"] {
        let error = yaml::parse::<BTreeMap<String, u16>>(text).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn a_draft_flag_is_a_place_and_a_name() {
    assert_eq!(yaml::parse("{header: X-Dry}"), Ok(DraftFlag::Header("X-Dry".into())));
}
