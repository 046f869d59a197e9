//! Which column of a file gives which field of an event.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::Value;

use super::cells::{NULLS, number_in, rating_in, time_in};
use super::fields::{
    BASKET, FIELDS, ID, ITEM, RATING, SHOPIFY_ITEM, TIME, TYPE, USER, USUAL_NAMES, WEIGHT,
    field_name,
};
use super::value::ValueColumns;
use super::{EventFields, ImportedEvents, OptionalField};
use crate::catalog::{Attributes, EVENT_FIELDS, Event, time, usual_name, value_from};
use crate::error::quoted;
use crate::import::formats::Typing;
use crate::import::spelling::{Convention, Evidence, date, name_without_apostrophe};

const MOST_LISTED_COLUMNS: usize = 30;

/// For one file. Lines of JSON may each have other fields, so it grows as they come.
pub struct ColumnMapping<'a> {
    named: [Option<&'a str>; FIELDS],
    fixed_kind: Option<Value>,
    /// `--weight-field` has named the ratings, so no column gives weights.
    has_no_weights: bool,
    /// They are still read, since an earlier import may have stored the rows by them.
    ignores_ratings: bool,
    columns: [Option<String>; FIELDS],
    pub value: ValueColumns<'a>,
    unused: Vec<String>,
}

pub struct ParsedRow {
    pub event: Event,
    pub has_local_time: bool,
    pub rating: Option<f64>,
}

impl<'a> ColumnMapping<'a> {
    pub fn new(fields: &'a EventFields) -> Self {
        let EventFields { user, item, time, kind, weight, basket, id, .. } = fields;
        let mut named =
            [user, item, time, kind, weight, basket, id, &None, &None, &None].map(Option::as_deref);
        named[RATING] = match &fields.rating {
            OptionalField::Named(name) => Some(name),
            _ => usual_name(USUAL_NAMES[RATING], named[WEIGHT].into_iter()),
        };
        let (ignores_ratings, rating) = (fields.rating == OptionalField::Ignored, named[RATING]);
        let has_no_weights =
            named[WEIGHT].take_if(|name| !ignores_ratings && rating == Some(name)).is_some();
        Self {
            named,
            fixed_kind: fields.fixed_kind.as_deref().map(Value::from),
            has_no_weights,
            ignores_ratings,
            columns: Default::default(),
            value: ValueColumns::new(&fields.value),
            unused: Vec::new(),
        }
    }

    /// Fails if the user or the item has no column, which skipping the row would not mend.
    pub fn learn(&mut self, values: &Attributes, typing: Typing) -> Result<()> {
        if self.columns[USER].is_some() && values.keys().all(|name| self.knows(name)) {
            return Ok(());
        }
        // In JSON that has Nextup's own fields and no others, as an export does, `id` is no guess.
        let is_own_form = !matches!(typing, Typing::Cells | Typing::Columns)
            && !values.get("id").is_some_and(Value::is_number)
            && values.keys().all(|name| EVENT_FIELDS.contains(&name.as_str()));
        let names = values.keys().map(String::as_str);
        let free = Vec::from_iter(names.filter(|name| !self.named.contains(&Some(name))));
        let free = || free.iter().copied();
        for (field, column) in self.columns.iter_mut().enumerate() {
            let found = match self.named[field] {
                _ if column.is_some() => continue,
                Some(named) => values.contains_key(named).then_some(named),
                None if field == TYPE && self.fixed_kind.is_some() => None,
                None if field == WEIGHT && self.has_no_weights => None,
                None if field == ID => free().find(|&name| is_own_form && name == "id"),
                None if field == BASKET && usual_name(&[SHOPIFY_ITEM], free()).is_some() => {
                    usual_name(&["name"], free())
                }
                None => usual_name(USUAL_NAMES[field], free()),
            };
            *column = found.map(String::from);
        }
        self.refuse_better_names(free())?;
        for name in values.keys() {
            if !self.knows(name) && self.unused.len() < MOST_LISTED_COLUMNS {
                self.unused.push(name.clone());
            }
        }
        let all = self.unused.iter().chain(values.keys()).map(String::as_str);
        let others = all.filter(|name| self.columns.iter().flatten().all(|column| column != name));
        self.value.learn(others, is_own_form);
        self.require(|field| {
            field <= ITEM || typing == Typing::Cells && self.named[field].is_some()
        })
    }

    pub fn observe_time(&self, values: &Attributes, line: u64, order: &mut Evidence) {
        let cell = self.value(TIME, values).and_then(Value::as_str);
        if let Some(cell) = cell.filter(|cell| time::date(cell).is_none())
            && let Some(readings) = date(cell.trim(), true)
        {
            order.observe(&readings, line, cell);
        }
    }

    pub fn parse(
        &mut self,
        mut values: Attributes,
        order: Option<Convention>,
        decimal: Option<Convention>,
    ) -> Result<ParsedRow> {
        let rating = match rating_in(self.value(RATING, &values).unwrap_or(&Value::Null), decimal) {
            Err(_) if self.ignores_ratings => None,
            rating => rating?,
        };
        let mut has_local_time = false;
        for field in [USER, ITEM, TIME, WEIGHT] {
            let column = self.columns[field].as_ref();
            let Some(value) = column.and_then(|column| values.get_mut(column)) else { continue };
            let text = match &*value {
                Value::String(text) => Cow::from(text),
                Value::Number(number) if field == TIME => number.to_string().into(),
                _ => continue,
            };
            let read = match field {
                USER | TIME if NULLS.contains(&&*text) => Some(Value::Null),
                USER => None,
                ITEM => name_without_apostrophe(&text).map(Value::from),
                TIME => {
                    let time;
                    (time, has_local_time) = time_in(text.trim(), self.has_dates(), order)?;
                    Some(time)
                }
                _ => number_in(text.trim(), decimal)?,
            };
            if let Some(read) = read {
                *value = read;
            }
        }
        let mut fields = std::array::from_fn(|field| self.value(field, &values));
        fields[TYPE] = self.fixed_kind.as_ref().or(fields[TYPE]);
        let mut event = Event::from_values(fields)?;
        let value = self.value.read(&values, &event, decimal)?;
        event.value = value.map(|value| value_from(&value.into())).transpose()?;
        Ok(ParsedRow { event, has_local_time, rating })
    }

    /// `None` if there is none, or its ratings are ignored.
    pub fn rating_column(&self) -> Option<&str> {
        self.columns[RATING].as_deref().filter(|_| !self.ignores_ratings)
    }

    pub fn report(&self, imported: &mut ImportedEvents) -> Result<()> {
        if self.columns[USER].is_none() {
            bail!("it has no rows that can be read");
        }
        self.require(|field| self.named[field].is_some())?;
        let mut unused = Vec::from_iter(&self.unused);
        for (field, column) in self.columns.iter().enumerate() {
            let Some(name) = column else { continue };
            if field != RATING || !self.ignores_ratings {
                imported.fields.insert(field_name(field).into(), name.as_str().into());
            } else if *column != self.columns[WEIGHT] {
                unused.push(name);
            }
        }
        imported.fields.extend(self.value.report()?.map(|columns| ("value".into(), columns)));
        imported.warnings.extend(self.value.warning());
        unused.retain(|name| self.value.used().all(|used| used != *name));
        unused.retain(|name| !imported.unused_columns.contains(name));
        imported.unused_columns.extend(unused.into_iter().cloned());
        Ok(())
    }

    fn value<'v>(&self, field: usize, values: &'v Attributes) -> Option<&'v Value> {
        values.get(self.columns[field].as_ref()?)
    }

    fn knows(&self, name: &str) -> bool {
        self.columns.iter().flatten().chain(&self.unused).any(|column| column == name)
    }

    fn has_dates(&self) -> bool {
        self.columns[TIME].as_ref().is_some_and(|name| name.to_ascii_lowercase().contains("date"))
    }

    /// A later line of JSON may have a column that would have been chosen over the one in use.
    fn refuse_better_names<'n>(
        &'n self,
        free: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<()> {
        for (field, column) in self.columns.iter().enumerate() {
            let is_exempt = field == BASKET || field == RATING && self.ignores_ratings;
            if let Some(column) =
                column.as_deref().filter(|_| self.named[field].is_none() && !is_exempt)
                && let Some(best) =
                    usual_name(USUAL_NAMES[field], [column].into_iter().chain(free.clone()))
                && best != column
                && !self.unused.iter().any(|unused| unused == best)
            {
                let (best, column, field) = (quoted(best), quoted(column), field_name(field));
                bail!("it has {best}, but earlier rows only {column}; choose with --{field}-field");
            }
        }
        Ok(())
    }

    fn require(&self, is_required: impl Fn(usize) -> bool) -> Result<()> {
        if let Some(missing) = (0..FIELDS).find(|&at| is_required(at) && self.columns[at].is_none())
        {
            let field = field_name(missing);
            let found = self.columns.iter().flatten().chain(&self.unused).map(|name| quoted(name));
            bail!(
                "{} is not among the fields {}. Name it with --{field}-field, or give a table that has \
                 no header one with --columns",
                self.named[missing].map_or(format!("the {field}"), quoted),
                Vec::from_iter(found).join(", ")
            );
        }
        Ok(())
    }
}
