//! How a file was read when it was last imported. If other flags, or a catalogue that has come
//! since, give it other columns now, its events are then corrected and not stored a second time.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::orders::Orders;
use super::parsed::ParsedRow;
use super::parser::{Parsed, RowParser};
use super::table::{Table, TableRow};
use super::{EventFields, EventImport};
use crate::catalog::FormerIdentity;
use crate::import::spelling::{Convention, DateOrder};
use crate::store::{Database, now_millis, sql};

const REMEMBERED_FILES: i64 = 1000;

/// What decides a table's layout, beside the table itself.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Reading {
    fields: EventFields,
    /// The catalogue has a say in it.
    item: Option<String>,
    decimal: Option<Convention>,
    date_order: Option<DateOrder>,
}

/// Gives each row's events as they were stored.
pub struct EarlierReader<'a> {
    parser: RowParser<'a>,
    orders: Option<Orders<'a>>,
}

impl Reading {
    pub fn of(import: &EventImport, layout: &Layout) -> Self {
        let item = match &layout.items[..] {
            [only] => Some(only.column.name.text.clone()),
            _ => None,
        };
        let (decimal, date_order) = (import.files.decimal, import.files.date_order);
        let fields = EventFields { rating_scale: None, ..import.fields.clone() };
        Self { fields, item, decimal, date_order }
    }

    pub async fn last(database: &Database, digest: &str) -> Result<Option<Self>> {
        let last = sql("SELECT reading FROM event_files WHERE digest = $1").bind(digest);
        let last: Option<(String,)> = last.optional(database).await?;
        Ok(last.and_then(|(json,)| serde_json::from_str(&json).ok()))
    }

    /// Once the file's events are stored.
    pub async fn remember(&self, database: &Database, digest: &str) -> Result<()> {
        let mut transaction = database.write().await?;
        let put = sql("INSERT INTO event_files (digest, reading, imported_at) VALUES ($1, $2, $3)
            ON CONFLICT (digest) DO UPDATE SET reading = $2, imported_at = $3");
        let put = put.bind(digest).bind(serde_json::to_string(self)?).bind(now_millis());
        put.execute(&mut transaction).await?;
        let forget = sql("DELETE FROM event_files WHERE imported_at <
            (SELECT imported_at FROM event_files ORDER BY imported_at DESC LIMIT 1 OFFSET $1)");
        forget.bind(REMEMBERED_FILES).execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// A file may have a column of viewed items and one of bought items. So where the flags name
    /// one item or type and then another, both readings are meant.
    pub fn is_corrected_by(&self, now: &Self) -> bool {
        let contradict = |one: &Option<String>, other: &Option<String>| {
            one.is_some() && other.is_some() && one != other
        };
        self != now
            && !contradict(&self.fields.item, &now.fields.item)
            && !contradict(&self.fields.fixed_kind, &now.fields.fixed_kind)
    }

    pub fn into_import(self, now: &EventImport) -> EventImport {
        let mut import = now.clone();
        import.fields = EventFields { item: self.item, ..self.fields };
        (import.files.decimal, import.files.date_order) = (self.decimal, self.date_order);
        import
    }
}

impl<'a> EarlierReader<'a> {
    pub fn new(
        table: &'a Table,
        layout: &'a Layout<'a>,
        import: &'a EventImport,
        folder: &Path,
    ) -> Result<Self> {
        let orders = Orders::find(table, layout, folder)?;
        Ok(Self { parser: RowParser::new(table, layout, import), orders })
    }

    /// The rows must come in their order.
    pub fn events(&mut self, number: u32, row: &TableRow) -> Result<Vec<ParsedRow>> {
        let mut row = row.clone();
        if let Some(orders) = &mut self.orders {
            orders.complete(number, &mut row)?;
        }
        let Ok(Parsed::Events(mut events)) = self.parser.parse(&row) else { return Ok(Vec::new()) };
        events.retain(|event| event.left_out.is_none());
        Ok(events)
    }
}

pub fn identity(stored: &ParsedRow) -> FormerIdentity {
    FormerIdentity {
        user: stored.event.user.clone(),
        digest: stored.digest(),
        occurrence: 0,
        is_certain: true,
        is_shared: false,
        spelt_item: None,
    }
}
