//! Which column gives which field of an event.

use anyhow::{Result, bail};
use serde_json::Value;

use super::ImportedEvents;
use crate::catalog::time::date;
use crate::catalog::{Attributes, EVENT_FIELDS, Event, usual_name};
use crate::refusal::quoted;

const TIME: usize = 2;
const TYPE: usize = 3;
const WEIGHT: usize = 4;
const ID: usize = 6;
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
        "sku",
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
    pub fn learn(&mut self, values: &Attributes, is_cells: bool) -> Result<()> {
        let is_placed =
            |name: &String| self.columns.iter().flatten().chain(&self.unused).any(|c| c == name);
        if self.columns[0].is_some() && values.keys().all(is_placed) {
            return Ok(());
        }
        // In JSON that has Nextup's own fields and no others, as an export does, `id` is no guess.
        let is_own_form =
            !is_cells && values.keys().all(|name| EVENT_FIELDS.contains(&name.as_str()));
        let names = Vec::from_iter(values.keys().map(String::as_str));
        let free = || names.iter().copied().filter(|name| !self.named.contains(&Some(name)));
        for (at, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.is_none())
        {
            let found = match self.named[at] {
                Some(named) => values.contains_key(named).then_some(named),
                None if at == TYPE && self.fixed_kind.is_some() => None,
                None if at == ID => free().find(|&name| is_own_form && name == "id"),
                None => usual_name(USUAL[at], free()),
            };
            *column = found.map(String::from);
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

    pub fn event(&self, mut values: Attributes) -> Result<Event> {
        for at in [TIME, WEIGHT] {
            let value = self.columns[at].as_ref().and_then(|column| values.get_mut(column));
            if let Some(value) = value
                && let Some(text) = value.as_str().map(str::trim)
            {
                let number =
                    text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from);
                let time = || date(text).filter(|_| at == TIME).map(|time| time.to_string().into());
                *value = number.or_else(time).unwrap_or_else(|| text.into());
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

    fn require(&self, is_required: impl Fn(usize) -> bool) -> Result<()> {
        if let Some(at) =
            (0..self.columns.len()).find(|&at| is_required(at) && self.columns[at].is_none())
        {
            let field = EVENT_FIELDS[at];
            let found = self.columns.iter().flatten().chain(&self.unused).map(|name| quoted(name));
            bail!(
                "{} is not among the fields {}. Name it with --{field}-field; a table's header must \
                 be its first row, or be given with --columns",
                self.named[at].map_or(format!("the {field}"), quoted),
                Vec::from_iter(found).join(", ")
            );
        }
        Ok(())
    }
}
