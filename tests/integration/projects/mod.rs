//! Services that describe themselves.

mod calls;
mod docs;
mod drafts;
mod evidence;
mod groups;
mod owners;
mod queries;

use crate::news_service::{News, TOKEN};

/// A config that fronts the News service, with its docs in `checkout`.
fn news_config(news: &News, checkout: &std::path::Path) -> String {
    countersign::cli::demo::news::write_docs(checkout).unwrap();
    let (docs, reader, url) = (checkout.display(), &news.installed.reader_url, &news.base_url);
    format!(
        "projects:\n  - repository: acme/news\n    docs: {docs}\n    databases: {{news: \"{reader}\"}}\n    \
         api: {{base_url: \"{url}\", headers: {{Authorization: Bearer {TOKEN}}}}}\n"
    )
}
