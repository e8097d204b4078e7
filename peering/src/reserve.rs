//! A file that holds on to room for the metadata store, and gives it up bit by bit when the disk is full.
//!
//! The tables leave the last of the disk alone, so this matters when something else has filled it. The node can then
//! still start, and still record the DROP that frees space.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

const FILE: &str = "reserve";
const RESERVE_BYTES: u64 = 8 << 20;
/// The store is written only if this much is free.
const ROOM_BYTES: u64 = 1 << 20;

/// Fails as [`io::ErrorKind::StorageFull`] if there is too little room even without the reserve. It blocks.
pub fn make_room(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let file = File::options().write(true).create(true).truncate(false).open(folder.join(FILE))?;
    let (space, held) = (fstatvfs(&file)?, file.metadata()?.len());
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    // A file system that does not know its size says zero.
    let lacking = if space.f_blocks == 0 { 0 } else { ROOM_BYTES.saturating_sub(free) };
    if lacking > held {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full: free some space"));
    }
    if lacking > 0 {
        file.set_len(held - lacking)?;
    } else if held < RESERVE_BYTES && free >= 2 * RESERVE_BYTES {
        // Where this is not supported, there is no reserve.
        _ = fallocate(&file, FallocateFlags::empty(), 0, RESERVE_BYTES);
    }
    Ok(())
}
