//! Whether a column called `weight` counts interest, or is what the goods weigh.

use anyhow::{Result, bail};

use super::agreement::Agreement;
use super::{Chooser, flag, money};
use crate::error::quoted;
use crate::import::events::cells::rough_number;
use crate::import::events::table::{Column, Name};

const GOODS: &str = "quantity qty shipping unit units grams kg length width height";
/// A larger weight, or one with decimals, is more likely that of a parcel.
const LARGEST_COUNT: f64 = 10.0;
const FEWEST_GRAMS: f64 = 50.0;
/// So many rows do not repeat their item's weight by chance.
const MANY_REPEATS: u32 = 20;

enum Use {
    Interest,
    Goods,
    Unclear,
}

pub fn find<'a>(
    chooser: &mut Chooser<'a>,
    items: &[&Column],
    basket: Option<&Column>,
    kind: Option<&Column>,
) -> Result<Option<&'a Column>> {
    let Some(column) = chooser.best(|column| column.name.rank("weight")) else { return Ok(None) };
    let (name, flag) = (quoted(&column.name.text), flag("weight", column));
    match use_of(chooser, column, items, basket, kind)? {
        Use::Interest => Ok(Some(column)),
        Use::Goods => {
            chooser.warnings.push(format!(
                "{name} seems to be what the goods weigh, and is not used; if it counts interest, pass {flag}"
            ));
            Ok(None)
        }
        Use::Unclear => bail!(
            "{name} may count interest, or be what the goods weigh; say which with {flag} or --weight-field none"
        ),
    }
}

fn use_of(
    chooser: &Chooser,
    column: &Column,
    items: &[&Column],
    basket: Option<&Column>,
    kind: Option<&Column>,
) -> Result<Use> {
    let share =
        |passes: fn(f64) -> bool| column.share(|text| rough_number(text).is_some_and(passes));
    let has_other = |is_one: fn(&Name) -> bool| chooser.free().any(|other| is_one(&other.name));
    let has_units = column.share(|text| {
        Name::new(&text.replace(|letter: char| letter.is_ascii_digit(), " ")).is("g kg lb lbs oz")
    }) > 0.5;
    // Magento gives an order the weight of its lines, which have their own.
    let is_of_lines = |other: &Column| {
        let is_beside = |item: &&Column| item.name.parent() == other.name.parent();
        other.name.parent().is_some()
            && other.name.has_leaf_of(&column.name)
            && items.iter().any(is_beside)
    };
    if has_units || basket.is_some() && chooser.free().any(is_of_lines) {
        return Ok(Use::Goods);
    } else if chooser.table.is_own_form || share(|n| n < 0.0) > 0.0 || share(|n| n != 1.0) == 0.0 {
        return Ok(Use::Interest);
    }

    let agreement = |key: Option<&Column>| match key.filter(|_| column.varies) {
        Some(key) => Agreement::of(chooser.table, key, column),
        None => Ok(Agreement::default()),
    };
    let kind = kind.filter(|kind| kind.varies);
    let (by_item, by_type) = (agreement(items.first().copied())?, agreement(kind)?);
    let has_goods = has_other(|name| name.has_word(GOODS));
    let has_skus = items.iter().any(|item| item.name.has_word("sku"))
        || has_other(|name| name.has_word("sku"));
    let has_sales = has_goods
        || has_other(money::names_price)
        || has_skus && share(|n| n >= FEWEST_GRAMS) > 0.5
        || basket.is_some_and(|basket| !basket.name.is("basket"));
    let has_counts = share(|n| n.fract() != 0.0 || n > LARGEST_COUNT) == 0.0;
    let is_by_item = by_item.is_full() && (has_sales || by_item.same >= MANY_REPEATS);
    Ok(match (is_by_item, by_type.is_full()) {
        (true, false) if has_sales => Use::Goods,
        (true, _) => Use::Unclear,
        (false, true) => Use::Interest,
        _ if !has_sales => Use::Interest,
        _ if has_counts && (kind.is_some() || !column.varies && !has_goods) => Use::Interest,
        _ if has_goods && !has_counts && kind.is_none() => Use::Goods,
        _ => Use::Unclear,
    })
}
