//! One attempt at a read: plan it, walk the rows, and make the reply.

use gyre_index::{Plan, Planner};
use gyre_model::versions::ScreenMaker;
use gyre_model::{Ranking, Span};
use gyre_ring::message::{Batch, Order, Purpose, Read, ReadPlan, Refusal};
use gyre_storage::{Access, Direction, Result, Snapshot};

use super::reply::Reply;
use super::usage::Tally;
use super::walk::{Walk, unrepaired};
use super::work::{SEEK, Work};
use super::{ranked, versioned};
use crate::repair::Contents;

pub(super) struct Outcome {
    pub batch: Batch,
    pub tally: Tally,
}

pub(super) fn attempt(
    snapshot: &Snapshot,
    read: &Read,
    maker: Option<&ScreenMaker>,
    work: Work<'_>,
) -> Result<Result<Outcome, Refusal>> {
    if let Purpose::Versions(versions) = &read.purpose {
        return versioned::attempt(snapshot, read, versions, maker, work);
    }
    let (mut reply, mut tally) = (Reply::new(snapshot.table(), read), Tally::default());
    let direction = if read.order == Order::Reverse { Direction::Reverse } else { Direction::Forward };
    let has_choice = !read.filter.is_all() && !snapshot.table().indexes.is_empty() || ranking(read).is_some();

    let (access, repaired_before) = (work.access, snapshot.repaired_before());
    let reached = if matches!(read.purpose, Purpose::Lookup) {
        look_up(snapshot, read, work, &mut reply, &mut tally)?
    } else if !has_choice && !read.broadcast {
        Walk::new(snapshot, read, direction, work.access, work, &mut tally).run(&read.spans, None, &mut reply)?
    } else {
        work.expect(read.filter.size() * SEEK)?;
        let planner = Planner::new(snapshot, &read.spans, !read.broadcast, work.access)?;
        let plan = plan(&planner, read)?;
        if let Some(refusal) = awaited_build(&planner, &plan, read)? {
            return Ok(Err(refusal));
        }
        if let Order::Ranked { ranking, from } = &read.order {
            let walk = Walk::new(snapshot, read, direction, work.access, work, &mut tally);
            ranked::read(walk, &planner, &plan, *ranking, from, &mut reply)?
        } else {
            if read.broadcast {
                work.expect(expected_work(&plan, read))?;
            }
            let search = planner.search(&plan, direction)?;
            let (direction, access) = match &search {
                Some(_) => (Direction::Forward, work.access),
                // A long scan would push everything else out of the cache.
                None if read.broadcast && work.access == Access::Wait => (direction, Access::Bulk),
                None => (direction, work.access),
            };
            if search.is_some() {
                tally.note_plan(&plan);
            }
            Walk::new(snapshot, read, direction, access, work, &mut tally).run(&read.spans, search, &mut reply)?
        }
    };
    tally.rows = reply.rows();
    let mut batch = Batch { repaired_before, ..reply.finish(reached) };
    // An index has passed over most of the spans, so going through them would cost far more than the read.
    if let Some(lens) = unrepaired(snapshot, read).filter(|_| tally.met_deleted_range && tally.indexes.is_empty()) {
        let covered = Span::intersect_all(&read.spans, &[covered(batch.reached.clone(), direction)]);
        batch.deleted = Contents::new(snapshot, lens, |_, _| {}).walk(&covered, access, usize::MAX)?.deleted;
    }
    Ok(Ok(Outcome { batch, tally }))
}

fn covered(reached: Option<Vec<u8>>, direction: Direction) -> Span {
    match (reached, direction) {
        (None, _) => Span::all(),
        (Some(end), Direction::Forward) => Span { end, ..Span::all() },
        (Some(start), Direction::Reverse) => Span { start, ..Span::all() },
    }
}

pub(super) fn explain(snapshot: &Snapshot, read: &Read) -> Result<Result<ReadPlan, Refusal>> {
    let planner = Planner::new(snapshot, &read.spans, !read.broadcast, Access::Wait)?;
    let (plan, mut tally) = (plan(&planner, read)?, Tally::default());
    if let Some(refusal) = awaited_build(&planner, &plan, read)? {
        return Ok(Err(refusal));
    }
    let bands = ranking(read).map(|ranking| planner.bands(ranking, &[], &read.filter, &plan, max_rows(read)));
    match bands.transpose()?.flatten() {
        Some(bands) => tally.note_index(bands.index(), true),
        None => tally.note_plan(&plan),
    }
    let indexes = tally.indexes.iter().map(|&(index, _)| index).collect();
    Ok(Ok(ReadPlan { indexes, candidates: plan.candidates.round() as u64, rows: plan.rows.round() as u64 }))
}

/// The refusal of a read that may not filter, and would have to because its index is still being built.
fn awaited_build(planner: &Planner<'_>, plan: &Plan<'_>, read: &Read) -> Result<Option<Refusal>> {
    if !read.needs_index || !plan.is_scan() {
        return Ok(None);
    }
    let unbuilt = planner.unbuilt(&read.filter, ranking(read))?;
    Ok(unbuilt.map(|(index, percent)| Refusal::IndexBuilding { name: index.name.clone(), percent }))
}

/// A ranked read that follows the plan must see every match, whatever its limit.
fn plan<'a>(planner: &Planner<'a>, read: &Read) -> Result<Plan<'a>> {
    planner.plan(&read.filter, if ranking(read).is_some() { u32::MAX } else { max_rows(read) })
}

fn ranking(read: &Read) -> Option<Ranking> {
    if let Order::Ranked { ranking, .. } = read.order { Some(ranking) } else { None }
}

pub(super) fn max_rows(read: &Read) -> u32 {
    if matches!(read.purpose, Purpose::Fold(_)) { u32::MAX } else { read.max_rows.max(1) }
}

/// Nothing tells how long a scan must look for its matches, so it is expected to go to the end.
fn expected_work(plan: &Plan<'_>, read: &Read) -> usize {
    let wanted = plan.candidates.min(max_rows(read).into()) as usize;
    match plan.is_scan() {
        true if read.filter.is_all() => wanted,
        true => plan.candidates as usize,
        false => wanted * SEEK,
    }
}

fn look_up(
    snapshot: &Snapshot,
    read: &Read,
    mut work: Work<'_>,
    reply: &mut Reply<'_>,
    tally: &mut Tally,
) -> Result<Option<Vec<u8>>> {
    let (mut cursor, mut keys) = (snapshot.cursor(Direction::Forward, work.access), read.spans.iter());
    for key in keys.by_ref().map(|span| &span.start) {
        work.spend(SEEK)?;
        reply.push_record(key, cursor.get(key)?);
        tally.examined += 1;
        if reply.is_full() {
            break;
        }
    }
    tally.sstables = cursor.sstables_read();
    Ok(keys.next().map(|span| span.start.clone()))
}
