use countersign::upstreams::secrets::Secrets;
use serde_json::json;

fn of_settings(pairs: &[(&str, &str)]) -> Secrets {
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Secrets::of_settings(&pairs)
}

#[test]
fn every_spelling_of_a_secret_is_hidden() {
    let secrets = Secrets::new([r#"ab/c"d é+f"#.to_owned()]);
    for spelling in [
        r#"ab/c"d é+f"#,
        r#"ab\/c\"d \u00e9+f"#,
        r#"ab/c\\\"d \\u00E9\u002Bf"#,
        "ab%2Fc%22d%20%C3%A9%2Bf",
        "ab/c%22d+%c3%a9%2bf",
        "ab%252Fc%2522d%2520%25C3%25A9%252Bf",
    ] {
        assert_eq!(secrets.redact(&format!("<{spelling}>")), "<[redacted]>", "{spelling}");
    }
}

#[test]
fn the_parts_of_a_credential_are_hidden_alone() {
    let secrets = of_settings(&[
        ("Authorization", "Basic YWRhOm9wZW4tc2VzYW1l"),
        ("X-Upstream", "Bearer abcdef123"),
        ("Cookie", "theme=dark; sid=0123456789"),
        ("DATABASE_URL", "postgres://ada:p%40ssword@db/news"),
        ("PGPASSWORD", "hunter2"),
        ("API_KEY_2", "first-and-more"),
    ])
    .merge(&Secrets::new(["first-and".to_owned()]));
    let parts = "YWRhOm9wZW4tc2VzYW1l open-sesame abcdef123 0123456789 p@ssword hunter2 \
                 first-and-more first-and";
    for part in parts.split(' ') {
        assert_eq!(secrets.redact(part), "[redacted]", "{part}");
    }
}

#[test]
fn ordinary_settings_mangle_nothing() {
    let secrets = of_settings(&[
        ("Accept", "application/json"),
        ("DEBUG", "1"),
        ("USE_AUTH", "false"),
        ("NODE_ENV", "production"),
        ("GIT_AUTHOR", "Ada Lovelace"),
        ("TOKEN_FILE", "/run/token"),
    ])
    .merge(&Secrets::new([String::new(), "8080".to_owned()]));
    let text = "application/json 1 false production Ada Lovelace /run/token 8080";
    assert_eq!(secrets.redact(text), text);
}

#[test]
fn keys_and_numbers_in_json_are_hidden_too() {
    let mut value = json!({"id 12345678": [12345678, "12345678", 7], "b": null});
    Secrets::new(["12345678".to_owned()]).redact_json(&mut value);
    assert_eq!(value.to_string(), r#"{"id [redacted]":["[redacted]","[redacted]",7],"b":null}"#);
}
