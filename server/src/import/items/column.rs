//! What the cells of one column show, and the type that they get from that.

use serde_json::Value;

use super::lists::{printed, split, split_at};
use crate::catalog::item::{ALIASES, MAX_ITEM_VALUES};
use crate::catalog::{TextFields, usual_name};
use crate::error::quoted;
use crate::import::Files;
use crate::import::formats::Typing;
use crate::import::spelling::{
    self, Convention, DateOrder, Evidence, Readings, amount, date, date_in_digits, with_full_year,
    without_apostrophe, without_formula,
};

const LIST_NAMES: [&str; 7] =
    ["tags", "categories", "genres", "keywords", "labels", "collections", ALIASES];
pub const PRICE_WORDS: [&str; 7] = ["price", "cost", "msrp", "preis", "prix", "precio", "prezzo"];
const PROSE_WORDS: [&str; 5] = ["title", "name", "description", "brand", "author"];
const DATE_WORDS: [&str; 8] =
    ["date", "time", "datum", "added", "created", "updated", "published", "released"];
/// What stands in a column for a value that is missing. Spreadsheets' errors start with `#`.
const PLACEHOLDERS: [&str; 8] = ["n/a", "na", "nan", "null", "none", "-", "\\n", "tbd"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ColumnKind {
    #[default]
    Text,
    Number,
    Boolean,
    Date,
    List,
    /// RecBole's lists, separated by spaces.
    Words,
}

#[derive(Default)]
pub struct FileColumn {
    /// Final after `choose_types`. Until then it is set only by a name that says prose or a list.
    pub kind: Option<ColumnKind>,
    is_price: bool,
    is_date: bool,
    has_year_first: bool,
    /// Without placeholders, and how many of them can be of each type.
    cells: u64,
    amounts: u64,
    dates: u64,
    booleans: u64,
    /// Whether a cell is a printed list, and whether one is something else.
    has_lists: bool,
    has_other_cells: bool,
    /// Under a date's name, the numbers that are a spreadsheet's days or like 20260131.
    digit_dates: u64,
    /// The first cell that is no amount, and the first in another currency, with their lines.
    odd_cell: Option<(u64, String)>,
    currency: String,
    other_currency: Option<(u64, String)>,
    pub marks: Evidence,
    pub order: Evidence,
    convention: Option<Convention>,
}

pub fn may_convert(name: &str, typing: Typing) -> bool {
    typing == Typing::Cells
        || typing != Typing::ExportedItem
            && (has_word(name, &PRICE_WORDS) || has_word(name, &DATE_WORDS) || is_list(name))
}

/// PrestaShop says so in its headers, as in `Tags (x,y,z...)`.
pub fn is_list(name: &str) -> bool {
    usual_name(&LIST_NAMES, [name].into_iter()).is_some() || name.contains("(x,y,z")
}

/// A price's id, code or currency is no price.
pub fn has_word(name: &str, words: &[&str]) -> bool {
    let contains = |word: &&str| {
        name.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    words.iter().any(contains)
        && !["_id", " id", "Id", "ID", "code", "Code"].iter().any(|end| name.ends_with(end))
}

impl FileColumn {
    pub fn new(name: &str, has_year_first: bool) -> Self {
        let names = || [name].into_iter();
        let is_list = is_list(name);
        let is_prose = !is_list && !TextFields::default().among(names()).is_empty();
        let kinds = [
            (name.ends_with(":token_seq") && !has_word(name, &PROSE_WORDS), ColumnKind::Words),
            (is_prose, ColumnKind::Text),
            (is_list, ColumnKind::List),
        ];
        Self {
            kind: kinds.into_iter().find_map(|(fits, kind)| fits.then_some(kind)),
            is_price: has_word(name, &PRICE_WORDS),
            is_date: has_word(name, &DATE_WORDS),
            has_year_first,
            ..Self::default()
        }
    }

    pub fn observe(&mut self, cell: &str, line: u64) {
        let is_error = cell.starts_with('#') && (cell.ends_with(['!', '?']) || cell == "#N/A");
        if cell.is_empty()
            || is_error
            || PLACEHOLDERS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        {
            return;
        }
        if !self.has_other_cells {
            self.has_other_cells = printed(cell).is_none();
            self.has_lists |= !self.has_other_cells;
        }
        if self.kind.is_some() {
            return;
        }
        // A formula keeps its digits text, unless the column's name says what they are.
        let cell = without_formula(cell).filter(|_| self.is_price || self.is_date).unwrap_or(cell);
        let example = || (line, quoted(cell));
        match amount(cell) {
            Some(found) => {
                self.amounts += 1;
                self.marks.observe(&found.readings, line, cell);
                if self.currency.is_empty() {
                    self.currency = found.currency.into();
                } else if found.differs_from(&self.currency) {
                    self.other_currency.get_or_insert_with(example);
                }
            }
            None => _ = self.odd_cell.get_or_insert_with(example),
        }
        if let Some(readings) = (self.dates == self.cells).then(|| self.date(cell)).flatten() {
            self.dates += 1;
            self.order.observe(&readings, line, cell);
        }
        self.booleans += u64::from(boolean(cell).is_some());
        self.digit_dates += u64::from(self.is_date && date_in_digits(cell, true).is_some());
        self.cells += 1;
    }

    fn date(&self, cell: &str) -> Option<Readings<String>> {
        let in_full = (self.is_date && self.has_year_first).then(|| with_full_year(cell)).flatten();
        date(in_full.as_deref().unwrap_or(cell), self.is_date)
    }

    pub fn choose_kind(&mut self) -> ColumnKind {
        let is_list = self.has_lists && !self.has_other_cells;
        let kind =
            if is_list { ColumnKind::List } else { self.kind.unwrap_or(self.kind_of_cells()) };
        *self.kind.insert(kind)
    }

    fn kind_of_cells(&self) -> ColumnKind {
        let has_prices = self.is_price && self.amounts > 0;
        match self.cells {
            0 => ColumnKind::Text,
            all if self.booleans == all => ColumnKind::Boolean,
            all if self.dates == all => ColumnKind::Date,
            all if (self.amounts == all || has_prices) && self.other_currency.is_none() => {
                ColumnKind::Number
            }
            _ => ColumnKind::Text,
        }
    }

    /// The flag decides, else the column's own cells, else the other columns'.
    pub fn choose_convention(
        &mut self,
        files: &Files,
        marks: &Evidence,
        order: &Evidence,
    ) -> Result<(), (u64, String)> {
        let (flag, own, all, advice): (_, _, _, fn(&str) -> String) = match self.kind {
            Some(ColumnKind::Number) => {
                (files.decimal, &self.marks, marks, spelling::ambiguous_amount)
            }
            Some(ColumnKind::Date) => (
                files.date_order.and_then(DateOrder::convention),
                &self.order,
                order,
                spelling::ambiguous_date,
            ),
            _ => return Ok(()),
        };
        self.convention =
            flag.or(if own.shows_any() { own.convention() } else { all.convention() });
        if self.kind == Some(ColumnKind::Number) && flag.is_none() {
            let is_plain = own
                .ambiguous()
                .is_some_and(|(_, cell)| !cell.contains(',') && self.currency.is_empty());
            if is_plain && !all.shows_any() {
                self.convention = Some(Convention::PointOrDay);
            }
            // A price seldom has three decimals, and a version number elsewhere is no reason to think so.
            let may_be_thousands = own.ambiguous().is_some_and(|(_, cell)| cell.contains('.'));
            if self.is_price && may_be_thousands && !own.shows_any() {
                self.convention.take_if(|convention| *convention == Convention::PointOrDay);
            }
            // Beside columns with decimal points, "38,40" is more likely two sizes than one.
            if self.convention == Some(Convention::CommaOrMonth)
                && all.convention().is_none()
                && !self.is_price
                && self.currency.is_empty()
            {
                self.kind = Some(ColumnKind::Text);
            }
        }
        match own.ambiguous().filter(|_| self.convention.is_none()) {
            Some((line, cell)) => Err((line, advice(cell))),
            None => Ok(()),
        }
    }

    pub fn warning(&self) -> Option<String> {
        let has_amounts = self.amounts * 2 > self.cells;
        Some(match (self.kind?, &self.odd_cell, &self.other_currency) {
            (ColumnKind::Number, Some((line, cell)), _) => {
                format!("keeps {} cells that are no price as text, such as {cell} in line {line}", self.cells - self.amounts)
            }
            (ColumnKind::Number, ..) if self.digit_dates == self.cells => "is kept as numbers; if they are dates, write them like 2026-01-31".into(),
            (ColumnKind::Text, _, Some((line, cell))) if has_amounts => {
                format!("is kept as text: {cell} in line {line} has another currency than {}", self.currency)
            }
            (ColumnKind::Text, Some((line, cell)), _) if has_amounts => format!("is kept as text: {cell} in line {line} is not a number"),
            (ColumnKind::Text, None, _) if has_amounts => {
                "is kept as text: it has commas where other columns have decimal points; see --decimal".into()
            }
            _ => return None,
        })
    }

    pub fn convert(&self, cell: &str, typing: Typing, separator: Option<char>) -> Option<Value> {
        match self.kind? {
            ColumnKind::Number => {
                amount(cell)?.readings.preferring(self.convention).map(Value::from)
            }
            ColumnKind::Date => self.date(cell)?.preferring(self.convention).map(Value::from),
            ColumnKind::List => Some(split_at(cell, separator).into()),
            _ if typing != Typing::Cells => None,
            ColumnKind::Boolean => boolean(cell).map(Value::from),
            ColumnKind::Words if cell.starts_with('\'') => Some(split(cell).into()),
            ColumnKind::Words => Some(cell.split_whitespace().take(MAX_ITEM_VALUES + 1).collect()),
            ColumnKind::Text => without_apostrophe(cell).map(Value::from),
        }
    }
}

fn boolean(cell: &str) -> Option<bool> {
    [(false, "false"), (true, "true")]
        .into_iter()
        .find_map(|(value, word)| cell.eq_ignore_ascii_case(word).then_some(value))
}
