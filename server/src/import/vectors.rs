//! Imports what `nextup export vectors` wrote.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nextup_index::{MAX_DIM, Metric};

use super::exported_lines::ExportedLines;
use crate::catalog::item::{ID, name_from};
use crate::catalog::{Catalog, ExportedVector, VECTORS_PER_STATEMENT};
use crate::keyed::Keyed;
use crate::serving::let_server_catch_up;
use crate::store::{DataDir, Database};

/// Room for the longest id, and for the widest vector with every number at full length.
const MOST_LINE_BYTES: u64 = 128 << 10;
const MOST_KEY_BYTES: usize = 64;

/// Checks every line, and then stores them. Returns how many there are, and how many were new or
/// differed.
pub async fn import_vectors(database: &Database, dir: &DataDir, path: &Path) -> Result<(u64, u64)> {
    let (catalog, mut waits_for_server) = (Catalog::new(database), true);
    let lines = ExportedLines {
        most_line_bytes: MOST_LINE_BYTES,
        lines_per_page: VECTORS_PER_STATEMENT,
        parse,
    };
    let store = async |page: &[ExportedVector]| {
        if waits_for_server {
            let revision = catalog.state().await?.revision;
            waits_for_server = let_server_catch_up(database, dir, revision).await?;
        }
        database.give_way().await;
        catalog.restore_vectors(page).await
    };
    lines.import(dir, path, store).await
}

fn parse(line: &[u8], before: Option<&ExportedVector>) -> Result<ExportedVector> {
    let Keyed::<ExportedVector>(exported) =
        serde_json::from_slice(line).context("expected a line of `nextup export vectors`")?;
    let ExportedVector { table, id, vector } = &exported;
    ensure!(
        (1..=MOST_KEY_BYTES).contains(&table.len())
            && table.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')),
        "table must be the checksum that the export wrote"
    );
    name_from(&id.as_str().into(), ID)?;
    ensure!((1..=MAX_DIM).contains(&vector.len()), "a vector has 1 to {MAX_DIM} numbers");
    if let Some(before) = before.filter(|before| before.table == *table) {
        let (found, expected) = (vector.len(), before.vector.len());
        // Either may have a bias.
        ensure!(
            found.abs_diff(expected) <= 1,
            "the vector has {found} numbers, and the one before has {expected}"
        );
    }
    // The index decides which numbers it takes.
    Metric::Dot.prepare(vector, &mut vec![0.0; vector.len()])?;
    Ok(exported)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_line_of_an_export_is_read_back_exactly_and_a_bad_one_names_its_fault() {
        let vector = vec![-1.234_567_9e-5; MAX_DIM];
        let longest = ExportedVector { table: "a".into(), id: "\"".repeat(1024), vector };
        let line = serde_json::to_vec(&longest).unwrap();
        assert!(
            line.len() < MOST_LINE_BYTES as usize
                && parse(&line, None).unwrap().vector == longest.vector
        );
        for (line, cause) in [
            (r#"{"id": "a", "vector": [1]}"#, "missing field `table`"),
            (r#"{"table": "mine", "id": "a", "vector": [1]}"#, "checksum"),
            (r#"{"table": "0a", "id": "", "vector": [1]}"#, "id"),
            (r#"{"table": "0a", "id": "a", "vector": []}"#, "1 to 4096"),
            (r#"{"table": "0a", "id": "a", "vector": [2e15]}"#, "1e15"),
            (r#"{"table": "a", "id": "a", "vector": [1]}"#, "the one before has 4096"),
        ] {
            let error = format!("{:#}", parse(line.as_bytes(), Some(&longest)).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}
