//! The files that a server imports when it starts.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use crate::budget::process;
use crate::cli::import::{
    FieldArguments, FormatArguments, describe_events, describe_items, show_import,
};
use crate::cli::settings::Settings;
use crate::import::{EventImport, Import, StartupImport};
use crate::store::{DataDir, Database};

#[derive(Args, Default)]
pub struct StartupFiles {
    /// Import this file first
    #[arg(long, value_name = "FILE")]
    items: Vec<PathBuf>,
    /// Import this file of events first
    #[arg(long, value_name = "FILE")]
    events: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "How --events is read")]
    fields: FieldArguments,
    #[command(flatten, next_help_heading = "How --events is read")]
    format: FormatArguments,
}

pub struct StartupImports {
    items: Import,
    events: EventImport,
    /// Empty if there are none.
    event_flags: String,
}

impl StartupFiles {
    pub fn of_items(file: PathBuf) -> Self {
        Self { items: vec![file], ..Self::default() }
    }

    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(self, settings: &Settings) -> Result<StartupImports> {
        let flags = (self.fields, self.format);
        let has_flags = flags != Default::default();
        ensure!(
            !(has_flags && self.events.is_empty()),
            "the flags that say how a file is read are for --events; for items, use `nextup import items`"
        );
        let event_flags = if has_flags { format!("{flags:?}") } else { String::new() };
        let (fields, format) = flags;
        let items = Import {
            files: FormatArguments::default().for_files(self.items, settings),
            text_fields: settings.choice().text_fields.unwrap_or_default(),
            ..Import::default()
        };
        let events = EventImport {
            files: format.for_files(self.events, settings),
            fields: fields.into(),
            kept_from: settings.events_kept_from(),
        };
        items.files.check()?;
        events.files.check()?;
        Ok(StartupImports { items, events, event_flags })
    }
}

impl StartupImports {
    pub fn is_empty(&self) -> bool {
        self.items.files.paths.is_empty() && self.events.files.paths.is_empty()
    }

    pub async fn run(self, database: &Database, dir: &DataDir) -> Result<()> {
        let Self { items, events, event_flags } = self;
        if !items.files.paths.is_empty() {
            let (paths, import) =
                (items.files.paths.clone(), items.run(database, dir, show_import()));
            match StartupImport::Items.if_changed(database, paths, String::new(), import).await? {
                Some(imported) => tracing::info!("imported {}", describe_items(&imported)),
                None => tracing::info!("--items is as it was last imported"),
            }
        }
        if !events.files.paths.is_empty() {
            let (paths, import) =
                (events.files.paths.clone(), events.run(database, dir, show_import()));
            match StartupImport::Events.if_changed(database, paths, event_flags, import).await? {
                Some(imported) => tracing::info!("imported {}", describe_events(&imported)),
                None => tracing::info!("--events is as it was last imported"),
            }
        }
        process::trim_heap();
        Ok(())
    }
}
