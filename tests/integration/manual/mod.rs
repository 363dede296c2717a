//! The manual says what the product does.

mod examples;
mod references;
mod sequences;

use std::{fs, path::PathBuf, sync::LazyLock};

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static FENCED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?ms)^```(\w*)\n(.*?)^```").unwrap());

struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    fn read(path: impl AsRef<std::path::Path>) -> Self {
        let path = PathBuf::from(ROOT).join(path);
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn all() -> Vec<Self> {
        let docs = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|it| it.unwrap().path());
        let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
        docs.chain(["README.md".into()]).map(Self::read).collect()
    }

    fn blocks(&self, language: &str) -> Vec<String> {
        let blocks = FENCED.captures_iter(&self.text).filter(|block| block[1] == *language);
        blocks.map(|block| block[2].to_owned()).collect()
    }

    /// The text outside its blocks.
    fn prose(&self) -> String {
        FENCED.replace_all(&self.text, "").into_owned()
    }
}

/// What the pattern's first group matches, each time.
fn found(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|it| it[1].to_owned()).collect()
}

/// `[--since FILE]` becomes `--since FILE`.
fn with_every_option(synopsis: &str) -> String {
    Regex::new(r"\[(--[^\]]*|[A-Z]+)\]").unwrap().replace_all(synopsis, "$1").into_owned()
}
