//! The transport to an MCP server that runs as our child process.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Weak},
};

use anyhow::Context;
use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, GetMeta, ProgressToken, ServerJsonRpcMessage, ServerNotification,
    },
    transport::{TokioChildProcess, Transport},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStderr, Command},
};
use tokio_util::sync::CancellationToken;

use super::{delivery::Delivery, onlooker::Tap};
use crate::upstreams::{exchange::ANSWER_BYTES_MAX, secrets::Secrets};

const LOG_LINE_BYTES_MAX: u64 = 16 << 10;

/// Waits for its input to close, which happens however we die. Then it gives the process group
/// `$0` a moment to finish what it is writing, and kills it.
const WATCHDOG: &str = r#"read _; kill -s 0 -- "-$0" && sleep 3 && kill -s KILL -- "-$0""#;

pub struct Program {
    pub name: String,
    pub arguments: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
}

pub struct ChildTransport {
    process: TokioChildProcess,
    lost: CancellationToken,
    /// All calls share one pipe, and only progress says which it belongs to.
    taps: HashMap<ProgressToken, Weak<Tap>>,
    _watchdog: Child,
}

impl Program {
    /// `lost` is cancelled when the child closes its output.
    pub fn spawn(
        &self,
        id: &str,
        secrets: &Secrets,
        lost: CancellationToken,
    ) -> anyhow::Result<ChildTransport> {
        let mut command = bare_command(&self.name);
        command.args(&self.arguments).envs(self.env.iter().cloned()).current_dir(&self.cwd);
        let (process, stderr) = TokioChildProcess::builder(command)
            .stderr(Stdio::piped())
            .max_line_length(ANSWER_BYTES_MAX)
            .spawn()
            .with_context(|| format!("cannot run {} in {}", self.name, self.cwd.display()))?;
        if let Some(stderr) = stderr {
            tokio::spawn(log_lines(stderr, id.to_owned(), secrets.clone()));
        }
        // rmcp makes the child the leader of a new process group.
        let group = process.id().context("the process ended at once")?;
        let _watchdog = bare_command("/bin/sh")
            .args(["-c", WATCHDOG, &group.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(ChildTransport { process, lost, taps: HashMap::new(), _watchdog })
    }
}

fn bare_command(program: &str) -> Command {
    let inherited = ["PATH", "HOME"].map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.env_clear().envs(inherited.into_iter().flatten());
    command
}

/// An overlong line is left out whole, since a cut could split a secret and so hide it from us.
async fn log_lines(stderr: ChildStderr, upstream: String, secrets: Secrets) -> io::Result<()> {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut is_overlong = false;
    while (&mut stderr).take(LOG_LINE_BYTES_MAX).read_until(b'\n', &mut line).await? > 0 {
        let goes_on = line.len() as u64 == LOG_LINE_BYTES_MAX && !line.ends_with(b"\n");
        if !is_overlong {
            let text = if goes_on { "(an overlong line)" } else { &String::from_utf8_lossy(&line) };
            tracing::info!(upstream, stderr = &*secrets.redact(text.trim_end()));
        }
        is_overlong = goes_on;
        line.clear();
    }
    Ok(())
}

impl Transport<RoleClient> for ChildTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let delivery = Delivery::of(&message);
        if let ClientJsonRpcMessage::Request(request) = &message
            && let Some(token) = request.request.get_meta().get_progress_token()
            && let Some(tap) = delivery.as_ref().and_then(|delivery| delivery.tap.as_ref())
        {
            self.taps.retain(|_, tap| tap.strong_count() > 0);
            self.taps.insert(token, Arc::downgrade(tap));
        }
        let claim = delivery.map_or(Ok(()), |delivery| delivery.claim());
        let sending = claim.map(|()| self.process.send(message));
        async { sending?.await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.process.receive().await;
        if let Some(ServerJsonRpcMessage::Notification(notice)) = &message
            && let ServerNotification::ProgressNotification(progress) = &notice.notification
            && let Some(tap) =
                self.taps.get(&progress.params.progress_token).and_then(Weak::upgrade)
            && let Ok(json) = serde_json::to_string(notice)
        {
            tap.overhear(&json);
        }
        if message.is_none() {
            self.lost.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.process.close().await
    }
}
