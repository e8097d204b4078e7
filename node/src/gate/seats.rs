//! Bounds the connections to one port, so that no client can keep the others out.
//!
//! A connection is a *guest* until it logs in, and then a *member*. Each kind has a room of its own. A newcomer is never
//! refused: in a full room it takes a seat from whoever has the most, be that an address or a role.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::task::AtomicWaker;
use gyre_coordinator::Session;
use gyre_model::access::{Caller, RoleId};
use parking_lot::Mutex;
use tokio::time::Instant;

pub const MAX_GUESTS: usize = 1024;
const MAX_MEMBERS: usize = 4096;
/// How long a guest may take over TLS and its login.
pub const LOGIN_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Seats {
    /// Numbers the seats, and is the clock by which their use is dated.
    arrivals: AtomicU64,
    rooms: Mutex<Rooms>,
}

#[derive(Default)]
struct Rooms {
    guests: Room,
    members: Room,
}

#[derive(Default)]
struct Room {
    holders: BTreeMap<u64, Holder>,
    seats: BTreeMap<Holder, BTreeMap<u64, Seat>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Source(IpAddr),
    Role(RoleId),
}

/// One connection's place.
#[derive(Clone)]
pub struct Seat(Arc<Place>);

struct Place {
    seats: Arc<Seats>,
    number: u64,
    client: SocketAddr,
    taken_at: Instant,
    used_at: AtomicU64,
    is_lost: AtomicBool,
    task: AtomicWaker,
}

impl Seats {
    pub fn take(self: &Arc<Self>, client: SocketAddr, as_guest: bool) -> Seat {
        let number = self.arrivals.fetch_add(1, Relaxed);
        let seat = Seat(Arc::new(Place {
            seats: self.clone(),
            number,
            client,
            taken_at: Instant::now(),
            used_at: number.into(),
            is_lost: false.into(),
            task: AtomicWaker::new(),
        }));
        let (mut rooms, holder) = (self.rooms.lock(), Holder::Source(source(client.ip())));
        match as_guest {
            // A guest can look busy at no cost, so it is the oldest that goes.
            true => rooms.guests.enter(holder, &seat, MAX_GUESTS, |place| place.number),
            false => rooms.seat_member(holder, &seat),
        }
        seat
    }

    pub fn turn_out_late_guests(&self) {
        let guests = &mut self.rooms.lock().guests;
        while let Some((&number, holder)) = guests.holders.first_key_value()
            && guests.seats[holder][&number].0.taken_at.elapsed() >= LOGIN_TIME
        {
            guests.turn_out(number);
        }
    }
}

impl Rooms {
    fn seat_member(&mut self, holder: Holder, seat: &Seat) {
        self.members.enter(holder, seat, MAX_MEMBERS, |place| place.used_at.load(Relaxed));
    }
}

impl Room {
    /// If it is full, the holder of the most seats loses the one that `date` finds oldest.
    fn enter(&mut self, holder: Holder, seat: &Seat, capacity: usize, date: fn(&Place) -> u64) {
        if self.holders.len() >= capacity {
            let most = self.seats.values().map(BTreeMap::len).max();
            let crowd = self.seats.values().filter(|seats| Some(seats.len()) == most).flat_map(BTreeMap::values);
            let Place { number, client, .. } = *crowd.min_by_key(|seat| date(&seat.0)).expect("it is full").0;
            tracing::debug!("closing a connection from {client} to make room: the port has {capacity} of its kind");
            self.turn_out(number);
        }
        self.holders.insert(seat.0.number, holder);
        self.seats.entry(holder).or_default().insert(seat.0.number, seat.clone());
    }

    fn turn_out(&mut self, number: u64) {
        if let Some(Seat(place)) = self.leave(number) {
            place.is_lost.store(true, Release);
            place.task.wake();
        }
    }

    fn leave(&mut self, number: u64) -> Option<Seat> {
        let holder = self.holders.remove(&number)?;
        let seats = self.seats.get_mut(&holder)?;
        let seat = seats.remove(&number);
        if seats.is_empty() {
            self.seats.remove(&holder);
        }
        seat
    }
}

impl Seat {
    /// Makes a guest a member.
    pub fn admit(&self, session: &Session) {
        let Caller::Role(role) = session.caller else { return };
        let mut rooms = self.0.seats.rooms.lock();
        if rooms.guests.leave(self.0.number).is_some() {
            rooms.seat_member(Holder::Role(role), self);
        }
    }

    pub fn client(&self) -> SocketAddr {
        self.0.client
    }

    /// Ready once the connection has been turned out. Only its own task may call this.
    pub fn poll_lost(&self, context: &Context) -> Poll<io::Error> {
        self.0.task.register(context.waker());
        self.check().err().map_or(Poll::Pending, Poll::Ready)
    }

    #[inline]
    pub(super) fn check(&self) -> io::Result<()> {
        if self.0.is_lost.load(Acquire) {
            return Err(io::Error::other("it did not log in in time, or its seat was needed"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn note_use(&self) {
        self.0.used_at.store(self.0.seats.arrivals.load(Relaxed), Relaxed);
    }

    pub(super) fn leave(&self) {
        let mut rooms = self.0.seats.rooms.lock();
        rooms.guests.leave(self.0.number).or_else(|| rooms.members.leave(self.0.number));
    }
}

/// What counts as one client. A single IPv6 host often has a whole /64.
pub(super) fn source(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(host: u8) -> SocketAddr {
        ([127, 0, 0, host], 1).into()
    }

    fn lost(seats: &[Seat]) -> Vec<usize> {
        (0..seats.len()).filter(|&at| seats[at].check().is_err()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_of_guests_displaces_only_its_own_and_none_stays_long() {
        let seats = Arc::new(Seats::default());
        let others = [seats.take(from(1), true), seats.take(from(2), true)];
        others[1].admit(&Session::new(from(2), Caller::Role(RoleId(1))));
        let crowd: Vec<_> = (0..MAX_GUESTS + 1).map(|_| seats.take(from(2), true)).collect();
        assert_eq!((lost(&others), lost(&crowd)), (vec![], vec![0, 1]));

        tokio::time::advance(LOGIN_TIME).await;
        let fresh = [seats.take(from(3), true)];
        seats.turn_out_late_guests();
        assert_eq!((lost(&others), lost(&crowd).len(), lost(&fresh)), (vec![0], crowd.len(), vec![]));
    }

    #[tokio::test]
    async fn the_role_with_the_most_connections_loses_its_idlest() {
        let seats = Arc::new(Seats::default());
        let log_in = |role| {
            let seat = seats.take(from(1), true);
            seat.admit(&Session::new(from(1), Caller::Role(RoleId(role))));
            seat
        };
        let mut modest = vec![log_in(1)];
        let greedy: Vec<_> = (1..MAX_MEMBERS).map(|_| log_in(2)).collect();
        greedy[0].note_use();
        modest.push(log_in(1));
        assert_eq!((lost(&modest), lost(&greedy)), (vec![], vec![1]));

        modest.iter().chain(&greedy).for_each(Seat::leave);
        assert!(seats.rooms.lock().members.seats.is_empty());
    }
}
