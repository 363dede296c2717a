use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use countersign::ledger::cluster::{self, Cluster};
use rustix::process::{Pid, Signal, kill_process};
use sqlx::{Connection, PgConnection};

use crate::support::postgres::TestDatabase;

async fn ask(url: &str, sql: &'static str) -> sqlx::Result<Option<String>> {
    sqlx::query_scalar(sql).fetch_optional(&mut PgConnection::connect(url).await?).await
}

async fn setting(cluster: &Cluster, show: &'static str) -> String {
    ask(&cluster.url(), show).await.unwrap().unwrap()
}

#[tokio::test]
async fn racing_users_share_one_private_cluster_and_the_last_stops_it() {
    let home = tempfile::tempdir().unwrap();
    fs::set_permissions(home.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let dir = home.path().join("a \"long\" name, with spaces ".repeat(6)).join("postgres");
    assert!(!cluster::exists(&dir));

    let (first, second) =
        tokio::join!(cluster::ensure_running(&dir), cluster::ensure_running(&dir));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert!(cluster::exists(&dir));
    assert_eq!(setting(&first, "SHOW fsync").await, "on");
    assert_eq!(setting(&first, "SHOW server_encoding").await, "UTF8");
    assert_eq!(setting(&first, "SHOW listen_addresses").await, "");
    let socket = setting(&first, "SHOW unix_socket_directories").await;
    let socket = Path::new(socket.trim_matches('"'));
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let url = first.url();
    first.release().await;
    ask(&url, "SELECT 'still running'").await.unwrap();
    second.release().await;
    ask(&url, "SELECT 'stopped'").await.unwrap_err();
    assert!(!socket.exists());
}

#[tokio::test]
async fn a_cluster_outlives_kills_and_says_why_it_cannot_start() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    fs::create_dir_all(dir.join("data.new/left by a killed initdb")).unwrap();
    let url = cluster::ensure_running(dir).await.unwrap().url();
    ask(&url, "CREATE TABLE kept AS SELECT 'a row' AS text").await.unwrap();

    let pid_file = fs::read_to_string(dir.join("data/postmaster.pid")).unwrap();
    let pid = Pid::from_raw(pid_file.lines().next().unwrap().parse().unwrap()).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    let restarted = cluster::ensure_running(dir).await.unwrap();
    assert_eq!(ask(&url, "SELECT text FROM kept").await.unwrap().unwrap(), "a row");
    restarted.release().await;

    let failure = async || format!("{:#}", cluster::ensure_running(dir).await.unwrap_err());
    fs::write(dir.join("data/postgresql.auto.conf"), "mistyped = 1\n").unwrap();
    assert!(failure().await.contains("unrecognized configuration parameter \"mistyped\""));
    fs::write(dir.join("data/PG_VERSION"), "7\n").unwrap();
    let missing = failure().await;
    assert!(missing.contains("needs Postgres 7") && missing.contains("install postgresql"));
}

#[tokio::test]
async fn test_databases_are_separate_and_open_to_other_roles() {
    let (one, two) = tokio::join!(TestDatabase::create(), TestDatabase::create());
    let setup = format!("CREATE TABLE mine (); CREATE ROLE {}_guest LOGIN", one.name);
    sqlx::raw_sql(sqlx::AssertSqlSafe(setup)).execute(&one.pool).await.unwrap();
    ask(&two.url, "TABLE mine").await.unwrap_err();
    let guest = format!("{}_guest", one.name);
    assert_eq!(ask(&one.url_as(&guest), "SELECT user::text").await.unwrap(), Some(guest));
}
