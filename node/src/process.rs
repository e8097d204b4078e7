//! What a node asks of the operating system for its whole process.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn prepare() {
    allow_many_open_files();
    // sled and quinn reserve 30 MiB that they barely touch. With huge pages all of it would be resident.
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::thread::disable_transparent_huge_pages(true) {
        tracing::debug!("cannot turn off transparent huge pages: {error}");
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
