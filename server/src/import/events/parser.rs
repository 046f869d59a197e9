//! Turns a row of a table into events, by the table's layout.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde_json::Value;

use super::EventImport;
use super::cells::{label_in, rating_in, text_of, weight_in};
use super::layout::Layout;
use super::layout::meaning::Meaning;
use super::layout::users::RowUser;
use super::parsed::{LeftOut, ParsedRow, Weighing};
use super::table::{Column, Line, RowForm, Table, TableRow, names_totals};
use super::value::ValueColumns;
use crate::catalog::{Event, value_from};

/// A file with more types than this has no real ones.
const MOST_TYPES: usize = 1000;

pub struct RowParser<'a> {
    table: &'a Table,
    layout: &'a Layout<'a>,
    import: &'a EventImport,
    /// One for each column of items.
    pub values: Vec<ValueColumns<'a>>,
    /// Of the columns that not every row needs, those that a row has needed.
    pub needed: BTreeSet<usize>,
    /// How many lines were left out as parts of another line.
    pub parts: u64,
    meanings: HashMap<String, Meaning>,
    /// Known once a row has asked.
    needs_type: Option<bool>,
}

pub enum Parsed {
    Events(Vec<ParsedRow>),
    /// It is not meant to be about a user and an item, as the start of a session is not.
    NoEvent,
}

impl<'a> RowParser<'a> {
    pub fn new(table: &'a Table, layout: &'a Layout<'a>, import: &'a EventImport) -> Self {
        let values = layout.money.iter().map(|money| ValueColumns::new(table, money, import));
        let (needed, parts, meanings, needs_type) = Default::default();
        let values = values.collect();
        Self { table, layout, import, values, needed, parts, meanings, needs_type }
    }

    /// It must come before an order's cells are filled in.
    pub fn is_totals(&self, row: &TableRow, is_last: bool) -> bool {
        let layout = self.layout;
        let is_filled = |column: &Column| {
            row.cell(column).is_some_and(|cell| !cell.as_str().is_some_and(names_totals))
        };
        let has_item = layout.items.iter().any(|item| is_filled(item.column));
        let has_owner = layout.users.columns().chain(layout.basket).any(is_filled);
        let lacks_time = layout.time.as_ref().is_some_and(|time| !is_filled(time.column));
        match row.form {
            // A user or an item may have such a name, and then its row has the other cells too.
            RowForm::Totals if has_owner => {
                let is_title = |text: Cow<str>| text.trim().contains(' ');
                let has_title =
                    layout.items.iter().any(|item| row.text(item.column).is_some_and(is_title));
                !has_item && (lacks_time || !has_title)
            }
            RowForm::Totals => {
                !has_item
                    || lacks_time
                    || layout.basket.is_some_and(|basket| row.text(basket).is_some())
            }
            _ => {
                is_last
                    && !has_item
                    && !has_owner
                    && self.table.count() > 1
                    && row.has_only_amounts()
            }
        }
    }

    pub fn parse(&mut self, row: &TableRow) -> Result<Parsed> {
        let (layout, files) = (self.layout, &self.import.files);
        let (source, items) = self.items_in(row)?;
        let user = layout.users.read(row, self.table.is_own_form)?;
        let (kind, basket) = (self.kind_in(row)?, self.name_in(layout.basket, row)?);
        let lacks_owner = matches!(user, RowUser::Missing) && basket.is_none();
        // An order may have a line for a tip, or for postage.
        let is_of_order =
            basket.is_some() && layout.basket.is_some_and(|column| !column.name.is("basket"));
        let meaning = kind.as_ref().and_then(text_of).map(|kind| self.meaning_of(&kind));
        // A click may be on a filter, but a purchase is always of an item.
        let may_lack_item = !self.table.is_own_form
            && layout.kind.is_some()
            && meaning.is_some_and(|meaning| meaning != Meaning::Purchase);
        if items.is_empty() && (is_of_order || may_lack_item)
            || (items.is_empty() || lacks_owner) && kind.is_none() && self.needs_type()?
        {
            return Ok(Parsed::NoEvent);
        }
        let (user, is_anonymous) = match user {
            RowUser::Known(id, column) => {
                self.needed.insert(column.at);
                (Some(id), false)
            }
            RowUser::Guest if basket.is_none() => (Some("guest".into()), true),
            RowUser::Guest | RowUser::Missing => (None, false),
        };
        let time = layout.time.as_ref().map(|time| time.read(row)).transpose()?.flatten();
        let cell = |column: Option<&Column>| row.cell(column?);
        let weight =
            cell(layout.weights.weight).map(|cell| weight_in(cell, files.decimal)).transpose()?;
        let rating = self.rating_in(row)?;
        self.needed.insert(layout.items[source].column.at);
        // The status beside a view is that of its item.
        let has_status = basket.is_some()
            || meaning != Some(Meaning::Interest)
            || self.import.fields.status.name().is_some();

        let mut events = Vec::new();
        let lines = items.iter().enumerate().filter(|(_, item)| item.is_some());
        for (at, item) in lines.chain(items.is_empty().then_some((0, &None))) {
            let line = Line { row, at, count: items.len() };
            if layout.overruled.is_part(line) {
                self.parts += 1;
                continue;
            }
            let (id, response) = (cell(layout.id), cell(layout.recommendation_id));
            let (kind, weight, basket) = (kind.as_ref(), weight.as_ref(), basket.as_ref());
            let mut event = Event::from_values([
                user.as_ref(),
                item.as_ref(),
                None,
                kind,
                weight,
                basket,
                id,
                response,
                None,
            ])?;
            event.time = time.map(|time| time.at);
            // Each item of a row is an event of its own, and would be dropped under the same id.
            event.id = event.id.map(|id| if items.len() > 1 { format!("{id}/{at}") } else { id });
            let weighing = rating.map_or(Weighing::Nothing, Weighing::Rating);
            let has_local_time = time.is_some_and(|time| time.is_local);
            let mut parsed = ParsedRow { event, has_local_time, weighing, left_out: None };
            self.interpret(&mut parsed, meaning, source, line)?;
            let cancelling = layout.statuses.cancels(line).filter(|_| has_status);
            self.needed.extend(cancelling.map(|column| column.at));
            let is_cancelled = cancelling.is_some()
                || meaning == Some(Meaning::Purchase)
                    && layout.overruled.is_cancelled(row, &parsed.event.item);
            let left_out = [(is_anonymous, LeftOut::Anonymous), (is_cancelled, LeftOut::Cancelled)];
            parsed.left_out =
                left_out.iter().find(|(is, _)| *is).map(|(_, why)| *why).or(parsed.left_out);
            events.push(parsed);
        }
        Ok(Parsed::Events(events))
    }

    /// Gives the event its value, and what its type, label and quantity say about it.
    fn interpret(
        &mut self,
        parsed: &mut ParsedRow,
        meaning: Option<Meaning>,
        source: usize,
        line: Line,
    ) -> Result<()> {
        let event = &mut parsed.event;
        let value = self.values[source].read(line, event, meaning == Some(Meaning::Purchase))?;
        event.value = value.map(|value| value_from(&value.into())).transpose()?;
        if self.table.is_own_form {
            return Ok(());
        }
        let label = self.layout.weights.label.and_then(|label| label_in(&line.text(label)?));
        let quantity = self.layout.money[source].quantity_in(line);
        let column = quantity.filter(|(quantity, _)| *quantity <= 0.0).map(|(_, column)| column.at);
        self.needed.extend(column);
        parsed.interpret(meaning, label, quantity.map(|(quantity, _)| quantity));
        Ok(())
    }

    /// The items of the first column that has any, and which that is. Numbered columns add up.
    fn items_in(&self, row: &TableRow) -> Result<(usize, Vec<Option<Value>>)> {
        let mut columns = self.layout.items.iter().enumerate();
        while let Some((source, first)) = columns.next() {
            let mut items = first.read(row)?;
            if items.iter().any(Option::is_some) {
                let name = &first.column.name;
                for (_, further) in
                    columns.filter(|(_, other)| other.column.name.is_in_series_with(name))
                {
                    items.extend(further.read(row)?);
                }
                return Ok((source, items));
            }
        }
        Ok((0, Vec::new()))
    }

    fn kind_in(&self, row: &TableRow) -> Result<Option<Value>> {
        match &self.import.fields.fixed_kind {
            Some(kind) => Ok(Some(kind.as_str().into())),
            None => self.name_in(self.layout.kind, row),
        }
    }

    fn name_in(&self, column: Option<&Column>, row: &TableRow) -> Result<Option<Value>> {
        match column.and_then(|column| Some((column, row.cell(column)?))) {
            Some((_, text @ Value::String(_))) if self.table.is_own_form => Ok(Some(text.clone())),
            Some((column, cell)) => column.id_in(cell),
            None => Ok(None),
        }
    }

    fn rating_in(&self, row: &TableRow) -> Result<Option<f64>> {
        let weights = &self.layout.weights;
        let Some(cell) = weights.rating.and_then(|column| row.cell(column)) else {
            return Ok(None);
        };
        let rating = match rating_in(cell, self.import.files.decimal) {
            Err(_) if weights.ignores_ratings => None,
            rating => rating?,
        };
        if let Some((scale, rating)) = self.import.fields.rating_scale.zip(rating) {
            scale.check(rating)?;
        }
        Ok(rating)
    }

    fn meaning_of(&mut self, kind: &str) -> Meaning {
        if let Some(&meaning) = self.meanings.get(kind) {
            return meaning;
        }
        let is_weighed = self.import.weights.types().any(|weighed| weighed == kind);
        let meaning = match Meaning::of(kind) {
            Meaning::Impression | Meaning::Undoing if is_weighed => Meaning::Other,
            meaning => meaning,
        };
        self.meanings
            .extend((self.meanings.len() < MOST_TYPES).then(|| (kind.to_owned(), meaning)));
        meaning
    }

    /// Whether there are rows with both an item and a user or a basket, and each of them has a type.
    fn needs_type(&mut self) -> Result<bool> {
        let Some(kind) = self.layout.kind.filter(|_| !self.table.is_own_form) else {
            return Ok(false);
        };
        if self.needs_type.is_none() {
            let mut are_typed = None;
            for row in self.table.rows() {
                let row = row?;
                let mut owners = self.layout.users.columns().chain(self.layout.basket);
                let has_items = || self.items_in(&row).is_ok_and(|(_, items)| !items.is_empty());
                if owners.any(|column| row.text(column).is_some()) && has_items() {
                    *are_typed.get_or_insert(true) &= row.text(kind).is_some();
                }
            }
            self.needs_type = Some(are_typed.unwrap_or(false));
        }
        Ok(self.needs_type == Some(true))
    }
}
