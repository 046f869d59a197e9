//! Which column gives which field of an event.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::Value;

use super::ImportedEvents;
use crate::catalog::{Attributes, EVENT_FIELDS, Event, usual_name};
use crate::error::quoted;
use crate::import::formats::Typing;
use crate::import::spelling::{
    Convention, Evidence, ambiguous_amount, amount, date, date_in_digits, name_without_apostrophe,
};

/// How databases and data frames write a missing value. As a user, it would join all guests.
const NULLS: [&str; 5] = ["NULL", "\\N", "NaN", "nan", "NaT"];
const USER: usize = 0;
const ITEM: usize = 1;
const TIME: usize = 2;
const TYPE: usize = 3;
const WEIGHT: usize = 4;
const BASKET: usize = 5;
const ID: usize = 6;
/// Where this is the item, `Name` is the order's.
const SHOPIFY_ITEM: &str = "lineitemsku";
const MOST_LISTED_COLUMNS: usize = 30;

/// In the order of [`EVENT_FIELDS`]. A rating or a quantity is no weight unless the user says so,
/// and an `id` column is as often the number of a row as the name of an event.
const USUAL: [&[&str]; 8] = [
    &[
        "user",
        "userid",
        "customerid",
        "customer",
        "visitorid",
        "reviewerid",
        "memberid",
        "email",
        "customeremail",
        "sessionid",
    ],
    &[
        "item",
        "itemid",
        "productid",
        "product",
        "movieid",
        "bookid",
        "articleid",
        "newsid",
        "sku",
        "variantsku",
        SHOPIFY_ITEM,
        "parentasin",
        "asin",
        "stockcode",
    ],
    &[
        "time",
        "timestamp",
        "eventtime",
        "datetime",
        "createdat",
        "unixreviewtime",
        "invoicedate",
        "orderdate",
        "purchasedate",
        "eventdate",
        "transactiondate",
        "date",
        "ts",
    ],
    &["eventtype", "type", "event", "eventname", "action"],
    &["weight"],
    &["basket", "basketid", "orderid", "invoice", "invoiceno", "transactionid"],
    &[],
    &["recommendationid"],
];

/// The columns that the user named.
#[derive(Clone, Default)]
pub struct EventFields {
    pub user: Option<String>,
    pub item: Option<String>,
    pub time: Option<String>,
    pub kind: Option<String>,
    pub weight: Option<String>,
    pub basket: Option<String>,
    pub id: Option<String>,
    /// The type of every event.
    pub fixed_kind: Option<String>,
}

impl EventFields {
    /// Whether the user's and the item's columns are.
    pub fn are_among(&self, names: &[&str]) -> bool {
        [&self.user, &self.item].into_iter().zip(USUAL).all(|(named, usual)| match named {
            Some(named) => names.contains(&named.as_str()),
            None => usual_name(usual, names.iter().copied()).is_some(),
        })
    }
}

/// For one file. Lines of JSON may each have other fields, so it grows as they come.
pub struct Mapping<'a> {
    named: [Option<&'a str>; 8],
    fixed_kind: Option<Value>,
    columns: [Option<String>; 8],
    unused: Vec<String>,
}

impl<'a> Mapping<'a> {
    pub fn new(fields: &'a EventFields) -> Self {
        let EventFields { user, item, time, kind, weight, basket, id, fixed_kind } = fields;
        Self {
            named: [user, item, time, kind, weight, basket, id, &None].map(Option::as_deref),
            fixed_kind: fixed_kind.as_deref().map(Value::from),
            columns: Default::default(),
            unused: Vec::new(),
        }
    }

    /// Fails if the user or the item has no column, which skipping the row would not mend.
    pub fn learn(&mut self, values: &Attributes, typing: Typing) -> Result<()> {
        let is_cells = typing == Typing::Cells;
        let is_placed =
            |name: &String| self.columns.iter().flatten().chain(&self.unused).any(|c| c == name);
        if self.columns[0].is_some() && values.keys().all(is_placed) {
            return Ok(());
        }
        // In JSON that has Nextup's own fields and no others, as an export does, `id` is no guess.
        let is_own_form = matches!(typing, Typing::Json | Typing::Exact)
            && !values.get("id").is_some_and(Value::is_number)
            && values.keys().all(|name| EVENT_FIELDS.contains(&name.as_str()));
        let names = Vec::from_iter(values.keys().map(String::as_str));
        let free = || names.iter().copied().filter(|name| !self.named.contains(&Some(name)));
        for (at, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.is_none())
        {
            let found = match self.named[at] {
                Some(named) => values.contains_key(named).then_some(named),
                None if at == TYPE && self.fixed_kind.is_some() => None,
                None if at == ID => free().find(|&name| is_own_form && name == "id"),
                None if at == BASKET && usual_name(&[SHOPIFY_ITEM], free()).is_some() => {
                    usual_name(&["name"], free())
                }
                None => usual_name(USUAL[at], free()),
            };
            *column = found.map(String::from);
        }
        for (at, column) in
            self.columns.iter().enumerate().filter(|&(at, _)| self.named[at].is_none())
        {
            let Some(column) = column else { continue };
            let best = usual_name(USUAL[at], [column.as_str()].into_iter().chain(free()));
            if let Some(better) = best.filter(|name| {
                name != column && !self.unused.iter().any(|unused| unused == name) && at != BASKET
            }) {
                let (better, column, field) = (quoted(better), quoted(column), EVENT_FIELDS[at]);
                bail!(
                    "it has {better}, but earlier rows only {column}; choose with --{field}-field"
                );
            }
        }
        for name in names {
            let is_new =
                !self.columns.iter().flatten().chain(&self.unused).any(|column| column == name);
            if is_new && self.unused.len() < MOST_LISTED_COLUMNS {
                self.unused.push(name.to_owned());
            }
        }
        self.require(|at| at < 2 || is_cells && self.named[at].is_some())
    }

    pub fn observe_time(&self, values: &Attributes, line: u64, order: &mut Evidence) {
        let cell = self.columns[TIME].as_ref().and_then(|column| values.get(column)?.as_str());
        let cell = cell.filter(|cell| crate::catalog::time::date(cell).is_none());
        if let Some((cell, readings)) = cell.and_then(|cell| Some((cell, date(cell.trim(), true)?)))
        {
            order.observe(&readings, line, cell);
        }
    }

    pub fn event(
        &self,
        mut values: Attributes,
        order: Option<Convention>,
        decimal: Option<Convention>,
    ) -> Result<Event> {
        for at in [USER, ITEM, TIME, WEIGHT] {
            let value = self.columns[at].as_ref().and_then(|column| values.get_mut(column));
            if let Some(value) = value
                && let Some(text) = value
                    .as_str()
                    .map(Cow::from)
                    .or_else(|| (at == TIME && value.is_number()).then(|| value.to_string().into()))
                && let text = &*text
                && let Some(read) = match at {
                    USER | TIME if NULLS.contains(&text) => Some(Value::Null),
                    USER => None,
                    ITEM => name_without_apostrophe(text).map(Value::from),
                    TIME => time_in(text.trim(), self.has_dates(), order)?,
                    _ => weight_in(text.trim(), decimal)?,
                }
            {
                *value = read;
            }
        }
        let mut fields = self.columns.each_ref().map(|column| values.get(column.as_ref()?));
        fields[TYPE] = self.fixed_kind.as_ref().or(fields[TYPE]);
        Ok(Event::from_values(fields)?)
    }

    pub fn report(self, imported: &mut ImportedEvents) -> Result<()> {
        if self.columns[0].is_none() {
            bail!("it has no rows that can be read");
        }
        self.require(|at| self.named[at].is_some())?;
        let used = EVENT_FIELDS.into_iter().zip(self.columns);
        imported
            .fields
            .extend(used.filter_map(|(field, column)| Some((field.into(), column?.into()))));
        let new = self.unused.into_iter().filter(|name| !imported.unused_columns.contains(name));
        imported.unused_columns.extend(Vec::from_iter(new));
        Ok(())
    }

    fn has_dates(&self) -> bool {
        self.columns[TIME].as_ref().is_some_and(|name| name.to_ascii_lowercase().contains("date"))
    }

    fn require(&self, is_required: impl Fn(usize) -> bool) -> Result<()> {
        if let Some(at) =
            (0..self.columns.len()).find(|&at| is_required(at) && self.columns[at].is_none())
        {
            let field = EVENT_FIELDS[at];
            let found = self.columns.iter().flatten().chain(&self.unused).map(|name| quoted(name));
            bail!(
                "{} is not among the fields {}. Name it with --{field}-field, or give a table that has \
                 no header one with --columns",
                self.named[at].map_or(format!("the {field}"), quoted),
                Vec::from_iter(found).join(", ")
            );
        }
        Ok(())
    }
}

fn plain_number(text: &str) -> Option<Value> {
    text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from)
}

fn time_in(text: &str, is_date: bool, order: Option<Convention>) -> Result<Option<Value>> {
    if let Some(number) = plain_number(text) {
        return Ok(Some(
            date_in_digits(text, is_date).map_or(number, |time| time.to_string().into()),
        ));
    }
    let Some(readings) = date(text, true) else {
        bail!(
            "the time {} is not RFC 3339 or another usual date; if another column has one, pass --time-field",
            quoted(text)
        );
    };
    let Some(iso) = readings.under(order) else {
        bail!(
            "{} has its day and month in another order than earlier rows or --date-order",
            quoted(text)
        );
    };
    Ok(crate::catalog::time::date(&iso).map(|time| time.to_string().into()))
}

fn weight_in(text: &str, decimal: Option<Convention>) -> Result<Option<Value>> {
    let plain = plain_number(text).filter(|_| decimal != Some(Convention::CommaOrMonth));
    match (plain, amount(text).map(|amount| amount.readings)) {
        (None, Some(readings)) if readings.is_ambiguous() && decimal.is_none() => {
            bail!("{}", ambiguous_amount(text))
        }
        (None, Some(readings)) => Ok(readings.preferring(decimal).map(Value::from)),
        (plain, _) => Ok(plain),
    }
}
