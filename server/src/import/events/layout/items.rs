//! Which column names a row's items: the one whose values the catalogue has.

use std::collections::HashSet;

use anyhow::{Result, bail};
use tokio::runtime::Handle;

use super::agreement::Agreement;
use super::{Chooser, ItemColumn, flag, labels, lists, weights};
use crate::catalog::Catalog;
use crate::error::quoted;
use crate::import::events::cells::{rough_number, text_of};
use crate::import::events::table::{Column, Name, Table};

pub const USUAL_NAMES: &str = "item itemid productid product movieid bookid articleid newsid sku \
    variantsku lineitemsku parentasin asin stockcode";
const THINGS: &str = "item items product products prod variant variation article movie book news object \
    content video track song game post story listing offer entity artikel";
const ID_WORDS: &str = "id ids sku skus number no nr code key ref reference handle";
const CODES: &str = "sku skus asin isbn isbn13 ean ean13 gtin upc barcode handle artikelnummer";
const OTHER_NAMES: &str = "items products iid reference ref code";
/// Their numbers may well be ids of the catalogue, by chance.
const MEASURES: &str = "quantity qty count price cost total amount value revenue tax discount rank \
    position index line row rating score weight age year month week day hour status state";
/// A column is the catalogue's if that has this share of its values.
const MOSTLY: f64 = 0.5;
const MOST_LINES: f64 = 100.0;
const COMPARED_ROWS: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Usual(usize),
    Likely,
}

/// The best first. A row's items are in the first that has any. `catalog` is `None` if it is empty.
pub fn choose<'a>(
    chooser: &mut Chooser<'a>,
    catalog: Option<&Catalog>,
    basket: Option<&Column>,
) -> Result<Vec<ItemColumn<'a>>> {
    let table = chooser.table;
    let profile = |column| ItemColumn::new(column, table, catalog);
    if let Some(column) = chooser.fields.item.as_deref().and_then(|name| table.column(name)) {
        return Ok(vec![profile(column)?]);
    }
    let mut named = Vec::new();
    for column in chooser.free() {
        if let Some(rank) = rank(&column.name) {
            named.push((rank, profile(column)?));
        }
    }
    if named.is_empty() {
        for column in chooser.free().filter(|column| lists::keys_of(column).next().is_some()) {
            named.push((Rank::Likely, profile(column)?));
        }
    }
    named.sort_by_key(|(rank, item)| (item.column.filled == 0, *rank));
    let line_id = basket.map(|_| find_line_id(table, &named)).transpose()?.flatten();
    drop_line_numbers(&mut named, line_id, catalog.is_some());
    let most = named.iter().map(|(_, item)| item.known).fold(0.0, f64::max);
    // A few ids that the catalogue has dropped do not overturn the order of the names.
    let first = named.iter().find(|(_, item)| item.known >= most * 0.8).copied();
    let unnamed = if most < MOSTLY && catalog.is_some() {
        by_values(chooser, first.map(|(_, item)| item), profile)?
    } else {
        None
    };
    let columns = match (unnamed, first) {
        (Some(unnamed), _) => vec![unnamed],
        (None, None) => return Err(chooser.missing("item", "the item")),
        // An order may be one row, with columns for its first item, its second, and so on.
        (None, Some((_, best))) if best.column.name.number == Some(1) => {
            let all = named.iter().map(|(_, item)| *item);
            all.filter(|item| item.column.name.is_in_series_with(&best.column.name)).collect()
        }
        (None, Some((rank, best))) => {
            let others = named.iter().filter(|(_, other)| other.column.at != best.column.at);
            let is_peer = |other: &Rank| rank == Rank::Likely || *other != Rank::Likely;
            let peers = others
                .clone()
                .filter(|(rank, other)| is_peer(rank) && other.known >= MOSTLY.max(most * 0.8));
            if let Some(catalog) = catalog.filter(|_| best.column.name.text != "item") {
                peers
                    .clone()
                    .try_for_each(|(_, peer)| refuse_rival(table, catalog, &best, peer))?;
            }
            // Segment nests the products of an order, and not that of a view.
            let is_alike = |other: &ItemColumn| {
                rank != Rank::Likely && other.column.name.has_leaf_of(&best.column.name)
            };
            let alike = others.filter(|(_, other)| is_alike(other) && other.known >= most * MOSTLY);
            [best].into_iter().chain(alike.chain(peers).map(|(_, other)| *other)).collect()
        }
    };
    let mut seen = HashSet::new();
    let columns = Vec::from_iter(columns.into_iter().filter(|item| seen.insert(item.column.at)));
    chooser.take(columns.iter().map(|item| item.column));
    Ok(columns)
}

pub fn is_named(name: &Name) -> bool {
    rank(name).is_some()
}

fn rank(name: &Name) -> Option<Rank> {
    let is_likely = || {
        name.ends_in_pair(THINGS, ID_WORDS)
            || name.ends_in(CODES)
            || name.is(OTHER_NAMES)
            || name.has_word(THINGS)
                && name.has_only_words(&[THINGS])
                && (name.is(THINGS) || name.number.is_some())
    };
    // `Item #` has the letters of `item`.
    let usual = name.nested_rank(USUAL_NAMES).filter(|_| !name.has_word("number"));
    usual.map(Rank::Usual).or_else(|| is_likely().then_some(Rank::Likely))
}

/// Magento's `item_id` is that of the line. It never repeats, while the products beside it do.
fn find_line_id(table: &Table, named: &[(Rank, ItemColumn)]) -> Result<Option<usize>> {
    let columns = || named.iter().map(|(_, item)| item.column);
    let is_id = |column: &&Column| column.name.is("itemid") && column.has_numbers();
    let Some(id) = columns().find(is_id) else { return Ok(None) };
    let Some(product) = columns().find(|column| column.name.is("productid sku")) else {
        return Ok(None);
    };
    let repeats = |column| Agreement::of(table, column, column).map(Agreement::is_full);
    Ok((!repeats(id)? && repeats(product)?).then_some(id.at))
}

/// `Item #` counts the lines of each order, and a catalogue may well have the ids 1, 2 and 3.
fn drop_line_numbers(
    named: &mut Vec<(Rank, ItemColumn)>,
    line_id: Option<usize>,
    has_catalog: bool,
) {
    // The rows may have been sorted or thinned out since they were numbered.
    let is_line_number = |rank: &Rank, column: &Column| {
        let at_most = |most: f64| {
            column.share(|text| rough_number(text).is_some_and(|number| number <= most))
        };
        column.counts_rows()
            || line_id == Some(column.at)
            || *rank == Rank::Likely && at_most(MOST_LINES) == 1.0 && at_most(1.0) >= 0.2
    };
    let others = || {
        named
            .iter()
            .filter(|(rank, item)| item.column.filled > 0 && !is_line_number(rank, item.column))
    };
    let has_known = others().any(|(_, item)| item.known >= MOSTLY);
    let has_usual = others().any(|(rank, _)| *rank != Rank::Likely);
    let has_other = others().next().is_some();
    named.retain(|(rank, ItemColumn { column, .. })| {
        let has_better = has_known
            || has_other && *rank == Rank::Likely
            || has_usual && !has_catalog && column.name.is("itemid");
        !(has_better && is_line_number(rank, column))
    });
}

/// A column whose name says nothing, if the catalogue has its values and not those of `named`.
fn by_values<'a>(
    chooser: &Chooser<'a>,
    named: Option<ItemColumn<'a>>,
    profile: impl Fn(&'a Column) -> Result<ItemColumn<'a>>,
) -> Result<Option<ItemColumn<'a>>> {
    let may_be_item = |column: &&Column| {
        let name = &column.name;
        let is_measure = name.has_word(MEASURES) || name.is("label") || weights::names_rating(name);
        rank(name).is_none()
            && column.filled > 0
            && !(is_measure && column.has_numbers())
            && !labels::has_labels(column)
    };
    let mut known = chooser.free().filter(may_be_item).map(profile).collect::<Result<Vec<_>>>()?;
    known.retain(|item| item.known >= MOSTLY && !item.column.counts_rows());
    let has_numbers = |item: &ItemColumn| item.column.has_numbers();
    if !known.iter().all(has_numbers) {
        known.retain(|item| !has_numbers(item));
    }
    let has_titles = |item: &ItemColumn| item.column.share(|text| text.contains(' ')) > MOSTLY;
    match (&known[..], named) {
        ([], _) => Ok(None),
        ([one, ..], Some(named)) if has_numbers(one) && named.known > 0.0 => Ok(None),
        ([one, ..], Some(named))
            if has_numbers(one) && !has_titles(&named) && named.column.filled > 0 =>
        {
            bail!(
                "no event names an item of the catalogue in {}, as with {}, but {} has ids that it knows. \
             If that is the item, pass {}; if not, import the right catalogue first",
                quoted(&named.column.name.text),
                quoted(&named.column.sample[0]),
                quoted(&one.column.name.text),
                flag("item", one.column)
            )
        }
        ([one], _) => Ok(Some(*one)),
        ([one, other, ..], _) => Err(rivals(one, other)),
    }
}

/// Two columns may name the same items, as an id and a SKU do. Fails if they mostly name others.
fn refuse_rival(
    table: &Table,
    catalog: &Catalog,
    best: &ItemColumn,
    other: &ItemColumn,
) -> Result<()> {
    let (mut same, mut different) = (0, 0);
    for row in table.some_rows(COMPARED_ROWS) {
        let row = row?;
        let item = |column: &ItemColumn| {
            let first = column.read(&row).unwrap_or_default().into_iter().flatten().next();
            let name = first.as_ref().and_then(text_of);
            name.map_or(Ok(None), |name| Handle::current().block_on(catalog.get(&name)))
        };
        if let (Some(one), Some(other)) = (item(best)?, item(other)?) {
            *(if one == other { &mut same } else { &mut different }) += 1;
        }
    }
    if different > same { Err(rivals(best, other)) } else { Ok(()) }
}

fn rivals(one: &ItemColumn, other: &ItemColumn) -> anyhow::Error {
    anyhow::anyhow!(
        "{} and {} both name items of the catalogue; choose with {} or {}",
        quoted(&one.column.name.text),
        quoted(&other.column.name.text),
        flag("item", one.column),
        flag("item", other.column)
    )
}
