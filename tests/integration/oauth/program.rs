//! A program in `tests/outside` that speaks first, and then answers one JSON line with another.

use std::{env, path::PathBuf, process::Stdio, time::Duration};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside");

pub struct Program {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    _compiled: Option<TempDir>,
}

fn tools() -> PathBuf {
    let home = env::home_dir().unwrap().join(".cache/countersign/tools");
    env::var_os("COUNTERSIGN_TEST_TOOLS").map_or(home, PathBuf::from)
}

impl Program {
    pub fn python(name: &str, arguments: &[&str]) -> Self {
        let mut python = Command::new(tools().join("python/bin/python"));
        Self::spawn(python.arg("-B").arg(format!("{SOURCES}/{name}.py")).args(arguments), None)
    }

    /// Compiled beside the installed packages, where Node finds them.
    pub async fn typescript(name: &str, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir_in(tools().join("node")).unwrap();
        for file in ["tsconfig.json", "lines.ts", &format!("{name}.ts")] {
            std::fs::copy(format!("{SOURCES}/{file}"), folder.path().join(file)).unwrap();
        }
        let node = || Command::new(tools().join("bin/node"));
        let tsc = ["../node_modules/.bin/tsc", "--noCheck"];
        assert!(node().args(tsc).current_dir(&folder).status().await.unwrap().success());
        let script = folder.path().join(format!("{name}.js"));
        Self::spawn(node().arg(script).args(arguments), Some(folder))
    }

    fn spawn(command: &mut Command, compiled: Option<TempDir>) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, _compiled: compiled }
    }

    pub async fn hear(&mut self) -> Value {
        let line = timeout(Duration::from_secs(120), self.lines.next_line()).await;
        let line = line.expect("the program is silent").unwrap().expect("the program has ended");
        let reply: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line}"));
        reply.get("ok").unwrap_or_else(|| panic!("{line}")).clone()
    }

    pub async fn ask(&mut self, command: Value) -> Value {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{command}\n").as_bytes()).await.unwrap();
        self.hear().await
    }
}
