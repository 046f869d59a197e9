//! Reads the rows of all files into temporary files, and checks each as an item.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::columns::FileColumns;
use super::lists::split;
use super::{Import, ImportedItems};
use crate::catalog::item::{ALIASES, ID, elements, name_from};
use crate::catalog::{Attributes, Item, StoredItem, usual_name};
use crate::error::quoted;
use crate::import::OnImportProgress;
use crate::import::formats::{ReadContext, Row, Typing};
use crate::import::spelling::{amount, name_without_apostrophe};
use crate::store::{Strings, StringsWriter};

const ID_NAMES: [&str; 13] = [
    ID,
    "itemid",
    "productid",
    "movieid",
    "bookid",
    "articleid",
    "newsid",
    "handle",
    "urlhandle",
    "parentasin",
    "asin",
    "sku",
    "stockcode",
];
/// In a table, they give the aliases, so that an export of orders finds its items.
const ALIAS_NAMES: [&str; 2] = ["variantsku", "sku"];
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
const MOST_TOTALS: usize = 100;
/// The name of a file's own `id` attribute when another field is the id.
const DISPLACED_ID: &str = "source_id";
/// On disk, a row starts with its index into this.
const TYPINGS: [Typing; 5] =
    [Typing::Cells, Typing::Json, Typing::Columns, Typing::ExportedItem, Typing::ExportedEvent];

pub struct ItemRows {
    pub folder: PathBuf,
    pub ids: Strings,
    rows: Strings,
    columns: FileColumns,
    pub imported: ImportedItems,
}

struct ItemReader<'a> {
    import: &'a Import,
    ids: StringsWriter,
    rows: StringsWriter,
    columns: FileColumns,
    imported: ImportedItems,
    /// Whether a row of the current file has had the alias field.
    has_aliases: bool,
}

impl Import {
    fn id_among<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        let named = |wanted: &str| names.iter().copied().find(|&name| name == wanted);
        match &self.id_field {
            Some(field) => named(field),
            None => named(ID).or_else(|| usual_name(&ID_NAMES, names.iter().copied())),
        }
    }
}

impl ItemRows {
    pub fn read(import: &Import, folder: &Path, progress: &OnImportProgress) -> Result<Self> {
        let mut reader = ItemReader {
            import,
            ids: StringsWriter::create(&folder.join("ids"))?,
            rows: StringsWriter::create(&folder.join("rows"))?,
            columns: FileColumns::default(),
            imported: ImportedItems { dry_run: import.files.dry_run, ..ImportedItems::default() },
            has_aliases: false,
        };
        for file in &import.files.paths {
            reader
                .read_file(file, folder, progress)
                .with_context(|| format!("nothing was imported: {}", file.display()))?;
        }
        let ItemReader { ids, rows, mut columns, mut imported, .. } = reader;
        if imported.rows == 0 {
            bail!("nothing was imported: every row is bad");
        }
        imported.warnings.extend(columns.choose_types(&import.files)?);
        Ok(Self {
            folder: folder.to_owned(),
            ids: ids.finish()?,
            rows: rows.finish()?,
            columns,
            imported,
        })
    }

    pub fn item(&self, row: u32) -> Result<Item> {
        let (typing, json) =
            self.rows.get(row).split_at_checked(1).context("a row on disk is empty")?;
        let mut item = Item::from_stored(json)?;
        self.columns.convert(&mut item.attributes, TYPINGS[typing.parse::<usize>()?]);
        Ok(item)
    }
}

impl ItemReader<'_> {
    fn read_file(&mut self, file: &Path, folder: &Path, progress: &OnImportProgress) -> Result<()> {
        let (import, mut count) = (self.import, 0);
        (self.imported.id_field, self.has_aliases) = (None, false);
        let is_header = |names: &[&str]| import.id_among(names).is_some();
        ReadContext {
            files: &import.files,
            is_header: &is_header,
            keeps_local_times: false,
            folder,
            progress,
        }
        .rows(file, &mut |row| {
            count += 1;
            self.take(file, row)
        })?;
        if count == 0 {
            bail!("it has no rows");
        }
        if let Some(field) = import.alias_field.as_ref().filter(|_| !self.has_aliases) {
            bail!("no row has the --alias-field {}", quoted(field));
        }
        Ok(())
    }

    fn take(&mut self, file: &Path, Row { line, typing, values }: Row) -> Result<()> {
        let is_cells = typing == Typing::Cells;
        let values = match values.and_then(|values| Ok((self.id_field(&values, is_cells)?, values)))
        {
            // Every row of a table has the same fields, so skipping this one would not help.
            Err(error) if error.is::<NoIdField>() && is_cells => bail!("line {line}: {error}"),
            Ok((field, values))
                if field != ID && self.import.id_field.is_none() && values.contains_key(ID) =>
            {
                bail!(
                    "line {line} has an \"id\", but earlier rows only {}; choose with --id-field",
                    quoted(&field)
                )
            }
            values => values,
        };
        match values.and_then(|(id_field, values)| self.item(values, &id_field, typing, line)) {
            Ok(item) if is_cells && self.is_totals(&item)? => {
                self.imported.warnings.push(format!("line {line} is left out as a row of totals"));
                Ok(())
            }
            Ok(item) => {
                self.imported.rows += 1;
                self.ids.push(&item.id)?;
                self.rows.push(&format!("{}{}", typing as usize, item.json))
            }
            Err(error) => {
                self.import.files.skip(file, line, &error).map(|()| self.imported.skipped_rows += 1)
            }
        }
    }

    /// It has the word in place of an id, and no text where the table has columns for some.
    fn is_totals(&self, item: &StoredItem) -> Result<bool> {
        Ok(TOTALS.iter().any(|word| item.id.eq_ignore_ascii_case(word))
            && !self.imported.text_fields.is_empty()
            && self.imported.warnings.len() < MOST_TOTALS
            && self.import.text_fields.text_of(&Item::from_stored(&item.json)?).is_empty())
    }

    /// The first row that has one settles it for its file.
    fn id_field(&mut self, values: &Attributes, is_cells: bool) -> Result<String, NoIdField> {
        if let Some(field) = &self.imported.id_field {
            return Ok(field.clone());
        }
        let names = Vec::from_iter(values.keys().map(String::as_str));
        let (chosen, names) = (self.import.id_among(&names), || names.iter().copied());
        let chosen = chosen.ok_or_else(|| NoIdField {
            wanted: self.import.id_field.as_deref().map_or("an id".into(), quoted),
            found: Vec::from_iter(names().take(30).map(quoted)).join(", "),
        })?;
        // With a plain `id`, a `sku` is one attribute among others.
        let usual = &ALIAS_NAMES[..if chosen == ID { 1 } else { 2 }];
        let alias_field = usual_name(usual, names().filter(|&name| is_cells && name != chosen));
        self.imported.alias_field =
            self.import.alias_field.clone().or(alias_field.map(String::from));
        self.imported.text_fields =
            self.import.text_fields.among(names()).into_iter().map(String::from).collect();
        Ok(self.imported.id_field.insert(chosen.into()).clone())
    }

    fn item(
        &mut self,
        mut values: Attributes,
        id_field: &str,
        typing: Typing,
        line: u64,
    ) -> Result<StoredItem> {
        let is_cells = typing == Typing::Cells;
        let id = name_from(
            values.get(id_field).unwrap_or(&Value::Null),
            &format!("the id ({id_field})"),
        )?;
        let mut aliases: Vec<Value> = match values.get(ALIASES) {
            Some(Value::String(cell)) if is_cells => split(cell),
            listed => listed.into_iter().flat_map(elements).cloned().collect(),
        };
        if let Some((field, more)) =
            self.imported.alias_field.as_ref().and_then(|field| values.get_key_value(field))
        {
            self.has_aliases = true;
            aliases.extend(elements(more).iter().filter(|_| field != ALIASES).cloned());
        }
        aliases.retain(|alias| !alias.is_null() && alias != "");
        for alias in aliases.iter_mut().filter(|_| is_cells) {
            if let Some(bare) = alias.as_str().and_then(name_without_apostrophe) {
                *alias = bare.into();
            }
        }
        if is_cells && id.contains("E+") && id.contains(['.', ',']) && amount(&id).is_some() {
            bail!("a spreadsheet has rounded the id {}; format its column as text", quoted(&id));
        }
        let id = name_without_apostrophe(&id).filter(|_| is_cells).unwrap_or(&id);
        if !aliases.is_empty() || values.get(ALIASES).is_some_and(|listed| !listed.is_null()) {
            values.insert(ALIASES.into(), aliases.into());
        }
        values.shift_remove(id_field);
        if let Some(displaced) = values.insert(ID.into(), id.into())
            && values.insert(DISPLACED_ID.into(), displaced).is_some()
        {
            bail!(
                "the row's own \"{ID}\" would be kept as \"{DISPLACED_ID}\", which it has too; rename one"
            );
        }
        let item = Item::from_object(values)?;
        self.columns.observe(&item.attributes, typing, line);
        Ok(item.stored()?)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{wanted} is not among the fields {found}. Name the id with --id-field, or give a table that has \
     no header one with --columns"
)]
struct NoIdField {
    wanted: String,
    found: String,
}
