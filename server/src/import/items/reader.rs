//! Reads the rows of all files into temporary files, and checks each as an item.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::runtime::Handle;

use super::cells::{clear_placeholders, item_from};
use super::columns::FileColumns;
use super::fields::FileFields;
use super::rows::ItemRows;
use super::{Import, ImportedItems, former_names, id_field};
use crate::catalog::Attributes;
use crate::catalog::item::{ID, elements};
use crate::error::quoted;
use crate::import::OnImportProgress;
use crate::import::files::Place;
use crate::import::formats::{ReadContext, Row, Typing};
use crate::store::{Database, StringsWriter};

/// So many of a file's rows are held until its fields are chosen.
const FIRST_ROWS: usize = 1000;
const FIRST_ROWS_BYTES: usize = 2 << 20;
const BYTES_PER_VALUE: usize = 160;
const MOST_TOTALS_NAMED: usize = 20;

struct ItemReader<'a> {
    import: &'a Import,
    database: &'a Database,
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
    children: u64,
    part: String,
    /// Whether the last row could not be read.
    follows_bad_row: bool,
}

struct GoodRow {
    /// Its file within a folder or a zip, or else empty.
    part: String,
    line: u64,
    follows_bad_row: bool,
    typing: Typing,
    values: Attributes,
}

pub fn read(
    import: &Import,
    database: &Database,
    folder: &Path,
    progress: &OnImportProgress,
) -> Result<(ItemRows, ImportedItems)> {
    let mut reader = ItemReader {
        import,
        database,
        ids: StringsWriter::create(&folder.join("ids"))?,
        rows: StringsWriter::create(&folder.join("rows"))?,
        columns: FileColumns::new(&import.files),
        imported: ImportedItems { dry_run: import.files.dry_run, ..ImportedItems::default() },
    };
    // Whether any row of a file was a header, once one has been asked about.
    let has_header = Cell::new(None);
    let is_header = |names: &[&str]| {
        let is_header = match &import.id_field {
            Some(field) => names.contains(&field.as_str()),
            None => id_field::may_be_among(names),
        };
        has_header.set(has_header.get().max(Some(is_header)));
        is_header
    };
    let (files, mut read) = (&import.files, Vec::new());
    let context = ReadContext {
        files,
        is_header: &is_header,
        keeps_local_times: false,
        folder,
        progress,
        pages: Default::default(),
    };
    for file in &files.paths {
        let failed = || format!("nothing was imported: {}", file.display());
        let fields = reader.read_file(file, &context, &has_header).with_context(failed)?;
        read.extend(fields.map(|fields| (reader.imported.rows, fields)));
    }
    context.pages.check(import.replace)?;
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
    fn read_file(
        &mut self,
        file: &Path,
        context: &ReadContext,
        has_header: &Cell<Option<bool>>,
    ) -> Result<Option<FileFields>> {
        let (mut state, mut count) = (FileState::default(), 0);
        context.rows(file, &mut |part, Row { line, typing, values }| {
            count += 1;
            let follows_bad_row = std::mem::replace(&mut state.follows_bad_row, values.is_err());
            match values {
                Ok(values) => {
                    let row = GoodRow { part: part.into(), line, follows_bad_row, typing, values };
                    self.hold(file, row, &mut state)
                }
                Err(error) => self.skip(file, Place { part, line }, &error),
            }
        })?;
        match (count, has_header.take()) {
            (0, Some(false)) if self.import.files.columns.is_none() => {
                bail!(
                    "it has no rows below its first. If that is no header, name the columns with --columns"
                )
            }
            (0, _) => bail!("it has no rows"),
            _ => {}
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
        if state.children > 0 {
            let warning =
                format!("{} rows are read as part of the product above them", state.children);
            self.imported.warnings.push(warning);
        }
        if let Some(fields) = &mut state.fields {
            let warnings = fields.warning.take().into_iter().chain(fields.separators.choose());
            self.imported.warnings.extend(warnings);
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
        let are_stored = |ids: &[String]| {
            Handle::current().block_on(former_names::are_stored(self.database, ids))
        };
        let fields = FileFields::of(&values, first.typing, self.import, &are_stored)?;
        self.imported.id_field = Some(fields.id.clone());
        self.imported.alias_field.clone_from(&fields.alias);
        self.imported.text_fields.clone_from(&fields.text);
        state.fields = Some(fields);
        rows.into_iter().try_for_each(|row| self.take(file, row, state))
    }

    fn take(&mut self, file: &Path, row: GoodRow, state: &mut FileState) -> Result<()> {
        let GoodRow { part, line, follows_bad_row, typing, values } = row;
        let Some(fields) = &mut state.fields else { return Ok(()) };
        let place = Place { part: &part, line };
        if fields.id != ID && !fields.has_other_id && values.contains_key(ID) {
            let field = quoted(&fields.id);
            bail!("{place} has an \"id\", but earlier rows only {field}; choose with --id-field");
        }
        let Some(mut values) = fields.item_row(values, typing) else {
            state.other_lines += 1;
            return Ok(());
        };
        clear_placeholders(&mut values, typing, fields);
        if typing == Typing::Cells {
            if follows_bad_row || part != state.part {
                (fields.children.above, state.part) = (None, part.clone());
            }
            let has_same_id = values.get(&fields.id) == fields.children.above.as_ref();
            if !has_same_id && fields.totals.includes(&values, &fields.id, &fields.text) {
                if self.imported.warnings.len() < MOST_TOTALS_NAMED {
                    let warning = format!("{place} is left out as a row of totals or a footer");
                    self.imported.warnings.push(warning);
                }
                return Ok(());
            }
            state.children +=
                u64::from(fields.children.adopt(&mut values, &fields.id, fields.title()));
            fields.totals.observe(&values, &fields.id, &fields.text);
            fields.children.above = values.get(&fields.id).filter(|id| !id.is_null()).cloned();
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
        self.import.files.skip(file, place, error)?.list_in(&mut self.imported.rejected);
        self.imported.skipped_rows += 1;
        Ok(())
    }
}
