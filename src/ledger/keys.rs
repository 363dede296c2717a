//! The ledger's secrets, one to a file: signing keys, master keys and the lookup key.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chacha20poly1305::{AeadInOut, KeyInit, XChaCha20Poly1305, aead::Aead};
use countersign_aggregates::{Event, Hash, Id, compact_json};
use ed25519_dalek::SigningKey;
use hmac::{Hmac, Mac};
use parking_lot::RwLock;
use serde::{Serialize, de::DeserializeOwned};
use sha2::Sha256;

use super::Fault;
use crate::proof::leaf;

type Secret = [u8; 32];

/// Never rotated: duplicates, operation ids and subjects are found by it for good.
const LOOKUP_FILE: &str = "lookup.key";

/// Signing and master keys are read when first needed, so a rotation needs no restart.
pub struct Keys {
    dir: PathBuf,
    lookup: Hmac<Sha256>,
    signing: RwLock<HashMap<Hash, Arc<SigningKey>>>,
    masters: RwLock<HashMap<u32, Secret>>,
}

/// Contents under a key of their own.
pub struct Sealed {
    pub commitment: Hash,
    /// The master key's number, then the contents' key under that master key.
    pub wrapped_key: Vec<u8>,
    /// The salt, then the contents.
    pub sealed: Vec<u8>,
}

/// Decrypted contents, not yet compared with a leaf.
pub struct Opened {
    pub salt: Secret,
    pub contents: Vec<u8>,
}

impl Keys {
    pub fn exist(dir: &Path) -> bool {
        dir.join(LOOKUP_FILE).exists()
    }

    /// Makes the keys that the folder lacks, and returns the public half of a signing key.
    pub fn create(dir: &Path) -> anyhow::Result<Hash> {
        create_folder(dir)?;
        for name in [master_file(0).as_str(), LOOKUP_FILE] {
            if !dir.join(name).exists() {
                write_secret(dir, name, &rand::random())?;
            }
        }
        match key_files(dir)?.into_iter().find(|name| name.starts_with("signing-")) {
            Some(name) => Ok(public_half(&SigningKey::from_bytes(&read_secret(dir, &name)?))),
            None => add_signing_key(dir),
        }
    }

    pub fn load(dir: &Path) -> Result<Self, Fault> {
        let lookup =
            Hmac::new_from_slice(&read_secret(dir, LOOKUP_FILE)?).map_err(Fault::unavailable)?;
        Ok(Self { dir: dir.into(), lookup, signing: RwLock::default(), masters: RwLock::default() })
    }

    /// Makes a signing key for a rotation, and returns its public half.
    pub fn add_signing_key(&self) -> anyhow::Result<Hash> {
        add_signing_key(&self.dir)
    }

    /// Makes a master key for a rotation, unless an interrupted one did.
    pub fn add_master_key(&self, number: u32) -> anyhow::Result<()> {
        self.master(number)
            .map(drop)
            .or_else(|_| write_secret(&self.dir, &master_file(number), &rand::random()))
    }

    /// Deletes the master keys before this one, and returns the names of their files.
    pub fn destroy_masters_before(&self, number: u32) -> anyhow::Result<Vec<String>> {
        let mut names: Vec<_> = (0..number).map(master_file).collect();
        names.retain(|name| self.dir.join(name).exists());
        for path in names.iter().map(|name| self.dir.join(name)) {
            fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        File::open(&self.dir)?.sync_all()?;
        Ok(names)
    }

    /// Every key by its file's name, for a backup.
    pub fn copy(&self) -> anyhow::Result<BTreeMap<String, Hash>> {
        let read = |name: String| Ok((name.clone(), Hash(read_secret(&self.dir, &name)?)));
        key_files(&self.dir)?.into_iter().map(read).collect()
    }

    /// Writes the keys of a [`Self::copy`] that the folder lacks. If any that it holds differs,
    /// nothing is written.
    pub fn put_back(dir: &Path, keys: &BTreeMap<String, Hash>) -> anyhow::Result<()> {
        let mut lacking = Vec::new();
        for (name, secret) in keys {
            ensure!(is_key_file(name), "`{name}` is not the name of a key");
            let path = dir.join(name);
            if !path.exists() {
                lacking.push((name, secret));
            } else if read_secret(dir, name).ok() != Some(secret.0) {
                anyhow::bail!("{} is not the backup's key; move it away", path.display());
            }
        }
        create_folder(dir)?;
        lacking.into_iter().try_for_each(|(name, secret)| write_secret(dir, name, &secret.0))
    }

    /// The event of an entry that one of our keys signed, whichever log it is in.
    pub fn own_event(&self, entry: &[u8]) -> Option<Event> {
        let leaf = leaf::parse(entry).ok()?;
        let name = Some(format!("signing-{}.key", leaf.key_id)).filter(|it| is_key_file(it))?;
        let key = SigningKey::from_bytes(&read_secret(&self.dir, &name).ok()?);
        leaf::verify(entry, public_half(&key)).ok().map(|()| leaf.event)
    }

    /// Refuses a master key that is missing, or that opens none of the keys said to be under it.
    pub(super) fn require_master(&self, number: u32, samples: &[Vec<u8>]) -> Result<(), Fault> {
        self.master(number)?;
        let mut under_it = samples.iter().filter(|it| master_of(it) == Some(number)).peekable();
        if under_it.peek().is_none() || under_it.any(|it| self.unwrap(it).is_ok()) {
            return Ok(());
        }
        let path = self.dir.join(master_file(number));
        Err(Fault::Stopped(format!("{} does not open the stored contents", path.display())))
    }

    pub fn signing(&self, public: Hash) -> Result<Arc<SigningKey>, Fault> {
        if let Some(key) = self.signing.read().get(&public) {
            return Ok(key.clone());
        }
        let name = signing_file(public);
        let key = Arc::new(SigningKey::from_bytes(&read_secret(&self.dir, &name)?));
        if public_half(&key) != public {
            return Err(Fault::Stopped(format!("{name} is not this ledger's signing key")));
        }
        self.signing.write().insert(public, key.clone());
        Ok(key)
    }

    fn master(&self, number: u32) -> Result<Secret, Fault> {
        if let Some(key) = self.masters.read().get(&number) {
            return Ok(*key);
        }
        let key = read_secret(&self.dir, &master_file(number))?;
        self.masters.write().insert(number, key);
        Ok(key)
    }

    /// A hash that finds equal values again, and tells someone without the key nothing.
    pub fn keyed_hash(&self, purpose: &str, value: &impl Serialize) -> Hash {
        let mac = self.lookup.clone().chain_update(Hash::of_json(purpose, value).0);
        Hash(mac.finalize().into_bytes().into())
    }

    pub fn keyed_id(&self, purpose: &str, value: &impl Serialize) -> Id {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&self.keyed_hash(purpose, value).0[..16]);
        Id::from_bytes(bytes)
    }

    /// What policies and the log know a person's name by.
    pub fn subject(&self, name: &str) -> Id {
        self.keyed_id("subject", &name)
    }

    pub fn vouch_for_first_key(&self, public: Hash) -> Hash {
        self.keyed_hash("first key", &public)
    }

    pub fn lookup_fingerprint(&self) -> Hash {
        self.keyed_hash("lookup key", &())
    }

    pub fn seal(&self, master: u32, contents: &[u8]) -> Result<Sealed, Fault> {
        let (key, salt): (Secret, Secret) = rand::random();
        Ok(Sealed {
            commitment: leaf::commitment(&salt, contents),
            wrapped_key: self.wrap(master, &key)?,
            sealed: encrypt(&key, &[], &[&salt, contents]),
        })
    }

    pub fn open(&self, wrapped_key: &[u8], sealed: &[u8]) -> Result<Opened, Fault> {
        let mut salt = decrypt(&self.unwrap(wrapped_key)?, sealed).ok_or_else(undecryptable)?;
        let contents = salt.split_off(salt.len().min(size_of::<Secret>()));
        Ok(Opened { salt: salt.try_into().map_err(|_| undecryptable())?, contents })
    }

    /// The same contents, with their key under this master key.
    pub(super) fn under(&self, master: u32, sealed: &Arc<Sealed>) -> Result<Arc<Sealed>, Fault> {
        if master_of(&sealed.wrapped_key) == Some(master) {
            return Ok(sealed.clone());
        }
        let wrapped_key = self.rewrap(&sealed.wrapped_key, master)?;
        Ok(Sealed { wrapped_key, sealed: sealed.sealed.clone(), ..**sealed }.into())
    }

    /// The same key under another master key.
    pub fn rewrap(&self, wrapped_key: &[u8], master: u32) -> Result<Vec<u8>, Fault> {
        self.wrap(master, &self.unwrap(wrapped_key)?)
    }

    fn wrap(&self, master: u32, key: &Secret) -> Result<Vec<u8>, Fault> {
        Ok(encrypt(&self.master(master)?, &master.to_be_bytes(), &[key]))
    }

    fn unwrap(&self, wrapped_key: &[u8]) -> Result<Secret, Fault> {
        let (number, wrapped) = wrapped_key.split_first_chunk().ok_or_else(undecryptable)?;
        // The database names the key, so one that is not there says nothing about this process.
        let number = u32::from_be_bytes(*number);
        let master = self.master(number).map_err(|_| {
            Fault::Damaged(format!(
                "stored contents need {}, which cannot be read",
                master_file(number)
            ))
        })?;
        let key = decrypt(&master, wrapped);
        key.and_then(|key| key.try_into().ok()).ok_or_else(undecryptable)
    }

    /// A value that a client carries for us, and can neither read nor change. Any replica can
    /// open it. Its expiry and its single use are the caller's to see to.
    pub fn seal_ticket(&self, purpose: &str, value: &impl Serialize) -> String {
        let key = self.keyed_hash("ticket key", &purpose).0;
        BASE64_URL_SAFE_NO_PAD.encode(encrypt(&key, &[], &[&compact_json(value)]))
    }

    pub fn open_ticket<T: DeserializeOwned>(&self, purpose: &str, ticket: &str) -> Option<T> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(ticket).ok()?;
        serde_json::from_slice(&decrypt(&self.keyed_hash("ticket key", &purpose).0, &sealed)?).ok()
    }
}

/// The prefix in the clear, a nonce, the encrypted parts and their tag.
fn encrypt(key: &Secret, prefix: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let nonce: [u8; 24] = rand::random();
    let start = prefix.len() + nonce.len();
    let end = start + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut sealed = Vec::with_capacity(end + size_of::<chacha20poly1305::Tag>());
    [prefix, &nonce].iter().chain(parts).for_each(|part| sealed.extend_from_slice(part));
    let cipher = XChaCha20Poly1305::new(key.into());
    let tag = cipher.encrypt_inout_detached(&nonce.into(), &[], (&mut sealed[start..]).into());
    sealed.extend(tag.expect("nothing here nears the cipher's limit of 256 GiB"));
    sealed
}

fn decrypt(key: &Secret, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = sealed.split_first_chunk::<24>()?;
    XChaCha20Poly1305::new(key.into()).decrypt(nonce.into(), sealed).ok()
}

fn undecryptable() -> Fault {
    Fault::Damaged(
        "stored contents do not decrypt: they were changed, or the master key is wrong".into(),
    )
}

/// The number of the master key that wraps this one.
pub fn master_of(wrapped_key: &[u8]) -> Option<u32> {
    wrapped_key.first_chunk().copied().map(u32::from_be_bytes)
}

pub fn master_file(number: u32) -> String {
    format!("master-{number}.key")
}

pub fn signing_file(public: Hash) -> String {
    format!("signing-{}.key", leaf::key_id(public))
}

fn is_key_file(name: &str) -> bool {
    let parts = name.strip_suffix(".key").and_then(|stem| stem.split_once('-'));
    name == LOOKUP_FILE
        || matches!(parts, Some(("master" | "signing", id)) if id.bytes().all(|it| it.is_ascii_hexdigit()))
}

fn key_files(dir: &Path) -> std::io::Result<Vec<String>> {
    let names = fs::read_dir(dir)?.flatten().filter_map(|it| it.file_name().into_string().ok());
    Ok(names.filter(|name| is_key_file(name)).collect())
}

fn create_folder(dir: &Path) -> anyhow::Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.with_context(|| format!("cannot create {}", dir.display()))
}

fn public_half(key: &SigningKey) -> Hash {
    Hash(key.verifying_key().to_bytes())
}

fn add_signing_key(dir: &Path) -> anyhow::Result<Hash> {
    let seed = rand::random();
    let public = public_half(&SigningKey::from_bytes(&seed));
    write_secret(dir, &signing_file(public), &seed)?;
    Ok(public)
}

fn read_secret(dir: &Path, name: &str) -> Result<Secret, Fault> {
    let path = dir.join(name);
    let fault =
        |cause: String| Fault::Stopped(format!("cannot read the key {}: {cause}", path.display()));
    let text = fs::read_to_string(&path).map_err(|error| fault(error.to_string()))?;
    text.trim().parse::<Hash>().map(|secret| secret.0).map_err(|error| fault(error.to_string()))
}

/// Whole or not at all, readable by its owner alone, and never over another.
fn write_secret(dir: &Path, name: &str, secret: &Secret) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        writeln!(file, "{}", Hash(*secret))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(dir.join(name))?;
        File::open(dir)?.sync_all()
    };
    write().with_context(|| format!("cannot write the key {}", dir.join(name).display()))
}
