//! Finds the installed Postgres programs, which most packages keep off the `PATH`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::process::Command;

/// Where packages put one folder per version, and how that folder's name begins.
const PACKAGE_FOLDERS: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// The folder that holds the programs of one major version, or else of the newest.
pub async fn folder(major: Option<&str>) -> anyhow::Result<PathBuf> {
    let mut found = Vec::new();
    for folder in candidates() {
        if let Some(version) = major_version(&folder).await {
            found.push((version, folder));
        }
    }
    found.retain(|(version, _)| major.is_none_or(|major| major == version.to_string()));
    found.into_iter().max().map(|(_, folder)| folder).with_context(|| match major {
        Some(major) => format!(
            "the data needs Postgres {major}, which is not installed. Run `{}`",
            install_command(Some(major))
        ),
        None => format!(
            "Postgres is not installed. Run `{}`, or set `database_url`",
            install_command(None)
        ),
    })
}

fn install_command(major: Option<&str>) -> String {
    match major {
        _ if cfg!(target_os = "macos") => {
            format!("brew install postgresql@{}", major.unwrap_or("17"))
        }
        Some(major) => format!("sudo apt-get install postgresql-{major}"),
        None => "sudo apt-get install postgresql".to_owned(),
    }
}

fn candidates() -> Vec<PathBuf> {
    let on_path = which::which("postgres").ok().and_then(|link| link.canonicalize().ok());
    let mut folders = Vec::from_iter(on_path.as_deref().and_then(Path::parent).map(Path::to_owned));
    for (parent, prefix) in PACKAGE_FOLDERS {
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let versions =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        folders.extend(versions.map(|entry| entry.path().join("bin")));
    }
    folders
}

/// Reads 15 from `postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)`.
async fn major_version(folder: &Path) -> Option<u32> {
    let output = Command::new(folder.join("postgres")).arg("--version").output().await.ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
