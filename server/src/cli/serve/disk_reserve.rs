//! A file that holds a little of the disk for the next start.
//!
//! SQLite must write a small index beside a database before it can read it. On a disk with no
//! space at all, a server could otherwise not start.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::{KIB, MIB};
use nextup_index::mapped::MappedMut;

use crate::store::{DataDir, blocking, files};

const RESERVE_BYTES: u64 = MIB;
/// Less would not be enough for a start.
const MIN_RESERVE_BYTES: u64 = 96 * KIB;
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub fn release(dir: &DataDir) {
    // There may be none.
    _ = fs_err::remove_file(path(dir));
}

/// Takes the reserve, or as much as the disk can spare, and tops it up later. Runs for ever.
pub async fn keep(dir: &DataDir) {
    loop {
        let dir = dir.clone();
        // A disk that is too full for it is reported by the writes that fail.
        _ = blocking(move || top_up(&dir)).await;
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

fn top_up(dir: &DataDir) -> anyhow::Result<()> {
    let held = fs_err::metadata(path(dir)).map_or(0, |metadata| metadata.len());
    let free = files::free_bytes(dir.path()).unwrap_or(2 * RESERVE_BYTES);
    let wanted = RESERVE_BYTES.min(free / 4 * 3);
    if wanted > held.max(MIN_RESERVE_BYTES) {
        release(dir);
        MappedMut::<u8>::create(&path(dir), wanted as usize)?;
    }
    Ok(())
}

fn path(dir: &DataDir) -> PathBuf {
    dir.server_budget().with_file_name("server.reserve")
}
