//! Completions, and where sign-in may be served.

use std::fs;

use tokio::process::Command;

use super::countersign_in;
use crate::support::world::{World, run};

#[tokio::test]
async fn bash_completes_commands() {
    let dir = tempfile::tempdir().unwrap();
    let script = countersign_in(&dir, &["completions", "bash"]).await.ok();
    let complete = "COMP_WORDS=(countersign ver); COMP_CWORD=1\n\
                    _countersign countersign ver countersign; echo \"${COMPREPLY[*]}\"";

    let offered = run(&mut Command::new("bash"), &format!("{script}\n{complete}\n")).await.ok();

    assert_eq!(offered, "verify");
    assert_eq!(countersign_in(&dir, &["completions", "no-such-shell"]).await.code, 2);
}

#[tokio::test]
async fn sign_in_is_not_served_over_plain_http_beyond_loopback() {
    let world = World::new("public_url: http://approve.example.com").await;
    assert!(world.cli(&["serve"]).await.refused().contains("plain HTTP"));
    assert_eq!(world.count("generation_started").await, 0);

    for (yaml, is_valid) in [
        ("listen: 0.0.0.0:7410", false),
        ("listen: '[::]:7410'\npublic_url: http://localhost:7410", false),
        ("public_url: http://localhost.example.com", false),
        ("listen: 0.0.0.0:7410\npublic_url: https://approve.example.com", true),
        ("listen: '[::1]:7410'\npublic_url: http://[::1]:7410", true),
    ] {
        fs::write(&world.config, format!("data_dir: data\n{yaml}")).unwrap();
        let checked = world.cli(&["check"]).await;
        let refused = checked.stderr.contains("plain HTTP");
        assert_eq!((checked.code == 0, !refused), (is_valid, is_valid), "{yaml}: {checked:?}");
    }
}
