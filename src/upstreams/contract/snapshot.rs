//! A fingerprint of every value in some databases, and the difference between two of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
};

use anyhow::{Context, ensure};
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool};

/// Values are held in memory, at 16 bytes each.
const VALUES_MAX: usize = 10_000_000;

/// Partitions are read through their parent, which is the name that `writes` uses.
const TABLES: &str = "
    SELECT c.relname::text AS name,
        format('%s %I.%I', CASE c.relkind WHEN 'r' THEN 'ONLY' END, n.nspname, c.relname) AS source,
        array_agg(a.attname::text ORDER BY a.attnum) AS columns,
        array_agg(a.atthasdef OR a.attidentity <> '' ORDER BY a.attnum) AS has_default,
        string_agg(format('hashtextextended(%I::text COLLATE \"C\", 0)', a.attname), ', '
            ORDER BY a.attnum) AS fingerprints,
        string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum)
            FILTER (WHERE a.attnum = ANY (k.conkey)) AS key
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    GROUP BY c.relname, c.relkind, n.nspname";

#[derive(PartialEq, FromRow)]
struct Layout {
    name: String,
    source: String,
    columns: Vec<String>,
    has_default: Vec<bool>,
    fingerprints: String,
    key: Option<String>,
}

/// A hash of each value, or nothing for a NULL.
type Row = Vec<Option<i64>>;

struct Table {
    /// `database.table`
    name: String,
    layout: Layout,
    rows: HashMap<String, Row>,
}

/// Tables by database and schema-qualified name.
pub struct Snapshot(BTreeMap<(String, String), Table>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Definition { table: String },
    RowsAdded { table: String },
    RowsRemoved { table: String },
    Column { table: String, column: String },
}

impl Change {
    pub fn is_listed(&self, writes: &[String]) -> bool {
        let mut listed = writes.iter().filter_map(|entry| entry.rsplit_once('.'));
        match self {
            Self::Definition { .. } => false,
            Self::RowsAdded { table } | Self::RowsRemoved { table } => {
                listed.any(|(listed, _)| listed == table)
            }
            Self::Column { table, column } => listed.any(|listed| listed == (table, column)),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Definition { table } => write!(f, "created, altered or dropped {table}"),
            Self::RowsAdded { table } => write!(f, "added rows to {table}"),
            Self::RowsRemoved { table } => write!(f, "removed rows from {table}"),
            Self::Column { table, column } => write!(f, "wrote {table}.{column}"),
        }
    }
}

impl Snapshot {
    pub async fn take(databases: &[(String, PgPool)]) -> anyhow::Result<Self> {
        let (mut snapshot, mut room) = (Self(BTreeMap::new()), VALUES_MAX);
        for (database, pool) in databases {
            let added = snapshot.add(database, pool, &mut room).await;
            added.with_context(|| format!("cannot read all of the database {database}"))?;
        }
        Ok(snapshot)
    }

    async fn add(&mut self, database: &str, pool: &PgPool, room: &mut usize) -> anyhow::Result<()> {
        let mut transaction =
            pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        // With this, a policy that would hide rows from us is an error.
        sqlx::query("SET LOCAL row_security = off").execute(&mut *transaction).await?;
        let layouts: Vec<Layout> = sqlx::query_as(TABLES).fetch_all(&mut *transaction).await?;
        for layout in layouts {
            let rows = read_rows(&mut transaction, &layout, *room / layout.columns.len()).await?;
            *room -= rows.len() * layout.columns.len();
            let name = format!("{database}.{}", layout.name);
            self.0.insert((database.into(), layout.source.clone()), Table { name, layout, rows });
        }
        Ok(transaction.rollback().await?)
    }

    pub fn changes_since(&self, before: &Self) -> Vec<Change> {
        let mut changes = BTreeSet::new();
        for (id, table) in before.0.iter().chain(&self.0) {
            let layouts = [before, self].map(|side| side.0.get(id).map(|table| &table.layout));
            if layouts[0] != layouts[1] {
                changes.insert(Change::Definition { table: table.name.clone() });
            }
        }
        for (id, new) in &self.0 {
            if let Some(old) = before.0.get(id).filter(|old| old.layout == new.layout) {
                changes.extend(new.changes_since(old));
            }
        }
        changes.into_iter().collect()
    }
}

async fn read_rows(
    connection: &mut PgConnection,
    layout: &Layout,
    rows_max: usize,
) -> anyhow::Result<HashMap<String, Row>> {
    let Layout { source, fingerprints, .. } = layout;
    let values = format!("ARRAY[{fingerprints}]");
    // With no primary key, a row is known by its values and by which of its equals it is.
    let unkeyed = || format!("{values}, row_number() OVER (PARTITION BY {values})");
    let key = layout.key.clone().unwrap_or_else(unkeyed);
    // Postgres quoted every name in this statement itself.
    let sql = format!("SELECT ROW({key})::text, {values} FROM {source} LIMIT {}", rows_max + 1);
    let rows = sqlx::query_as(AssertSqlSafe(sql)).fetch_all(connection).await?;
    ensure!(rows.len() <= rows_max, "there are over {VALUES_MAX} values; use a smaller copy");
    Ok(rows.into_iter().collect())
}

impl Table {
    fn changes_since(&self, old: &Self) -> Vec<Change> {
        let (added, removed) = (self.rows_not_in(old), old.rows_not_in(self));
        let rewritten: Vec<_> = (self.rows.iter())
            .filter_map(|(key, new)| Some((old.rows.get(key).filter(|old| *old != new)?, new)))
            .collect();
        let Layout { columns, has_default, key, .. } = &self.layout;
        // With no key to follow, as many rows gone as new is what an update looks like.
        let are_updates = key.is_none() && added.len() == removed.len();
        let is_written = |&(at, _): &(usize, &String)| {
            if are_updates {
                return sorted_column(&added, at) != sorted_column(&removed, at);
            }
            // A new row's id or time of creation is the database's doing, not the call's.
            let is_filled = !has_default[at] && added.iter().any(|row| row[at].is_some());
            is_filled || rewritten.iter().any(|(old, new)| old[at] != new[at])
        };
        let table = || self.name.clone();
        let mut changes: Vec<_> = (columns.iter().enumerate().filter(is_written))
            .map(|(_, column)| Change::Column { table: table(), column: column.clone() })
            .collect();
        if !are_updates || changes.is_empty() {
            changes.extend((!added.is_empty()).then(|| Change::RowsAdded { table: table() }));
            changes.extend((!removed.is_empty()).then(|| Change::RowsRemoved { table: table() }));
        }
        changes
    }

    fn rows_not_in(&self, other: &Self) -> Vec<&Row> {
        let missing = self.rows.iter().filter(|(key, _)| !other.rows.contains_key(*key));
        missing.map(|(_, row)| row).collect()
    }
}

fn sorted_column(rows: &[&Row], at: usize) -> Vec<Option<i64>> {
    let mut values: Vec<_> = rows.iter().map(|row| row[at]).collect();
    values.sort_unstable();
    values
}
