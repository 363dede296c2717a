//! The audit commands.

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(_config: &std::path::Path, command: Command) -> anyhow::Result<()> {
    match command {}
}
