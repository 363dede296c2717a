//! Steers a program in `tests/outside` with one JSON line per command.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use countersign_aggregates::Hash;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{ChildStdin, ChildStdout, Command},
    sync::Mutex,
    time::timeout,
};

use super::tool;

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside");
const PATIENCE: Duration = Duration::from_secs(120);

/// Dropping it closes the program's input, upon which the program clears up and ends.
pub struct Driver(Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>);

impl Driver {
    pub fn python(name: &str) -> Self {
        let script = Path::new(SOURCES).join(name).with_extension("py");
        Self::spawn(Command::new(tool("python/bin/python")).arg(script))
    }

    pub fn typescript(name: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        static COMPILED: LazyLock<PathBuf> = LazyLock::new(compile_typescript);
        let script = COMPILED.join(name).with_extension("js");
        Self::spawn(Command::new(tool("bin/node")).arg(script).arg(argument))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(Mutex::new((child.stdin.take().unwrap(), replies)))
    }

    pub async fn ask(&self, command: &Value) -> Result<Value, String> {
        let (input, replies) = &mut *self.0.lock().await;
        input.write_all(format!("{command}\n").as_bytes()).await.unwrap();
        let Ok(Ok(Some(reply))) = timeout(PATIENCE, replies.next_line()).await else {
            panic!("the driver did not answer {command}");
        };
        outcome(&serde_json::from_str(&reply).unwrap())
    }
}

pub fn outcome(reply: &Value) -> Result<Value, String> {
    reply.get("ok").cloned().ok_or_else(|| reply["error"].as_str().unwrap().to_owned())
}

/// Compiles beside the installed packages, into a folder named after this checkout's sources.
fn compile_typescript() -> PathBuf {
    let files = fs::read_dir(SOURCES).unwrap().map(|entry| entry.unwrap().path());
    let sources: BTreeMap<_, _> = files
        .filter(|path| path.extension() == Some("ts".as_ref()) || path.ends_with("tsconfig.json"))
        .map(|path| (path.file_name().unwrap().to_owned(), fs::read(&path).unwrap()))
        .collect();
    let digest = Hash::of(&sources.values().map(Vec::as_slice).collect::<Vec<_>>());
    let compiled = tool("node").join(format!("drivers-{}", hex::encode(&digest.0[..8])));
    if !compiled.exists() {
        let staging = tempfile::tempdir_in(tool("node")).unwrap();
        for (name, source) in sources {
            fs::write(staging.path().join(name), source).unwrap();
        }
        let mut tsc = std::process::Command::new(tool("bin/node"));
        tsc.arg(tool("node/node_modules/.bin/tsc")).arg("--noCheck").current_dir(&staging);
        assert!(tsc.status().unwrap().success(), "the TypeScript drivers do not compile");
        // Another test run may have got there first.
        assert!(fs::rename(&staging, &compiled).is_ok() || compiled.exists());
    }
    compiled
}
