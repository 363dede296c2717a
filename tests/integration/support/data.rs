//! Public test files, which are kept outside the repository.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

/// The path of an outside file, or nothing, with a notice, where this clone does not have it.
pub fn outside_file(name: &str) -> Option<PathBuf> {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let path = std::env::var_os("COUNTERSIGN_TEST_DATA").map_or(beside, PathBuf::from).join(name);
    if !path.exists() {
        // Straight to the stream, since the test runner hides what a passing test prints.
        let notice = format!("skipped: {name} is not in COUNTERSIGN_TEST_DATA\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    path.exists().then_some(path)
}
