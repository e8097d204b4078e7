//! Checks passwords so that guessing is slow, and logging in is quick even while somebody guesses.
//!
//! The attempts from one address at one role take turns. So however many they are, only one of them is in the queue
//! for the slow hash, and a password that has been right before skips that queue.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use aws_lc_rs::hmac;
use gyre_cql::Error;
use gyre_model::access::{RoleId, Roles, Secret};
use gyre_model::types::text::excerpt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::passwords::{self, Hasher, stopping};
use super::seats::source;

/// Attempts that wait for the slow hash.
const MAX_QUEUED: usize = 1024;

type Turn = tokio::sync::Mutex<()>;
/// An address, and the role that it asks for. All names that cannot log in count as one.
type Asker = (IpAddr, Option<RoleId>);

pub(super) struct Logins {
    hasher: Arc<Hasher>,
    queue: Arc<Semaphore>,
    turns: Mutex<BTreeMap<Asker, Weak<Turn>>>,
    /// For each role, a tag of the hash and password that last matched. Its key never leaves this process.
    proven: Arc<Mutex<BTreeMap<RoleId, hmac::Tag>>>,
    key: hmac::Key,
}

impl Logins {
    pub fn new() -> Self {
        Self {
            hasher: Hasher::new().into(),
            queue: Semaphore::new(MAX_QUEUED).into(),
            turns: Mutex::default(),
            proven: Arc::default(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()),
        }
    }

    pub fn hasher(&self) -> Arc<Hasher> {
        self.hasher.clone()
    }

    pub async fn check(&self, roles: &Roles, client: IpAddr, user: &str, password: Secret) -> Result<RoleId, Error> {
        let role = roles.named(user);
        let (id, hash) =
            role.filter(|role| role.can_log_in).and_then(|it| Some((it.id, it.password_hash.clone()?))).unzip();
        let turn = self.turn(client, id).lock_owned().await;
        let busy = |_| Error::Overloaded("Too many logins are waiting: try again".into());
        let place = self.queue.clone().try_acquire_owned().map_err(busy)?;
        let proof = [hash.as_ref().map_or("", |hash| &hash.0), &password.0].join("\0");
        let is_proven = |tag: &hmac::Tag| hmac::verify(&self.key, proof.as_bytes(), tag.as_ref()).is_ok();
        if let Some(id) = id.filter(|id| self.proven.lock().get(id).is_some_and(is_proven)) {
            return Ok(id);
        }

        // Having no quick answer tells a guesser that it was wrong. So it must not get its turn back by hanging up.
        let (hasher, proven, tag) = (self.hasher(), self.proven.clone(), hmac::sign(&self.key, proof.as_bytes()));
        // An unknown name may be a password in the wrong field.
        let logged_name = role.map_or("an unknown role", |role| &role.name).to_owned();
        let verdict = tokio::spawn(async move {
            let _held = (turn, place);
            let is_right = hasher.run(move || passwords::verify(&password, hash.as_ref())).await?;
            let id = id.filter(|_| is_right);
            match id {
                Some(id) => _ = proven.lock().insert(id, tag),
                None => tracing::warn!("{client} failed to log in as {logged_name}"),
            }
            Ok::<_, Error>(id)
        });
        let wrong =
            || Error::BadCredentials(format!("Provided username {} and/or password are incorrect", excerpt(user)));
        verdict.await.map_err(stopping)??.ok_or_else(wrong)
    }

    fn turn(&self, client: IpAddr, role: Option<RoleId>) -> Arc<Turn> {
        let (mut turns, key) = (self.turns.lock(), (source(client), role));
        turns.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::default();
            turns.retain(|_, turn| turn.strong_count() > 0);
            turns.insert(key, Arc::downgrade(&turn));
            turn
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::stream::FuturesUnordered;
    use futures::{FutureExt, StreamExt};
    use gyre_model::access::{Caller, RoleEdit, RoleSettings};

    use super::*;

    const ANN: RoleId = RoleId(1);

    fn secret(text: &str) -> Secret {
        Secret(text.into())
    }

    fn settings(password: &str) -> RoleSettings {
        let password_hash = passwords::hash(&secret(password)).ok();
        RoleSettings { can_log_in: Some(true), password_hash, is_superuser: None }
    }

    fn ann() -> Roles {
        Roles::default().edited(RoleEdit::Create("ann".into(), settings("right")), Caller::Unchecked)
    }

    #[tokio::test]
    async fn a_password_that_was_right_is_not_once_it_has_changed() {
        let (logins, roles) = (Logins::new(), ann());
        let check =
            async |roles, user, password| logins.check(roles, [127, 0, 0, 1].into(), user, secret(password)).await;
        assert_eq!(check(&roles, "ann", "right").await, Ok(ANN));
        assert_eq!(check(&roles, "ann", "right").now_or_never(), Some(Ok(ANN)), "it is not hashed again");

        let changed = roles.edited(RoleEdit::Alter(ANN, settings("new")), Caller::Unchecked);
        let no_login = RoleSettings { can_log_in: Some(false), ..RoleSettings::default() };
        let barred = roles.edited(RoleEdit::Alter(ANN, no_login), Caller::Unchecked);
        for (roles, user, password) in
            [(&roles, "ann", ""), (&roles, "Ann", "right"), (&changed, "ann", "right"), (&barred, "ann", "right")]
        {
            assert!(matches!(check(roles, user, password).await, Err(Error::BadCredentials(_))), "{user} {password}");
        }
        assert_eq!(check(&changed, "ann", "new").await, Ok(ANN));
    }

    #[tokio::test]
    async fn many_wrong_passwords_from_one_address_hold_up_no_other() {
        let (logins, roles) = (Logins::new(), ann());
        let attempt = |host, password| logins.check(&roles, [127, 0, 0, host].into(), "ann", secret(password));
        let mut attempts: FuturesUnordered<_> = (0..500).map(|_| attempt(2, "wrong")).collect();
        attempts.push(attempt(1, "right"));
        let mut refused = 0;
        while attempts.next().await.unwrap().is_err() {
            refused += 1;
        }
        assert!(refused < 50, "{refused} went first");
    }

    #[tokio::test]
    async fn hanging_up_does_not_speed_up_the_next_attempt() {
        let (logins, roles) = (Logins::new(), ann());
        let attempt = |password| logins.check(&roles, [127, 0, 0, 1].into(), "ann", secret(password));
        attempt("right").await.unwrap();
        assert_eq!((attempt("wrong").now_or_never(), attempt("right").now_or_never()), (None, None));
    }
}
