//! Which columns say that an order, or one of its lines, was not bought after all.

use super::OptionalField;
use super::cells::{flag_in, rough_number};
use super::layout::Chooser;
use super::table::{Column, Name, TableRow};
use crate::catalog::time;
use crate::import::spelling::date;

const STATUS_WORDS: &str = "status state bestellstatus";
const OF_ORDERS: &str = "order financial payment current post fulfillment fulfilment name";
const OF_LINES: &str = "line lineitem item items";
const UNDONE: &str = "cancelled canceled cancel cancellation refunded returned voided";
const FLAG_WORDS: &str = "is was at on date order";
const VOID: &str = "cancelled canceled refunded returned void voided failed declined rejected expired \
    fraud trash draft chargeback error storniert erstattet annulé annulée remboursé cancelado cancelada \
    reembolsado annullato geannuleerd";
/// An order that is refunded in part has lines that were kept.
const NOT_QUITE: &str = "partially partial partly not request requested teilweise";

pub struct StatusColumns<'a> {
    /// With words such as `cancelled`.
    words: Vec<&'a Column>,
    /// Such as `Cancelled at` or `is_returned`.
    marks: Vec<&'a Column>,
    /// Magento's quantity that was ordered, and those that were cancelled and refunded.
    quantities: Option<(&'a Column, Vec<&'a Column>)>,
    /// In Magento, a closed order is one that was refunded. Elsewhere it is complete.
    is_magento: bool,
}

impl<'a> StatusColumns<'a> {
    pub fn choose(chooser: &mut Chooser<'a>) -> Self {
        let field = &chooser.fields.status;
        let columns = match field {
            OptionalField::Usual => {
                Vec::from_iter(chooser.free().filter(|column| !column.has_lists))
            }
            field => Vec::from_iter(chooser.named(field)),
        };
        let is_mark = |name: &Name| {
            name.has_word(UNDONE) && name.has_only_words(&[UNDONE, FLAG_WORDS, OF_LINES])
        };
        let is_status = |name: &Name| {
            field.name().is_some() && !is_mark(name)
                || name.has_word(STATUS_WORDS)
                    && name.has_only_words(&[STATUS_WORDS, OF_ORDERS, OF_LINES])
        };
        let those = |is_one: &dyn Fn(&Name) -> bool| {
            Vec::from_iter(columns.iter().copied().filter(|column| is_one(&column.name)))
        };
        let undone = those(&|name| name.is("qtycanceled qtyrefunded"));
        let ordered = those(&|name| name.is("qtyordered")).pop().filter(|_| !undone.is_empty());
        let found = Self {
            words: those(&is_status),
            marks: those(&is_mark),
            quantities: ordered.map(|ordered| (ordered, undone)),
            is_magento: chooser
                .table
                .columns
                .iter()
                .any(|column| column.name.is("incrementid purchasepoint")),
        };
        chooser.take(found.columns());
        found
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Column> {
        let undone = self.quantities.iter().flat_map(|(_, undone)| undone);
        self.words.iter().chain(&self.marks).chain(undone).copied()
    }

    /// Those that speak of a whole order, and may stand on its first line alone.
    pub fn of_orders(&self) -> impl Iterator<Item = &'a Column> {
        let all = self.words.iter().chain(&self.marks).copied();
        all.filter(|column| !column.name.has_word(OF_LINES))
    }

    /// The column that says so, if the row is cancelled.
    pub fn cancels(&self, row: &TableRow) -> Option<&'a Column> {
        let says_so = |column: &&&Column| {
            let status = row.text(column).map(|text| Name::new(&text));
            status.is_some_and(|status| {
                status.has_word(VOID) && !status.has_word(NOT_QUITE)
                    || self.is_magento && status.is("closed")
            })
        };
        let is_marked = |column: &&&Column| {
            // Programs write an early date where there is none.
            let is_date = |text: &str| {
                date(text, true).is_some()
                    && time::date(text).is_none_or(|time| time.as_second() > 0)
            };
            let is_unix = |text: &str| rough_number(text).is_some_and(|number| number > 1e8);
            row.text(column).is_some_and(|text| {
                flag_in(&text).unwrap_or_else(|| is_date(&text) || is_unix(&text))
            })
        };
        let number = |column: &Column| rough_number(&row.text(column)?);
        let by_quantity = || {
            let (ordered, undone) = self.quantities.as_ref()?;
            let sum: f64 = undone.iter().filter_map(|column| number(column)).sum();
            let first =
                undone.iter().find(|column| number(column).is_some_and(|count| count > 0.0));
            first.filter(|_| number(ordered).is_some_and(|ordered| sum >= ordered))
        };
        (self.words.iter().find(says_so))
            .or_else(|| self.marks.iter().find(is_marked))
            .or_else(by_quantity)
            .copied()
    }
}

/// Whether a blank under this name means "as above". Under a plain `status` or `returned` it may
/// also mean that nothing happened to this line.
pub fn is_always_of_order(name: &Name) -> bool {
    name.has_word("order financial payment cancelled canceled")
}
