//! News, the demo's example service: it keeps a list of watched feeds, and follows the draft
//! contract of `docs/service-owners.md`.

mod api;

use std::{fs, io, path::Path};

use anyhow::{anyhow, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

pub use api::router;

pub const REPOSITORY: &str = "acme/news";
pub const DATABASE: &str = "news";

const DOCS: [(&str, &str); 3] = [
    ("db_schema.md", include_str!("docs/db_schema.md")),
    ("db/resources.md", include_str!("docs/db/resources.md")),
    ("api/resources.yaml.md", include_str!("docs/api/resources.yaml.md")),
];

pub struct Installed {
    /// For the service itself.
    pub owner_url: String,
    /// For agents' queries: this role can only read.
    pub reader_url: String,
}

/// Creates whatever is missing of the database, its two roles, its table and its first rows.
/// `admin_url` is a superuser's on a private cluster, so the roles need no passwords.
pub async fn install(admin_url: &str, database: &str) -> anyhow::Result<Installed> {
    let is_plain = database.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure!(is_plain, "the database name {database:?} may have only a-z, 0-9 and _");
    let (owner, reader) = (format!("{database}_owner"), format!("{database}_reader"));

    let mut admin = PgConnection::connect(admin_url).await?;
    sqlx::query("SELECT pg_advisory_lock(hashtext($1))").bind(&owner).execute(&mut admin).await?;
    for role in [&owner, &reader] {
        if !finds(&mut admin, "SELECT FROM pg_roles WHERE rolname = $1", role).await? {
            run(&mut admin, format!(r#"CREATE ROLE "{role}" LOGIN"#)).await?;
        }
    }
    if !finds(&mut admin, "SELECT FROM pg_database WHERE datname = $1", database).await? {
        run(&mut admin, format!(r#"CREATE DATABASE "{database}" TEMPLATE template0"#)).await?;
    }

    let mut url = Url::parse(admin_url)?;
    url.set_path(database);
    let mut news = PgConnection::connect(url.as_str()).await?;
    if !finds(&mut news, "SELECT FROM pg_tables WHERE tablename = $1", "resources").await? {
        // Sent as one message, these statements form one transaction.
        let schema = include_str!("schema.sql");
        let statements = format!(
            r#"{schema}
            ALTER TABLE resources OWNER TO "{owner}";
            REVOKE ALL ON DATABASE "{database}" FROM PUBLIC;
            REVOKE CREATE ON SCHEMA public FROM PUBLIC;
            GRANT CONNECT ON DATABASE "{database}" TO "{owner}", "{reader}";
            GRANT SELECT ON resources TO "{reader}";"#
        );
        run(&mut news, statements).await?;
    }
    news.close().await?;
    admin.close().await?;
    Ok(Installed { owner_url: url_as(&url, &owner)?, reader_url: url_as(&url, &reader)? })
}

/// Writes the service's `docs/` folder into `checkout`.
pub fn write_docs(checkout: &Path) -> io::Result<()> {
    for (name, text) in DOCS {
        let path = checkout.join("docs").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)?;
    }
    Ok(())
}

async fn finds(connection: &mut PgConnection, sql: &'static str, name: &str) -> sqlx::Result<bool> {
    Ok(sqlx::query(sql).bind(name).fetch_optional(connection).await?.is_some())
}

async fn run(connection: &mut PgConnection, statements: String) -> sqlx::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(connection).await.map(drop)
}

fn url_as(url: &Url, role: &str) -> anyhow::Result<String> {
    let mut url = url.clone();
    let changed = url.set_username(role).and_then(|()| url.set_password(None));
    changed.map_err(|()| anyhow!("the database URL has no host"))?;
    Ok(url.into())
}
