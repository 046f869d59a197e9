//! Which columns give the money that a line of an order brought, and its quantity.
//!
//! An order's total stands on each of its lines, or only on the first, so it is never taken.

use anyhow::Result;

use super::agreement::Agreement;
use super::meaning::Meaning;
use super::{Chooser, flag};
use crate::error::quoted;
use crate::import::events::OptionalField;
use crate::import::events::cells::{rough_number, text_of};
use crate::import::events::table::{Column, Line, Name};

const LINE_TOTALS: &str = "value linetotal lineitemtotal orderlinetotal itemtotal rowtotal itemrevenue \
    linerevenue lineamount netsales";
const PRICES: &str = "lineitemprice unitprice itemcost itemprice productprice price einzelpreis";
const QUANTITIES: &str = "lineitemquantity quantityrefund quantity qty qtyordered itemquantity \
    productquantity quantitypurchased quantityordered netquantity orderqty menge";
/// Of the whole line.
const DISCOUNTS: &str = "lineitemdiscount";
/// These may be an order's, so a price goes before them.
const VAGUE_TOTALS: &str = "revenue sales";

const QUANTITY_WORDS: &str = "quantity qty units pieces pcs menge anzahl aantal cantidad quantité";
const AMOUNT_WORDS: &str = "total subtotal amount revenue sales betrag";
const LINE_WORDS: &str = "line lineitem item product row";
/// A name with any other word measures something else, such as the stock, a discount or the tax.
const QUALIFIERS: &str = "order sale sales billed net gross of";

/// For one column of items.
pub struct MoneyColumns<'a> {
    /// The first with the second, less the third. A total stands alone.
    pub factors: [Option<&'a Column>; 3],
    /// Whether the first is the price of one piece.
    pub is_price: bool,
    quantity: Option<&'a Column>,
    /// Amounts that are not the value, and still show a return by their sign.
    signs: Vec<&'a Column>,
}

impl<'a> MoneyColumns<'a> {
    pub fn choose(
        chooser: &mut Chooser<'a>,
        item: &Column,
        basket: Option<&Column>,
    ) -> Result<Self> {
        let (table, field) = (chooser.table, &chooser.fields.value);
        let find = |names, is_other| beside(chooser, item, names, is_other);
        let (quantity, price) = (find(QUANTITIES, names_quantity), find(PRICES, names_price));
        let (vague, discount) = (find(VAGUE_TOTALS, |_| false), find(DISCOUNTS, |_| false));
        // Amazon's reports, which alone spell it so, multiply it by the quantity.
        let total = find(LINE_TOTALS, names_line_total)
            .or(price.filter(|price| price.name.text == "item-price"));
        let mut total = total.or(vague.filter(|_| price.is_none()));
        let may_be_orders = |total: &&Column| {
            let name = total.name.last_part();
            (name.is("value") || !name.is(LINE_TOTALS) && !names_price(&name))
                && !table.is_own_form
                && total.filled > 0
        };
        if let (Some(column), Some(basket), OptionalField::Usual) =
            (total.filter(may_be_orders), basket, field)
            && Agreement::of(table, basket, item)?.different > 0
            && Agreement::of(table, basket, column)?.different == 0
        {
            total = None;
            chooser.warnings.extend(price.is_none().then(|| {
                format!(
                    "{} seems to be the total of an order, and is not used; if it is that of a line, pass {}",
                    quoted(&column.name.text),
                    flag("value", column)
                )
            }));
        }
        let (factors, is_price) = match (field, total, price) {
            (OptionalField::Ignored, ..) => ([None; 3], false),
            (OptionalField::Named(name), ..) => ([table.column(name), None, None], false),
            (_, None, Some(price)) => ([Some(price), quantity, discount], true),
            (_, total, _) => ([total, None, None], false),
        };
        // An exchange may have a negative total, and a line that was bought.
        let has_negatives = |column: &Column| {
            column.share(|text| rough_number(text).is_some_and(|n| n < 0.0)) > 0.0
        };
        let lines_say = quantity.into_iter().chain(factors[0]).any(has_negatives);
        let signs = chooser.free().filter(|column| !lines_say && names_amount(&column.name));
        let signs = signs.filter(|column| factors[0].is_none_or(|first| first.at != column.at));
        Ok(Self { factors, is_price, quantity, signs: signs.collect() })
    }

    /// With the column that gives it. A negative amount counts as the quantity -1.
    pub fn quantity_in(&self, line: Line) -> Option<(f64, &'a Column)> {
        let is_negative = |column: &&&Column| {
            line.text(column).and_then(|text| rough_number(&text)).is_some_and(|n| n < 0.0)
        };
        self.signs.iter().find(is_negative).map(|column| (-1.0, *column)).or_else(|| {
            let column = self.quantity?;
            Some((rough_number(&text_of(line.own_cell(column)?)?)?, column))
        })
    }

    /// The columns that may do so.
    pub fn quantities(&self) -> impl Iterator<Item = &'a Column> {
        self.quantity.iter().chain(&self.signs).copied()
    }
}

/// Whether a file records purchases, by its types or its other columns.
pub fn has_sales(chooser: &Chooser, kind: Option<&Column>) -> bool {
    let mut kinds =
        kind.into_iter().flat_map(Column::values).chain(chooser.fields.fixed_kind.as_deref());
    let is_of_sales = |name: &Name| {
        [names_quantity, names_price, names_amount].iter().any(|names| names(&name.last_part()))
            // `sort_order` is none.
            || name.has_word("order invoice purchase payment financial bestellstatus") && !name.ends_in("order")
    };
    kinds.any(|kind| Meaning::of(kind) == Meaning::Purchase)
        || chooser.table.columns.iter().any(|column| is_of_sales(&column.name))
}

pub fn names_quantity(name: &Name) -> bool {
    name.is(QUANTITIES) || is_made_of(name, QUANTITY_WORDS, "ordered purchased sold")
}

pub fn names_price(name: &Name) -> bool {
    name.is(PRICES)
        || is_made_of(name, "price", "unit per selling sold")
            && (name.has_word(LINE_WORDS) || !name.has_word("order"))
}

fn names_line_total(name: &Name) -> bool {
    name.has_word(LINE_WORDS) && is_made_of(name, "total revenue", "price")
}

fn names_amount(name: &Name) -> bool {
    is_made_of(name, AMOUNT_WORDS, "price value grand invoice transaction paid")
}

/// Whether a name has one of `words`, and others only that leave its sense as it is.
fn is_made_of(name: &Name, words: &str, further: &str) -> bool {
    const WITH: &str = "incl inc excl ex";
    let tax = if name.has_word(WITH) { "tax vat" } else { "" };
    name.has_word(words)
        && name.has_only_words(&[words, further, LINE_WORDS, QUALIFIERS, WITH, tax])
}

/// The free column with the first of `names`, or else with numbers under a name that `is_other`.
/// Those that are nested with the item go first.
fn beside<'a>(
    chooser: &Chooser<'a>,
    item: &Column,
    names: &str,
    is_other: fn(&Name) -> bool,
) -> Option<&'a Column> {
    chooser.best(|column| {
        let rank = |name: &Name| {
            let other = || (is_other(name) && column.has_numbers()).then_some(usize::MAX);
            name.rank(names).or_else(other)
        };
        match item.name.parent() {
            parent @ Some(_) if column.name.parent() == parent => {
                Some((0, rank(&column.name.last_part())?))
            }
            Some(_) if item.has_lists => None,
            _ => Some((1, rank(&column.name)?)),
        }
    })
}
