//! Go's checksum-database packages read what we write.

use std::fs;

use tokio::process::Command;

use super::scene::{Scene, pad};
use crate::{
    outside::{tool, tools},
    support::{agent::id, world::run},
};

#[tokio::test]
async fn tlog_and_note_accept_the_checkpoint_the_tiles_and_the_proofs() {
    let Scene { world, proposal, .. } = Scene::play().await;
    let old = world.export("old", &[]).await.dir.join("checkpoint");
    pad(&world, 600).await;
    let (export, receipt) = (world.export("new", &[]).await, world.dir.path().join("receipt"));
    let issued = export.run("receipt", &["--proposal", id(&proposal)]).await.ok();
    fs::write(&receipt, &issued).unwrap();

    let mut go = Command::new(tool("bin/go"));
    go.env("GO111MODULE", "off").env("GOPATH", tools().join("go")).env("CGO_ENABLED", "0");
    go.args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/check_export.go")]);
    go.arg(&export.dir).arg(&export.key).arg(old).arg(receipt);
    let (entries, proofs) = (world.events().await.len(), issued.matches("tlog-proof@v1").count());
    assert_eq!(run(&mut go, "").await.ok(), format!("{entries} entries, {proofs} proofs"));

    fs::write(export.dir.join("tile/0/001"), [0; 8192]).unwrap();
    run(&mut go, "").await.refused();
}
