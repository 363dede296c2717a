//! Someone who has the ledger's keys, and writes its history anew.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use countersign::{
    audit::log::contents::Item,
    ledger::{Ledger, keys::Opened},
    proof::{
        checkpoint::Checkpoint,
        history_tree::HistoryTree,
        leaf,
        lineage::Lineage,
        tiles::{self, WIDTH},
        tree::leaf_hash,
    },
};
use countersign_aggregates::{Actor, Change, Event, Hash, Id, State, group::GroupChange};
use serde_json::Value;

use super::Export;
use crate::support::world::World;

#[derive(Clone)]
pub struct Forger {
    /// Edit, drop or add events. Their indexes, versions and links are put right afterwards.
    pub events: Vec<Event>,
    /// Whether the export has contents.
    pub with_contents: bool,
    /// Salts and contents, by commitment.
    contents: HashMap<Hash, ([u8; 32], Vec<u8>)>,
    ledger: Ledger,
    dir: PathBuf,
}

impl World {
    pub async fn forger(&self) -> Forger {
        let (events, ledger) = (self.events().await, self.open_ledger().await.unwrap());
        let wanted: Vec<_> = events.iter().filter_map(Event::content_ref).collect();
        let opened = ledger.open_contents(&wanted).await.unwrap().into_values();
        let contents =
            opened.map(|it| (leaf::commitment(&it.salt, &it.contents), (it.salt, it.contents)));
        let dir = self.dir.path().into();
        Forger { events, with_contents: false, contents: contents.collect(), ledger, dir }
    }
}

impl Forger {
    /// The positions of the events of this type.
    pub fn all(&self, kind: &str) -> Vec<usize> {
        (0..self.events.len()).filter(|at| self.events[*at].change.name() == kind).collect()
    }

    /// The position of the last event of this type.
    pub fn last(&self, kind: &str) -> usize {
        self.all(kind).pop().unwrap_or_else(|| panic!("there is no {kind}"))
    }

    /// Adds an event with no contents, at the time of the one before it.
    pub fn insert(&mut self, at: usize, actor: Actor, stream: Id, change: Change) {
        let time = self.events[at - 1].time;
        let event =
            Event { index: u64::MAX, time, stream, version: 0, actor, content: None, change };
        self.events.insert(at, event);
    }

    /// Edits the facts of an event as JSON, less the two levels that name its type.
    pub fn edit(&mut self, at: usize, edit: impl FnOnce(&mut Value)) {
        let mut json = serde_json::to_value(&self.events[at].change).unwrap();
        let area = json.as_object_mut().unwrap().values_mut().next().unwrap();
        edit(area.as_object_mut().unwrap().values_mut().next().unwrap());
        self.events[at].change = serde_json::from_str(&json.to_string()).unwrap();
    }

    /// Edits an event's contents, and commits the event to the new ones.
    pub fn edit_contents(&mut self, at: usize, edit: impl FnOnce(&mut Value)) {
        let (salt, old) = &self.contents[&self.events[at].content.unwrap()];
        let (salt, mut json) = (*salt, serde_json::from_slice(old).unwrap());
        edit(&mut json);
        let new = json.to_string().into_bytes();
        let commitment = leaf::commitment(&salt, &new);
        self.events[at].content = Some(commitment);
        self.contents.insert(commitment, (salt, new));
    }

    /// Makes every vote and start name the digest that its call has by then.
    pub fn mend_digests(&mut self) {
        let mut state = State::default();
        for mut event in std::mem::take(&mut self.events) {
            event.index = state.size;
            let seen = match &mut event.change {
                Change::Group(
                    GroupChange::Voted { calls, .. } | GroupChange::Confirmed { calls },
                ) => calls.iter_mut().collect(),
                Change::Group(GroupChange::ExecutionStarted(start)) => vec![&mut start.call],
                _ => Vec::new(),
            };
            for seen in seen {
                *seen = state.groups.of_call(seen.id).unwrap().call(seen.id).unwrap().seen();
            }
            state.apply(&event);
            self.events.push(event);
        }
    }

    /// Gives each event the index of its position, and the version that the rules expect there.
    fn renumbered(&self) -> Vec<Event> {
        let (mut state, mut moved) = (State::default(), HashMap::new());
        let version_of = |state: &State, stream: Id, change: &Change| match change {
            Change::Group(GroupChange::Proposed(_)) if state.groups.get(stream).is_none() => 1,
            Change::Group(_) => state.groups.get(stream).map_or(0, |it| it.version + 1),
            Change::Account(_) => state.accounts.person(stream).map_or(1, |it| it.version + 1),
            Change::Control(_) => state.control.version + 1,
            Change::Custody(_) => 0,
            Change::Read(_) => 1,
        };
        let renumber = |mut event: Event| {
            moved.entry(event.index).or_insert(state.size);
            (event.index, event.time) = (state.size, event.time.max(state.time));
            event.version = version_of(&state, event.stream, &event.change);
            if let Change::Group(GroupChange::Voted { proof: Some(proof), .. }) = &mut event.change
            {
                *proof = moved.get(proof).copied().unwrap_or(*proof);
            }
            state.apply(&event);
            event
        };
        self.events.iter().cloned().map(renumber).collect()
    }

    /// Links and signs the events with the real keys, into a new folder.
    pub fn export(&self) -> Export {
        let (events, keys) = (self.renumbered(), self.ledger.keys());
        let (mut tree, mut lineage) = (HistoryTree::default(), Lineage::default());
        let sign = |event: &Event| {
            let key = keys.signing(lineage.follow(event)).unwrap();
            let entry = leaf::sign(event, tree.last_leaf(), &key);
            tree.push(leaf_hash(&entry));
            entry
        };
        let entries: Vec<_> = events.iter().map(sign).collect();
        let dir = self.dir.join(format!("forged-{}", rand::random::<u64>()));
        for tile in tiles::tiles(tree.size()) {
            let own = || &entries[tile.index as usize * WIDTH..][..tile.width];
            let hashes: Vec<_> = match tile.level {
                0 => own().iter().map(|entry| leaf_hash(entry)).collect(),
                _ => tile.subtrees().map(|it| tree.subtree(it, None).unwrap()).collect(),
            };
            write(&dir, &tile.path(), tiles::encode_hashes(&hashes));
            if tile.level == 0 {
                write(&dir, &tile.bundle_path(), tiles::encode_bundle(own()).unwrap());
            }
        }
        let last = lineage.tenures().last().unwrap();
        let head = Checkpoint { origin: last.origin.clone(), size: tree.size(), root: tree.root() };
        let note = head.sign(&keys.signing(last.key).unwrap());
        write(&dir, "checkpoint", &note);
        if self.with_contents {
            self.write_contents(&dir, &events);
            write(&dir, "contents/checkpoint", &note);
        }
        Export { dir, key: last.verifier_key().unwrap().to_string() }
    }

    fn write_contents(&self, dir: &Path, events: &[Event]) {
        let mut files = BTreeMap::<_, Vec<u8>>::new();
        for event in events.iter().filter(|event| !event.change.holds_secret()) {
            if let Some((salt, contents)) = event.content.and_then(|it| self.contents.get(&it)) {
                let path = tiles::Tile::with_leaf(event.index, events.len() as u64).contents_path();
                let item = Item::Kept(Opened { salt: *salt, contents: contents.clone() });
                item.write(event.index, files.entry(path).or_default()).unwrap();
            }
        }
        files.iter().for_each(|(name, bytes)| write(dir, name, bytes));
    }
}

fn write(dir: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = dir.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}
