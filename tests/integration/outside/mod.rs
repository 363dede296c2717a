//! Real outside programs, which `scripts/install-tools` installs: clients, a browser and servers.

pub mod browser;
pub mod driver;
pub mod mcp_client;
pub mod servers;
mod smoke;

use std::path::PathBuf;

pub fn tools() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/countersign/tools");
    std::env::var_os("COUNTERSIGN_TEST_TOOLS").map_or_else(default, PathBuf::from)
}

pub fn tool(name: &str) -> PathBuf {
    let path = tools().join(name);
    assert!(path.exists(), "{} is missing: run scripts/install-tools", path.display());
    path
}
