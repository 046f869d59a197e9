//! Which column names the order that a row is a line of.

use anyhow::Result;

use super::agreement::Agreement;
use super::{Chooser, items, users};
use crate::import::events::table::{Column, Name};

pub const USUAL_NAMES: &str = "basket basketid orderid invoice invoiceno transactionid";
const OTHER_NAMES: &str = "ordernumber orderno ordernr ordernum ordername incrementid \
    orderincrementid idorder orderreference orderref amazonorderid invoicenumber invoiceid receiptid \
    receiptnumber bestellnummer";
const ORDERS: &str =
    "order invoice receipt ticket bill transaction txn sale sales purchase cart basket";
const ID_WORDS: &str = "id number no nr num code key ref reference uuid";

pub fn find<'a>(chooser: &Chooser<'a>) -> Result<Option<&'a Column>> {
    by_name(chooser).map_or_else(|| by_words(chooser), |column| Ok(Some(column)))
}

pub fn is_named(name: &Name) -> bool {
    rank_of(name).is_some()
}

fn by_name<'a>(chooser: &Chooser<'a>) -> Option<&'a Column> {
    // Shopify and WooCommerce list an order's lines within it, and give the order a plain name.
    let is_of_lines =
        |column: &Column| column.name.starts_with("lineitem") && items::is_named(&column.name);
    let has_lines = chooser.table.columns.iter().any(is_of_lines);
    // The lists of Magento and PrestaShop call it `ID`, and have its status and its total.
    let has = |word| chooser.free().any(|column| column.name.has_word(word));
    let is_list = has("status") && has("total");
    let is_order_id = |column: &Column| {
        let is_padded = column.share(|text| text.len() > 1 && text.starts_with('0')) == 1.0;
        column.name.is("id")
            && (is_padded || !column.counts_rows() || column.distinct().len() < column.sample.len())
    };
    let ranked = |column: &Column| {
        let plain = column.name.rank("name number id").filter(|_| has_lines);
        // `order` may also be the place of an event in its history.
        let is_order = column.name.is("order")
            && (column.name.has_word("number")
                || !column.counts_rows() && column.share(|text| text.len() > 3) > 0.5);
        let rank = match (plain, rank_of(&column.name)) {
            (Some(0), _) => (0, 0),
            (_, Some(rank)) => (1, rank),
            (Some(rank), _) => (2, rank),
            _ if is_order => (3, 0),
            _ => (is_list && is_order_id(column)).then_some((4, 0))?,
        };
        (!column.has_lists).then_some(rank)
    };
    // A payment's id is missing where an order was paid in cash.
    let fullest =
        chooser.free().filter(|column| ranked(column).is_some()).map(|column| column.filled).max();
    chooser.best(|column| {
        Some((
            Some(column.filled) < fullest
                && (column.filled == 0 || column.name.has_word("transaction")),
            ranked(column)?,
        ))
    })
}

/// A name such as `SalesOrderID` or `Transaction`, if the rows that share a value are one user's.
fn by_words<'a>(chooser: &Chooser<'a>) -> Result<Option<&'a Column>> {
    let user = chooser.named(&chooser.fields.user);
    let user = user.or_else(|| chooser.free().find(|column| users::is_named(&column.name)));
    for column in chooser.free().filter(|column| !column.has_lists) {
        let name = &column.name;
        let has_digits = |text: &str| text.contains(|letter: char| letter.is_ascii_digit());
        if !name.has_word(ORDERS)
            || !name.has_only_words(&[ORDERS, ID_WORDS, "record header web"])
            || column.share(has_digits) < 0.9
        {
            continue;
        }
        let agreement = Agreement::of(chooser.table, column, user.unwrap_or(column))?;
        // With no such word, it may be an amount, a flag, or the place of an event in its history.
        let is_id = name.has_word(ID_WORDS)
            || name.is("order transaction receipt ticket")
                && agreement.is_full()
                && column.varies
                && !column.counts_rows();
        if is_id && !agreement.is_poor() {
            return Ok(Some(column));
        }
    }
    Ok(None)
}

fn rank_of(name: &Name) -> Option<usize> {
    let usual = USUAL_NAMES.split(' ').count();
    (name.rank(USUAL_NAMES))
        .or_else(|| Some(usual + name.rank(OTHER_NAMES)?))
        .or_else(|| name.leaf_rank("orderid transactionid").map(|_| usize::MAX))
        .or_else(|| {
            (name.has_word("properties ecommerce") && name.ends_in_pair("order transaction", "id"))
                .then_some(usize::MAX)
        })
}
