//! Importing a small and a large OpenAPI document.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::{measure::once, rig::Rig};

/// Each resource has four operations, and a schema of its own that refers to a shared one.
fn document(resources: usize) -> Value {
    let prose = "What the field holds, and how it is checked. ".repeat(4);
    let field = json!({"type": "string", "maxLength": 200, "description": prose});
    let mut paths = Map::new();
    let mut schemas = Map::from_iter([(
        "Owner".into(),
        json!({"type": "object", "properties": {"name": field}}),
    )]);
    for number in 0..resources {
        let mut fields: Map<_, _> =
            (0..40).map(|it| (format!("field{it}"), field.clone())).collect();
        fields.insert("owner".into(), json!({"$ref": "#/components/schemas/Owner"}));
        schemas.insert(format!("Thing{number}"), json!({"type": "object", "properties": fields}));
        let thing = json!({"$ref": format!("#/components/schemas/Thing{number}")});
        let content = json!({"application/json": {"schema": thing}});
        let id =
            json!({"name": "id", "in": "path", "required": true, "schema": {"type": "integer"}});
        let mut path = json!({"parameters": [id]});
        for method in ["get", "put", "patch", "delete"] {
            path[method] = json!({
                "operationId": format!("{method}Thing{number}"),
                "tags": [format!("things{}", number / 10)],
                "description": prose,
                "responses": {"200": {"description": "The thing", "content": content}},
            });
            if method.starts_with('p') {
                path[method]["requestBody"] = json!({"content": content});
            }
        }
        paths.insert(format!("/things{number}/{{id}}"), path);
    }
    let info = json!({"title": "Things", "version": "1"});
    json!({"openapi": "3.0.3", "info": info, "paths": paths, "components": {"schemas": schemas}})
}

pub async fn run() -> Result<()> {
    let rig = Rig::new("").await?;
    for resources in [110, 1100] {
        let (text, out) = (document(resources).to_string(), format!("imported{resources}"));
        rig.write("openapi.json", &text)?;
        let ms = once(rig.run(&["import", "openapi.json", "--out", &out])).await?;
        println!("{:.1} MB, {} operations: {ms:.0} ms", text.len() as f64 / 1e6, resources * 4);
    }
    rig.end().await;
    Ok(())
}
