//! Reads the events of one file: into a table, and from that by its layout.

use std::path::Path;

use anyhow::{Result, anyhow};
use tokio::runtime::Handle;

use super::earlier::{self, EarlierReader, Reading};
use super::former::FormerReader;
use super::layout::{self, Layout};
use super::nested::{self, HeldRows};
use super::orders::Orders;
use super::parsed::{LeftOut, ParsedRow, Weighing};
use super::parser::{Parsed, RowParser};
use super::ratings::RatingCounts;
use super::report::report_columns;
use super::sort::EventSorter;
use super::table::{RowForm, Table, TableRow, TableWriter};
use super::{EventImport, ImportedEvents, RatingScale};
use crate::catalog::{Catalog, FormerIdentity, is_guest_key};
use crate::error::quoted;
use crate::import::files::Place;
use crate::import::formats::{ReadContext, Row, flatten};
use crate::store::Database;

/// Further rows of totals are left out without a word.
const MOST_WARNINGS: usize = 100;

pub struct EventReader<'a> {
    pub import: &'a EventImport,
    pub context: &'a ReadContext<'a>,
    pub database: &'a Database,
    /// `None` if it has no items.
    pub catalog: Option<&'a Catalog>,
    /// Whether an earlier import may have stored these rows.
    pub has_past: bool,
    /// That of the last file that had ratings.
    pub last_scale: Option<RatingScale>,
    /// Of the files so far, each with its digest.
    pub readings: Vec<(String, Reading)>,
    pub sorter: EventSorter,
    pub imported: ImportedEvents,
}

impl EventReader<'_> {
    pub fn read(&mut self, file: &Path) -> Result<()> {
        let (import, (table, parts)) = (self.import, self.table_of(file)?);
        let layout = Layout::choose(&table, import, self.catalog)?;
        let mut parser = RowParser::new(&table, &layout, import);
        let mut orders = Orders::find(&table, &layout, self.context.folder)?;
        let former = self.has_past.then(|| FormerReader::new(&table, &layout, import));
        let earlier_import = self.corrected_import(&table, &layout)?;
        let earlier_layout = earlier_import
            .as_ref()
            .and_then(|import| Some((Layout::choose(&table, import, self.catalog).ok()?, import)));
        let mut earlier = (earlier_layout.as_ref())
            .map(|(layout, import)| EarlierReader::new(&table, layout, import, self.context.folder))
            .transpose()?;
        let mut ratings = RatingCounts::default();
        for (number, row) in (0..).zip(table.rows()) {
            let as_written = row?;
            let begun = &parts[..parts.partition_point(|(first, _)| *first <= number)];
            let part = begun.last().map_or("", |(_, part)| part);
            let place = Place { part, line: as_written.line };
            if parser.is_totals(&as_written, number + 1 == table.count()) {
                let warning = format!("{place} is left out as a row of totals");
                let warnings = &mut self.imported.warnings;
                warnings.extend((warnings.len() < MOST_WARNINGS).then_some(warning));
                continue;
            }
            let mut completed = None;
            if let Some(orders) = &mut orders {
                orders.complete(number, completed.insert(as_written.clone()))?;
            }
            let stored = earlier.as_mut().map(|earlier| earlier.events(number, &as_written));
            let mut stored = stored.transpose()?.into_iter().flatten();
            match parser.parse(completed.as_ref().unwrap_or(&as_written)) {
                Ok(Parsed::NoEvent) => self.imported.without_item += 1,
                Ok(Parsed::Events(events)) => {
                    // Format 1 stored one event for a row.
                    let mut former = former.as_ref();
                    for parsed in events {
                        let of_format_1 = former.take();
                        let identity = (stored.next().as_ref().map(earlier::identity))
                            .or_else(|| of_format_1?.identity(&as_written, &parsed.event));
                        self.push(parsed, &as_written, identity, &mut ratings)?;
                    }
                }
                Err(error) => {
                    self.skip(file, place, &error)?;
                    continue;
                }
            }
            for gone in stored {
                let identity = Some(earlier::identity(&gone));
                let gone = ParsedRow { left_out: Some(LeftOut::Returned), ..gone };
                self.sorter.push(&gone, identity, false)?;
            }
        }
        report_columns(&table, &layout, &parser, &mut self.imported)?;
        let scale = self.rating_scale(&layout, &ratings)?;
        self.last_scale = scale.or(self.last_scale);
        self.sorter.end_file(scale);
        Ok(())
    }

    /// The last import of this file, if it read the file otherwise.
    fn corrected_import(&mut self, table: &Table, layout: &Layout) -> Result<Option<EventImport>> {
        let (digest, now) = (table.digest(), Reading::of(self.import, layout));
        let last = Handle::current().block_on(Reading::last(self.database, &digest))?;
        let last = last.filter(|last| last.is_corrected_by(&now));
        self.readings.push((digest, now));
        Ok(last.map(|last| last.into_import(self.import)))
    }

    /// Also gives the files of a folder or a zip, each with the number of its first row.
    fn table_of(&mut self, file: &Path) -> Result<(Table, Vec<(u32, String)>)> {
        let (fields, context) = (&self.import.fields, self.context);
        let mut table = TableWriter::create(context.folder)?;
        let (mut parts, mut count) = (Vec::<(u32, String)>::new(), 0);
        let mut take = |reader: &mut Self, part: &str, Row { line, typing, values }| match values {
            Ok(values) => {
                if parts.last().is_none_or(|(_, last)| last != part) {
                    parts.push((count, part.into()));
                }
                count += 1;
                table.push(line, typing, values, |name| layout::is_wanted(fields, name))
            }
            Err(error) => reader.skip(file, Place { part, line }, &error),
        };
        let (import, mut held) = (self.import, None);
        context.nested_rows(file, &mut |part, Row { line, typing, values }| {
            let values = values.map(|values| nested::unwrap(values, typing, fields));
            if held.is_none() && values.as_ref().is_ok_and(nested::has_object_list) {
                held = Some(HeldRows::create(context.folder, import)?);
            }
            let flat = match (&mut held, values) {
                (Some(held), Ok(values)) => match flatten(values.clone()) {
                    Ok(flat) => return held.push(part, line, typing, &values, flat),
                    failed => failed,
                },
                (_, values) => values.and_then(flatten),
            };
            take(self, part, Row { line, typing, values: flat })
        })?;
        if let Some(held) = held {
            held.release(self.catalog, &mut |part, row| take(self, part, row))?;
        }
        Ok((table.finish()?, parts))
    }

    fn push(
        &mut self,
        parsed: ParsedRow,
        row: &TableRow,
        former: Option<FormerIdentity>,
        ratings: &mut RatingCounts,
    ) -> Result<()> {
        let (imported, event) = (&mut self.imported, &parsed.event);
        *match parsed.left_out {
            None => &mut imported.rows,
            Some(LeftOut::Cancelled) => &mut imported.cancelled,
            Some(LeftOut::Returned) => &mut imported.returned,
            Some(LeftOut::Anonymous) => &mut imported.without_user,
        } += 1;
        let is_kept = parsed.left_out.is_none();
        if let (Weighing::Rating(rating), true) = (parsed.weighing, is_kept) {
            ratings.add(rating);
        }
        if event.time.zip(self.import.kept_from).is_some_and(|(time, from)| time < from) {
            imported.expired += u64::from(is_kept);
            return Ok(());
        }
        imported.events_of_guests += u64::from(is_kept && is_guest_key(&event.user));
        self.sorter.push(&parsed, former, row.form == RowForm::Exported)
    }

    fn rating_scale(&self, layout: &Layout, ratings: &RatingCounts) -> Result<Option<RatingScale>> {
        match (layout.weights.used_rating(), self.import.fields.rating_scale) {
            (None, _) => Ok(None),
            (Some(_), Some(given)) => Ok(Some(given)),
            (Some(column), None) => ratings.scale_after(self.last_scale).map_err(|doubt| {
                anyhow!(
                    "the scale of the ratings in {} is unclear: {doubt}. Give it as in \
                     --rating-scale 1-5, or ignore them with --rating-field none",
                    quoted(&column.name.text)
                )
            }),
        }
    }

    fn skip(&mut self, file: &Path, place: Place, error: &anyhow::Error) -> Result<()> {
        self.import.files.skip(file, place, error)?.list_in(&mut self.imported.rejected);
        self.imported.skipped_rows += 1;
        Ok(())
    }
}
