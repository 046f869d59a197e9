//! Columns that say yes or no to an item, and others that may hold an opinion.

use anyhow::{Result, bail};

use super::{Chooser, flag, money};
use crate::error::quoted;
use crate::import::events::OptionalField;
use crate::import::events::cells::{label_in, rough_number};
use crate::import::events::table::Column;

/// Their no means that the item was only shown.
const NAMES: &str = "label click clicked isclick isclicked clk target";
/// Their no may also mean that the user only looked, which is interest too.
const OPINIONS: &str = "like liked purchased bought converted recommend recommended interested \
    relevant feedback vote voted thumb thumbs reaction opinion";
const FILLERS: &str = "is has was did user up properties";
/// In a wider file, most columns describe the user or the item.
const NARROW_COLUMNS: usize = 6;

pub fn has_labels(column: &Column) -> bool {
    column.share(|text| label_in(text).is_some()) == 1.0
}

pub fn find<'a>(chooser: &Chooser<'a>) -> Option<&'a Column> {
    chooser.free().find(|column| {
        let is_signed = || names_opinion(column) && has_label(column, -1.0);
        (column.name.last_part().is(NAMES) || is_signed()) && has_labels(column)
    })
}

/// For a file whose rows would all be likes. It stops at a column that is named like an opinion,
/// and warns of one that only has the values of one.
pub fn check_unused(chooser: &mut Chooser) -> Result<()> {
    let (fields, is_narrow) = (chooser.fields, chooser.table.columns.len() <= NARROW_COLUMNS);
    let is_plain = |column: &&Column| {
        column.varies && !column.name.has_word("id") && !money::names_quantity(&column.name)
    };
    for column in Vec::from_iter(chooser.free().filter(is_plain)) {
        let says_no = || has_label(column, 0.0) || has_label(column, -1.0);
        let (field, given, what, is_named) = if has_labels(column) && says_no() {
            ("weight", &fields.weight, "say which rows show no interest", names_opinion(column))
        } else if has_stars(column) {
            ("rating", &fields.rating, "hold ratings", column.name.ends_in("score grade vote"))
        } else {
            continue;
        };
        let (name, flag) = (quoted(&column.name.text), flag(field, column));
        if *given == OptionalField::Usual && is_named {
            bail!("{name} may {what}; use it with {flag}, or ignore it with --{field}-field none");
        } else if *given == OptionalField::Usual && is_narrow {
            chooser.warnings.push(format!(
                "{name} is not used, so every row is a like. It may {what}; to use it, pass {flag}"
            ));
        }
    }
    Ok(())
}

fn names_opinion(column: &Column) -> bool {
    column.name.has_word(OPINIONS) && column.name.has_only_words(&[OPINIONS, FILLERS])
}

fn has_label(column: &Column, weight: f64) -> bool {
    column.values().into_iter().any(|text| label_in(text) == Some(weight))
}

/// Whole or half numbers up to 5, some of them high.
fn has_stars(column: &Column) -> bool {
    let numbers = Vec::from_iter(column.values().into_iter().map(rough_number));
    let is_star = |number: f64| (0.5..=5.0).contains(&number) && (number * 2.0).fract() == 0.0;
    numbers.iter().all(|number| number.is_some_and(is_star))
        && numbers.iter().any(|number| *number >= Some(4.0))
        && !column.counts_rows()
}
