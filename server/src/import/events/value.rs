//! Reads the money that a line of an order brought.

use anyhow::{Result, bail};

use super::EventImport;
use super::cells::{is_missing, number_in, with_minus};
use super::layout::money::MoneyColumns;
use super::table::{Column, Line, Table};
use crate::catalog::Event;
use crate::error::quoted;
use crate::import::spelling::{Convention, ambiguous_amount, amount};

/// For one column of items.
pub struct ValueColumns<'a> {
    table: &'a Table,
    money: &'a MoneyColumns<'a>,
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

impl<'a> ValueColumns<'a> {
    pub fn new(table: &'a Table, money: &'a MoneyColumns<'a>, import: &EventImport) -> Self {
        Self {
            table,
            money,
            is_certain: table.is_own_form || import.fields.value.name().is_some(),
            decimal: import.files.decimal.map(Some),
            unread: None,
            not_amounts: None,
            is_used: false,
        }
    }

    /// `event` has the line's other fields.
    pub fn read(&mut self, line: Line, event: &Event, is_purchase: bool) -> Result<Option<f64>> {
        if !self.applies_to(event, is_purchase) {
            return Ok(None);
        }
        let mut numbers = [None; 3];
        for (number, column) in numbers.iter_mut().zip(self.money.factors) {
            let Some((column, cell)) =
                column.and_then(|column| Some((column, line.own_cell(column)?)))
            else {
                continue;
            };
            let text = cell.as_str().map(str::trim);
            *number = match text {
                Some(text) => {
                    let signed = with_minus(text);
                    // The row is not bad, so skipping it is no way out.
                    let Ok(number) = number_in(&signed, self.decimal_for(&signed)?) else {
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
        self.money.factors.into_iter().flatten().filter(|_| self.is_used)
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
        let parts = ["", " × ", " - "].into_iter().zip(self.money.factors);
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
                let mut cells = self
                    .money
                    .factors
                    .iter()
                    .flatten()
                    .filter_map(|column| row.cell(column)?.as_str());
                if let Some(shown) =
                    cells.find_map(|text| amount(&with_minus(text))?.readings.only())
                {
                    self.decimal = Some(Some(shown));
                    break;
                }
            }
        }
        Ok(self.decimal.flatten())
    }

    /// A price beside a view is no money that was paid.
    fn applies_to(&self, event: &Event, is_purchase: bool) -> bool {
        match &event.kind {
            _ if self.money.factors[0].is_none() => false,
            _ if self.is_certain => true,
            Some(_) => is_purchase,
            None => {
                event.basket.is_some() || self.money.factors[1].is_some() || !self.money.is_price
            }
        }
    }
}
