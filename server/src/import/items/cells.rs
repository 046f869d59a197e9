//! Makes one row into an item, with its id and its aliases.

use anyhow::{Result, bail};
use serde_json::Value;

use super::fields::{FileFields, is_word};
use super::id_field;
use super::lists::{printed, split};
use crate::catalog::item::{ALIASES, ID, elements, name_from};
use crate::catalog::{Attributes, Item};
use crate::error::quoted;
use crate::import::formats::Typing;
use crate::import::spelling::{
    IdColumn, amount, name_without_apostrophe, whole_number, without_fraction,
};

/// The name of a file's own `id` attribute when another field is the id.
const DISPLACED_ID: &str = "source_id";
/// How data frames and spreadsheets write a cell that is empty.
const EMPTY_CELLS: [&str; 5] = ["nan", "NaN", "NaT", "<NA>", "=\"\""];

/// Empties the cells that stand for no value.
pub fn clear_placeholders(values: &mut Attributes, typing: Typing, fields: &FileFields) {
    for (name, value) in values.iter_mut().filter(|_| typing != Typing::ExportedItem) {
        let Some(cell) = value.as_str() else { continue };
        // Among ids that are words, `NA` may be Namibia.
        let may_be_word = || fields.ids_are_words && cell != "NULL" && is_word(cell);
        if typing == Typing::Cells && EMPTY_CELLS.contains(&cell)
            || *name == fields.id && IdColumn::is_placeholder(cell) && !may_be_word()
        {
            *value = Value::Null;
        }
    }
}

/// `fields` observes how the id, the aliases and the lists are spelt.
pub fn item_from(mut values: Attributes, typing: Typing, fields: &mut FileFields) -> Result<Item> {
    let is_cells = typing == Typing::Cells;
    if values.get(&fields.id).is_none_or(Value::is_null) && !fields.other_ids.is_empty() {
        let flags = id_field::flags(&fields.other_ids);
        bail!("the id ({}) is missing; if another field is the id, pass {flags}", fields.id);
    }
    for name in &fields.escaped_text {
        if let Some(Value::String(text)) = values.get_mut(name) {
            *text = text.replace("\\n", "\n");
        }
    }
    let id = without_fraction(values.get(&fields.id).unwrap_or(&Value::Null));
    let id = name_from(&id, &format!("the id ({})", fields.id))?;
    let has_exponent = (id.contains("E+") || id.contains("e+")) && whole_number(&id).is_none();
    if is_cells && has_exponent && id.contains(['.', ',']) && amount(&id).is_some() {
        bail!("a spreadsheet has rounded the id {}; format its column as text", quoted(&id));
    }
    let id = name_without_apostrophe(&id).filter(|_| is_cells).unwrap_or(&id);
    let aliases = aliases_in(&values, fields.alias.as_deref(), typing);
    if !aliases.is_empty() || values.get(ALIASES).is_some_and(|listed| !listed.is_null()) {
        values.insert(ALIASES.into(), aliases.into());
    }
    values.shift_remove(&fields.id);
    if let Some(displaced) = values.insert(ID.into(), id.into())
        && values.insert(DISPLACED_ID.into(), displaced).is_some()
    {
        bail!(
            "the row's own \"{ID}\" would be kept as \"{DISPLACED_ID}\", which it has too; rename one"
        );
    }
    let item = Item::from_object(values)?;
    fields.ids.observe(&item.id);
    item.aliases().for_each(|alias| fields.aliases.observe(alias));
    fields.separators.observe(&item.attributes, typing);
    Ok(item)
}

fn aliases_in(values: &Attributes, field: Option<&str>, typing: Typing) -> Vec<Value> {
    let is_cells = typing == Typing::Cells;
    let is_placeholder = |alias: &Value| alias.as_str().is_some_and(IdColumn::is_placeholder);
    let mut aliases = match values.get(ALIASES) {
        Some(Value::String(cell)) if is_cells => split(cell),
        listed => listed.into_iter().flat_map(elements).cloned().collect(),
    };
    if let Some(more) = field.filter(|&field| field != ALIASES).and_then(|field| values.get(field))
    {
        let list = more.as_str().filter(|_| is_cells).and_then(printed);
        let more = list.unwrap_or_else(|| elements(more).into());
        aliases.extend(more.into_iter().filter(|alias| !is_placeholder(alias)));
    }
    // JSON can say null, so its own list of aliases is taken as it is.
    aliases.retain(|alias| !(alias.is_null() || alias == "" || is_cells && is_placeholder(alias)));
    let plain = |alias: &Value| match alias.as_str().and_then(name_without_apostrophe) {
        Some(bare) if is_cells => bare.into(),
        _ => without_fraction(alias).into_owned(),
    };
    aliases.iter().map(plain).collect()
}
