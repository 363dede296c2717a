//! What an auditor opens or takes away. Whenever contents are among it, the log says so first.

use std::{
    fs::File,
    io::{self, BufWriter, Seek},
    path::Path,
};

use countersign_aggregates::{Refusal, custody::CustodyChange};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Auditor, Item, items_in};
use crate::{
    audit::{
        Log, Result,
        error::in_file,
        export::export,
        feed::verified_events,
        receipt::Receipt,
        replay::{self, Past},
        report::{Report, Scope},
        story::{self, Line},
        verify::Moment,
    },
    ledger::{Entry, Fault, Ledger, parse_contents},
};

const TEMPORARY: &str = "a temporary file";

/// These jobs read the whole log. One at a time leaves the server its cores and its connections.
static WHOLE_LOG: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportFormat {
    Html,
    Csv,
}

pub struct Revealed {
    /// The request or the read, unless it was erased.
    pub asked: Option<Value>,
    /// Empty for a read.
    pub story: Vec<Line>,
}

impl Auditor<'_> {
    fn ledger(&self) -> &Ledger {
        &self.gateway.ledger
    }

    /// The proposal or the read that begins with this event.
    pub async fn item(&self, index: u64) -> Result<Item> {
        let size = self.live.chain.size();
        let range = index.min(size)..index.saturating_add(1).min(size);
        let found = items_in(self.gateway, &self.live, range).await?.pop();
        Ok(found.ok_or(Refusal::NotFound("proposal or read"))?)
    }

    pub async fn reveal(&self, item: &Item) -> Result<Revealed> {
        let (log, index) = (self.take_out(item).await?, item.index);
        let event = verified_events(self.ledger(), &self.live.chain, index..index + 1).await?;
        let wanted: Vec<_> = event.iter().filter_map(|event| event.content_ref()).collect();
        let opened = self.ledger().open_contents(&wanted).await?.remove(&index);
        let asked = opened.map(|it| parse_contents(index, &it.contents)).transpose()?;
        let story = match item.proposal {
            Some(proposal) => log.run(move |log| story::tell(log, proposal)).await?,
            None => Vec::new(),
        };
        Ok(Revealed { asked, story })
    }

    pub async fn receipt(&self, item: &Item, with_contents: bool) -> Result<Receipt> {
        let proposal = item.proposal.ok_or(Refusal::NotFound("proposal"))?;
        let log = match with_contents {
            true => self.take_out(item).await?,
            false => Log::live(self.ledger()).await?,
        };
        log.run(move |log| Receipt::issue(log, proposal)).await
    }

    /// It is recorded on the item's own stream, so its story tells who has looked.
    async fn take_out(&self, item: &Item) -> Result<Log> {
        let taken = CustodyChange::ContentsExported { size: self.live.chain.size() };
        self.ledger().record(Entry::new(self.actor, item.stream, taken)).await?;
        Log::live_with_contents(self.ledger()).await
    }

    /// Of contents it has only names and the policy.
    pub async fn past(&self, moment: Moment) -> Result<Past> {
        let _turn = take_turn().await?;
        let log = Log::live_with_contents(self.ledger()).await?;
        log.run(move |log| replay::at(log, moment)).await
    }

    pub async fn report(
        &self,
        scope: Scope,
        format: ReportFormat,
        with_contents: bool,
    ) -> Result<File> {
        let _turn = take_turn().await?;
        let log = match with_contents {
            true => Log::live_taken_by(self.ledger(), self.actor).await?,
            false => Log::live(self.ledger()).await?,
        };
        let written = log.run(move |log| {
            let mut report = Report::build(log, scope)?;
            let mut file = tempfile::tempfile().map_err(in_file(TEMPORARY))?;
            match format {
                ReportFormat::Html => report.write_html(&file),
                ReportFormat::Csv => report.write_csv(&file),
            }?;
            file.rewind().map(|()| file).map_err(in_file(TEMPORARY))
        });
        written.await
    }

    /// A tar archive of the folder `export`.
    pub async fn export(&self, with_contents: bool) -> Result<File> {
        let _turn = take_turn().await?;
        let dir = tempfile::tempdir().map_err(in_file(TEMPORARY))?;
        let taker = with_contents.then_some(self.actor);
        export(self.ledger(), dir.path(), taker, ProgressBar::hidden()).await?;
        let packed = tokio::task::spawn_blocking(move || pack(dir.path())).await;
        packed.map_err(Fault::unavailable)?.map_err(in_file(TEMPORARY))
    }
}

async fn take_turn() -> Result<SemaphorePermit<'static>, Fault> {
    WHOLE_LOG.acquire().await.map_err(Fault::unavailable)
}

fn pack(dir: &Path) -> io::Result<File> {
    let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile()?));
    archive.append_dir_all("export", dir)?;
    let mut file = archive.into_inner()?.into_inner()?;
    file.rewind().map(|()| file)
}
