//! Messages for Slack's incoming webhooks, and for the services that take the same.

use serde_json::json;

use super::{notice::Notice, wording};
use crate::{audit::feed::Remote, config::notifications};

pub struct Slack(Remote);

impl Slack {
    pub fn new(settings: &notifications::Slack) -> anyhow::Result<Self> {
        Remote::new(&settings.url.expand()?).map(Self)
    }

    pub async fn send(&self, notice: &Notice, link: &str) -> anyhow::Result<()> {
        let (headline, advice) = (wording::headline(notice), wording::advice(notice));
        let text = format!("{headline}\n{advice}\n<{link}|Open in Countersign>");
        Remote::deliver(self.0.post("").json(&json!({"text": text, "unfurl_links": false}))).await
    }
}
