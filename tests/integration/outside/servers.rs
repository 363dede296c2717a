//! Real upstreams. They listen on loopback only, and are killed when dropped.

use std::{
    fs::{self, File},
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::{tool, tools};

const NOBODY: u32 = 65534;

/// The command line of `@modelcontextprotocol/server-filesystem` on stdio, confined to `root`.
pub fn filesystem_command(root: &Path) -> Vec<String> {
    let server = tool("node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    [&tool("bin/node"), &server, root].map(|path| path.to_str().unwrap().to_owned()).into()
}

/// WsgiDAV, with no sign-in. It answers a stale `If-Match` with 412.
/// Its ETag stays the same if a file is rewritten within a second at the same size.
pub struct WebDav {
    /// Without a final slash.
    pub url: String,
    /// The folder that it serves.
    pub root: PathBuf,
    _server: Server,
}

impl WebDav {
    pub async fn start() -> Self {
        let (dir, address) = (tempfile::tempdir().unwrap(), free_address());
        let root = dir.path().join("root");
        fs::create_dir(&root).unwrap();
        let mut command = Command::new(tool("python/bin/wsgidav"));
        command.args(["--no-config", "--auth=anonymous", "--host=127.0.0.1", "--root"]).arg(&root);
        command.arg(format!("--port={}", address.port()));
        let server = Server::start(command, address, dir).await;
        Self { url: format!("http://{address}"), root, _server: server }
    }
}

pub struct Gitea {
    /// Without a final slash. The API is under `/api/v1`.
    pub url: String,
    /// Has every scope of the administrator, `Gitea::USER`. Send `Authorization: token …`.
    pub token: String,
    _server: Server,
}

impl Gitea {
    pub const USER: &str = "operator";

    /// Nothing, with a notice, where Gitea is not installed. In CI that is a failure.
    pub async fn start() -> Option<Self> {
        let program = "gitea/bin/gitea";
        if !tools().join(program).exists() && std::env::var_os("CI").is_none() {
            // Straight to the stream, since the test runner hides what a passing test prints.
            std::io::stderr().write_all(b"skipped: Gitea is not installed\n").unwrap();
            return None;
        }
        // Gitea refuses root, and another user may be unable to reach our own folders.
        let (dir, address) = (tempfile::tempdir_in("/tmp").unwrap(), free_address());
        let (home, program) = (dir.path(), tool(program).canonicalize().unwrap());
        if fs::hard_link(&program, home.join("gitea")).is_err() {
            fs::copy(&program, home.join("gitea")).unwrap();
        }
        fs::write(home.join("app.ini"), gitea_settings(address.port())).unwrap();
        if rustix::process::geteuid().is_root() {
            for path in [home, &home.join("app.ini")] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let run = async |arguments: &str| {
            let output = tokio::process::Command::from(gitea(home, arguments)).output().await;
            let output = output.unwrap();
            assert!(output.status.success(), "gitea {arguments}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        run("migrate").await;
        let user = format!("--username {} --email operator@example.com", Self::USER);
        let options = "--admin --random-password --must-change-password=false --access-token";
        let created = run(&format!("admin user create {user} {options}")).await;
        let is_token = |word: &&str| word.len() == 40 && hex::decode(word).is_ok();
        let token = created.split_whitespace().find(is_token).unwrap().to_owned();
        let server = Server::start(gitea(home, "web"), address, dir).await;
        Some(Self { url: format!("http://{address}"), token, _server: server })
    }
}

fn gitea(home: &Path, arguments: &str) -> Command {
    let mut command = Command::new(home.join("gitea"));
    command.arg("--work-path").arg(home).arg("--config").arg(home.join("app.ini"));
    command.args(arguments.split(' ')).current_dir(home).env("HOME", home);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
    }
    command
}

fn gitea_settings(port: u16) -> String {
    format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
         DISABLE_SSH = true\nOFFLINE_MODE = true\n\
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n\
         [security]\nINSTALL_LOCK = true\n\
         [cron.update_checker]\nENABLED = false\n"
    )
}

struct Server {
    child: Child,
    dir: TempDir,
}

impl Server {
    async fn start(mut command: Command, address: SocketAddr, dir: TempDir) -> Self {
        let log = File::create(dir.path().join("server.log")).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { child: command.spawn().unwrap(), dir };
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).await.is_err() {
            if server.child.try_wait().unwrap().is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(server.dir.path().join("server.log")).unwrap();
                panic!("{command:?} did not start:\n{log}");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn free_address() -> SocketAddr {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap()
}
