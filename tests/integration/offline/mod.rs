//! What an auditor can do with an export and a key.

mod exports;
pub mod forger;
mod forgeries;
mod go;
mod histories;
mod receipts;
mod replays;
mod reports;
mod scene;
mod what_if;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::world::{Output, World, binary, run};

/// An export, and the key that an auditor brings.
#[derive(Clone)]
pub struct Export {
    pub dir: PathBuf,
    pub key: String,
}

impl Export {
    /// Runs an offline command of the real binary, where there is no config.
    pub async fn run(&self, command: &str, more: &[&str]) -> Output {
        let mut binary = binary();
        binary.current_dir("/").arg(command).arg(&self.dir).args(["--key", &self.key]).args(more);
        run(&mut binary, "").await
    }

    pub async fn json(&self, command: &str, more: &[&str]) -> Value {
        serde_json::from_str(&self.run(command, &[more, &["--json"]].concat()).await.ok()).unwrap()
    }

    /// The event and the rule that `verify` rejects it for.
    pub async fn finding(&self, more: &[&str]) -> (Option<u64>, String) {
        let output = self.run("verify", &[more, &["--json"]].concat()).await;
        assert_eq!(output.code, 1, "{output:?}");
        let finding = serde_json::from_str::<Value>(&output.stdout).unwrap()["finding"].take();
        let event = finding["event"].as_u64();
        assert!(
            event.is_none_or(|it| output.stderr.contains(&format!("event {it}: "))),
            "{output:?}"
        );
        (event, finding["rule"].as_str().unwrap().to_owned())
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let all = walkdir::WalkDir::new(&self.dir).sort_by_file_name().into_iter();
        all.map(|it| it.unwrap().into_path()).filter(|path| path.is_file()).collect()
    }

    /// Whether any of its files holds this text.
    pub fn holds(&self, text: &str) -> bool {
        let read =
            |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        self.files().iter().any(|path| read(path).contains(text))
    }
}

impl World {
    /// Exports to a folder of this name in the world's own, with the real binary.
    pub async fn export(&self, name: &str, flags: &[&str]) -> Export {
        self.cli(&[&["export", name], flags].concat()).await.ok();
        Export { dir: self.dir.path().join(name), key: self.cli(&["key"]).await.ok() }
    }

    /// Exports with contents, which adds an event, and returns what `verify --json` says.
    /// It panics on a finding.
    pub async fn verify(&self) -> Value {
        let name = format!("export-{}", rand::random::<u64>());
        self.export(&name, &["--with-contents"]).await.json("verify", &[]).await
    }
}
