//! Reading many adjacent blocks with one system call, for a cursor that goes through a file.

use super::Extent;
use crate::DiskFile;

const MAX_BYTES: usize = 48 << 10;

pub(super) struct ReadAhead {
    max_bytes: usize,
    /// What the file holds from `offset` on.
    bytes: Vec<u8>,
    offset: u64,
    /// Where the last part that was asked for ends, and the size of those that have followed each other up to there.
    run_end: u64,
    run_bytes: usize,
}

impl ReadAhead {
    #[inline]
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes: max_bytes.min(MAX_BYTES), bytes: Vec::new(), offset: 0, run_end: 0, run_bytes: 0 }
    }

    /// The stored part. It reads as far ahead as the cursor has come, so a short walk wastes little.
    ///
    /// With `None` the caller reads the part alone. So a bad sector fails only the part that lies on it.
    pub fn get(&mut self, file: &dyn DiskFile, file_bytes: u64, Extent { offset, len }: Extent) -> Option<&[u8]> {
        let (end, len) = (offset + u64::from(len), len as usize);
        let is_held = self.offset <= offset && end <= self.offset + self.bytes.len() as u64;
        self.run_bytes = len + if is_held || offset == self.run_end { self.run_bytes } else { 0 };
        self.run_end = end;
        if !is_held {
            let wanted = self.run_bytes.min(self.max_bytes).min(file_bytes.saturating_sub(offset) as usize);
            if wanted <= len {
                return None;
            }
            self.bytes.reserve_exact(wanted.saturating_sub(self.bytes.len()));
            self.bytes.resize(wanted, 0);
            self.offset = offset;
            file.read(offset, &mut self.bytes).inspect_err(|_| *self = Self::new(self.max_bytes)).ok()?;
        }
        Some(&self.bytes[(offset - self.offset) as usize..][..len])
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    const PART_BYTES: u32 = 1000;
    const PARTS: u64 = 1000;
    const BAD_PART: u64 = 500;

    /// Each byte is the number of its part. It counts reads.
    struct Scratched(AtomicUsize);

    impl DiskFile for Scratched {
        fn size(&self) -> io::Result<u64> {
            Ok(PARTS * u64::from(PART_BYTES))
        }

        fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
            self.0.fetch_add(1, Relaxed);
            for (byte, part) in buffer.iter_mut().zip((offset..).map(|at| at / u64::from(PART_BYTES))) {
                *byte = if part == BAD_PART || part >= PARTS { Err(io::ErrorKind::InvalidData)? } else { part as u8 };
            }
            Ok(())
        }

        fn read_cached(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
            unreachable!()
        }

        fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
            unreachable!()
        }

        fn sync(&self) -> io::Result<()> {
            unreachable!()
        }
    }

    /// Returns the parts that were left to the caller, and how many reads there were.
    fn walk(parts: impl Iterator<Item = u64>) -> (Vec<u64>, usize) {
        let (file, mut ahead) = (Scratched(0.into()), ReadAhead::new(usize::MAX));
        let left = parts.filter(|&part| {
            let extent = Extent { offset: part * u64::from(PART_BYTES), len: PART_BYTES };
            let held = ahead.get(&file, file.size().unwrap(), extent);
            held.inspect(|held| assert_eq!(**held, [part as u8; PART_BYTES as usize])).is_none()
        });
        (left.collect(), file.0.into_inner())
    }

    #[test]
    fn only_a_forward_walk_reads_ahead_and_a_bad_sector_is_left_to_the_caller() {
        let (left, reads) = walk(0..PARTS);
        assert!(left.contains(&BAD_PART) && left.len() < 20 && reads < 60, "{left:?}, {reads}");
        assert_eq!(walk((1..PARTS).rev()).1, 0);
        assert_eq!(walk((1..PARTS).step_by(2)).1, 0);
    }
}
