//! What a node asks of the operating system for its whole process.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn prepare() {
    allow_many_open_files();
    allow_huge_pages(false);
}

/// Huge pages spare a busy node about a tenth of its CPU. In a small one they would make resident the 30 MiB that sled
/// and quinn reserve and barely touch.
pub async fn allow_huge_pages_once_large() {
    const LARGE_BYTES: usize = 64 << 20;
    let resident_pages = || std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse::<usize>().ok();
    while resident_pages().is_some_and(|pages| pages * rustix::param::page_size() < LARGE_BYTES) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    allow_huge_pages(true);
}

fn allow_huge_pages(#[cfg_attr(not(target_os = "linux"), expect(unused))] allowed: bool) {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::thread::disable_transparent_huge_pages(!allowed) {
        tracing::debug!("cannot switch transparent huge pages: {error}");
    }
}

/// Each client, SSTable and index file takes one, and a shell often allows only 1,024 or 256.
fn allow_many_open_files() {
    /// The most that macOS grants when it claims to have no limit.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(OPEN_MAX)));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
}
