//! Repair that nobody asks for.
//!
//! One live node is responsible for all the ranges of a table. Every so often it asks each node whether the table has
//! been written to, and on an idle ring that is all. Small and large tables have a lane each, so that a pass which takes
//! days does not hold up those that take a moment.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{join, try_join_all};
use gyre_model::{Seconds, TableId, Timestamp, Token, codec};
use gyre_ring::message::{RepairState, Standing, Verb};
use gyre_ring::{Epoch, Metadata, Placed};
use tokio::time::{Instant, sleep, sleep_until};

use super::pass::{self, Pass, Scope};
use super::reconcile::{Obstacle, Reconciled};
use crate::Coordinator;
use crate::internal::{self, REPAIRS};
use crate::quota::Nodes;
use crate::read::Query;
use crate::stored::StoredRow;

/// The most that a small table has on any node.
const SMALL_TABLE_BYTES: u64 = 16 << 20;
/// How fast a lane reads each replica.
const BYTES_PER_SECOND: f64 = (8 << 20) as f64;
/// A table that nobody writes to is still compared this often, which finds damage.
const IDLE_INTERVAL_MICROS: u64 = 7 * 24 * 3600 * 1_000_000;
/// How often a pass over a large table notes on disk how far it is.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(1);

struct Pace {
    is_large: bool,
    survey_interval: Duration,
    /// Between two passes over a table, unless a node comes back.
    rest: Duration,
    ranges_at_once: usize,
}

const SMALL: Pace = Pace {
    is_large: false,
    survey_interval: Duration::from_secs(10),
    rest: Duration::from_secs(20),
    ranges_at_once: 8,
};
const LARGE: Pace = Pace {
    is_large: true,
    survey_interval: Duration::from_secs(30),
    rest: Duration::from_secs(600),
    ranges_at_once: 1,
};

/// A table's latest pass.
#[derive(Clone, Copy)]
struct Bookmark {
    /// Of the table's editions on the live nodes when it began, or zero if it has to be run again whatever they are.
    fingerprint: u64,
    began_at: Timestamp,
    placed_at: Epoch,
    ticket: Option<u64>,
    /// [`Token::MAX`] once it is over.
    reached: Token,
}

struct Lane<'a> {
    coordinator: &'a Coordinator,
    pace: Pace,
    bookmarks: BTreeMap<TableId, Bookmark>,
    /// Until when a table rests, and the nodes that were up.
    resting: BTreeMap<TableId, (Instant, Nodes)>,
}

impl Coordinator {
    pub(crate) async fn repair_in_background(&self) {
        if self.services.auto_repair {
            let lane = |pace| Lane { coordinator: self, pace, bookmarks: BTreeMap::new(), resting: BTreeMap::new() };
            join(lane(SMALL).run(), lane(LARGE).run()).await;
        }
    }
}

impl Lane<'_> {
    async fn run(mut self) {
        if self.pace.is_large {
            self.load_bookmarks().await;
        }
        loop {
            sleep(self.pace.survey_interval).await;
            let metadata = self.coordinator.services.log.current();
            if let Err((node, setback)) = self.repair_what_is_due(&metadata).await {
                tracing::debug!("cannot survey the tables of {node}: {setback}");
            }
        }
    }

    async fn repair_what_is_due(&mut self, metadata: &Metadata) -> Result<(), Obstacle> {
        let (coordinator, live) = (self.coordinator, self.coordinator.live(&metadata.in_service()));
        self.bookmarks.retain(|&table, _| metadata.table(table).is_some());
        self.resting.retain(|_, (until, then)| Instant::now() < *until && live.iter().all(|node| then.contains(node)));
        let tables: Vec<_> = (metadata.schema.tables().filter_map(|table| metadata.table(table.id)))
            .filter(|placed| {
                !self.resting.contains_key(&placed.table.id) && self.is_responsible(placed, metadata, &live)
            })
            .collect();
        if tables.is_empty() {
            return Ok(());
        }

        let ids: Vec<_> = tables.iter().map(|placed| placed.table.id).collect();
        let surveys = try_join_all(live.iter().map(|&node| coordinator.survey(node, &ids, metadata.epoch))).await?;
        for (at, placed) in tables.into_iter().enumerate() {
            let standings: Vec<_> = surveys.iter().map(|survey| survey[at].clone()).collect();
            let Some(bookmark) = self.next_pass(placed.table.id, &standings, metadata, &live) else { continue };
            if let Err((node, setback)) = self.pass(placed, bookmark, metadata).await {
                let name = metadata.member(node).map_or("?", |member| &member.name);
                tracing::debug!(target: "recovery", table = %placed.table, name, %setback, "repair interrupted");
                let done = Reconciled::at(self.bookmarks.get(&placed.table.id).map_or(Token::MIN, |it| it.reached));
                let state = RepairState::Incomplete(format!("Node {name}: {setback}."));
                coordinator.report_repair(placed.table.id, false, state, done);
            }
            self.resting.insert(placed.table.id, (Instant::now() + self.pace.rest, coordinator.live(&live)));
        }
        Ok(())
    }

    /// Tables are dealt to the owners in turn, and pass to the next while one is down.
    fn is_responsible(&self, placed: &Placed, metadata: &Metadata, live: &Nodes) -> bool {
        let owners: Nodes = metadata.owners().map(|member| member.id).collect();
        let (before, from) = owners.split_at(placed.table.id.0 as usize % owners.len().max(1));
        from.iter().chain(before).find(|node| live.contains(node)) == Some(&self.coordinator.services.node)
            && pass::is_replicated(placed)
    }

    /// Where to begin or go on, if the table is in this lane and there is reason to.
    fn next_pass(&self, table: TableId, standings: &[Standing], metadata: &Metadata, live: &Nodes) -> Option<Bookmark> {
        if standings.iter().any(|standing| standing.bytes > SMALL_TABLE_BYTES) != self.pace.is_large {
            return None;
        }
        let editions: Vec<_> = live.iter().zip(standings).map(|(node, standing)| (node, standing.edition)).collect();
        let fingerprint = Token::of(&codec::encode(&(metadata.placed_at, editions))).0 as u64;
        let (now, placed_at) = (self.coordinator.services.clock.now(), metadata.placed_at);
        let fresh = Bookmark { fingerprint, began_at: now, placed_at, ticket: None, reached: Token::MIN };
        let Some(&last) = self.bookmarks.get(&table) else { return Some(fresh) };
        if last.reached < Token::MAX {
            return Some(Bookmark { ticket: last.ticket.filter(|_| last.placed_at == placed_at), ..last });
        }
        let is_due = last.fingerprint != fingerprint
            || now.0.abs_diff(last.began_at.0) > IDLE_INTERVAL_MICROS
            || pass::can_settle(metadata, live) && pass::repaired_before(standings) < Seconds::MAX;
        is_due.then_some(fresh)
    }

    async fn pass(&mut self, placed: &Placed, mut bookmark: Bookmark, metadata: &Metadata) -> Result<(), Obstacle> {
        let (coordinator, table) = (self.coordinator, placed.table.id);
        let scope = if bookmark.reached == Token::MIN {
            Scope::Whole
        } else {
            tracing::debug!(target: "recovery", table = %placed.table, "repair resumed");
            Scope::Rest { reached: bookmark.reached, ticket: bookmark.ticket }
        };
        let mut pass = Pass::begin(coordinator, metadata, placed, scope).await?;
        bookmark.ticket = pass.ticket;
        let (mut stepped, mut saved, mut read_bytes) = (Instant::now(), Instant::now(), 0);
        while pass.step(self.pace.ranges_at_once).await? {
            let done = pass.done();
            coordinator.report_repair(table, false, RepairState::Running, done);
            if !pass.left_out.is_empty() {
                (bookmark.fingerprint, bookmark.ticket) = (0, None);
            }
            if self.pace.is_large && done.reached < Token::MAX && saved.elapsed() >= BOOKMARK_INTERVAL {
                self.save(table, Bookmark { reached: done.reached, ..bookmark }).await;
                saved = Instant::now();
            }
            sleep_until(stepped + Duration::from_secs_f64((done.read_bytes - read_bytes) as f64 / BYTES_PER_SECOND))
                .await;
            (stepped, read_bytes) = (Instant::now(), done.read_bytes);
        }
        self.save(table, Bookmark { reached: Token::MAX, ..bookmark }).await;
        pass.left_out.pop().map_or(Ok(()), Err)?;
        pass.settle().await?;
        coordinator.report_repair(table, false, RepairState::Done, pass.done());
        Ok(())
    }

    /// A bookmark that does not reach the disk only costs work after a restart.
    async fn save(&mut self, table: TableId, bookmark: Bookmark) {
        self.bookmarks.insert(table, bookmark);
        if self.pace.is_large {
            let Bookmark { fingerprint, began_at, placed_at, ticket, reached } = bookmark;
            let numbers =
                [table.0.into(), fingerprint, began_at.0 as u64, placed_at.0, ticket.unwrap_or(0), reached.0 as u64];
            let (numbers, coordinator) = (numbers.map(u64::to_be_bytes), self.coordinator);
            let row = internal::insert(&REPAIRS, coordinator.unique_timestamp(), &numbers.each_ref().map(|it| &it[..]));
            _ = coordinator.ask(coordinator.services.node, Verb::Write(vec![row]), Epoch::default(), None).await;
        }
    }

    async fn load_bookmarks(&mut self) {
        let mut query = Some(Query::scan(&REPAIRS));
        while let Ok(Some(rows)) = self.coordinator.read_stored(&mut query).await {
            self.bookmarks.extend(rows.iter().map(|row: &StoredRow| {
                let bookmark = Bookmark {
                    fingerprint: row.number(1),
                    began_at: Timestamp(row.number(2) as i64),
                    placed_at: Epoch(row.number(3)),
                    ticket: Some(row.number(4)).filter(|&ticket| ticket != 0),
                    reached: Token(row.number(5) as i64),
                };
                (TableId(row.number(0) as u32), bookmark)
            }));
        }
    }
}
