//! Opens what is nested in a row of events. The list of objects that has the items gives a row for
//! each element, so that each keeps its own time, price and status.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::cells::{is_blank, text_of};
use super::layout::{self, Layout, items, kinds, users};
use super::table::{Name, TableWriter};
use super::{EventFields, EventImport};
use crate::catalog::item::elements;
use crate::catalog::{Attributes, Catalog};
use crate::import::formats::{OnPartRow, Row, Typing, flatten};
use crate::store::StringsWriter;

/// Their elements are events, and not goods, which have types and ratings of another kind.
const EVENT_LISTS: &str = "events interactions actions activities history feedback ratings reviews";
/// What stands beside a list is copied for each element.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// The rows from the first that has a list of objects, until they show which list has the items.
pub struct HeldRows<'a> {
    import: &'a EventImport,
    nested: StringsWriter,
    flat: TableWriter,
    folder: TempDir,
}

impl<'a> HeldRows<'a> {
    pub fn create(within: &Path, import: &'a EventImport) -> Result<Self> {
        let folder = tempfile::tempdir_in(within)?;
        let nested = StringsWriter::create(&folder.path().join("rows"))?;
        Ok(Self { import, nested, flat: TableWriter::create(within)?, folder })
    }

    pub fn push(
        &mut self,
        part: &str,
        line: u64,
        typing: Typing,
        nested: &Attributes,
        flat: Attributes,
    ) -> Result<()> {
        self.nested.push(&serde_json::to_string(&(part, line, typing, nested))?)?;
        self.flat.push(line, typing, flat, |name| layout::is_wanted(&self.import.fields, name))
    }

    /// The rows come flat, and in their order.
    pub fn release(self, catalog: Option<&Catalog>, take: OnPartRow) -> Result<()> {
        let Self { import, nested, flat, folder: _folder } = self;
        let (nested, table) = (nested.finish()?, flat.finish()?);
        // The whole file's layout will say what is wrong.
        let items =
            Layout::choose(&table, import, catalog).map_or(Vec::new(), |layout| layout.items);
        let items = Vec::from_iter(items.iter().map(|item| &*item.column.name.text));
        for number in 0..nested.rows() {
            let (part, line, typing, values): (String, _, _, _) =
                serde_json::from_str(nested.get(number))?;
            match expand(values, &items, &import.fields) {
                Ok(mut rows) => {
                    rows.try_for_each(|values| take(&part, Row { line, typing, values }))?
                }
                Err(error) => take(&part, Row { line, typing, values: Err(error) })?,
            }
        }
        Ok(())
    }
}

pub fn has_object_list(values: &Attributes) -> bool {
    values.values().any(|value| match value {
        Value::Object(within) => has_object_list(within),
        value => is_object_list(value),
    })
}

/// Undoes the wrappings of programs: JSON in a cell, MongoDB's `{"$oid": …}` and GA4's parameters.
pub fn unwrap(mut values: Attributes, typing: Typing, fields: &EventFields) -> Attributes {
    for (name, value) in &mut values {
        let plain = match &*value {
            Value::String(text)
                if matches!(typing, Typing::Cells | Typing::Columns)
                    && (text.starts_with("{\"") || text.starts_with("[{")) =>
            {
                serde_json::from_str(text).ok().filter(|_| !is_flagged(fields, name))
            }
            Value::Object(object) => object.get("$oid").cloned().filter(|_| {
                let usual = Name::new(name);
                (users::is_named(&usual) || items::is_named(&usual))
                    && !is_flagged(fields, &format!("{name}.$oid"))
            }),
            Value::Array(pairs) if ["event_params", "user_properties"].contains(&&**name) => {
                pairs.iter().map(parameter).collect::<Option<Attributes>>().map(Value::from)
            }
            _ => None,
        };
        if let Some(plain) = plain {
            *value = plain;
        }
    }
    values
}

/// Its value has a field for each type, of which one is filled.
fn parameter(pair: &Value) -> Option<(String, Value)> {
    let mut typed = pair.get("value")?.as_object()?.iter();
    let value = typed.find(|(kind, value)| kind.ends_with("_value") && !value.is_null());
    Some((pair.get("key")?.as_str()?.into(), value.map_or(Value::Null, |(_, value)| value.clone())))
}

/// `items` are the columns of items, the best first.
fn expand<'a>(
    mut values: Attributes,
    items: &'a [&str],
    fields: &'a EventFields,
) -> Result<Box<dyn Iterator<Item = Result<Attributes>> + 'a>> {
    let flat = flatten(values.clone())?;
    let column = items.iter().find(|column| is_filled(&flat, column));
    let Some((path, list)) = column.and_then(|column| take_list(&mut values, column)) else {
        return Ok(Box::new([Ok(flat)].into_iter()));
    };
    let mut shared = flatten(values)?;
    shared.retain(|name, _| *name != path && !items.contains(&&**name));
    let (count, bytes) = (list.len(), serde_json::to_string(&shared)?.len());
    ensure!(
        count.saturating_mul(bytes) <= MOST_COPIED_BYTES,
        "the row is too large for its {count} items"
    );
    let (has_events, prefix) = (Name::new(&path).ends_in(EVENT_LISTS), format!("{path}."));
    let row = move |(at, element): (usize, Value)| {
        let own = match flatten(Attributes::from_iter([(path.clone(), element)])) {
            Ok(own) if items.iter().any(|column| is_filled(&own, column)) => own,
            // Such as a tip.
            Ok(_) => return None,
            failed => return Some(failed),
        };
        let mut row = shared.clone();
        // Each item is an event of its own, and would be dropped under the same id.
        if let Some(id) = fields.id.as_ref().and_then(|name| row.get_mut(name))
            && let Some(text) = text_of(id).filter(|text| count > 1 && !is_blank(text))
        {
            *id = format!("{text}/{at}").into();
        }
        for (name, cell) in own {
            // The item stays a list, which shows that an amount beside it is the whole order's.
            let is_item = items.contains(&&*name) && !cell.is_array();
            let bare = name.strip_prefix(&prefix).filter(|&key| {
                let says_what = || {
                    [kinds::USUAL_NAMES, "rating stars"]
                        .iter()
                        .any(|names| Name::new(key).is(names))
                };
                has_events && !row.contains_key(key) && !is_flagged(fields, &name) && says_what()
            });
            row.insert(
                bare.unwrap_or(&name).into(),
                if is_item { vec![cell].into() } else { cell },
            );
        }
        Some(Ok(row))
    };
    Ok(Box::new(list.into_iter().enumerate().filter_map(row)))
}

/// The first list of objects on the way to a column, and its name.
fn take_list(object: &mut Attributes, column: &str) -> Option<(String, Vec<Value>)> {
    object.iter_mut().find_map(|(key, value)| {
        let rest = column.strip_prefix(key)?.strip_prefix('.')?;
        if is_object_list(value) {
            return Some((key.clone(), std::mem::take(value.as_array_mut()?)));
        }
        let (path, list) = take_list(value.as_object_mut()?, rest)?;
        Some((format!("{key}.{path}"), list))
    })
}

fn is_object_list(value: &Value) -> bool {
    value.as_array().is_some_and(|list| list.iter().any(Value::is_object))
}

fn is_filled(row: &Attributes, column: &str) -> bool {
    let cells = row.get(column).map(elements).unwrap_or_default();
    cells.iter().filter_map(text_of).any(|text| !is_blank(&text))
}

fn is_flagged(fields: &EventFields, column: &str) -> bool {
    fields.named().any(|(_, named)| named == column)
}
