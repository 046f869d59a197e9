//! `nextup import`.

mod arguments;
mod summary;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use self::arguments::FileArguments;
pub use self::arguments::{FieldArguments, FormatArguments, ItemArguments};
pub use self::summary::{describe_events, describe_items, show_import};
use super::output::Output;
use super::settings::Settings;
use crate::budget::ModelNeeds;
use crate::import::{self, EventImport, Files, Import};
use crate::serving::wait_for_server;
use crate::store::{DataDir, Database};

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Add or replace items from CSV, TSV, JSON, JSON Lines, Parquet, xlsx or XML, also gzipped or zipped
    Items {
        /// The field that holds the id [default: id, or another usual name]
        #[arg(long, value_name = "F")]
        id_field: Option<String>,
        #[command(flatten)]
        fields: ItemArguments,
        /// Also delete the items that the files lack
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        files: FileArguments,
    },
    /// Add events from CSV, TSV, JSON, JSON Lines, Parquet, xlsx or XML, also gzipped or zipped
    Events {
        #[command(flatten)]
        fields: Box<FieldArguments>,
        #[command(flatten)]
        files: FileArguments,
    },
    /// Add the tombstones of erased and merged users that `export departures` wrote, after their events
    Departures {
        /// `-` is standard input
        file: PathBuf,
    },
    /// Save the placements that `export placements` wrote, after the items
    Placements {
        /// `-` is standard input
        file: PathBuf,
    },
    /// Store the vectors that `export vectors` wrote
    Vectors {
        /// `-` is standard input
        file: PathBuf,
    },
}

pub async fn run(settings: &Settings, output: Output, command: ImportCommand) -> Result<()> {
    let dir = settings.dir()?;
    let open = async |files: &Files| {
        settings.budget().require(ModelNeeds::default())?;
        files.check()?;
        Database::open(&dir).await
    };
    match command {
        ImportCommand::Items { id_field, fields, replace, files } => {
            let import =
                Import { id_field, replace, ..fields.import(files.within(settings), settings) };
            let database = open(&import.files).await?;
            let imported = import.run(&database, &dir, show_import()).await?;
            wait_for_server(&database, &dir).await?;
            output.print(&imported, || describe_items(&imported))
        }
        ImportCommand::Events { fields, files } => {
            let import = EventImport {
                files: files.within(settings),
                fields: (*fields).into(),
                kept_from: settings.events_kept_from(),
                weights: settings.policy().event_weights.unwrap_or_default(),
            };
            let database = open(&import.files).await?;
            let imported = import.run(&database, &dir, show_import()).await?;
            if !imported.dry_run {
                settings.expire_events(&database).await?;
                wait_for_server(&database, &dir).await?;
            }
            output.print(&imported, || describe_events(&imported))
        }
        ImportCommand::Placements { file } => {
            let (rows, changed) =
                import::import_placements(&Database::open(&dir).await?, &file).await?;
            output.print(&serde_json::json!({"rows": rows, "changed": changed}), || {
                format!("{rows} placements: {changed} changed")
            })
        }
        ImportCommand::Vectors { file } => {
            let database = Database::open(&dir).await?;
            let (rows, changed) = import::import_vectors(&database, &dir, &file).await?;
            wait_for_server(&database, &dir).await?;
            output.print(&serde_json::json!({"rows": rows, "changed": changed}), || {
                format!("{rows} vectors: {changed} changed")
            })
        }
        ImportCommand::Departures { file } => {
            let (rows, added) =
                import::import_tombstones(&Database::open(&dir).await?, &dir, &file).await?;
            output.print(&serde_json::json!({"rows": rows, "added": added}), || {
                format!("{rows} departures: {added} added")
            })
        }
    }
}

/// Opens a catalogue that exists, with no import left half done.
pub async fn open_complete(dir: &DataDir) -> Result<Database> {
    let database = Database::open_existing(dir).await?;
    import::finish_interrupted(&database, dir, show_import()).await?;
    Ok(database)
}
