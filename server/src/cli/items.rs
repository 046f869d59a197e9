//! `nextup import items` and `nextup export items`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Subcommand;
use encoding_rs::Encoding;

use super::output::{Meter, Output, plain};
use super::settings::Settings;
use crate::budget::ModelNeeds;
use crate::catalog::{Catalog, PAGE_ITEMS, Written};
use crate::import::{self, Import, Imported, OnProgress, Phase};
use crate::live::wait_for_server;
use crate::store::{DataDir, Database};

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Add or replace items from CSV, TSV or JSON Lines, gzipped or not
    Items {
        /// `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The field that holds the id [default: id, or another usual name]
        #[arg(long, value_name = "F")]
        id_field: Option<String>,
        /// A field with further names for the item, such as its variants' SKUs
        #[arg(long, value_name = "F")]
        alias_field: Option<String>,
        /// Such as windows-1252 [default: UTF-8, or what a byte-order mark says]
        #[arg(long, value_name = "E", value_parser = encoding)]
        encoding: Option<&'static Encoding>,
        /// Names for the columns of a file with no header
        #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
        columns: Option<Vec<String>>,
        /// Read quotes in CSV and TSV as plain text
        #[arg(long)]
        no_quoting: bool,
        /// Check the files, and store nothing
        #[arg(long)]
        dry_run: bool,
        /// Report each bad row and go on
        #[arg(long)]
        skip_bad_rows: bool,
    },
}

#[derive(Subcommand)]
pub enum ExportCommand {
    /// Every item, in a form that import reads back
    Items,
}

pub async fn import(settings: &Settings, output: Output, command: ImportCommand) -> Result<()> {
    let ImportCommand::Items {
        files,
        id_field,
        alias_field,
        encoding,
        columns,
        no_quoting,
        dry_run,
        skip_bad_rows,
    } = command;
    let text_fields = settings.choice().text_fields.unwrap_or_default();
    let import = Import {
        files,
        id_field,
        alias_field,
        encoding,
        columns,
        no_quoting,
        skip_bad_rows,
        dry_run,
        text_fields,
    };
    settings.budget().require(ModelNeeds::default())?;
    import.check_files()?;
    let dir = settings.dir()?;
    let database = Database::open(&dir).await?;
    let imported = import.run(&database, &dir, show_import()).await?;
    wait_for_server(&database, &dir).await?;
    output.print(&imported, || describe(&imported))
}

pub async fn export(settings: &Settings, ExportCommand::Items: ExportCommand) -> Result<()> {
    let catalog = Catalog::new(&open_complete(&settings.dir()?).await?);
    let (mut stdout, mut position) = (BufWriter::new(std::io::stdout()), 0);
    loop {
        let page = catalog.items_after(position, PAGE_ITEMS).await?;
        let Some(last) = page.last() else { return Ok(stdout.flush()?) };
        position = last.position;
        page.iter()
            .flat_map(|record| &record.json)
            .try_for_each(|json| writeln!(stdout, "{json}"))?;
    }
}

/// Opens a catalogue that exists, with no import left half done.
pub async fn open_complete(dir: &DataDir) -> Result<Database> {
    let database = Database::open_existing(dir).await?;
    import::finish_interrupted(&database, dir, show_import()).await?;
    Ok(database)
}

pub fn describe(imported: &Imported) -> String {
    let Imported {
        rows, items, written: Written { added, replaced, unchanged }, skipped_rows, ..
    } = imported;
    let outcome = match imported.dry_run {
        true => "nothing was stored".to_owned(),
        false => format!("{added} added, {replaced} replaced, {unchanged} unchanged"),
    };
    let skipped = if *skipped_rows > 0 {
        format!(", {skipped_rows} bad rows skipped")
    } else {
        String::new()
    };
    let text = if imported.text_fields.is_empty() {
        "none found".into()
    } else {
        imported.text_fields.join(", ")
    };
    let id = imported.id_field.as_deref().unwrap_or_default();
    plain(&format!("{items} items from {rows} rows{skipped}: {outcome} (id: {id}; text: {text})"))
}

pub fn show_import() -> OnProgress {
    let meter = Meter::new();
    Arc::new(move |phase, done, total| {
        let (activity, detail) = match phase {
            Phase::Reading => ("reading", ByteSize(done).to_string()),
            Phase::Merging => ("merging", format!("{done} rows")),
            Phase::Storing => ("storing", ByteSize(done).to_string()),
        };
        meter.show(activity, total.map_or(0.0, |total| done as f64 / total.max(1) as f64), detail);
    })
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let known = Encoding::for_label_no_replacement(label.as_bytes());
    known.context(
        "expected the name of an encoding, such as utf-8, utf-16le, windows-1252 or shift_jis",
    )
}
