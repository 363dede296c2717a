//! Gives each new receiver a cursor, and then says so in the log. From that event on, a row that
//! is missing or has no keyed hash is damage, and never a new start.

use std::collections::BTreeMap;

use super::{MESSAGE_RECEIVERS, Settings};
use crate::{
    audit::feed::cursor::{self, Cursor, Over, StoredCursor},
    config::Config,
    ledger::{Error, Ledger},
};

pub async fn enrol(ledger: &Ledger, config: &Config) -> Result<(), Error> {
    let chain = ledger.sync().await?;
    let enrolled = cursor::enrolled(&chain.state);
    let mut new = BTreeMap::new();
    for settings in Settings::all(config) {
        // A new receiver of messages hears of what happens from now on. The others get all history.
        let next_index = if settings.takes_messages() { chain.size() } else { 0 };
        new.insert(settings.name(), Cursor { reminded: ledger.now(), ..Cursor::at(next_index) });
    }
    new.retain(|name, _| !enrolled.contains_key(name.as_str()));
    if enrolled.is_empty() {
        take_over(ledger, chain.size(), &mut new).await?;
    }
    let mut firsts = Vec::new();
    for (name, cursor) in &new {
        // A start that was cut short, or another replica's, may have saved one.
        let row = StoredCursor::read(ledger.pool(), name).await?;
        let saved = Cursor::load(ledger, name).await?;
        if saved.is_none() {
            cursor.save(ledger, ledger.pool(), name, Over::Unchanged(row.as_ref())).await?;
        }
        firsts.push((name.as_str(), saved.map_or(cursor.next_index, |it| it.next_index)));
    }
    if firsts.is_empty() { Ok(()) } else { cursor::record_enrolment(ledger, &firsts).await }
}

/// Release 0.1.0 kept cursors with no keyed hash. They are taken on trust, once for each ledger.
async fn take_over(
    ledger: &Ledger,
    size: u64,
    new: &mut BTreeMap<String, Cursor>,
) -> Result<(), Error> {
    for StoredCursor { receiver, unverified: old, .. } in StoredCursor::all(ledger).await? {
        // An archive or a witness says for itself how far it has got. Messages keep their backlog,
        // even while their receiver is left out of the file.
        if MESSAGE_RECEIVERS.contains(&receiver.as_str()) {
            let (next_index, now) = (old.next_index.min(size), ledger.now());
            tracing::info!("deliveries to the {receiver} go on from event {next_index}");
            let (reminded, delivered) = (old.reminded.min(now), old.delivered.min(Some(now)));
            new.insert(receiver, Cursor { reminded, delivered, ..Cursor::at(next_index) });
        } else if !new.contains_key(&receiver) {
            StoredCursor::delete(ledger, &receiver).await?;
        }
    }
    Ok(())
}
