//! Streams a table bundle's rows into the index. Rows for items that do not exist are skipped.

use anyhow::Result;
use nextup_index::IndexWriter;
use nextup_index::mapped::MappedMut;
use nextup_model::{Bundle, Table, TableSpec};

use super::encode::tolerate;
use super::{Build, Checkpoint, create_index};
use crate::generation::{self, Items};
use crate::refusal::{quoted, refuse};

const FOUND_BY_ALIAS: u8 = 1;
const FOUND_BY_ID: u8 = 2;

pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    spec: &TableSpec,
    items: &Items,
) -> Result<IndexWriter> {
    let (mut table, rows) = (Table::open(bundle, spec)?, items.rows());
    (checkpoint.dim, checkpoint.device) = (table.dim(), "cpu".into());
    let mut writer = create_index(&build.index_folder(), bundle, rows, table.dim())?;
    let mut found = MappedMut::<u8>::scratch(&build.folder, rows as usize)?;
    let (mut vector, mut first_id, mut fault) = (Vec::new(), None, String::new());
    for position in 0..table.rows() {
        let Some(id) = table.next_id()? else { break };
        let by_alias = || {
            items.row_of_alias(&id, |row| found[row as usize] == 0).map(|row| (row, FOUND_BY_ALIAS))
        };
        if let Some((row, how)) =
            items.row_of_id(&id).map(|row| (row, FOUND_BY_ID)).or_else(by_alias)
        {
            if std::mem::replace(&mut found[row as usize], how) == FOUND_BY_ID {
                refuse!(Model, "{} has the id {} twice", spec.ids, quoted(&id));
            }
            table.read_vector(position, &mut vector)?;
            if let Err(error) = writer.set(row, &vector) {
                fault = error.to_string();
                if let Err(refusal) = tolerate(build, checkpoint, items.id(row), &fault) {
                    build.progress.update(|report| report.list_unencoded(items.id(row), &fault));
                    return Err(refusal);
                }
            }
        }
        first_id.get_or_insert(id);
        if position % 1024 == 0 {
            build.progress.advance(0.8 * position as f64 / table.rows() as f64);
        }
    }
    if writer.rows_with_vector() == 0 {
        let (theirs, ours) = (quoted(&first_id.unwrap_or_default()), quoted(items.id(0)));
        refuse!(
            Model,
            "the table has a vector for no item: its ids are like {theirs}, the catalogue's like {ours}"
        );
    }

    let mut keys = MappedMut::create(&build.folder.join(generation::INPUT_KEYS), rows as usize)?;
    for row in 0..rows {
        keys[row as usize] = checkpoint.recipe()?.input(bundle, &items.item(row)?).key;
        if !writer.has(row) {
            let reason =
                if found[row as usize] == 0 { "the table has no row for it" } else { &fault };
            build.progress.update(|report| report.list_unencoded(items.id(row), reason));
        }
    }
    keys.finish()?;
    let with_vector = writer.rows_with_vector();
    build.progress.update(|report| report.items_encoded = with_vector);
    Ok(writer)
}
