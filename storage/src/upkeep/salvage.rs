//! Copying what can be read of a damaged SSTable, and working out what cannot.

use gyre_model::Deletion;
use gyre_model::record::{self, Header, Record};

use crate::loss::{Loss, partitions_between};
use crate::sstable::SsTableWriter;
use crate::{Access, Error, Result, SsTable};

/// Gives `writer` the readable records. There is no loss if the fault has passed. `go_on` may end the work early.
///
/// A deleted range whose other end is in a hole is cut off there, so that it hides nothing that it did not before.
pub(super) fn salvage(
    damaged: &SsTable,
    writer: &mut SsTableWriter,
    go_on: impl Fn() -> Result<()>,
) -> Result<Option<Loss>> {
    let (mut cursor, mut row) = (damaged.cursor(Access::Bulk), 0);
    // The last record read, which is written once we know whether a hole follows it.
    let (mut key, mut held) = (damaged.first_key().to_vec(), None::<Vec<u8>>);
    let (mut cause, mut holes, mut in_hole) = (None, Vec::new(), false);
    let mut put = |key: &[u8], record: &[u8]| match Record::new(record).is_redundant() {
        true => Ok(()),
        false => writer.add(key, record),
    };
    while row < damaged.rows() {
        go_on()?;
        match cursor.seek_number(row) {
            Ok(()) => {
                held.take().map_or(Ok(()), |record| put(&key, &record))?;
                held = Some(if std::mem::take(&mut in_hole) {
                    holes.push(partitions_between(&key, cursor.key()));
                    with_header(cursor.value(), |header| header.before = Deletion::NONE)
                } else {
                    cursor.value().to_vec()
                });
                cursor.key().clone_into(&mut key);
                row += 1;
            }
            Err(error @ Error::Corrupt { .. }) => {
                held = held.map(|record| with_header(&record, |header| header.cover = Deletion::NONE));
                cause.get_or_insert(error);
                (in_hole, row) = (true, cursor.end_of_part(row));
            }
            Err(error) => return Err(error),
        }
    }
    held.map_or(Ok(()), |record| put(&key, &record))?;
    holes.extend(in_hole.then(|| partitions_between(&key, damaged.last_key())));
    Ok(cause.map(|cause| Loss::new(damaged.file.name(), &cause, holes, damaged.first_deletion())))
}

fn with_header(record: &[u8], change: impl FnOnce(&mut Header)) -> Vec<u8> {
    let (mut record, mut changed) = (Record::new(record), Vec::new());
    change(&mut record.header);
    record::write(&record.header, record.cells(), &mut changed);
    changed
}
