//! `countersign stdio`: a bridge to a running server, for clients that only start local programs.

mod bridge;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use url::Url;

use super::read_text;
use crate::{config::sign_in::is_loopback, upstreams::mcp::Remote};

const TOKEN_VARIABLE: &str = "COUNTERSIGN_TOKEN";
const CONNECT_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Speak MCP on standard streams, and pass it on to a running server
    Stdio {
        /// The server's MCP address
        #[arg(default_value = "http://localhost:7410/mcp")]
        url: Url,
        /// Read the agent's token from this file, and not from COUNTERSIGN_TOKEN
        #[arg(long, value_name = "FILE")]
        token_file: Option<PathBuf>,
        /// Trust only the certificates in this file
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
    },
}

pub async fn run(Command::Stdio { url, token_file, ca_file }: Command) -> anyhow::Result<()> {
    ensure!(
        url.scheme() == "https" || is_loopback(&url),
        "{url} would expose the token; use https"
    );
    let token = match token_file {
        Some(file) => read_text(&file)?,
        None => std::env::var(TOKEN_VARIABLE).ok().with_context(|| {
            format!("set {TOKEN_VARIABLE} or give --token-file; `countersign token create` makes a token")
        })?,
    };
    let headers = [("Authorization".to_owned(), format!("Bearer {}", token.trim()))];
    let remote = Remote::new(&url, &headers, ca_file.as_deref(), CONNECT_WITHIN)?;
    bridge::run(&remote, &url).await
}
