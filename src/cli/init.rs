//! `countersign init`.

use std::{fs::File, io::Write, path::Path};

use anyhow::Context;

use super::{home::Home, say};
use crate::{
    config::Config,
    ledger::{Clock, Ledger},
};

pub async fn run(path: &Path) -> anyhow::Result<()> {
    if !path.exists() {
        let write = || {
            std::fs::create_dir_all(std::path::absolute(path)?.parent().unwrap_or(path))?;
            File::create_new(path)?.write_all(include_bytes!("starter.yaml"))
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("Wrote {}.", path.display());
    }
    let config = Config::load(path)?;
    let made = Home::find_or_make(&config).await?.visit(async |home| {
        let created = Ledger::create(&home.location, &Clock::default()).await?;
        let key = home.open(Clock::default()).await?.verifier_key()?;
        if !created {
            return say(format_args!(
                "The ledger exists already, and nothing was changed. Its key is\n{key}"
            ));
        }
        say(format_args!(
            "Made a ledger. Back up its keys, which are in {}.\nAuditors verify it with\n{key}\n\n\
             Next:\n  countersign user add NAME --scopes countersign:approve,countersign:admin\n  \
             countersign token create --user NAME --client CLIENT\n  countersign serve",
            home.location.keys_dir.display()
        ))
    });
    made.await
}
