//! Turns the rows of one file into events.
//!
//! A log that starts on 1/2/2026 shows only days later whether its day or its month comes first.
//! Until then its rows wait in a file, so that they keep their order. The same goes for a price of 1,200.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::mapping::{ColumnMapping, ParsedRow};
use super::ratings::RatingCounts;
use super::sort::EventSorter;
use super::{EventImport, ImportedEvents, RatingScale};
use crate::catalog::Attributes;
use crate::error::quoted;
use crate::import::formats::{Row, Typing};
use crate::import::spelling::{Convention, Evidence, ambiguous_date};

pub struct EventReader<'a> {
    import: &'a EventImport,
    file: &'a Path,
    folder: &'a Path,
    sorter: &'a mut EventSorter,
    imported: &'a mut ImportedEvents,
    mapping: ColumnMapping<'a>,
    order: Evidence,
    waiting: Option<BufWriter<File>>,
    ratings: RatingCounts,
}

impl<'a> EventReader<'a> {
    pub fn new(
        import: &'a EventImport,
        file: &'a Path,
        folder: &'a Path,
        sorter: &'a mut EventSorter,
        imported: &'a mut ImportedEvents,
    ) -> Self {
        let mapping = ColumnMapping::new(&import.fields);
        let (order, waiting, ratings) = Default::default();
        Self { import, file, folder, sorter, imported, mapping, order, waiting, ratings }
    }

    pub fn take(&mut self, Row { line, typing, values }: Row) -> Result<()> {
        let values = match values {
            Ok(values) => values,
            Err(error) => return self.skip(line, &error),
        };
        self.mapping.learn(&values, typing).with_context(|| format!("line {line}"))?;
        if self.date_order().is_none() {
            self.mapping.observe_time(&values, line, &mut self.order);
        }
        self.mapping.value.observe(&values, line);
        let lacks_decimal =
            self.import.files.decimal.is_none() && self.mapping.value.is_undecided();
        if !lacks_decimal && (self.date_order().is_some() || self.order.ambiguous().is_none()) {
            self.push_waiting()?;
            return self.push(line, values, typing == Typing::ExportedEvent);
        }
        let waiting = match &mut self.waiting {
            Some(waiting) => waiting,
            none => none.insert(BufWriter::new(tempfile::tempfile_in(self.folder)?)),
        };
        Ok(writeln!(waiting, "{}", serde_json::to_string(&(line, values))?)?)
    }

    /// `last_scale` is that of the last file that had ratings, which this one may become.
    pub fn finish(mut self, last_scale: &mut Option<RatingScale>) -> Result<()> {
        if let Some((line, cell)) =
            self.order.ambiguous().filter(|_| self.waiting.is_some() && self.date_order().is_none())
        {
            bail!("line {line}: {}", ambiguous_date(cell));
        }
        self.push_waiting()?;
        self.mapping.report(self.imported)?;
        let scale = self.rating_scale(*last_scale)?;
        *last_scale = scale.or(*last_scale);
        self.sorter.end_file(scale);
        Ok(())
    }

    fn rating_scale(&self, last: Option<RatingScale>) -> Result<Option<RatingScale>> {
        match (self.mapping.rating_column(), self.import.fields.rating_scale) {
            (None, _) => Ok(None),
            (Some(_), Some(given)) => Ok(Some(given)),
            (Some(column), None) => self.ratings.scale_after(last).map_err(|doubt| {
                anyhow!(
                    "the scale of the ratings in {} is unclear: {doubt}. Give it as in \
                     --rating-scale 1-5, or ignore them with --rating-field none",
                    quoted(column)
                )
            }),
        }
    }

    fn date_order(&self) -> Option<Convention> {
        self.import.files.date_order.or(self.order.convention())
    }

    fn push_waiting(&mut self) -> Result<()> {
        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        let mut file = waiting.into_inner()?;
        file.rewind()?;
        BufReader::new(file).lines().try_for_each(|json| {
            let (line, values) = serde_json::from_str(&json?)?;
            self.push(line, values, false)
        })
    }

    fn push(&mut self, line: u64, values: Attributes, is_exported: bool) -> Result<()> {
        let row = match self.parse(values) {
            Ok(row) => row,
            Err(error) => return self.skip(line, &error),
        };
        self.imported.rows += 1;
        row.rating.into_iter().for_each(|rating| self.ratings.add(rating));
        if row.event.time.zip(self.import.kept_from).is_some_and(|(time, from)| time < from) {
            self.imported.expired += 1;
            return Ok(());
        }
        self.sorter.push(&row, is_exported)
    }

    fn parse(&mut self, values: Attributes) -> Result<ParsedRow> {
        let order = self.date_order();
        let row = self.mapping.parse(values, order, self.import.files.decimal)?;
        if let Some((scale, rating)) = self.import.fields.rating_scale.zip(row.rating) {
            scale.check(rating)?;
        }
        Ok(row)
    }

    fn skip(&mut self, line: u64, error: &anyhow::Error) -> Result<()> {
        self.import.files.skip(self.file, line, error).map(|()| self.imported.skipped_rows += 1)
    }
}
