//! Finds the money that a line of an order brought.
//!
//! An order's total stands on each of its lines, or only on the first, so it is never taken.

use anyhow::{Result, bail};
use serde_json::Value;

use super::cells::{is_missing, number_in};
use super::fields::OptionalField;
use crate::catalog::{Attributes, Event, usual_name};
use crate::error::quoted;
use crate::import::spelling::{Convention, Evidence, ambiguous_amount, amount};

const LINE_TOTALS: &[&str] = &[
    "value",
    "linetotal",
    "lineitemtotal",
    "orderlinetotal",
    "itemtotal",
    "rowtotal",
    "itemrevenue",
    "linerevenue",
    "lineamount",
    "netsales",
];
const PRICES: &[&str] =
    &["lineitemprice", "unitprice", "itemcost", "itemprice", "productprice", "price"];
const QUANTITIES: &[&str] = &[
    "lineitemquantity",
    "quantityrefund",
    "quantity",
    "qty",
    "qtyordered",
    "itemquantity",
    "productquantity",
    "quantitypurchased",
];
/// Of the whole line.
const DISCOUNTS: &[&str] = &["lineitemdiscount"];
/// These may be an order's, so a price goes before them.
const VAGUE_TOTALS: &[&str] = &["revenue", "sales"];
const PURCHASE_TYPES: &[&str] = &[
    "purchase",
    "purchased",
    "order",
    "ordered",
    "ordercompleted",
    "buy",
    "bought",
    "transaction",
    "sale",
];

/// For one file.
pub struct ValueColumns<'a> {
    field: &'a OptionalField,
    /// The first with the second, less the third. A total stands alone.
    columns: [Option<String>; 3],
    /// The file has Nextup's own fields, so any event may have a value.
    is_own_form: bool,
    decimal: Evidence,
    /// A cell that means two things, in a file that never shows which.
    unread: Option<String>,
    /// The rows that have no value because of a cell that is no amount, and the first such cell.
    not_amounts: Option<(u64, String)>,
    /// Whether a row has been given a value.
    is_used: bool,
}

impl<'a> ValueColumns<'a> {
    pub fn new(field: &'a OptionalField) -> Self {
        let (columns, is_own_form, decimal, unread, not_amounts, is_used) = Default::default();
        Self { field, columns, is_own_form, decimal, unread, not_amounts, is_used }
    }

    /// `names` are the columns so far that give no other field.
    pub fn learn<'n>(&mut self, names: impl Iterator<Item = &'n str> + Clone, is_own_form: bool) {
        let usual = |spellings| usual_name(spellings, names.clone());
        let columns = match (self.field, usual(LINE_TOTALS), usual(PRICES)) {
            (OptionalField::Ignored, ..) => [None; 3],
            (OptionalField::Named(name), ..) => [names.clone().find(|one| one == name), None, None],
            (_, None, Some(price)) => [Some(price), usual(QUANTITIES), usual(DISCOUNTS)],
            (_, total, _) => [total.or_else(|| usual(VAGUE_TOTALS)), None, None],
        };
        (self.columns, self.is_own_form) =
            (columns.map(|name| name.map(String::from)), is_own_form);
    }

    pub fn observe(&mut self, values: &Attributes, line: u64) {
        for text in self.columns.iter().flatten().filter_map(|name| values.get(name)?.as_str()) {
            amount(text.trim())
                .into_iter()
                .for_each(|amount| self.decimal.observe(&amount.readings, line, text));
        }
    }

    /// Whether a cell so far means two things, and none has shown the decimal mark.
    pub fn is_undecided(&self) -> bool {
        self.decimal.ambiguous().is_some() && !self.decimal.shows_any()
    }

    /// `event` has the row's other fields.
    pub fn read(
        &mut self,
        values: &Attributes,
        event: &Event,
        decimal: Option<Convention>,
    ) -> Result<Option<f64>> {
        if !self.applies_to(event) {
            return Ok(None);
        }
        let mut numbers = [None; 3];
        for (number, column) in numbers.iter_mut().zip(&self.columns) {
            let Some((column, cell)) = column.as_ref().and_then(|name| values.get_key_value(name))
            else {
                continue;
            };
            let text = cell.as_str().map(str::trim);
            *number = match text {
                Some(text) => {
                    // The row is not bad, so skipping it is no way out.
                    let Ok(number) = number_in(text, decimal.or(self.decimal.convention())) else {
                        self.unread.get_or_insert_with(|| text.to_owned());
                        return Ok(None);
                    };
                    number
                }
                None => Some(cell.clone()),
            }
            .and_then(|number| number.as_f64());
            if number.is_none() && !cell.is_null() && !text.is_some_and(is_missing) {
                let found = text.map_or_else(|| cell.to_string(), String::from);
                let found = format!("{} in {}", quoted(&found), quoted(column));
                if self.is_own_form || matches!(self.field, OptionalField::Named(_)) {
                    bail!(
                        "{found} is not an amount; to ignore the column, pass --value-field none"
                    );
                }
                // A column that was only guessed may hold anything.
                self.not_amounts.get_or_insert((0, found)).0 += 1;
                return Ok(None);
            }
        }
        let [price, quantity, discount] = numbers;
        self.is_used |= price.is_some();
        let total = |price: f64| price * quantity.unwrap_or(1.0) - discount.unwrap_or(0.0);
        // A product of cents is not exact in binary.
        let rounded = |price| (total(price) * 1e8).round() / 1e8;
        Ok(price.map(|price| if quantity.or(discount).is_some() { rounded(price) } else { price }))
    }

    /// The columns that gave values.
    pub fn used(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flatten().filter(|_| self.is_used)
    }

    /// Nothing for a column that never held an amount, which is listed as unused.
    pub fn warning(&self) -> Option<String> {
        let (rows, first) = self.not_amounts.as_ref().filter(|_| self.is_used)?;
        Some(format!("{rows} purchases have no value, since such as {first} is not an amount"))
    }

    /// Such as `price × quantity`, if any row had a value.
    pub fn report(&self) -> Result<Option<Value>> {
        if let (OptionalField::Named(name), None) = (self.field, &self.columns[0]) {
            bail!("it has no column {}, which --value-field names", quoted(name));
        }
        if let Some(cell) = &self.unread {
            bail!("{}; or, to import no values, --value-field none", ambiguous_amount(cell));
        }
        let parts = ["", " × ", " - "].into_iter().zip(&self.columns);
        let parts = parts.filter_map(|(sign, name)| Some(format!("{sign}{}", name.as_ref()?)));
        Ok(self.is_used.then(|| parts.collect::<String>().into()))
    }

    /// A price beside a view is no money that was paid.
    fn applies_to(&self, event: &Event) -> bool {
        let Some(first) = &self.columns[0] else { return false };
        let is_among = |spellings, name: &str| usual_name(spellings, [name].into_iter()).is_some();
        match &event.kind {
            _ if self.is_own_form || matches!(self.field, OptionalField::Named(_)) => true,
            Some(kind) => is_among(PURCHASE_TYPES, kind),
            None => event.basket.is_some() || self.columns[1].is_some() || !is_among(PRICES, first),
        }
    }
}
