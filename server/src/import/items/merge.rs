//! Merges the rows that share an id into one item.

use std::collections::HashSet;

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Import;
use super::rows::ItemRows;
use super::texts::Texts;
use super::views::{self, DEFAULT, ViewField};
use crate::catalog::Item;
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES, elements};
use crate::error::quoted;

const TOO_MANY: &str =
    "they are too many to be one item; is the right field the id? See --id-field";
const MOST_VIEWS_NAMED: usize = 10;

pub struct Merger<'a> {
    rows: &'a ItemRows,
    import: &'a Import,
    /// Those of the last item.
    pub former_names: IndexSet<String>,
    /// How many items were read in one of their views, and some of the views that were left out.
    translated: u64,
    other_views: IndexSet<String>,
    has_wanted_view: bool,
    texts: Texts,
}

impl<'a> Merger<'a> {
    pub fn new(rows: &'a ItemRows, import: &'a Import) -> Self {
        let (former_names, translated, other_views, has_wanted_view, texts) = Default::default();
        Self { rows, import, former_names, translated, other_views, has_wanted_view, texts }
    }

    /// What the chosen view lacks comes from the default one.
    pub fn item(&mut self, rows: impl Iterator<Item = u32> + Clone) -> Result<Item> {
        self.former_names.clear();
        let Some((field, view)) = self.choose_view(rows.clone())? else {
            return self.merged(rows, None);
        };
        let mut item = self.merged(rows.clone(), Some((field, &view)))?;
        for (name, value) in self.merged(rows, Some((field, DEFAULT)))?.attributes {
            item.attributes.entry(name).or_insert(value);
        }
        Ok(item)
    }

    /// Once all items are merged. Fails if `--language` has matched nothing.
    pub fn warnings(&self) -> Result<Vec<String>> {
        Ok(self.view_warning()?.into_iter().chain(self.texts.warnings()).collect())
    }

    fn view_warning(&self) -> Result<Option<String>> {
        let flags = self.other_views.iter().map(|view| format!("--language {}", quoted(view)));
        let flags = Vec::from_iter(flags).join(" or ");
        match &self.import.language {
            Some(wanted) if !self.has_wanted_view => {
                let advice = if flags.is_empty() { "no --language" } else { &flags };
                bail!(
                    "nothing was imported: no row is in the language {}; pass {advice}",
                    quoted(wanted)
                )
            }
            None if self.translated > 0 => Ok(Some(format!(
                "{} items have rows in several languages or store views, and are read in the \
                 default one or else the first; for another, pass {flags}",
                self.translated
            ))),
            _ => Ok(None),
        }
    }

    /// By the first field that tells the item's translations apart.
    fn choose_view(
        &mut self,
        rows: impl Iterator<Item = u32> + Clone,
    ) -> Result<Option<(&'a ViewField, String)>> {
        let (all, wanted) = (self.rows, self.import.language.as_deref());
        let fields_of = |row| Some(&all.fields(row)?.views).filter(|fields| !fields.is_empty());
        let is_needed = wanted.is_some() || rows.clone().nth(1).is_some();
        let Some(fields) = rows.clone().find_map(fields_of).filter(|_| is_needed) else {
            return Ok(None);
        };
        let mut all_texts = vec![IndexMap::<String, Option<u64>>::new(); fields.len()];
        for row in rows {
            let item = all.item(row, &mut Vec::new())?;
            let text = Some(self.import.text_fields.text_of(&item)).filter(|text| !text.is_empty());
            for (field, texts) in fields.iter().zip(&mut all_texts) {
                let hash = texts.entry(field.view_of(&item.attributes)).or_default();
                *hash = hash.or(text.as_ref().map(|text| xxh3_64(text.as_bytes())));
                if texts.len() > MAX_ITEM_VALUES {
                    bail!(TOO_MANY);
                }
            }
        }
        let choices = fields.iter().zip(&all_texts).map(|(field, texts)| {
            let has_wanted =
                wanted.is_some_and(|wanted| texts.keys().any(|view| views::is_meant(view, wanted)));
            let namesakes = all.files.iter().flat_map(|(_, fields)| &fields.views);
            let main = namesakes
                .filter(|other| other.name == field.name)
                .find_map(|other| other.first.as_deref());
            (field, texts, has_wanted, views::choose(texts, field.is_store_view, wanted, main))
        });
        let best = choices.min_by_key(|&(.., has_wanted, chosen)| (chosen.is_none(), !has_wanted));
        let Some((field, texts, has_wanted, chosen)) = best else { return Ok(None) };
        self.has_wanted_view |= has_wanted;
        self.translated += u64::from(chosen.is_some());
        let others = texts.keys().filter(|view| *view != DEFAULT && Some(view.as_str()) != chosen);
        let room =
            if chosen.or(wanted).is_some() { MOST_VIEWS_NAMED - self.other_views.len() } else { 0 };
        self.other_views.extend(others.take(room).cloned());
        Ok(chosen.map(|view| (field, view.into())))
    }

    /// Of all rows, or of those in one view. Where their values differ, they form a list.
    fn merged(
        &mut self,
        rows: impl Iterator<Item = u32>,
        view: Option<(&ViewField, &str)>,
    ) -> Result<Item> {
        let (mut merged, mut former) = (None::<Item>, Vec::new());
        let (mut held, mut bytes) = (HashSet::new(), 0);
        for row in rows {
            let mut item = self.rows.item(row, &mut former)?;
            let room = MAX_ITEM_VALUES.saturating_sub(self.former_names.len());
            self.former_names.extend(former.drain(..).take(room));
            if view.is_some_and(|(field, view)| view != field.view_of(&item.attributes)) {
                continue;
            }
            let Some(merged) = &mut merged else {
                merged = Some(item);
                continue;
            };
            match self.rows.fields(row).filter(|fields| !fields.are_messages) {
                Some(fields) => {
                    self.texts.settle(merged, &mut item, fields);
                    bytes += add_values(merged, item, &mut held);
                }
                None => merged.attributes.extend(item.attributes),
            }
            if held.len().max(merged.attributes.len()) > MAX_ITEM_VALUES || bytes > MAX_ITEM_BYTES {
                bail!(TOO_MANY);
            }
        }
        Ok(merged.unwrap_or(Item { id: String::new(), attributes: Default::default() }))
    }
}

/// Returns how many bytes of text are new. `held` has the hashes of the values that `merged` has.
fn add_values(merged: &mut Item, item: Item, held: &mut HashSet<u128>) -> usize {
    let hash = |name: &str, value: &Value| xxh3_128(format!("{name}\0{value}").as_bytes());
    if held.is_empty() {
        for (name, value) in &merged.attributes {
            held.extend(elements(value).iter().map(|value| hash(name, value)));
        }
    }
    let mut bytes = 0;
    for (name, value) in item.attributes {
        let is_new = |value: &&Value| held.insert(hash(&name, value));
        let new = Vec::from_iter(elements(&value).iter().filter(is_new).cloned());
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
    bytes
}
