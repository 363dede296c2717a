//! Fetches a query's rows, with every value exact.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};
use sqlx::{AssertSqlSafe, Column as _, Executor, PgConnection, SqlSafeStr, Statement};

use super::QueryLimits;

/// JavaScript rounds integers beyond this.
const EXACT_INTEGER_MAX: u64 = (1 << 53) - 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Column {
    pub name: String,
    pub r#type: String,
}

/// Values are as Postgres's `to_json` writes them, except that a `numeric`, and an integer that
/// JavaScript would round, is a string. JSON documents are left as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Value>>,
    pub truncated: bool,
}

pub async fn fetch(
    connection: &mut PgConnection,
    sql: String,
    limits: QueryLimits,
) -> sqlx::Result<Rows> {
    let columns = describe(connection, &sql).await?;
    sqlx::query(
        "SELECT set_config('countersign.query', $1, true) IS NULL,
            set_config('countersign.rows_max', $2, true),
            set_config('countersign.bytes_max', $3, true)",
    )
    .bind(sql)
    .bind(limits.rows.to_string())
    .bind(limits.bytes.to_string())
    .execute(&mut *connection)
    .await?;
    sqlx::raw_sql(include_str!("collect.sql")).execute(&mut *connection).await?;
    let (json, truncated): (String, bool) = sqlx::query_as(
        "SELECT current_setting('countersign.rows'), current_setting('countersign.truncated')::bool",
    )
    .fetch_one(connection)
    .await?;

    let rows: Vec<Row> = serde_json::from_str(&json).map_err(|e| sqlx::Error::Decode(e.into()))?;
    let mut rows: Vec<Vec<Value>> = rows.into_iter().map(|row| row.0).collect();
    for (value, column) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&columns)) {
        protect_numbers(value, column.r#type.trim_end_matches("[]"));
    }
    Ok(Rows { columns, rows, truncated })
}

/// Postgres parses the text without running it, and refuses more than one statement.
async fn describe(connection: &mut PgConnection, sql: &str) -> sqlx::Result<Vec<Column>> {
    let statement = connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
    let columns = statement.columns();
    let oids: Vec<_> = columns.iter().map(|column| column.type_info().oid()).collect();
    let types = sqlx::query_scalar(
        "SELECT format_type(type, NULL) FROM unnest($1::oid[]) WITH ORDINALITY t (type, place)
        ORDER BY place",
    );
    let types: Vec<String> = types.bind(oids).fetch_all(connection).await?;
    let names = columns.iter().map(|column| column.name().to_owned());
    Ok(names.zip(types).map(|(name, r#type)| Column { name, r#type }).collect())
}

fn protect_numbers(value: &mut Value, r#type: &str) {
    match value {
        _ if matches!(r#type, "json" | "jsonb" | "real" | "double precision") => {}
        Value::Array(items) => items.iter_mut().for_each(|item| protect_numbers(item, r#type)),
        Value::Object(fields) => fields.values_mut().for_each(|item| protect_numbers(item, r#type)),
        Value::Number(number) => {
            let is_small = number.as_i64().is_some_and(|n| n.unsigned_abs() <= EXACT_INTEGER_MAX);
            if r#type == "numeric" || !is_small {
                *value = Value::String(number.to_string());
            }
        }
        _ => {}
    }
}

/// The values of a JSON object in order, since two columns may have one name.
struct Row(Vec<Value>);

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Row(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, raw)) = fields.next_entry::<_, &RawValue>()? {
            // Postgres stores documents that we cannot hold, such as very deep ones: give the text.
            self.0.push(serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into()));
        }
        Ok(self)
    }
}
