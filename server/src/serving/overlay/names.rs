//! Finds rows by ids and aliases. The tables of aliases keep no text, so a match is checked
//! against its item, and each item is parsed once for many names.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::{DELETED, Overlay};
use crate::catalog::Item;
use crate::catalog::item::StoredNames;

/// Aliases and items together. Past this, they are forgotten.
const MOST_KEPT: usize = 1 << 14;

pub struct Names<'a> {
    overlay: &'a Overlay,
    parsed: RefCell<Parsed>,
}

#[derive(Default)]
struct Parsed {
    /// By row, as hashes.
    aliases: FxHashMap<u32, FxHashSet<u128>>,
    kept: usize,
}

impl Overlay {
    /// The row of the item that has this id or alias. For many, use [`Names`].
    pub fn resolve(&self, name: &str) -> Option<u32> {
        Names::new(self).row(name)
    }

    /// Whether the row has the same aliases as `item`.
    pub(super) fn has_aliases_of(&self, row: u32, item: &Item) -> bool {
        self.with_names(row, |own| own.aliases().eq(item.aliases())).unwrap_or(false)
    }

    pub(super) fn has_id(&self, row: u32, id: &str) -> bool {
        row < self.rows && self.with_names(row, |own| own.id == id).unwrap_or(false)
    }

    /// `None` if the item is damaged.
    fn with_names<T>(&self, row: u32, read: impl FnOnce(StoredNames) -> T) -> Option<T> {
        StoredNames::of(&self.json(row).ok()?).ok().map(read)
    }
}

impl<'a> Names<'a> {
    pub fn new(overlay: &'a Overlay) -> Self {
        Self { overlay, parsed: RefCell::default() }
    }

    pub fn row(&self, name: &str) -> Option<u32> {
        let overlay = self.overlay;
        let exists = |row| !overlay.is(row, DELETED);
        let has_alias = |row| exists(row) && self.has_alias(row, name);
        overlay.row_of_id(name).filter(|&row| exists(row)).or_else(|| {
            let stored = overlay.generation.items.find_by_alias(name, has_alias);
            stored.into_iter().chain(overlay.aliases.find(name, has_alias)).min()
        })
    }

    fn has_alias(&self, row: u32, name: &str) -> bool {
        let hash = |name: &str| xxh3_128(name.as_bytes());
        let parsed = &mut *self.parsed.borrow_mut();
        if parsed.kept > MOST_KEPT && !parsed.aliases.contains_key(&row) {
            *parsed = Parsed::default();
        }
        let aliases = parsed.aliases.entry(row).or_insert_with(|| {
            let hashes = |own: StoredNames| FxHashSet::from_iter(own.aliases().map(hash));
            let aliases = self.overlay.with_names(row, hashes).unwrap_or_default();
            parsed.kept += 1 + aliases.len();
            aliases
        });
        aliases.contains(&hash(name))
    }
}
