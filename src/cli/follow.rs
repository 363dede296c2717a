//! `countersign follow`.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use axum::{Json, Router, routing::get};
use countersign_aggregates::Period;
use tokio::sync::watch;

use super::{
    say,
    serve::{listen, stop_signal},
};
use crate::{
    audit::{
        Error,
        feed::{Feed, Holding, Mirror},
    },
    proof::note::VerifierKey,
};

const POLL_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The mirror, which `verify` accepts as an export
    dir: PathBuf,
    /// The server's public URL
    #[arg(long, value_name = "URL")]
    from: String,
    /// What `countersign key` prints
    #[arg(long)]
    key: VerifierKey,
    /// Holds an auditor's token with the scope read:countersign
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// Acknowledge what is held here, for the server's `audit_archive`
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Raise the alarm when the server has given no checkpoint for this long
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    silence: Period,
    /// Catch up, and exit
    #[arg(long, conflicts_with_all = ["listen", "silence"])]
    once: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stopped = stop_signal()?;
    tokio::select! {
        followed = follow(args) => followed,
        () = stopped => Ok(()),
    }
}

async fn follow(args: Args) -> anyhow::Result<()> {
    let token = std::fs::read_to_string(&args.token_file)
        .with_context(|| format!("cannot read {}", args.token_file.display()))?;
    let feed = Arc::new(Feed::new(&args.from, token.trim()).context("--from")?);
    let mut mirror = Mirror::open(&args.dir, args.key).await.context("cannot open the mirror")?;
    let (holding, held) = watch::channel(mirror.holding());
    if let Some(address) = args.listen {
        let app = Router::new().route("/", get(async move || Json(*held.borrow())));
        tokio::spawn(axum::serve(listen(address)?, app).into_future());
    }
    let (mut heard, mut last_failure) = (Instant::now(), None);
    loop {
        match mirror.update(&feed).await {
            Ok(()) => {
                (heard, last_failure) = (Instant::now(), None);
                let now @ Holding { size, root } = mirror.holding();
                if holding.send_replace(now).size < size || args.once {
                    say(format_args!("{size} {root}"))?;
                }
            }
            Err(Error::Finding(finding)) => bail!("ALARM: {finding}. The mirror is unchanged"),
            Err(Error::Fault(fault)) if !args.once => {
                if heard.elapsed() >= args.silence.duration() {
                    bail!("ALARM: the server has been silent for {}; {fault}", args.silence);
                }
                let failure = fault.to_string();
                if last_failure.replace(failure.clone()).as_ref() != Some(&failure) {
                    tracing::warn!("{failure}");
                }
            }
            Err(error) => return Err(error.into()),
        }
        if args.once {
            return Ok(());
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}
