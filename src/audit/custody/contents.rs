//! Holds stored contents against the events that committed to them, and those that erased them.

use std::collections::{BTreeSet, HashMap};

use countersign_aggregates::{Event, Id, control};
use futures::TryStreamExt;

use super::replay::Stretch;
use crate::{
    ledger::{Fault, Ledger},
    proof::chain::Chain,
};

/// The erasures on some streams.
pub struct Erasures(HashMap<Id, Vec<Event>>);

impl Erasures {
    /// The audit trail finds them. One that it hides shows as missing contents.
    pub async fn after<'a>(
        ledger: &Ledger,
        chain: &Chain,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> Result<Self, Fault> {
        let mut streams = BTreeSet::new();
        for event in events {
            streams.extend(event.content.map(|_| event.stream));
        }
        streams.remove(&control::STREAM);
        if streams.is_empty() || chain.state.custody.erasures == 0 {
            return Ok(Self(HashMap::new()));
        }
        // `+ 0` keeps a planner that has no statistics yet from walking the primary key.
        let rows = sqlx::query_as(
            "SELECT index, entry FROM audit_trail JOIN events USING (index)
             WHERE stream = ANY ($1) AND kind = 'erased' AND index + 0 < $2",
        );
        let rows = rows.persistent(false).bind(Vec::from_iter(streams)).bind(chain.size() as i64);
        let mut by_stream: HashMap<_, Vec<_>> = HashMap::new();
        for event in ledger.verified(chain, rows.fetch_all(ledger.pool()).await?).await? {
            by_stream.entry(event.stream).or_default().push(event);
        }
        Ok(Self(by_stream))
    }

    /// The index of the first that covers this event.
    pub fn of(&self, event: &Event) -> Option<u64> {
        self.0.get(&event.stream)?.iter().find(|it| it.erases(event)).map(|it| it.index)
    }
}

/// What is wrong with the contents of a stretch of this chain.
pub async fn damage(
    ledger: &Ledger,
    chain: &Chain,
    stretch: &Stretch,
) -> Result<Vec<String>, Fault> {
    let (mut found, mut present) = (Vec::new(), BTreeSet::new());
    let read = "SELECT index, wrapped_key, sealed FROM contents WHERE index >= $1 AND index < $2";
    let read = sqlx::query_as::<_, (i64, Vec<u8>, Vec<u8>)>(read);
    // One at a time, since a result can be many megabytes.
    let mut rows = read.bind(stretch.range.start).bind(stretch.range.end).fetch(ledger.pool());
    while let Some((index, wrapped_key, sealed)) = rows.try_next().await? {
        present.insert(index as u64);
        let event = stretch.events.get(index.abs_diff(stretch.range.start) as usize);
        let opened = ledger.open_row(index, event.and_then(|it| it.content), &wrapped_key, &sealed);
        found.extend(opened.err().map(cause).transpose()?);
    }
    drop(rows);
    // An erasure that came while the rows were read explains an absence, and condemns no row.
    let erasures = Erasures::after(ledger, &*ledger.projected().await?, &stretch.events).await?;
    for event in stretch.events.iter().filter(|event| event.content.is_some()) {
        match (present.contains(&event.index), erasures.of(event)) {
            (false, None) => found.push(cause(Fault::missing(event.index))?),
            (true, Some(by)) if by < chain.size() => found.push(format!(
                "the contents of event {} are stored, though event {by} erased them",
                event.index
            )),
            _ => {}
        }
    }
    Ok(found)
}

/// What a fault says is damaged, if it is of that kind.
pub fn cause(fault: Fault) -> Result<String, Fault> {
    match fault {
        Fault::Damaged(cause) => Ok(cause),
        other => Err(other),
    }
}

pub async fn delete(ledger: &Ledger, of: Vec<&Event>) -> Result<(), Fault> {
    let indexes: Vec<_> = of.iter().map(|event| event.index as i64).collect();
    let delete = sqlx::query("DELETE FROM contents WHERE index = ANY ($1)").bind(indexes);
    Ok(delete.execute(ledger.pool()).await.map(drop)?)
}
