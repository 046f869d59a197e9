//! Lines of an order that do not count because of another row: a row that cancels them, or the line
//! that they are a part of.

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ItemColumn;
use super::meaning::Meaning;
use crate::catalog::item::elements;
use crate::import::events::cells::text_of;
use crate::import::events::table::{Column, Line, Table, TableRow};
use crate::store::ArrayWriter;

#[derive(Default)]
pub struct Overruled<'a> {
    /// The items that rows cancel. The empty text stands for a whole order.
    cancelled: Option<Names<'a>>,
    parents: Option<(Family<'a>, Names<'a>)>,
}

/// Names within orders, as sorted hashes on disk.
struct Names<'a> {
    basket: &'a Column,
    hashes: MappedMut<u64>,
}

/// Magento has a line for a configurable product or a bundle, and one for each of its parts.
#[derive(Clone, Copy)]
enum Family<'a> {
    ById { line: &'a Column, parent: &'a Column },
    BySku { sku: &'a Column, kind: &'a Column },
}

impl<'a> Overruled<'a> {
    pub fn find(
        table: &'a Table,
        items: &[ItemColumn],
        basket: Option<&'a Column>,
        kind: Option<&Column>,
    ) -> Result<Self> {
        let mut found = Self::default();
        let Some(basket) = basket.filter(|_| !table.is_own_form) else { return Ok(found) };
        let cancels = |kind: &str| Meaning::of(kind) == Meaning::Cancellation;
        let may_cancel =
            |kind: &&Column| !kind.has_few_values() || kind.values().into_iter().any(cancels);
        if let Some(kind) = kind.filter(may_cancel) {
            found.cancelled = Some(Names::collect(table, basket, "cancelled", |row| {
                if !row.text(kind).is_some_and(|kind| cancels(&kind)) {
                    return Vec::new();
                }
                let ids =
                    items.iter().flat_map(|item| item.read(row).unwrap_or_default()).flatten();
                let ids = Vec::from_iter(ids.filter_map(|id| text_of(&id).map(String::from)));
                if ids.is_empty() { vec![String::new()] } else { ids }
            })?);
        }
        if let Some(family) = Family::find(table, items) {
            let parents = Names::collect(table, basket, "parents", |row| family.parents_in(row))?;
            found.parents = Some((family, parents));
        }
        Ok(found)
    }

    pub fn is_cancelled(&self, row: &TableRow, item: &str) -> bool {
        self.cancelled.as_ref().is_some_and(|names| names.has(row, item) || names.has(row, ""))
    }

    /// Only if the file has the line that it is a part of.
    pub fn is_part(&self, line: Line) -> bool {
        self.parents.as_ref().is_some_and(|(family, parents)| {
            family.parent_of(line).is_some_and(|parent| parents.has(line.row, &parent))
        })
    }
}

impl<'a> Names<'a> {
    fn collect(
        table: &Table,
        basket: &'a Column,
        file: &str,
        names_in: impl Fn(&TableRow) -> Vec<String>,
    ) -> Result<Self> {
        let mut hashes = ArrayWriter::create(&table.folder().join(file))?;
        for row in table.rows() {
            let row = row?;
            let Some(order) = row.text(basket) else { continue };
            names_in(&row).iter().try_for_each(|name| hashes.push(hash(&order, name)))?;
        }
        let mut hashes = hashes.finish()?;
        hashes.sort_unstable();
        Ok(Self { basket, hashes })
    }

    fn has(&self, row: &TableRow, name: &str) -> bool {
        row.text(self.basket)
            .is_some_and(|order| self.hashes.binary_search(&hash(&order, name)).is_ok())
    }
}

fn hash(order: &str, name: &str) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), xxh3_64(order.as_bytes()))
}

impl<'a> Family<'a> {
    fn find(table: &'a Table, items: &[ItemColumn]) -> Option<Self> {
        let nest = items.first()?.column.name.parent();
        let find = |names: &str| {
            let is_it = |column: &&Column| {
                column.name.parent() == nest && column.name.leaf_rank(names).is_some()
            };
            table.columns.iter().find(is_it).filter(|column| column.filled > 0)
        };
        let by_id = || {
            let is_item = |line: &&Column| items.iter().any(|item| item.column.at == line.at);
            let line = find("itemid orderitemid").filter(|line| !is_item(line))?;
            Some(Self::ById {
                line,
                parent: find("parentitemid").filter(|parent| !parent.has_lists)?,
            })
        };
        by_id().or_else(|| {
            let kind = find("producttype").filter(|kind| kind.values().contains("configurable"))?;
            Some(Self::BySku { sku: find("sku")?, kind })
        })
    }

    fn parents_in(self, row: &TableRow) -> Vec<String> {
        let (Self::ById { line: column, .. } | Self::BySku { sku: column, .. }) = self;
        let count = row.cell(column).map_or(0, |cell| elements(cell).len());
        let lines = (0..count).map(|at| Line { row, at, count });
        let is_parent = |line: &Line| match self {
            Self::ById { parent, .. } => line.text(parent).is_none_or(|id| parent.id(&id) == "0"),
            Self::BySku { kind, .. } => line.text(kind).is_some_and(|kind| kind == "configurable"),
        };
        lines.filter(is_parent).filter_map(|line| id_in(line, column)).collect()
    }

    fn parent_of(self, line: Line) -> Option<String> {
        match self {
            Self::ById { parent, .. } => id_in(line, parent),
            Self::BySku { sku, kind } => id_in(line, sku)
                .filter(|_| line.text(kind).is_some_and(|kind| kind != "configurable")),
        }
    }
}

fn id_in(line: Line, column: &Column) -> Option<String> {
    Some(column.id(&line.text(column)?).into_owned())
}
