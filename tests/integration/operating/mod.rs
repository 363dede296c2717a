//! Installing, setting up and running the real binary.

mod adopting;
mod commands;
mod explaining;
mod installing;
mod reloading;
mod schemas;
mod schemathesis;
mod watching;

use std::{fs, path::Path, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::support::{
    eventually,
    world::{Output, binary, run},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

async fn countersign_in(dir: impl AsRef<Path>, arguments: &[&str]) -> Output {
    let mut command = binary();
    command.current_dir(&dir).env("HOME", dir.as_ref()).env_remove("XDG_DATA_HOME");
    run(command.args(arguments), "").await
}

/// `countersign serve`, with its JSON log in a file.
struct Running {
    process: Child,
    log: NamedTempFile,
}

impl Running {
    async fn start(serve: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        serve.args(["--log-format", "json"]).stdin(Stdio::null()).stderr(log.reopen().unwrap());
        let running = Self { process: serve.kill_on_drop(true).spawn().unwrap(), log };
        eventually("it serves", async || !running.said("serving").is_empty()).await;
        running
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The messages that begin so. Every whole line must be JSON.
    fn said(&self, beginning: &str) -> Vec<String> {
        let log = self.log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines = lines.map(|line| serde_json::from_str::<Value>(line).expect(line));
        let messages = lines.filter_map(|line| line["message"].as_str().map(String::from));
        messages.filter(|message| message.starts_with(beginning)).collect()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    /// Sends SIGHUP, and returns the next message that begins so.
    async fn reload(&self, expected: &str) -> String {
        let before = self.said(expected).len();
        self.signal(Signal::HUP);
        eventually(expected, async || self.said(expected).len() > before).await;
        self.said(expected).pop().unwrap()
    }

    async fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.wait().await.unwrap().success(), "{}", self.log());
    }
}
