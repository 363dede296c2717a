use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use countersign::upstreams::{
    checkout::{Checkout, FILES_MAX, fetch},
    description::FILE_BYTES_MAX,
};
use tempfile::{TempDir, tempdir};

fn git(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git")
        .current_dir(folder)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn commit(folder: &Path) -> String {
    git(folder, &["add", "."]);
    git(folder, &["commit", "-m", "Change the docs"]);
    git(folder, &["rev-parse", "HEAD"])
}

fn repository() -> TempDir {
    let folder = tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    git(folder.path(), &["init", "--initial-branch=main"]);
    fs::create_dir_all(at("docs/api")).unwrap();
    fs::write(at("private.md"), "outside").unwrap();
    fs::write(at("docs/api/é x.yaml.md"), "call\n").unwrap();
    fs::write(at("docs/big.md"), "x".repeat(FILE_BYTES_MAX + 1)).unwrap();
    fs::write(at("docs/latin.md"), b"caf\xe9").unwrap();
    fs::write(at("docs/logo.png"), "").unwrap();
    fs::write(at("docs/schema.md"), "tables").unwrap();
    symlink("../private.md", at("docs/link.md")).unwrap();
    symlink("..", at("docs/up")).unwrap();
    folder
}

fn assert_holds_the_docs(checkout: &Checkout) {
    let files = checkout.files.iter().map(|file| (&*file.path, file.text.as_deref().ok()));
    let expected = [
        ("docs/api/é x.yaml.md", Some("call\n")),
        ("docs/big.md", None),
        ("docs/latin.md", None),
        ("docs/link.md", None),
        ("docs/schema.md", Some("tables")),
    ];
    assert_eq!(files.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_folder_has_its_commit_only_while_its_docs_are_clean() {
    let (folder, cache) = (repository(), tempdir().unwrap());
    let read = async || fetch(folder.path().to_str().unwrap(), None, cache.path()).await.unwrap();
    let uncommitted = read().await;
    assert_holds_the_docs(&uncommitted);
    assert!(uncommitted.commit.starts_with("sha256:"));

    let head = commit(folder.path());
    fs::write(folder.path().join("private.md"), "changed").unwrap();
    assert_eq!(read().await.commit, head);

    fs::write(folder.path().join("docs/schema.md"), "more tables").unwrap();
    let edited = read().await.commit;
    assert!(edited.starts_with("sha256:") && edited != uncommitted.commit);
}

#[tokio::test]
async fn a_url_follows_its_branch() {
    let (folder, cache) = (repository(), tempdir().unwrap());
    let url = format!("file://{}", folder.path().display());
    let first = commit(folder.path());
    git(folder.path(), &["branch", "stable"]);
    let read = |branch| fetch(&url, branch, cache.path());
    let (one, other) = tokio::try_join!(read(None), read(None)).unwrap();
    assert_holds_the_docs(&one);
    assert_eq!((&one.commit, &one), (&first, &other));

    fs::remove_file(folder.path().join("docs/schema.md")).unwrap();
    let second = commit(folder.path());
    let pushed = read(None).await.unwrap();
    assert_eq!((pushed.commit, pushed.files.len()), (second, 4));
    assert_eq!(read(Some("stable")).await.unwrap(), one);
    assert!(read(Some("gone")).await.unwrap_err().to_string().contains("refs/heads/gone"));
}

#[tokio::test]
async fn a_url_is_never_an_option_or_a_command() {
    let cache = tempdir().unwrap();
    let mark = cache.path().join("ran");
    for source in ["--upload-pack=touch", "ext::touch"] {
        assert!(fetch(&format!("{source} {}", mark.display()), None, cache.path()).await.is_err());
    }
    assert!(!mark.exists());
}

#[tokio::test]
async fn a_refusal_does_not_show_the_credentials() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let refuse = axum::Router::new().fallback(async || axum::http::StatusCode::UNAUTHORIZED);
    tokio::spawn(async { axum::serve(listener, refuse).await });
    let cache = tempdir().unwrap();
    for user in ["bot:hunter2", "hunter2"] {
        let url = format!("http://{user}@{address}/news.git");
        let error = format!("{:?}", fetch(&url, None, cache.path()).await.unwrap_err());
        assert!(error.contains("news.git") && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn docs_that_are_missing_linked_or_too_many_are_refused() {
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let docs = folder.path().join("docs");
    let refusal = async || {
        let source = folder.path().to_str().unwrap();
        fetch(source, None, elsewhere.path()).await.unwrap_err().to_string()
    };
    assert!(refusal().await.contains("cannot open docs/"));
    symlink(elsewhere.path(), &docs).unwrap();
    assert!(refusal().await.contains("link"));
    fs::remove_file(&docs).unwrap();
    fs::create_dir(&docs).unwrap();
    (0..=FILES_MAX).for_each(|n| fs::write(docs.join(format!("{n}.md")), "").unwrap());
    assert!(refusal().await.contains("more than 5000"));
}
