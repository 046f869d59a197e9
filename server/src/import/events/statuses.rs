//! Which columns say that an order, or one of its lines, was not bought after all.

use super::OptionalField;
use super::cells::{flag_in, rough_number};
use super::layout::{Chooser, flag};
use super::table::{Column, Line, Name};
use crate::catalog::time;
use crate::error::quoted;
use crate::import::spelling::date;

const STATUS_WORDS: &str = "status state bestellstatus";
const OF_ORDERS: &str = "order financial payment current post fulfillment fulfilment name id";
const OF_LINES: &str = "line lineitem item items";
const UNDONE: &str = "cancelled canceled cancel cancellation refunded refund returned return voided \
    void deleted";
const FLAG_WORDS: &str = "is was flag order reason";
const DAY_WORDS: &str = "at on date";
/// Under such a name, it is a no that cancels.
const STANDING: &str =
    "valid paid active complete completed confirmed approved success successful ok";
const VOID: &str = "cancelled canceled refunded returned void voided failed declined rejected expired \
    fraud trash deleted draft chargeback error storniert erstattet annulé annulée remboursé cancelado \
    cancelada reembolsado annullato geannuleerd";
const VOID_NAMES: &str = "incomplete abandoned chargedback cancel refund return";
/// An order that is refunded in part has lines that were kept.
const IN_PART: &str = "partially partial partly teilweise";
const NOT_QUITE: &str = "no not none request requested";
/// Only an order has such a status.
const OF_SALES: &str = "paid refunded shipped delivered";
/// As a spreadsheet's number of days, and as Unix seconds.
const AFTER_1970: [f64; 2] = [25_570.0, 1e8];

pub struct StatusColumns<'a> {
    columns: Vec<(&'a Column, Reading)>,
    /// Magento's quantity that was ordered, and those that were cancelled and refunded.
    quantities: Option<(&'a Column, Vec<&'a Column>)>,
    is_named: bool,
}

/// What cancels in a column, besides a word such as `cancelled`.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Status,
    /// In Magento, a closed order is one that was refunded. Elsewhere it is complete.
    MagentoStatus,
    /// A yes or a date, as under `is_return` or `Cancelled at`.
    Mark,
    /// Any text.
    Reason,
    /// A no, as under `valid`.
    Standing,
}

impl<'a> StatusColumns<'a> {
    /// In a file with no sales, a status is that of an item or a loan, and is only used if it is named.
    pub fn choose(chooser: &mut Chooser<'a>, has_sales: bool) -> Self {
        let field = &chooser.fields.status;
        let is_magento =
            chooser.table.columns.iter().any(|column| column.name.is("incrementid purchasepoint"));
        let is_single = |column: &&Column| !column.has_lists || column.name.has_word(OF_LINES);
        let free = chooser.free().filter(is_single).filter(|_| *field == OptionalField::Usual);
        let columns =
            free.clone().filter(|column| is_usual(&column.name)).chain(chooser.named(field));
        let columns =
            Vec::from_iter(columns.map(|column| (column, Reading::of(&column.name, is_magento))));
        let those =
            |names| Vec::from_iter(free.clone().filter(|column| column.name.last_part().is(names)));
        let undone = those("qtycanceled qtyrefunded");
        let ordered = those("qtyordered").pop().filter(|_| !undone.is_empty());
        drop(free);
        let quantities = ordered.map(|ordered| (ordered, undone));
        let mut found = Self { columns, quantities, is_named: field.name().is_some() };

        let has_value = |column: &Column, passes: &dyn Fn(&str) -> bool| {
            column.values().into_iter().any(passes)
        };
        let is_of_sales = |(column, _): &(&Column, Reading)| {
            has_value(column, &|text| Name::new(text).has_word(OF_SALES))
        };
        if !has_sales && !found.is_named && !found.columns.iter().any(is_of_sales) {
            let mut unused = std::mem::take(&mut found.columns).into_iter();
            let would_cancel = unused.find(|(column, reading)| {
                has_value(column, &|text| reading.cancels(&column.name, text))
            });
            chooser.warnings.extend(would_cancel.map(|(column, _)| {
                format!(
                    "{} is not used, since the file does not seem to have orders; to leave out the rows \
                     that it marks as cancelled or returned, pass {}",
                    quoted(&column.name.text),
                    flag("status", column)
                )
            }));
        }
        chooser.take(found.columns());
        found
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> {
        let undone = self.quantities.iter().flat_map(|(_, undone)| undone);
        self.columns.iter().map(|(column, _)| column).chain(undone).copied()
    }

    /// Those that speak of a whole order, and may stand on its first line alone.
    pub fn of_orders(&self) -> impl Iterator<Item = &'a Column> {
        let all = self.columns.iter().map(|(column, _)| *column);
        all.filter(|column| !column.name.has_word(OF_LINES))
    }

    /// The column that says so, if the line is cancelled.
    pub fn cancels(&self, line: Line) -> Option<&'a Column> {
        let is_in_part = || {
            let mut texts = self.columns.iter().filter_map(|(column, _)| line.text(column));
            texts.any(|text| Name::new(&text).has_word(IN_PART))
        };
        let says_so = |(column, reading): &&(&Column, Reading)| {
            line.text(column).is_some_and(|text| reading.cancels(&column.name, &text))
                // Such an order has the date of its refund too.
                && !(column.name.has_word("refund") && is_in_part())
        };
        let number = |column: &Column| rough_number(&line.text(column)?);
        let by_quantity = || {
            let (ordered, undone) = self.quantities.as_ref()?;
            let sum: f64 = undone.iter().filter_map(|column| number(column)).sum();
            let first =
                undone.iter().find(|column| number(column).is_some_and(|count| count > 0.0));
            first.filter(|_| number(ordered).is_some_and(|ordered| sum >= ordered)).copied()
        };
        self.columns.iter().find(says_so).map(|(column, _)| *column).or_else(by_quantity)
    }

    /// Once the rows are read. `cancelling` is a column that has cancelled some, or most.
    pub fn warning(&self, cancelling: Option<&Column>, are_most: bool) -> Option<String> {
        let name = |column: &Column| quoted(&column.name.text);
        if let Some(column) = cancelling {
            return (are_most && !self.is_named).then(|| {
                format!(
                    "most rows are left out as cancelled, some by {}; to keep them, pass --status-field none",
                    name(column)
                )
            });
        }
        let has_codes = |(column, reading): &(&Column, Reading)| {
            matches!(reading, Reading::Status | Reading::MagentoStatus) && column.has_numbers()
        };
        match self.columns.first() {
            Some((column, _)) if self.columns.iter().all(has_codes) => Some(format!(
                "{} has numbers, which do not say which orders are cancelled, so all count; export the \
                 names of the statuses",
                name(column)
            )),
            Some((column, _)) if self.is_named => {
                Some(format!("{} marks no row as cancelled, so all count", name(column)))
            }
            _ => None,
        }
    }
}

impl Reading {
    fn of(name: &Name, is_magento: bool) -> Self {
        let is_undone = name.has_word(UNDONE) || name.has_word(VOID);
        if is_undone {
            if name.has_word("reason") { Self::Reason } else { Self::Mark }
        } else if name.has_word(STANDING) {
            Self::Standing
        } else if is_magento {
            Self::MagentoStatus
        } else {
            Self::Status
        }
    }

    fn cancels(self, column: &Name, text: &str) -> bool {
        let status = Name::new(text);
        // Programs write an early date where there is none.
        let is_date = || match rough_number(text) {
            Some(number) => number >= AFTER_1970[usize::from(!column.has_word(DAY_WORDS))],
            None => {
                date(text, true).is_some()
                    && time::date(text).is_none_or(|time| time.as_second() > 0)
            }
        };
        let is_meant = !status.has_word(IN_PART) && !status.has_word(NOT_QUITE);
        let by_reading = match self {
            Self::Status => false,
            Self::MagentoStatus => status.is("closed"),
            Self::Mark => flag_in(text).unwrap_or_else(is_date),
            Self::Reason => flag_in(text).unwrap_or(is_meant),
            Self::Standing => flag_in(text) == Some(false),
        };
        by_reading || is_meant && (status.has_word(VOID) || status.is(VOID_NAMES))
    }
}

fn is_usual(name: &Name) -> bool {
    name.has_word(UNDONE) && name.has_only_words(&[UNDONE, FLAG_WORDS, DAY_WORDS, OF_LINES])
        || name.has_word(STATUS_WORDS) && name.has_only_words(&[STATUS_WORDS, OF_ORDERS, OF_LINES])
        || name.is("valid isvalid")
}

/// Whether a blank under this name means "as above". Under a plain `status` or `returned` it may
/// also mean that nothing happened to this line.
pub fn is_always_of_order(name: &Name) -> bool {
    name.has_word("order financial payment cancelled canceled")
}
