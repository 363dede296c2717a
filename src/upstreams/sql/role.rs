//! Refuses a database role that can do more than read.

use sqlx::PgConnection;

/// A few of the things that the role may do but should not. Asked anew before every query.
pub async fn powers(connection: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(include_str!("powers.sql")).fetch_all(connection).await
}

pub fn advice(database: &str, powers: &[String]) -> String {
    format!(
        "the role for the database {database} can do more than read: {}. \
         Give Countersign a role of its own: \
         CREATE ROLE countersign_reader LOGIN PASSWORD '...'; \
         GRANT USAGE ON SCHEMA public TO countersign_reader; \
         GRANT SELECT ON ALL TABLES IN SCHEMA public TO countersign_reader; \
         REVOKE CREATE ON SCHEMA public FROM PUBLIC;",
        powers.join("; ")
    )
}
