//! Passwords are stored as Argon2id hashes: 19 MiB, two passes, and a random salt each.

use std::num::NonZero;
use std::sync::Arc;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use futures::future::BoxFuture;
use gyre_coordinator::Passwords;
use gyre_cql::Error;
use gyre_model::access::Secret;
use tokio::sync::{Mutex, Semaphore};

const MAX_PASSWORD_BYTES: usize = 1024;
/// How every hash begins. One with other parameters could make a login take any time and memory.
const PARAMETERS: &str = "$argon2id$v=19$m=19456,t=2,p=1$";
const MAX_HASHES_AT_ONCE: usize = 4;

/// Blocks for some tens of milliseconds.
pub fn hash(Secret(password): &Secret) -> Result<Secret, Error> {
    if !(1..=MAX_PASSWORD_BYTES).contains(&password.len()) || password.contains('\0') {
        return Err(Error::Invalid(format!("A password has 1 to {MAX_PASSWORD_BYTES} bytes, none of them zero")));
    }
    let hash = Argon2::default().hash_password(password.as_bytes());
    Ok(Secret(hash.map_err(|error| Error::Server(format!("Cannot hash the password: {error}")))?.to_string()))
}

pub fn check_hash(Secret(hash): &Secret) -> Result<(), Error> {
    if hash.starts_with(PARAMETERS) && PasswordHash::new(hash).is_ok_and(|parsed| parsed.hash.is_some()) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "A hashed password is one from Gyre's system_auth.roles, which begins {PARAMETERS}. In place of Cassandra's \
         bcrypt, give the password itself"
    )))
}

/// With no hash it takes just as long, so that the time does not tell which roles exist.
pub(super) fn verify(Secret(password): &Secret, hash: Option<&Secret>) -> bool {
    let (argon2, password) = (Argon2::default(), password.as_bytes());
    match hash.and_then(|Secret(hash)| PasswordHash::new(hash).ok()) {
        Some(hash) => argon2.verify_password(password, &hash).is_ok(),
        None => {
            _ = std::hint::black_box(argon2.hash_password(password));
            false
        }
    }
}

/// Does such work off the threads that serve requests, on at most half of the cores.
pub(super) struct Hasher {
    slots: Arc<Semaphore>,
    /// New passwords take turns, so that logins never wait for more than one.
    turn: Mutex<()>,
}

impl Hasher {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { slots: Semaphore::new((cores / 2).clamp(1, MAX_HASHES_AT_ONCE)).into(), turn: Mutex::default() }
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        let slot = self.slots.clone().acquire_owned().await;
        let (done, _) = tokio::task::spawn_blocking(move || (work(), slot)).await.map_err(stopping)?;
        Ok(done)
    }
}

impl Passwords for Hasher {
    fn hash(&self, password: Secret) -> BoxFuture<'_, Result<Secret, Error>> {
        Box::pin(async move {
            let _turn = self.turn.lock().await;
            self.run(move || hash(&password)).await?
        })
    }

    fn check_hash(&self, hash: &Secret) -> Result<(), Error> {
        check_hash(hash)
    }
}

pub(super) fn stopping(_: tokio::task::JoinError) -> Error {
    Error::Overloaded("The node is stopping".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sound_passwords_and_hashes_of_our_own_kind_are_taken() {
        let secret = |text: &str| Secret(text.into());
        let [one, other] = [(); 2].map(|()| hash(&secret("pässword")).unwrap());
        assert!(one != other && check_hash(&one).is_ok());
        assert!(verify(&secret("pässword"), Some(&one)) && !verify(&secret("password"), Some(&one)));
        for bad in ["", "a\0b", &"x".repeat(MAX_PASSWORD_BYTES + 1)] {
            assert!(hash(&secret(bad)).is_err());
        }
        for bad in [PARAMETERS, "$2a$10$abcdefghijklmnopqrstuv", &one.0.replace("m=19456", "m=999999999")] {
            assert!(check_hash(&secret(bad)).is_err(), "{bad}");
        }
    }
}
