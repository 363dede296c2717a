//! Messages for Slack's incoming webhooks, and for the services that take the same.

use serde_json::json;

use super::{notice::Notice, wording};
use crate::{audit::feed::Remote, config::notifications, gateway::Gateway};

pub struct Slack(Remote);

impl Slack {
    pub fn new(settings: &notifications::Slack) -> anyhow::Result<Self> {
        Remote::new(&settings.url.expand()?).map(Self)
    }

    pub async fn send(&self, gateway: &Gateway, notice: &Notice) -> anyhow::Result<()> {
        let (headline, advice) = (wording::headline(notice), wording::advice(notice));
        let text = format!("{headline}\n{advice}\n<{}|Open in Countersign>", notice.url(gateway));
        Remote::deliver(self.0.post("").json(&json!({"text": text, "unfurl_links": false}))).await
    }
}
