//! Argon2id, on a few threads at a time so that guessing cannot exhaust memory.

use std::sync::Arc;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use countersign_aggregates::{Refusal, ensure};
use tokio::sync::Semaphore;

use crate::ledger::{Error, Fault};

const CHARS_MIN: usize = 12;
const BYTES_MAX: usize = 1024;
const RUNNING_MAX: usize = 2;
const WAITING_MAX: usize = 64;

pub struct Passwords {
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { running: Semaphore::new(RUNNING_MAX).into(), waiting: Semaphore::new(WAITING_MAX) }
    }
}

impl Passwords {
    pub async fn hash(&self, password: &str) -> Result<String, Error> {
        let long_enough = password.chars().count() >= CHARS_MIN;
        ensure(long_enough, Refusal::invalid("A password has 12 characters or more."))?;
        let hashed =
            self.run(password, |password| Argon2::default().hash_password(password)).await?;
        Ok(hashed.map_err(Fault::unavailable)?.to_string())
    }

    /// With no hash it takes as long, so that timing does not tell which names exist.
    pub async fn matches(&self, password: &str, hash: Option<String>) -> Result<bool, Error> {
        self.run(password, |password| match hash.and_then(|it| PasswordHash::new(&it).ok()) {
            Some(hash) => Argon2::default().verify_password(password, &hash).is_ok(),
            None => Argon2::default().hash_password(password).is_ok_and(|_| false),
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        password: &str,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Error> {
        ensure(
            password.len() <= BYTES_MAX,
            Refusal::TooLarge { what: "The password", limit: BYTES_MAX },
        )?;
        let _waiting = self.waiting.try_acquire().map_err(|_| Refusal::RateLimited)?;
        let running = self.running.clone().acquire_owned().await.map_err(Fault::unavailable)?;
        let password = password.to_owned();
        let done = tokio::task::spawn_blocking(move || (work(password.as_bytes()), running)).await;
        Ok(done.map_err(Fault::unavailable)?.0)
    }
}
