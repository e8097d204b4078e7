//! A node's open scanners. One is only a position and a few results, and holds nothing on any replica.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gyre_model::access::Caller;
use gyre_model::access::Permission::Select;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::scan::Scanner;
use crate::{Error, Hbase, Result, RowResult, Scan};

const MAX_SCANNERS: usize = 4096;
/// A scanner that is not used for this long is closed.
const LEASE: Duration = Duration::from_secs(300);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Scanners(Mutex<Leases>);

#[derive(Default)]
struct Leases {
    by_id: BTreeMap<i32, Lease>,
    last_id: i32,
    swept_at: Option<Instant>,
}

struct Lease {
    /// Empty after a call failed or was given up, which leaves its position unknown.
    scanner: Arc<tokio::sync::Mutex<Option<Box<Scanner>>>>,
    /// To any other role it does not exist.
    owner: Caller,
    renewed_at: Instant,
}

impl Hbase {
    pub fn open_scanner(&self, table: &[u8], scan: &Scan) -> Result<i32> {
        let seed = self.coordinator.unique_timestamp().0 ^ self.coordinator.writer() as i64;
        let scanner = Box::new(Scanner::new(&self.open(table, &[Select])?, scan, seed)?);
        let (mut leases, now) = (self.scanners.0.lock(), Instant::now());
        if leases.swept_at.is_none_or(|at| now - at >= SWEEP_INTERVAL) {
            leases.by_id.retain(|_, lease| lease.is_held(now));
            leases.swept_at = Some(now);
        }
        if leases.by_id.len() >= MAX_SCANNERS {
            return Err(Error::Io(format!(
                "This node has {MAX_SCANNERS} open scanners, which is the limit: close some"
            )));
        }
        // The first is arbitrary, so that an id from before a restart does not name another client's scanner.
        let mut id = if leases.last_id == 0 { seed as i32 & i32::MAX } else { leases.last_id };
        while id == leases.last_id || leases.by_id.contains_key(&id) {
            id = id % i32::MAX + 1;
        }
        leases.last_id = id;
        leases
            .by_id
            .insert(id, Lease { scanner: Arc::new(Some(scanner).into()), owner: self.session.caller, renewed_at: now });
        Ok(id)
    }

    /// The next `count` results, or fewer if they are large. Only the end of the scan gives none.
    pub async fn next_rows(&self, id: i32, count: i32) -> Result<Vec<RowResult>> {
        let count = usize::try_from(count).ok().filter(|&count| count > 0);
        let count = count.ok_or_else(|| Error::IllegalArgument("Ask a scanner for at least one row".into()))?;
        let slot = self.scanners.renew(id, self.session.caller)?;
        let mut slot = slot.lock().await;
        let failed = || Error::Io(format!("Scanner {id} has failed: scan again from the last row that it gave"));
        let mut scanner = slot.take().ok_or_else(failed)?;
        let results = scanner.next(self, count).await?;
        *slot = Some(scanner);
        _ = self.scanners.renew(id, self.session.caller);
        Ok(results)
    }

    pub fn close_scanner(&self, id: i32) -> Result<()> {
        let mut leases = self.scanners.0.lock();
        let mut own = leases.by_id.extract_if(id..=id, |_, lease| lease.owner == self.session.caller);
        own.next().map(drop).ok_or_else(|| unknown(id))
    }
}

impl Scanners {
    fn renew(&self, id: i32, caller: Caller) -> Result<Arc<tokio::sync::Mutex<Option<Box<Scanner>>>>> {
        let (mut leases, now) = (self.0.lock(), Instant::now());
        let lease = leases
            .by_id
            .get_mut(&id)
            .filter(|lease| lease.owner == caller && lease.is_held(now))
            .ok_or_else(|| unknown(id))?;
        lease.renewed_at = now;
        Ok(lease.scanner.clone())
    }
}

impl Lease {
    /// It does not end during a call.
    fn is_held(&self, now: Instant) -> bool {
        now - self.renewed_at < LEASE || Arc::strong_count(&self.scanner) > 1
    }
}

fn unknown(id: i32) -> Error {
    let seconds = LEASE.as_secs();
    Error::IllegalArgument(format!("This node has no scanner {id}: it was closed, or not used for {seconds} seconds"))
}
