//! Keeps merging from making one text of several titles or descriptions without a warning.

use super::fields::FileFields;
use crate::catalog::item::ALIASES;
use crate::catalog::{Item, usual_name};
use crate::error::quoted;

#[derive(Default)]
pub struct Texts {
    /// The items whose rows have different titles, of which the first is kept.
    retitled: Cases,
    /// Those whose title or description has become a list.
    listed: Cases,
}

impl Texts {
    /// A row with another title is another version of the item, as in another language, and its
    /// text is left out. A variant's is not, which has a SKU of its own.
    pub fn settle(&mut self, merged: &Item, row: &mut Item, fields: &FileFields) {
        let differs = |name: &str| {
            merged
                .attributes
                .get(name)
                .zip(row.attributes.get(name))
                .is_some_and(|(old, new)| old != new)
        };
        let sku = usual_name(&["sku"], row.attributes.keys().map(String::as_str));
        let is_variant = differs(ALIASES) || sku.is_some_and(differs);
        if fields.title().is_some_and(differs) && !is_variant {
            row.attributes.retain(|name, _| {
                !(fields.text.contains(name) || fields.prose.contains(name))
                    || !merged.attributes.contains_key(name)
            });
            self.retitled.add(&merged.id);
        } else if fields.prose.iter().any(|name| differs(name)) {
            self.listed.add(&merged.id);
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let retitled = self.retitled.warning(
            "different titles, and keep the text of the first. If the rows are translations, name \
             their column \"language\" or import one file; if they are different items, see --id-field",
        );
        let listed = self.listed.warning("different titles or descriptions, which form a list");
        retitled.into_iter().chain(listed)
    }
}

/// A count of items, with the id of the first.
#[derive(Default)]
struct Cases {
    count: u64,
    first: String,
    last: String,
}

impl Cases {
    fn add(&mut self, id: &str) {
        if self.count == 0 {
            self.first = quoted(id);
        }
        self.count += u64::from(self.last != id);
        self.last = id.into();
    }

    fn warning(&self, fault: &str) -> Option<String> {
        let Self { count, first, .. } = self;
        (*count > 0).then(|| format!("{count} items, such as {first}, have rows with {fault}"))
    }
}
