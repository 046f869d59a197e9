//! Finds the money that a line of an order brought, and its quantity.
//!
//! An order's total stands on each of its lines, or only on the first, so it is never taken.

use anyhow::{Result, bail};
use serde_json::Value;

use super::EventImport;
use super::cells::{is_missing, number_in, rough_number, text_of};
use super::fields::OptionalField;
use super::table::{Column, Table, TableRow};
use crate::catalog::Event;
use crate::error::quoted;
use crate::import::spelling::{Convention, ambiguous_amount, amount};

const LINE_TOTALS: &str = "value linetotal lineitemtotal orderlinetotal itemtotal rowtotal itemrevenue \
    linerevenue lineamount netsales";
const PRICES: &str = "lineitemprice unitprice itemcost itemprice productprice price";
const QUANTITIES: &str = "lineitemquantity quantityrefund quantity qty qtyordered itemquantity \
    productquantity quantitypurchased quantityordered netquantity orderqty menge";
/// Of the whole line.
const DISCOUNTS: &str = "lineitemdiscount";
/// These may be an order's, so a price goes before them.
const VAGUE_TOTALS: &str = "revenue sales";

/// One of the items of a row.
#[derive(Clone, Copy)]
pub struct Line<'r> {
    pub row: &'r TableRow,
    pub at: usize,
    /// How many the row has.
    pub count: usize,
}

/// For one column of items.
pub struct ValueColumns<'a> {
    table: &'a Table,
    /// The first with the second, less the third. A total stands alone.
    columns: [Option<&'a Column>; 3],
    pub quantity: Option<&'a Column>,
    /// The column is known to be the value, so any event may have one.
    is_certain: bool,
    /// Once it is known what the flag or the cells say.
    decimal: Option<Option<Convention>>,
    /// A cell that means two things, in a file that never shows which.
    unread: Option<String>,
    /// The rows that have no value because of a cell that is no amount, and the first such cell.
    not_amounts: Option<(u64, String)>,
    /// Whether a row has been given a value.
    is_used: bool,
}

impl<'r> Line<'r> {
    /// A list gives each item its own. One value beside several items is not that of any.
    fn cell(&self, column: &Column) -> Option<&'r Value> {
        match self.row.cell(column)? {
            Value::Array(list) => list.get(self.at).filter(|_| list.len() == self.count),
            cell => (self.count == 1).then_some(cell),
        }
    }
}

impl<'a> ValueColumns<'a> {
    /// `rest` are the columns that give no other field. Those that are nested with the item go first.
    pub fn new(table: &'a Table, item: &Column, rest: &[&'a Column], import: &EventImport) -> Self {
        let usual = |names: &str| {
            let rank = |column: &Column| match item.name.parent() {
                parent @ Some(_) if column.name.parent() == parent => {
                    Some((0, column.name.leaf_rank(names)?))
                }
                _ if item.has_lists && item.name.parent().is_some() => None,
                _ => Some((1, column.name.rank(names)?)),
            };
            let ranked = rest.iter().filter_map(|&column| Some((rank(column)?, column)));
            ranked.min_by_key(|(rank, _)| *rank).map(|(_, column)| column)
        };
        let (field, quantity) = (&import.fields.value, usual(QUANTITIES));
        let columns = match (field, usual(LINE_TOTALS), usual(PRICES)) {
            (OptionalField::Ignored, ..) => [None; 3],
            (OptionalField::Named(name), ..) => [table.column(name), None, None],
            (_, None, Some(price)) => [Some(price), quantity, usual(DISCOUNTS)],
            (_, total, _) => [total.or_else(|| usual(VAGUE_TOTALS)), None, None],
        };
        Self {
            table,
            columns,
            quantity,
            is_certain: table.is_own_form || field.name().is_some(),
            decimal: import.files.decimal.map(Some),
            unread: None,
            not_amounts: None,
            is_used: false,
        }
    }

    pub fn quantity(&self, line: Line) -> Option<f64> {
        rough_number(&text_of(line.cell(self.quantity?)?)?)
    }

    /// `event` has the line's other fields.
    pub fn read(&mut self, line: Line, event: &Event, is_purchase: bool) -> Result<Option<f64>> {
        if !self.applies_to(event, is_purchase) {
            return Ok(None);
        }
        let mut numbers = [None; 3];
        for (number, column) in numbers.iter_mut().zip(self.columns) {
            let Some((column, cell)) = column.and_then(|column| Some((column, line.cell(column)?)))
            else {
                continue;
            };
            let text = cell.as_str().map(str::trim);
            *number = match text {
                Some(text) => {
                    // The row is not bad, so skipping it is no way out.
                    let Ok(number) = number_in(text, self.decimal_for(text)?) else {
                        self.unread.get_or_insert_with(|| text.to_owned());
                        return Ok(None);
                    };
                    number
                }
                None => Some(cell.clone()),
            }
            .and_then(|number| number.as_f64());
            if number.is_none() && !text.is_some_and(is_missing) {
                let found = text.map_or_else(|| cell.to_string(), String::from);
                let found = format!("{} in {}", quoted(&found), quoted(&column.name.text));
                if self.is_certain {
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
    pub fn used(&self) -> impl Iterator<Item = &'a Column> {
        self.columns.into_iter().flatten().filter(|_| self.is_used)
    }

    /// Nothing for a column that never held an amount, which is listed as unused.
    pub fn warning(&self) -> Option<String> {
        let (rows, first) = self.not_amounts.as_ref().filter(|_| self.is_used)?;
        Some(format!("{rows} purchases have no value, since such as {first} is not an amount"))
    }

    /// Such as `price × quantity`, if any row had a value.
    pub fn report(&self) -> Result<Option<String>> {
        if let Some(cell) = &self.unread {
            bail!("{}; or, to import no values, --value-field none", ambiguous_amount(cell));
        }
        let parts = ["", " × ", " - "].into_iter().zip(self.columns);
        let parts = parts.filter_map(|(sign, column)| Some(format!("{sign}{}", column?.name.text)));
        Ok(self.is_used.then(|| parts.collect()))
    }

    /// At the first cell that means two things, the file is searched for one that shows the mark.
    fn decimal_for(&mut self, text: &str) -> Result<Option<Convention>> {
        if self.decimal.is_none()
            && amount(text).is_some_and(|amount| amount.readings.is_ambiguous())
        {
            self.decimal = Some(None);
            for row in self.table.rows() {
                let row = row?;
                let mut cells =
                    self.columns.iter().flatten().filter_map(|column| row.cell(column)?.as_str());
                if let Some(shown) = cells.find_map(|text| amount(text.trim())?.readings.only()) {
                    self.decimal = Some(Some(shown));
                    break;
                }
            }
        }
        Ok(self.decimal.flatten())
    }

    /// A price beside a view is no money that was paid.
    fn applies_to(&self, event: &Event, is_purchase: bool) -> bool {
        let Some(first) = self.columns[0] else { return false };
        match &event.kind {
            _ if self.is_certain => true,
            Some(_) => is_purchase,
            None => {
                event.basket.is_some()
                    || self.columns[1].is_some()
                    || first.name.leaf_rank(PRICES).is_none()
            }
        }
    }
}
