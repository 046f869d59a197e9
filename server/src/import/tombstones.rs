//! Imports what `nextup export departures` wrote.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::exported_lines::ExportedLines;
use crate::catalog::item::name_from;
use crate::catalog::{Events, PAGE_EVENTS, UserTombstone};
use crate::store::{DataDir, Database};

/// Room for the longest id, with every byte escaped.
const MOST_LINE_BYTES: u64 = 8 << 10;

/// Checks every line, and then stores them. Returns how many there are, and how many were new.
pub async fn import_tombstones(
    database: &Database,
    dir: &DataDir,
    path: &Path,
) -> Result<(u64, u64)> {
    let (events, lines_per_page) = (Events::new(database), PAGE_EVENTS as usize);
    let lines = ExportedLines { most_line_bytes: MOST_LINE_BYTES, lines_per_page, parse };
    lines.import(dir, path, async |page| events.add_tombstones(page).await).await
}

fn parse(line: &[u8], _: Option<&UserTombstone>) -> Result<UserTombstone> {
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
