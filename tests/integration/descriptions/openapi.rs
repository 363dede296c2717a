use std::sync::Arc;

use countersign::upstreams::{
    description::Action,
    openapi::{Import, import},
};
use serde_json::{Map, json};

use super::{build, header, parse};
use crate::support::data::outside_file;

const SHOP: &str = include_str!("shop.openapi.yaml");

fn text<'a>(import: &'a Import, name: &str) -> &'a str {
    &import.files.iter().find(|(api, _)| api == name).unwrap().1
}

fn action(import: &Import, name: &str) -> Arc<Action> {
    parse(text(import, name)).unwrap().actions["default"].clone()
}

#[test]
fn a_write_keeps_its_base_path_headers_and_schema() {
    let shop = import(SHOP).unwrap();
    assert!(shop.notes[0].contains("https://shop.test") && shop.notes[0].contains("/v2"));
    assert!(text(&shop, "replace_order").contains("- `412`: The order has changed"));
    let put = |body| {
        let params =
            json!({"order_id": 7, "if_match": "\"a\"", "idempotency_key": "k", "body": body});
        build(&action(&shop, "replace_order"), params, false)
    };
    let request = put(json!({"total": 1, "note": null, "parent": {"total": 2}})).unwrap();
    assert_eq!((&*request.method, &*request.target), ("PUT", "/v2/orders/7"));
    assert_eq!(header(&request, "if-match"), Some("\"a\""));
    assert_eq!(header(&request, "idempotency-key"), Some("k"));
    assert_eq!(request.body.unwrap(), r#"{"total":1,"note":null,"parent":{"total":2}}"#);
    assert!(put(json!({"total": 0})).unwrap_err().contains("at /total"));
}

#[test]
fn a_get_is_a_write_with_no_draft_and_sends_only_what_is_given() {
    let get = action(&import(SHOP).unwrap(), "get_order");
    assert!(get.approve_required && !get.places_draft());
    assert_eq!(build(&get, json!({"order_id": 7}), false).unwrap().target, "/v2/orders/7");
    let params = json!({"order_id": 7, "param_draft": true, "tag": ["a", "b"], "fields": "c,d", "page_size": 5});
    let target = "/v2/orders/7?draft=true&tag=a&tag=b&fields=c%2Cd&page%5Bsize%5D=5";
    assert_eq!(build(&get, params, false).unwrap().target, target);
}

#[test]
fn whatever_is_left_out_is_said() {
    let shop = import(SHOP).unwrap();
    let expected = [
        ("HEAD /orders/{order-id}", "method HEAD"),
        ("POST /photos", "multipart"),
        ("PUT /photos", "never fetched"),
        ("DELETE /photos", "https://files.test"),
        ("GET /photos", "not written out"),
    ];
    assert_eq!((shop.files.len(), shop.skipped.len()), (2, expected.len()));
    for (skipped, (operation, reason)) in shop.skipped.iter().zip(expected) {
        assert!(skipped.operation == operation && skipped.reason.contains(reason), "{skipped:?}");
    }
    assert!(text(&shop, "get_order").contains("cannot send the cookie parameter `theme`"));
    assert!(text(&shop, "replace_order").contains("`pattern` is left to the service"));
}

#[test]
fn swagger_form_fields_become_a_form() {
    let fields = json!([
        {"name": "user name", "in": "formData", "type": "string", "description": "\u{85}\n---\n"},
        {"name": "role", "in": "formData", "type": "array", "collectionFormat": "multi"},
    ]);
    let paths = json!({"/users": {"post": {"parameters": fields}}});
    let users = import(&json!({"swagger": "2.0", "basePath": "/", "paths": paths}).to_string());
    let params = json!({"user_name": "a b", "role": [1, 2]});
    let request = build(&action(&users.unwrap(), "post_users"), params, false).unwrap();
    assert_eq!(request.target, "/users");
    assert_eq!(request.body.unwrap(), "user%20name=a%20b&role=1&role=2");
}

#[test]
fn references_that_multiply_give_a_small_file() {
    let reference = |level: usize| json!({"$ref": format!("#/components/schemas/s{}", level % 40)});
    let schema = |level: usize| {
        let properties: Map<_, _> =
            (0..9).map(|n| (format!("p{n}"), reference(level + 1))).collect();
        (format!("s{level}"), json!({"type": ["object", "null"], "properties": properties}))
    };
    let body = json!({"content": {"application/json": {"schema": reference(0)}}});
    let document = json!({
        "openapi": "3.1.0",
        "paths": {"/a": {"post": {"requestBody": body}}},
        "components": {"schemas": (0..40).map(schema).collect::<Map<_, _>>()},
    });
    let tree = import(&document.to_string()).unwrap();
    assert!(text(&tree, "post_a").len() < 50_000);
    assert!(build(&action(&tree, "post_a"), json!({"body": {"p1": 1}}), false).is_err());
}

#[test]
fn other_documents_are_refused() {
    for (document, cause) in [
        ("openapi: 4.0.0", "3.0 or 3.1"),
        ("swagger: 2.0", "no operations"),
        ("{\"openapi\": ", "line 1"),
        ("a: 1\na: 2", "line 2"),
    ] {
        assert!(import(document).unwrap_err().contains(cause), "{document}");
    }
}

#[test]
fn public_documents_import() {
    for (name, operations, api, params, target) in [
        ("petstore-3.0.yaml", 19, "delete_pet", json!({"petId": 3}), "/api/v3/pet/3"),
        (
            "gitea-swagger-2.0.json",
            467,
            "issue_create_issue",
            json!({"owner": "a", "repo": "b", "body": {"title": "c"}}),
            "/api/v1/repos/a/b/issues",
        ),
    ] {
        let Some(path) = outside_file(&format!("openapi/{name}")) else { continue };
        let all = import(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert_eq!(all.files.len() + all.skipped.len(), operations);
        assert!(all.files.len() * 100 >= operations * 95, "{:#?}", all.skipped);
        assert_eq!(build(&action(&all, api), params, false).unwrap().target, target);
    }
}
