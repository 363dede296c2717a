//! Reads a project's Markdown under `docs/`, from a folder or a git URL.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use countersign_aggregates::Hash;
use rustix::fs::{Mode, OFlags};
use tokio::{io::AsyncWriteExt, process::Command, task::spawn_blocking};

use super::description::FILE_BYTES_MAX;

pub const FILES_MAX: usize = 5_000;
pub const TOTAL_BYTES_MAX: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);
const FETCHED_REF: &str = "refs/heads/fetched";
const IS_A_LINK: &str = "it is a symbolic link, and links are not followed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    /// A git commit, or `sha256:` and a short hash of files that no commit holds.
    pub commit: String,
    /// In the order of their paths.
    pub files: Vec<DocFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct DocFile {
    /// Such as `docs/api/feeds.yaml.md`.
    pub path: String,
    /// The text, or why it is unreadable.
    pub text: Result<String, String>,
}

/// `source` is an absolute folder that holds `docs/`, or a git URL. `branch` is for a URL only.
pub async fn fetch(source: &str, branch: Option<&str>, cache_dir: &Path) -> Result<Checkout> {
    let read = async {
        match Path::new(source).is_absolute() {
            true => from_folder(source.into()).await,
            false => from_url(source, branch, cache_dir).await,
        }
    };
    match tokio::time::timeout(TIMEOUT, read).await {
        Ok(Ok(checkout)) => Ok(checkout),
        Ok(Err(error)) => bail!(without_credentials(format!("{source}: {error:#}"), source)),
        Err(_) => bail!("reading the docs took more than {} seconds", TIMEOUT.as_secs()),
    }
}

async fn from_folder(folder: PathBuf) -> Result<Checkout> {
    let root = folder.clone();
    let files = spawn_blocking(move || read_folder(&root)).await??;
    // `git status` would run programs that the repository's own config names; this runs none.
    let commit = match read_commit(&folder, "HEAD").await {
        Ok(head) if head.files == files => head.commit,
        _ => format!("sha256:{}", hex::encode(&Hash::of_json("countersign docs", &files).0[..8])),
    };
    Ok(Checkout { commit, files })
}

fn read_folder(folder: &Path) -> Result<Vec<DocFile>> {
    let docs = folder.join("docs");
    let kind = docs.symlink_metadata().context("cannot open docs/")?;
    ensure!(kind.is_dir(), "docs must be a folder, not a file or a link");
    let (mut files, mut tally) = (Vec::new(), Tally::default());
    for entry in walkdir::WalkDir::new(docs) {
        let entry = entry?;
        let path = entry.path().strip_prefix(folder)?.to_string_lossy().into_owned();
        if entry.file_type().is_dir() || !is_markdown(&path) {
            continue;
        }
        let admitted = tally.admit(entry.path_is_symlink(), entry.metadata()?.len())?;
        files.push(DocFile { path, text: admitted.and_then(|()| read_file(entry.path())) });
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

fn read_file(path: &Path) -> Result<String, String> {
    let read = || -> std::io::Result<Vec<u8>> {
        // Since it was listed, the file may have grown, or become a link or a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let mut bytes = Vec::new();
        file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error| error.to_string())?;
    check_size(bytes.len() as u64)?;
    decode(bytes)
}

async fn from_url(url: &str, branch: Option<&str>, cache_dir: &Path) -> Result<Checkout> {
    let name = hex::encode(&Hash::of_json("countersign checkout", &(url, branch)).0[..12]);
    let cache = cache_dir.join(&name);
    tokio::fs::create_dir_all(cache_dir).await.context("cannot create the cache folder")?;
    // A poll, a webhook and another process may all come at once.
    let lock = File::create(cache.with_extension("lock"))?;
    let _lock = spawn_blocking(move || lock.lock().map(|()| lock)).await??;

    let fetched = update_cache(url, branch, &cache).await;
    if fetched.is_err() {
        // A git that was killed leaves locks behind, which would fail every later fetch.
        tokio::fs::remove_dir_all(&cache).await.ok();
    }
    fetched?;
    let checkout = read_commit(&cache, FETCHED_REF).await?;
    ensure!(!checkout.files.is_empty(), "commit {} has no Markdown in docs/", checkout.commit);
    Ok(checkout)
}

/// Transfers nothing when the branch has not moved.
async fn update_cache(url: &str, branch: Option<&str>, cache: &Path) -> Result<()> {
    if !cache.exists() {
        tokio::fs::create_dir(cache).await?;
        run(git(cache).args(["init", "--quiet", "--bare", "--template="]), "").await?;
    }
    let refspec = match branch {
        Some(branch) => format!("+refs/heads/{branch}:{FETCHED_REF}"),
        None => format!("+HEAD:{FETCHED_REF}"),
    };
    let mut fetch = git(cache);
    fetch
        .envs([("GIT_DIR", "."), ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")])
        .args(["-c", "gc.autoDetach=false", "-c", "gc.pruneExpire=now", "fetch", "--quiet"])
        .args(["--depth=1", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"])
        .args(["--", url, &refspec]);
    run(&mut fetch, "").await.map(drop)
}

async fn read_commit(repository: &Path, revision: &str) -> Result<Checkout> {
    let commit = run(git(repository).args(["rev-parse", "--verify", revision]), "").await?;
    let commit = String::from_utf8(commit)?.trim().to_owned();
    let list = ["ls-tree", "-r", "-l", "-z", &commit, "--", "docs/"];
    let listing = run(git(repository).args(list), "").await?;

    let (mut entries, mut wanted, mut tally) = (Vec::new(), String::new(), Tally::default());
    for entry in String::from_utf8_lossy(&listing).split_terminator('\0') {
        let (facts, path) = entry.split_once('\t').context("git listed a file with no name")?;
        let facts: Vec<_> = facts.split_whitespace().collect();
        if let [mode, "blob", id, size] = facts[..]
            && is_markdown(path)
        {
            let size: usize = size.parse()?;
            let admitted = tally.admit(mode == "120000", size as u64)?;
            if admitted.is_ok() {
                wanted.extend([id, "\n"]);
            }
            entries.push((path.to_owned(), admitted.map(|()| size)));
        }
    }

    // With an empty format, each blob comes between two newlines.
    let blobs = run(git(repository).args(["cat-file", "--batch="]), &wanted).await?;
    let (mut files, mut at) = (Vec::new(), 0);
    for (path, size) in entries {
        let text = size.and_then(|size| {
            let blob = blobs.get(at + 1..at + 1 + size).ok_or("git gave only part of it")?;
            at += size + 2;
            decode(blob.to_vec())
        });
        files.push(DocFile { path, text });
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Checkout { commit, files })
}

/// A git that never prompts, and reaches no remote unless its caller allows a protocol.
fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).args(["-c", "core.fsmonitor=false"]).kill_on_drop(true).envs([
        ("GIT_ALLOW_PROTOCOL", ""),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("SSH_ASKPASS", "false"),
        ("SSH_ASKPASS_REQUIRE", "force"),
    ]);
    // Inside a git hook, these point at another repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(name);
    }
    command
}

async fn run(command: &mut Command, input: &str) -> Result<Vec<u8>> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot run `git`")?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    let write = async move { stdin.write_all(input.as_bytes()).await };
    let (written, output) = tokio::join!(write, child.wait_with_output());
    let output = output?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "git: {}",
        complaint.trim().lines().next().unwrap_or("failed")
    );
    written?;
    Ok(output.stdout)
}

/// Counts what has been read against the limits.
#[derive(Default)]
struct Tally {
    files: usize,
    bytes: u64,
}

impl Tally {
    /// The outer error refuses the whole checkout; the inner one, this file.
    fn admit(&mut self, is_link: bool, size: u64) -> Result<Result<(), String>> {
        let admitted = if is_link { Err(IS_A_LINK.into()) } else { check_size(size) };
        self.files += 1;
        self.bytes += if admitted.is_ok() { size } else { 0 };
        ensure!(self.files <= FILES_MAX, "docs/ has more than {FILES_MAX} Markdown files");
        ensure!(
            self.bytes <= TOTAL_BYTES_MAX as u64,
            "docs/ has more than {TOTAL_BYTES_MAX} bytes of Markdown"
        );
        Ok(admitted)
    }
}

fn check_size(size: u64) -> Result<(), String> {
    match size > FILE_BYTES_MAX as u64 {
        true => Err(format!("it is larger than {FILE_BYTES_MAX} bytes")),
        false => Ok(()),
    }
}

fn is_markdown(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// A NUL is the mark of UTF-16 or of binary data, and Postgres cannot store it as text.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "it is not UTF-8 text; save it as UTF-8".into())
}

/// Works on the text, so that it also covers a URL too broken to parse.
fn without_credentials(message: String, source: &str) -> String {
    let Some((_, address)) = source.split_once("://") else { return message };
    let user_info = address.rsplit_once('@').map_or("", |(user_info, _)| user_info);
    let query = address.split_once('?').map_or("", |(_, query)| query);
    // Git may quote the user or the password alone, and decoded. The user may be a token.
    let decoded = percent_encoding::percent_decode_str(user_info).decode_utf8_lossy();
    let parts = [user_info, &decoded].into_iter().flat_map(|both| both.split([':', '@', '/']));
    let secrets = [user_info, query].into_iter().chain(parts.filter(|part| part.len() > 3));
    let secrets = secrets.filter(|secret| !secret.is_empty() && *secret != "git");
    secrets.fold(message, |message, secret| message.replace(secret, "***"))
}
