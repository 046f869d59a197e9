//! Turns the rows of one file into events.
//!
//! A log that starts on 1/2/2026 shows only days later whether its day or its month comes first.
//! Until then its rows wait in a file, so that they keep their order.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::ImportedEvents;
use super::fields::Mapping;
use super::spool::EventSorter;
use crate::catalog::Attributes;
use crate::import::Files;
use crate::import::formats::Row;
use crate::import::spelling::{Convention, Evidence, ambiguous_date};

pub struct EventReader<'a> {
    pub files: &'a Files,
    pub file: &'a Path,
    pub number: u32,
    pub kept_from: Option<Timestamp>,
    pub folder: &'a Path,
    pub mapping: Mapping<'a>,
    pub gathering: &'a mut EventSorter,
    pub imported: &'a mut ImportedEvents,
    pub order: Evidence,
    pub waiting: Option<BufWriter<File>>,
}

impl EventReader<'_> {
    pub fn take(&mut self, Row { line, typing, values }: Row) -> Result<()> {
        let values = match values {
            Ok(values) => values,
            Err(error) => return self.skip(line, &error),
        };
        self.mapping.learn(&values, typing).with_context(|| format!("line {line}"))?;
        if self.date_order().is_none() {
            self.mapping.observe_time(&values, line, &mut self.order);
        }
        if self.date_order().is_some() || self.order.ambiguous().is_none() {
            self.release()?;
            return self.store(line, values);
        }
        let waiting = match &mut self.waiting {
            Some(waiting) => waiting,
            none => none.insert(BufWriter::new(tempfile::tempfile_in(self.folder)?)),
        };
        Ok(writeln!(waiting, "{}", serde_json::to_string(&(line, values))?)?)
    }

    pub fn finish(self) -> Result<()> {
        if let Some((line, cell)) = self.order.ambiguous().filter(|_| self.waiting.is_some()) {
            bail!("line {line}: {}", ambiguous_date(cell));
        }
        self.mapping.report(self.imported)
    }

    fn date_order(&self) -> Option<Convention> {
        self.files.date_order.or(self.order.convention())
    }

    fn release(&mut self) -> Result<()> {
        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        let mut file = waiting.into_inner()?;
        file.rewind()?;
        BufReader::new(file).lines().try_for_each(|json| {
            let (line, values) = serde_json::from_str(&json?)?;
            self.store(line, values)
        })
    }

    fn store(&mut self, line: u64, values: Attributes) -> Result<()> {
        match self.mapping.event(values, self.date_order(), self.files.decimal) {
            Ok(event) if event.time.is_some_and(|time| Some(time) < self.kept_from) => {
                self.imported.rows += 1;
                self.imported.expired += 1;
                Ok(())
            }
            Ok(event) => self.gathering.push(&event, self.number).map(|()| self.imported.rows += 1),
            Err(error) => self.skip(line, &error),
        }
    }

    fn skip(&mut self, line: u64, error: &anyhow::Error) -> Result<()> {
        self.files.skip(self.file, line, error).map(|()| self.imported.skipped_rows += 1)
    }
}
