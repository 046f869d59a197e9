//! Reads the rows of all files into temporary files, and checks each as an item.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::cells::item_from;
use super::columns::FileColumns;
use super::fields::FileFields;
use super::rows::ItemRows;
use super::{Import, ImportedItems, id_field, totals};
use crate::catalog::Attributes;
use crate::catalog::item::{ID, elements};
use crate::error::quoted;
use crate::import::OnImportProgress;
use crate::import::files::Place;
use crate::import::formats::{ReadContext, Row, Typing};
use crate::store::StringsWriter;

/// So many of a file's rows are held until its fields are chosen.
const FIRST_ROWS: usize = 1000;
const FIRST_ROWS_BYTES: usize = 2 << 20;
const BYTES_PER_VALUE: usize = 160;
const MOST_TOTALS_NAMED: usize = 20;

struct ItemReader<'a> {
    import: &'a Import,
    ids: StringsWriter,
    rows: StringsWriter,
    columns: FileColumns,
    imported: ImportedItems,
}

#[derive(Default)]
struct FileState {
    first_rows: Vec<GoodRow>,
    first_bytes: usize,
    fields: Option<FileFields>,
    has_aliases: bool,
    other_lines: u64,
}

struct GoodRow {
    /// Its file within a folder or a zip, or else empty.
    part: String,
    line: u64,
    typing: Typing,
    values: Attributes,
}

pub fn read(
    import: &Import,
    folder: &Path,
    progress: &OnImportProgress,
) -> Result<(ItemRows, ImportedItems)> {
    let mut reader = ItemReader {
        import,
        ids: StringsWriter::create(&folder.join("ids"))?,
        rows: StringsWriter::create(&folder.join("rows"))?,
        columns: FileColumns::new(&import.files),
        imported: ImportedItems { dry_run: import.files.dry_run, ..ImportedItems::default() },
    };
    let is_header = |names: &[&str]| match &import.id_field {
        Some(field) => names.contains(&field.as_str()),
        None => id_field::may_be_among(names),
    };
    let (files, mut read) = (&import.files, Vec::new());
    let context =
        ReadContext { files, is_header: &is_header, keeps_local_times: false, folder, progress };
    for file in &files.paths {
        let failed = || format!("nothing was imported: {}", file.display());
        let fields = reader.read_file(file, &context).with_context(failed)?;
        read.extend(fields.map(|fields| (reader.imported.rows, fields)));
    }
    let ItemReader { ids, rows, mut columns, mut imported, .. } = reader;
    if imported.rows == 0 {
        bail!("nothing was imported: every row is bad");
    }
    imported.warnings.extend(columns.choose_types(files)?);
    let (ids, rows) = (ids.finish()?, rows.finish()?);
    Ok((ItemRows { folder: folder.to_owned(), ids, rows, columns, files: read }, imported))
}

impl ItemReader<'_> {
    /// `None` if every row is bad.
    fn read_file(&mut self, file: &Path, context: &ReadContext) -> Result<Option<FileFields>> {
        let (mut state, mut count) = (FileState::default(), 0);
        context.rows(file, &mut |part, Row { line, typing, values }| {
            count += 1;
            match values {
                Ok(values) => {
                    self.hold(file, GoodRow { part: part.into(), line, typing, values }, &mut state)
                }
                Err(error) => self.skip(file, Place { part, line }, &error),
            }
        })?;
        if count == 0 {
            bail!("it has no rows");
        }
        self.settle(file, &mut state)?;
        if let Some(field) = self.import.alias_field.as_ref().filter(|_| !state.has_aliases) {
            bail!("no row has the --alias-field {}", quoted(field));
        }
        if state.other_lines > 0 {
            let warning =
                format!("{} lines are not about items, and are left out", state.other_lines);
            self.imported.warnings.push(warning);
        }
        Ok(state.fields)
    }

    fn hold(&mut self, file: &Path, row: GoodRow, state: &mut FileState) -> Result<()> {
        if state.fields.is_some() {
            return self.take(file, row, state);
        }
        let values = row
            .values
            .iter()
            .flat_map(|(name, value)| elements(value).iter().map(move |v| (name, v)));
        let size =
            |(name, value): (&String, &Value)| name.len() + value.as_str().map_or(0, str::len);
        state.first_bytes += values.map(|value| BYTES_PER_VALUE + size(value)).sum::<usize>();
        state.first_rows.push(row);
        if state.first_rows.len() >= FIRST_ROWS || state.first_bytes > FIRST_ROWS_BYTES {
            self.settle(file, state)?;
        }
        Ok(())
    }

    /// Chooses the file's fields, and takes the rows that have waited for that.
    fn settle(&mut self, file: &Path, state: &mut FileState) -> Result<()> {
        let rows = std::mem::take(&mut state.first_rows);
        let Some(first) = rows.first() else { return Ok(()) };
        let values = Vec::from_iter(rows.iter().map(|row| &row.values));
        let fields = FileFields::of(&values, first.typing, self.import)?;
        self.imported.id_field = Some(fields.id.clone());
        self.imported.alias_field.clone_from(&fields.alias);
        self.imported.text_fields.clone_from(&fields.text);
        state.fields = Some(fields);
        rows.into_iter().try_for_each(|row| self.take(file, row, state))
    }

    fn take(&mut self, file: &Path, row: GoodRow, state: &mut FileState) -> Result<()> {
        let GoodRow { part, line, typing, values } = row;
        let Some(fields) = &mut state.fields else { return Ok(()) };
        let place = Place { part: &part, line };
        if fields.id != ID && !fields.has_other_id && values.contains_key(ID) {
            let field = quoted(&fields.id);
            bail!("{place} has an \"id\", but earlier rows only {field}; choose with --id-field");
        }
        let Some(values) = fields.item_row(values, typing) else {
            state.other_lines += 1;
            return Ok(());
        };
        if typing == Typing::Cells && totals::is_totals(&values, &fields.id, &fields.text) {
            if self.imported.warnings.len() < MOST_TOTALS_NAMED {
                self.imported.warnings.push(format!("{place} is left out as a row of totals"));
            }
            return Ok(());
        }
        state.has_aliases |= fields.alias.as_ref().is_some_and(|field| values.contains_key(field));
        let stored = item_from(values, typing, fields).and_then(|item| {
            self.columns.observe(&item.attributes, typing, line);
            Ok(item.stored()?)
        });
        match stored {
            Ok(item) => {
                self.imported.rows += 1;
                self.ids.push(&item.id)?;
                self.rows.push(&format!("{}{}", typing as usize, item.json))
            }
            Err(error) => self.skip(file, place, &error),
        }
    }

    fn skip(&mut self, file: &Path, place: Place, error: &anyhow::Error) -> Result<()> {
        self.import.files.skip(file, place, error).map(|()| self.imported.skipped_rows += 1)
    }
}
