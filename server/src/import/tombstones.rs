//! Imports what `nextup export departures` wrote.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::open_text;
use crate::catalog::item::name_from;
use crate::catalog::{Events, PAGE_EVENTS, UserTombstone};
use crate::store::files::AtPath;
use crate::store::{DataDir, Database};

/// Room for the longest id, with every byte escaped.
const MOST_LINE_BYTES: u64 = 8 << 10;

/// Checks every line, and then stores them. Returns how many there are, and how many were new.
pub async fn import_tombstones(
    database: &Database,
    dir: &DataDir,
    path: &Path,
) -> Result<(u64, u64)> {
    // A copy, since a pipe can be read only once.
    let mut copy = tempfile::tempfile_in(dir.path()).at(dir.path())?;
    std::io::copy(&mut open_text(path)?, &mut copy).at(path)?;

    let (events, mut rows, mut added) = (Events::new(database), 0, 0);
    for stores in [false, true] {
        copy.rewind()?;
        let mut reader = BufReader::new(&copy);
        let lines = std::iter::from_fn(|| {
            let mut line = Vec::new();
            let read = reader.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut line);
            (!matches!(read, Ok(0))).then(|| read.map(|_| line))
        });
        let is_blank = |line: &Vec<u8>| line.trim_ascii().is_empty();
        let mut lines =
            (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(is_blank)).peekable();
        while lines.peek().is_some() {
            let read = |(number, line): (u64, std::io::Result<Vec<u8>>)| {
                let failed = || format!("nothing was imported: {}: line {number}", path.display());
                line.map_err(Into::into).and_then(|line| parse(&line)).with_context(failed)
            };
            let page: Vec<_> =
                lines.by_ref().take(PAGE_EVENTS as usize).map(read).collect::<Result<_>>()?;
            if stores {
                (rows, added) =
                    (rows + page.len() as u64, added + events.add_tombstones(&page).await?);
            }
        }
    }
    Ok((rows, added))
}

fn parse(line: &[u8]) -> Result<UserTombstone> {
    let mut tombstone: UserTombstone =
        serde_json::from_slice(line).context("expected a line of `nextup export departures`")?;
    let hash = &mut tombstone.user_sha256;
    hash.make_ascii_lowercase();
    ensure!(
        hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "user_sha256 must be 64 hexadecimal digits"
    );
    tombstone
        .merged_into
        .as_deref()
        .map(|merged_into| name_from(&merged_into.into(), "merged_into"))
        .transpose()?;
    Ok(tombstone)
}
