use std::{path::Path, sync::Arc, time::Duration};

use countersign::upstreams::{
    exchange::Unanswered,
    mcp::{Listing, McpAddress, McpSettings, McpUpstream},
    secrets::Secrets,
};
use rmcp::model::JsonObject;
use rustix::process::{Pid, WaitOptions, test_kill_process, waitpid};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{AWKWARD_ARGUMENTS, PATIENCE, TOKEN, ada, listing_where};

fn run(command: &[&str], cwd: &Path) -> Arc<McpUpstream> {
    let address = McpAddress::Stdio {
        command: command.iter().map(|word| word.to_string()).collect(),
        env: vec![("API_TOKEN".into(), TOKEN.into()), ("DEBUG".into(), "1".into())],
        cwd: cwd.into(),
    };
    let (timeout, secrets) = (PATIENCE, Secrets::default());
    McpUpstream::start(McpSettings { id: "fake".into(), address, timeout, secrets }).unwrap()
}

fn start(flags: &[&str]) -> (Arc<McpUpstream>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let command = [&["python3", "-c", include_str!("stdio_server.py")], flags].concat();
    (run(&command, folder.path()), folder)
}

async fn echo(upstream: &McpUpstream) -> Value {
    let arguments = serde_json::from_str(AWKWARD_ARGUMENTS).unwrap();
    let answer = upstream.write("echo", arguments, &ada()).await.unwrap();
    json!(answer)["result"]["structuredContent"].take()
}

async fn pid(upstream: &McpUpstream) -> Pid {
    Pid::from_raw(echo(upstream).await["pid"].as_i64().unwrap() as i32).unwrap()
}

#[tokio::test]
async fn a_child_gets_exact_arguments_and_only_its_own_environment() {
    let (upstream, _folder) = start(&[]);
    let seen = echo(&upstream).await;
    assert_eq!(seen["arguments"]["z"].to_string(), "1234567890123456789012345678901234567890");
    assert_eq!(seen["arguments"]["a"], "x\0y");
    assert_eq!(seen["env"]["API_TOKEN"], "[redacted]");
    assert_eq!(seen["env"]["DEBUG"], "1");
    assert_eq!(seen["env"]["HOME"], std::env::var("HOME").unwrap());
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert_eq!(seen["env"]["CARGO_MANIFEST_DIR"], Value::Null);
}

#[tokio::test]
async fn what_a_child_logs_is_redacted() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    // While there is only one subscriber, tracing lets another thread switch a log line off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber);
    let (upstream, _folder) = start(&[]);
    echo(&upstream).await;
    upstream.stop().await;
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("my token is [redacted]") && !log.contains(TOKEN), "{log}");
}

#[tokio::test]
async fn a_dead_child_is_restarted_and_its_last_call_is_not_repeated() {
    let (upstream, folder) = start(&[]);
    let first = pid(&upstream).await;
    let answer = upstream.read("die", JsonObject::new()).await;
    assert!(matches!(answer, Err(Unanswered::MaybeSent(_))), "{answer:?}");
    assert_ne!(pid(&upstream).await, first);
    assert_eq!(std::fs::read_to_string(folder.path().join("calls")).unwrap(), "echo\ndie\necho\n");
}

#[tokio::test]
async fn an_oversized_answer_fails_only_its_own_call() {
    let (upstream, _folder) = start(&[]);
    let first = pid(&upstream).await;
    let answer = upstream.write("flood", JsonObject::new(), &ada()).await;
    assert_eq!(
        answer.unwrap_err(),
        Unanswered::MaybeSent("the answer is longer than 16 MiB".into())
    );
    assert_eq!(pid(&upstream).await, first);
}

#[tokio::test]
async fn a_server_that_crashes_on_the_new_handshake_gets_the_old_one() {
    let (upstream, _folder) = start(&["--crash-on-unknown-method"]);
    assert_eq!(upstream.refresh_tools().await.unwrap()[0].name, "echo");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let upstream = run(&["no-such-server"], folder.path());
    let listing = listing_where(&upstream, |listing| *listing != Listing::Connecting).await;
    assert!(matches!(listing, Listing::Down(why) if why.starts_with("cannot run no-such-server")));
}

#[tokio::test]
async fn stop_ends_a_child_that_ignores_its_closed_input() {
    let (upstream, _folder) = start(&["--linger"]);
    let child = pid(&upstream).await;
    tokio::time::timeout(Duration::from_secs(60), upstream.stop()).await.unwrap();
    assert!(test_kill_process(child).is_err());
}

#[test]
fn a_child_dies_even_when_nothing_is_left_to_stop_it() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (child, _upstream) = runtime.block_on(async {
        let started = start(&["--linger"]);
        (pid(&started.0).await, started)
    });
    // Like a crash, this closes our pipes and runs no task again.
    drop(runtime);
    let has_ended = |_| {
        std::thread::sleep(Duration::from_millis(100));
        !matches!(waitpid(Some(child), WaitOptions::NOHANG), Ok(None))
    };
    assert!((0..600).any(has_ended));
}
