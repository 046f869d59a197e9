//! What the fields of one file mean, as its first rows show.

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::Value;

use super::Import;
use super::children::Children;
use super::column::has_word;
use super::id_field::{self, AreStored};
use super::messages::{self, METARANK_ITEM};
use super::separators::Separators;
use super::totals::{self, Totals};
use super::views::ViewField;
use crate::catalog::item::ID;
use crate::catalog::{Attributes, Item, TextFields, usual_name};
use crate::import::formats::Typing;
use crate::import::spelling::IdColumn;

/// In a table, they give the aliases, so that an export of orders finds its items.
const ALIAS_NAMES: [&str; 6] =
    ["variantsku", "sku", "reference", "référence", "productcodesku", "artikelnummer"];
/// Text under such a name is what an item may have several of.
const GROUP_WORDS: [&str; 11] = [
    "brand",
    "vendor",
    "manufacturer",
    "author",
    "categor",
    "catégor",
    "kategor",
    "genre",
    "type",
    "section",
    "class",
];
const DESCRIPTION_WORDS: [&str; 10] = [
    "desc",
    "beschreibung",
    "body",
    "summary",
    "overview",
    "abstract",
    "text",
    "content",
    "plot",
    "comment",
];
/// They show an export of WooCommerce, which writes a line break in a description as `\n`.
const WOOCOMMERCE_NAMES: [&str; 2] = ["visibilityincatalog", "sichtbarkeitimkatalog"];

#[derive(Default)]
pub struct FileFields {
    pub id: String,
    /// Those that could be the id instead.
    pub other_ids: Vec<String>,
    pub ids_are_words: bool,
    pub alias: Option<String>,
    /// Those that may name a row's language or store view, the likeliest first.
    pub views: Vec<ViewField>,
    pub text: Vec<String>,
    /// The title and the description, or whichever of them there is.
    pub prose: Vec<String>,
    pub escaped_text: Vec<String>,
    /// Whether there is an `id` that was passed over for another field.
    pub has_other_id: bool,
    /// Whether the rows are Metarank's messages, of which a later one overrides an earlier.
    pub are_messages: bool,
    pub warning: Option<String>,
    /// They go on observing to the file's end.
    pub ids: IdColumn,
    pub aliases: IdColumn,
    pub separators: Separators,
    pub children: Children,
    pub totals: Totals,
}

impl FileFields {
    pub fn of(
        rows: &[&Attributes],
        typing: Typing,
        import: &Import,
        are_stored: AreStored,
    ) -> Result<Self> {
        let (given, is_table) = (import.id_field.as_deref(), typing == Typing::Cells);
        let are_messages = matches!(typing, Typing::Json | Typing::Columns)
            && given.is_none_or(|given| given == METARANK_ITEM)
            && messages::are_of_metarank(rows);
        let all_names = rows.iter().flat_map(|row| row.keys()).map(String::as_str);
        let all_names = IndexSet::<&str>::from_iter(all_names);
        let rows = &some_of(rows, |row| match are_messages {
            true => messages::is_about_item(row),
            false => rows.len() == 1 || totals::label_column(row).is_none(),
        });
        let example = first_values(rows);
        let mut prose = prose_among(&example);

        // A variant's row may lack the title, and the id with it.
        let is_main = |row: &Attributes| prose.first().is_none_or(|title| has_value(row, title));
        let main_rows = some_of(rows, |row| !is_table || is_main(row));
        let (id, warning) = match are_messages {
            true => (METARANK_ITEM.into(), None),
            false if typing == Typing::ExportedItem && given.is_none() => (ID.into(), None),
            false => id_field::choose(&main_rows, &all_names, given, are_stored)?,
        };
        prose.retain(|name| *name != id);

        let names = example.keys().map(String::as_str).filter(|&name| name != id);
        let children = if is_table { Children::of(&example) } else { Children::default() };
        // With a plain `id`, a `sku` is one attribute among others.
        let is_plain = id == ID && !rows.iter().any(|row| children.has_child_kind(row));
        let usual = &ALIAS_NAMES[..if is_plain { 1 } else { ALIAS_NAMES.len() }];
        let alias = usual_name(usual, names.clone()).filter(|_| is_table).map(String::from);
        let is_escaped = is_table && usual_name(&WOOCOMMERCE_NAMES, names.clone()).is_some();
        let escaped = names.filter(|name| is_escaped && has_word(name, &DESCRIPTION_WORDS));
        let escaped_text = escaped.map(String::from).collect();
        let has_word_id =
            |row: &&&Attributes| row.get(&id).and_then(Value::as_str).is_some_and(is_word);
        let words = main_rows.iter().filter(has_word_id);
        let words = words.filter(|row| !row[&id].as_str().is_some_and(IdColumn::is_placeholder));
        let views = ViewField::all_of(rows, &example);
        let text = text_among(rows, example, &id, &import.text_fields);
        Ok(Self {
            other_ids: id_field::others(&main_rows, &id).into_iter().map(String::from).collect(),
            ids_are_words: words.count() * 2 > main_rows.len(),
            alias: import.alias_field.clone().or(alias),
            totals: Totals::of(rows, &id, &text),
            has_other_id: given.is_some() || rows.first().is_some_and(|row| row.contains_key(ID)),
            views,
            text,
            prose,
            escaped_text,
            are_messages,
            warning,
            children,
            id,
            ..Self::default()
        })
    }

    pub fn title(&self) -> Option<&str> {
        self.prose.first().map(String::as_str).filter(|name| !has_word(name, &DESCRIPTION_WORDS))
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

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(char::is_alphabetic)
}

fn has_value(row: &Attributes, name: &str) -> bool {
    row.get(name).is_some_and(|value| !value.is_null() && value != "nan")
}

/// The rows that pass, or all if none does.
fn some_of<'a>(
    rows: &[&'a Attributes],
    passes: impl Fn(&Attributes) -> bool,
) -> Vec<&'a Attributes> {
    let passed = Vec::from_iter(rows.iter().copied().filter(|row| passes(row)));
    if passed.is_empty() { rows.into() } else { passed }
}

fn prose_among(example: &Attributes) -> Vec<String> {
    let mut item = Item { id: String::new(), attributes: example.clone() };
    item.attributes.retain(|_, value| !value.is_null());
    let text = TextFields::default().fields_of(&item).into_iter();
    text.filter(|name| !has_word(name, &GROUP_WORDS)).map(String::from).collect()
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
