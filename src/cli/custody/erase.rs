//! `countersign erase` and `countersign hold`.

use std::{path::Path, sync::Arc};

use countersign_aggregates::{Actor, Id, control, custody::CustodyChange};

use crate::{
    audit::custody::{erasure, subject::Subject},
    cli::{home::with_ledger, say},
    gateway::records::Words,
    ledger::{Entry, Ledger, keys::Sealed},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub struct Args {
    #[arg(long, group = "subject", value_name = "ID")]
    proposal: Option<Id>,
    #[arg(long, group = "subject", value_name = "ID")]
    group: Option<Id>,
    #[arg(long, group = "subject", value_name = "ID")]
    read: Option<Id>,
    /// A name, or an account's id. Erasing a person removes their account
    #[arg(long, group = "subject", value_name = "NAME")]
    person: Option<String>,
    /// It is kept, so leave out whatever is to be forgotten
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

#[derive(clap::Subcommand)]
pub enum Hold {
    /// Block erasure, by hand or by retention. A hold on a proposal covers its group
    Place(HoldArgs),
    /// End a hold
    Lift(HoldArgs),
    /// Print each hold, and when it was placed
    List,
}

#[derive(clap::Args)]
pub struct HoldArgs {
    #[command(flatten)]
    named: Args,
    /// Everything in the ledger
    #[arg(long, group = "subject")]
    all: bool,
}

impl Args {
    fn subject(&self) -> Option<Subject> {
        let by_id = self.proposal.map(Subject::Proposal).or(self.group.map(Subject::Group));
        by_id.or(self.read.map(Subject::Read)).or(self.person.clone().map(Subject::Person))
    }

    fn sealed_reason(&self, ledger: &Ledger) -> anyhow::Result<Arc<Sealed>> {
        Ok(ledger.seal(&Words::new("The reason", &self.reason)?)?)
    }
}

pub async fn run(config: &Path, args: Args) -> anyhow::Result<()> {
    with_ledger(config, async |_, ledger| {
        let subject = args.subject().ok_or_else(|| anyhow::anyhow!("say what to erase"))?;
        let erased = erasure::erase(ledger, &subject, args.sealed_reason(ledger)?).await?;
        say(format_args!("Erased, by event {}.", erased.index))
    })
    .await
}

pub async fn hold(config: &Path, hold: Hold) -> anyhow::Result<()> {
    with_ledger(config, async |_, ledger| {
        let chain = ledger.projected().await?;
        let (change, args, done) = match hold {
            Hold::Place(args) => (CustodyChange::HoldPlaced, args.named, "placed"),
            Hold::Lift(args) => (CustodyChange::HoldLifted, args.named, "lifted"),
            Hold::List => {
                let mut holds = chain.state.custody.holds.iter();
                return holds
                    .try_for_each(|(id, since)| say(format_args!("{}\t{since}", held(*id))));
            }
        };
        let stream = match args.subject() {
            Some(subject) => subject.find(ledger, &chain).await?.id,
            None => control::STREAM,
        };
        let entry = Entry::new(Actor::Operator, stream, change).with(args.sealed_reason(ledger)?);
        let index = ledger.record(entry).await?.event.index;
        say(format_args!("The hold on {} is {done}, by event {index}.", held(stream)))
    })
    .await
}

pub fn held(stream: Id) -> String {
    if stream == control::STREAM { "everything".into() } else { stream.to_string() }
}
