//! Gathers the rows of all files on disk, merges those that share an id, and writes the spool.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nextup_index::mapped::MappedMut;
use nextup_index::row_table;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::{Columns, split};
use super::rows::{self, Row};
use super::{Import, Imported, OnProgress, Phase};
use crate::catalog::item::{ALIASES, ID, MAX_ITEM_BYTES, MAX_ITEM_VALUES, elements, name_from};
use crate::catalog::{Attributes, Item, usual_name};
use crate::refusal::quoted;
use crate::store::files::AtPath;
use crate::store::{Strings, StringsWriter};

pub const SPOOL: &str = "spool.jsonl";

const ID_NAMES: [&str; 9] =
    [ID, "itemid", "productid", "movieid", "bookid", "articleid", "handle", "asin", "sku"];
/// The name of a file's own `id` attribute when another field is the id.
const DISPLACED_ID: &str = "source_id";
/// The first character of a gathered row.
const CELLS: char = 'c';
const TYPED: char = 't';

pub struct Gathered {
    folder: PathBuf,
    ids: Strings,
    rows: Strings,
    columns: Columns,
    imported: Imported,
}

impl Gathered {
    pub fn read(import: &Import, folder: &Path, progress: &OnProgress) -> Result<Self> {
        let mut ids = StringsWriter::create(&folder.join("ids"))?;
        let mut rows = StringsWriter::create(&folder.join("rows"))?;
        let mut columns = Columns::default();
        let mut imported = Imported { dry_run: import.dry_run, ..Imported::default() };
        for file in &import.files {
            let (mut id_field, mut has_aliases, mut count) = (None, false, 0);
            let mut take = |Row { line, is_cells, values }| {
                count += 1;
                if let (Ok(values), None) = (&values, &id_field) {
                    id_field = Some(
                        choose_id_field(import, values).with_context(|| format!("line {line}"))?,
                    );
                    imported.text_fields = Vec::from_iter(
                        import.text_fields.among(names(values)).into_iter().map(String::from),
                    );
                }
                let item = values.and_then(|values| {
                    has_aliases |=
                        import.alias_field.as_ref().is_some_and(|field| values.contains_key(field));
                    let item = item_of(
                        values,
                        id_field.as_deref().unwrap_or(ID),
                        import.alias_field.as_deref(),
                        is_cells,
                    )?;
                    if is_cells {
                        columns.observe(&item.attributes);
                    }
                    Ok(item.stored()?)
                });
                match item {
                    Ok(item) => {
                        imported.rows += 1;
                        ids.push(&item.id)?;
                        rows.push(&format!("{}{}", if is_cells { CELLS } else { TYPED }, item.json))
                    }
                    Err(error) if import.skip_bad_rows => {
                        tracing::warn!("skipped {}: line {line}: {error:#}", file.display());
                        imported.skipped_rows += 1;
                        Ok(())
                    }
                    Err(error) => {
                        bail!("line {line}: {error:#}. Fix the row, or import with --skip-bad-rows")
                    }
                }
            };
            let failed = || format!("nothing was imported: {}", file.display());
            rows::read(file, import, progress, &mut take).with_context(failed)?;
            if count == 0 {
                bail!("{}: it has no rows", failed());
            }
            if let Some(field) = import.alias_field.as_ref().filter(|_| !has_aliases) {
                bail!("{}: no row has the --alias-field {}", failed(), quoted(field));
            }
            imported.id_field = id_field;
        }
        if imported.rows == 0 {
            bail!("nothing was imported: every row is bad");
        }
        Ok(Self {
            folder: folder.to_owned(),
            ids: ids.finish()?,
            rows: rows.finish()?,
            columns,
            imported,
        })
    }

    /// Writes one stored item a line, in the order of their first rows, and syncs the file.
    pub fn spool(mut self, progress: &OnProgress) -> Result<Imported> {
        let (path, count) = (self.folder.join(SPOOL), self.ids.rows());
        let mut firsts = MappedMut::scratch(&self.folder, row_table::slots_for(count as usize))?;
        // For each row the next with its id, or 0; and for a first row the last so far, plus 1.
        let mut links = MappedMut::<[u32; 2]>::scratch(&self.folder, count as usize)?;
        for row in 0..count {
            let id = self.ids.get(row);
            let first = row_table::insert(&mut firsts, xxh3_64(id.as_bytes()), row, |r| {
                self.ids.get(r) == id
            });
            let last = std::mem::replace(&mut links[first.unwrap_or(row) as usize][1], row + 1);
            if let Some(last) = last.checked_sub(1) {
                links[last as usize][0] = row;
            }
        }
        let mut spool = BufWriter::new(File::create_new(&path).at(&path)?);
        for first in (0..count).filter(|&row| links[row as usize][1] != 0) {
            let rows = std::iter::successors(Some(first), |&row| {
                Some(links[row as usize][0]).filter(|&next| next != 0)
            });
            let failed = || {
                format!(
                    "nothing was imported: the rows with the id {}",
                    quoted(self.ids.get(first))
                )
            };
            let item =
                self.merged(rows).and_then(|item| Ok(item.stored()?)).with_context(failed)?;
            writeln!(spool, "{}", item.json).at(&path)?;
            self.imported.items += 1;
            if first % 1024 == 0 {
                progress(Phase::Merging, first.into(), Some(count.into()));
            }
        }
        spool.into_inner().at(&path)?.sync_all().at(&path)?;
        Ok(self.imported)
    }

    /// Where the rows' values differ, they form a list.
    fn merged(&self, mut rows: impl Iterator<Item = u32>) -> Result<Item> {
        let mut merged = self.item(rows.next().unwrap_or_default())?;
        let (mut held, mut bytes) = (HashSet::new(), 0);
        for row in rows {
            if held.is_empty() {
                let values = merged
                    .attributes
                    .iter()
                    .flat_map(|(name, value)| elements(value).iter().map(move |v| (name, v)));
                held.extend(values.map(|(name, value)| value_hash(name, value)));
            }
            for (name, value) in self.item(row)?.attributes {
                let new: Vec<Value> = elements(&value)
                    .iter()
                    .filter(|v| held.insert(value_hash(&name, v)))
                    .cloned()
                    .collect();
                bytes += new.iter().filter_map(Value::as_str).map(str::len).sum::<usize>();
                match merged.attributes.get_mut(&name) {
                    None => _ = merged.attributes.insert(name, value),
                    Some(Value::Array(list)) => list.extend(new),
                    Some(single) if !new.is_empty() => {
                        *single = [single.take()].into_iter().chain(new).collect()
                    }
                    Some(_) => {}
                }
            }
            if held.len().max(merged.attributes.len()) > MAX_ITEM_VALUES || bytes > MAX_ITEM_BYTES {
                bail!(
                    "they are too many to be one item; is the right field the id? See --id-field"
                );
            }
        }
        Ok(merged)
    }

    fn item(&self, row: u32) -> Result<Item> {
        let (kind, json) =
            self.rows.get(row).split_at_checked(1).context("a gathered row is empty")?;
        let mut item = Item::from_stored(json)?;
        if kind.starts_with(CELLS) {
            self.columns.convert(&mut item.attributes);
        }
        Ok(item)
    }
}

fn value_hash(name: &str, value: &Value) -> u128 {
    xxhash_rust::xxh3::xxh3_128(format!("{name}\0{value}").as_bytes())
}

fn names(values: &Attributes) -> impl Iterator<Item = &str> + Clone {
    values.keys().map(String::as_str).collect::<Vec<_>>().into_iter()
}

fn choose_id_field(import: &Import, first_row: &Attributes) -> Result<String> {
    let chosen = match &import.id_field {
        Some(field) => names(first_row).find(|name| name == field),
        None => names(first_row)
            .find(|&name| name == ID)
            .or_else(|| usual_name(&ID_NAMES, names(first_row))),
    };
    chosen.map(String::from).with_context(|| {
        let found = Vec::from_iter(names(first_row).take(30).map(quoted)).join(", ");
        let wanted = import.id_field.as_deref().map_or("an id field".into(), quoted);
        format!("{wanted} is not among the fields {found}. Name the id with --id-field, or the columns of a file with no header with --columns")
    })
}

fn item_of(
    mut values: Attributes,
    id_field: &str,
    alias_field: Option<&str>,
    is_cells: bool,
) -> Result<Item> {
    let id =
        name_from(values.get(id_field).unwrap_or(&Value::Null), &format!("the id ({id_field})"))?;
    let mut aliases = match values.get(ALIASES) {
        Some(Value::String(cell)) if is_cells => split(cell).into_iter().map(Value::from).collect(),
        listed => listed.into_iter().flat_map(elements).cloned().collect::<Vec<_>>(),
    };
    aliases.extend(
        alias_field
            .filter(|&field| field != ALIASES)
            .and_then(|field| values.get(field))
            .into_iter()
            .flat_map(elements)
            .cloned(),
    );
    aliases.retain(|alias| !alias.is_null() && alias != "");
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
    Ok(Item::from_object(values)?)
}
