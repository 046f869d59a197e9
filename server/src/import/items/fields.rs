//! What the fields of one file mean, as its first rows show.

use anyhow::Result;

use super::messages::{self, METARANK_ITEM};
use super::views::ViewField;
use super::{Import, id_field, totals};
use crate::catalog::item::ID;
use crate::catalog::{Attributes, Item, TextFields, usual_name};
use crate::import::formats::Typing;
use crate::import::spelling::IdColumn;

/// In a table, they give the aliases, so that an export of orders finds its items.
const ALIAS_NAMES: [&str; 4] = ["variantsku", "sku", "reference", "référence"];

#[derive(Default)]
pub struct FileFields {
    pub id: String,
    pub alias: Option<String>,
    pub view: Option<ViewField>,
    pub text: Vec<String>,
    /// Whether there is an `id` that was passed over for another field.
    pub has_other_id: bool,
    /// Whether the rows are Metarank's messages, of which a later one overrides an earlier.
    pub are_messages: bool,
    /// They go on observing to the file's end.
    pub ids: IdColumn,
    pub aliases: IdColumn,
}

impl FileFields {
    pub fn of(rows: &[&Attributes], typing: Typing, import: &Import) -> Result<Self> {
        let given = import.id_field.as_deref();
        let are_messages = typing == Typing::Json
            && given.is_none_or(|given| given == METARANK_ITEM)
            && messages::are_of_metarank(rows);
        let is_item = |row: &&Attributes| match are_messages {
            true => messages::is_about_item(row),
            false => rows.len() == 1 || totals::label_column(row).is_none(),
        };
        let items = Vec::from_iter(rows.iter().copied().filter(is_item));
        let rows = if items.is_empty() { rows } else { &items };
        let id = if are_messages { METARANK_ITEM.into() } else { id_field::choose(rows, given)? };

        let example = first_values(rows);
        let names = example.keys().map(String::as_str).filter(|&name| name != id);
        // With a plain `id`, a `sku` is one attribute among others.
        let usual = &ALIAS_NAMES[..if id == ID { 1 } else { ALIAS_NAMES.len() }];
        let alias = usual_name(usual, names).filter(|_| typing == Typing::Cells);
        Ok(Self {
            alias: import.alias_field.clone().or(alias.map(String::from)),
            view: ViewField::of(rows, &example),
            text: text_among(rows, example, &id, &import.text_fields),
            has_other_id: given.is_some() || rows.first().is_some_and(|row| row.contains_key(ID)),
            are_messages,
            id,
            ..Self::default()
        })
    }

    /// What a line says about an item. `None` if it is about something else.
    pub fn item_row(&self, line: Attributes, typing: Typing) -> Option<Attributes> {
        match typing {
            _ if self.are_messages => messages::of_metarank(line),
            Typing::Json if self.id == ID => messages::of_shopify(line),
            _ => Some(line),
        }
    }
}

/// Every field, with the first value that it has.
fn first_values(rows: &[&Attributes]) -> Attributes {
    let mut first = Attributes::new();
    for (name, value) in rows.iter().copied().flatten() {
        if first.get(name).is_none_or(|known| known.is_null()) {
            first.insert(name.clone(), value.clone());
        }
    }
    first
}

/// As a re-index will choose them.
fn text_among(
    rows: &[&Attributes],
    mut example: Attributes,
    id: &str,
    given: &TextFields,
) -> Vec<String> {
    example.retain(|name, value| name != id && !value.is_null());
    let item = Item { id: String::new(), attributes: example };
    match given.fields_of(&item)[..] {
        [] if given.0.is_empty() => {
            TextFields::by_values(rows).0.into_iter().filter(|name| name != id).collect()
        }
        ref named => named.iter().map(|&name| name.into()).collect(),
    }
}
