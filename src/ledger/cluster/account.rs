//! The system account that Postgres runs as. It refuses to run as root.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, bail, ensure};
use rustix::process::{getegid, geteuid};
use tokio::process::Command;

#[derive(Clone, Copy, Debug)]
pub struct Account {
    uid: u32,
    gid: u32,
}

impl Account {
    /// Our own account. Root borrows the owner of the data, or an unprivileged account.
    pub async fn for_data(data: &Path) -> anyhow::Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self { uid: geteuid().as_raw(), gid: getegid().as_raw() });
        }
        if let Ok(data) = fs::metadata(data) {
            ensure!(data.uid() != 0, "root owns the data; give it to Postgres with `chown -R`");
            return Ok(Self { uid: data.uid(), gid: data.gid() });
        }
        for name in ["postgres", "nobody"] {
            if let (Some(uid), Some(gid)) = (id("-u", name).await, id("-g", name).await) {
                return Ok(Self { uid, gid });
            }
        }
        bail!("it cannot run as root, and there is no `postgres` or `nobody` account")
    }

    pub fn is_borrowed(self) -> bool {
        self.uid != geteuid().as_raw()
    }

    /// Makes `path` a folder that only this account can enter, unless someone else got there first.
    pub fn claim_folder(self, path: &Path) -> anyhow::Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.with_context(|| format!("cannot create {}", path.display()))?;
        let found = fs::symlink_metadata(path)?;
        let ours = found.is_dir() && [self.uid, geteuid().as_raw()].contains(&found.uid());
        ensure!(ours, "{} is a link or belongs to another user; remove it", path.display());
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        Ok(chown(path, Some(self.uid), Some(self.gid))?)
    }

    /// A command that runs as this account, and the path by which it can reach `dir`.
    pub fn command(self, program: &Path, dir: &Path) -> io::Result<(Command, PathBuf)> {
        let (mut command, dir) = if self.is_borrowed() && cfg!(target_os = "linux") {
            // The way to `dir` may lead through a folder such as /root, which the account cannot
            // enter. An open descriptor goes straight there, and no permission has to be loosened.
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", r#"exec "$0" "$@" 9<&0 </dev/null"#]).arg(program);
            shell.stdin(File::open(dir)?);
            (shell, PathBuf::from("/proc/self/fd/9"))
        } else {
            let mut direct = Command::new(program);
            direct.stdin(Stdio::null());
            (direct, dir.to_owned())
        };
        if self.is_borrowed() {
            command.uid(self.uid).gid(self.gid);
        }
        Ok((command, dir))
    }
}

async fn id(flag: &str, name: &str) -> Option<u32> {
    let output = Command::new("/usr/bin/id").args([flag, name]).output().await.ok()?;
    String::from_utf8_lossy(&output.stdout).trim().parse().ok()
}
