//! The packages, the install check's loop, and a server under an account of its own.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use tokio::process::Command;
use walkdir::WalkDir;

use super::{ROOT, Running};
use crate::support::{
    Reply, http,
    world::{free_address, run},
};

const BINARY: &str = env!("CARGO_BIN_EXE_countersign");

#[tokio::test]
async fn the_package_holds_all_that_is_compiled_in() {
    let mut list = Command::new(env!("CARGO"));
    list.current_dir(ROOT).args([
        "package",
        "--list",
        "--allow-dirty",
        "--frozen",
        "-p",
        "countersign",
    ]);
    let listed = run(&mut list, "").await.ok();

    let needed = ["src", "migrations", "askama.toml", "build.rs", "LICENSE"];
    let found = needed.iter().flat_map(|it| WalkDir::new(Path::new(ROOT).join(it)));
    for file in found.map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let path = file.path().strip_prefix(ROOT).unwrap();
        assert!(listed.lines().any(|line| path == line), "{}", path.display());
    }
}

#[tokio::test]
async fn the_binary_runs_the_loop_from_an_empty_folder() {
    let mut check = Command::new(format!("{ROOT}/scripts/check-install"));
    let said = run(check.arg(BINARY).env("TOKIO_WORKER_THREADS", "2"), "").await.ok();
    assert!(said.contains("each of the 1 executions"), "{said}");
}

#[tokio::test]
async fn another_user_reaches_the_server_but_not_its_keys() {
    if !(rustix::process::geteuid().is_root() && cfg!(target_os = "linux")) {
        // Straight to the stream, since the test runner hides what a passing test prints.
        return std::io::stderr().write_all(b"skipped: changing users needs root\n").unwrap();
    }
    let open_to_all = Permissions::from_mode(0o755);
    let root = tempfile::Builder::new().permissions(open_to_all).tempdir_in("/tmp").unwrap();
    let (settings, data) =
        (root.path().join("etc/countersign"), root.path().join("var/lib/countersign"));
    let (program, address) = (root.path().join("countersign"), free_address().to_string());
    run(Command::new("install").arg(BINARY).arg(&program), "").await.ok();
    let path = format!("{}:{}", root.path().display(), std::env::var("PATH").unwrap());
    let mut set_up = Command::new(format!("{ROOT}/deploy/set-up"));
    run(set_up.arg("nobody").arg(root.path()).env("PATH", path), "").await.ok();
    let owner = fs::metadata(&data).unwrap();
    let as_user = |uid, gid, program: &Path| {
        let mut command = Command::new(program);
        command.uid(uid).gid(gid).current_dir(root.path());
        command
    };
    let config = settings.join("countersign.yaml");
    let mut serve = as_user(owner.uid(), owner.gid(), &program);
    let mut server =
        Running::start(serve.args(["serve", "--listen", &address, "--config"]).arg(&config)).await;

    assert_eq!(Reply::to(http().get(format!("http://{address}/readyz"))).await.status, 200);
    let other = |program: &Path| as_user(owner.uid() - 1, owner.gid() - 1, program);
    let files = WalkDir::new(data.join("keys")).min_depth(1).into_iter();
    let mut guarded: Vec<_> = files.map(|it| it.unwrap().into_path()).collect();
    assert!(guarded.len() >= 3);
    guarded.extend([data.join("anchor"), settings.join("environment"), config.clone()]);
    for file in guarded {
        let said = run(other("cat".as_ref()).env("LC_ALL", "C").arg(file), "").await.refused();
        assert!(said.contains("Permission denied"), "{said}");
    }
    run(other(&program).args(["key", "--config"]).arg(&config), "").await.refused();
    run(as_user(owner.uid(), owner.gid(), "touch".as_ref()).arg(&config), "").await.refused();
    server.stop().await;
}
