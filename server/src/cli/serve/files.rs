//! The files that a server imports when it starts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::feed;
use crate::budget::process;
use crate::cli::import::{
    FieldArguments, FormatArguments, ItemArguments, describe_events, describe_items, show_import,
};
use crate::cli::settings::{Interval, Settings, interval};
use crate::import::{EventImport, Feed, Import, STDIN, StartupImport};
use crate::store::{DataDir, Database};

const HEADING: &str = "How --events is read, or without it --items";

#[derive(Args, Default)]
pub struct StartupFiles {
    /// Import this file, folder or URL first
    #[arg(long, value_name = "FILE")]
    items: Vec<PathBuf>,
    /// Keep the catalogue in step with --items, such as 1h. It deletes the items that those lack
    #[arg(long, value_name = "DURATION", value_parser = interval, requires = "items")]
    refresh_every: Option<Interval>,
    #[command(flatten)]
    item_fields: ItemArguments,
    /// Import this file, folder or URL of events first
    #[arg(long, value_name = "FILE")]
    events: Vec<PathBuf>,
    #[command(flatten, next_help_heading = HEADING)]
    fields: FieldArguments,
    #[command(flatten, next_help_heading = HEADING)]
    format: FormatArguments,
}

pub struct StartupImports {
    items: Import,
    events: EventImport,
    /// Each is empty if there are none.
    item_flags: String,
    event_flags: String,
    refresh_every: Option<Duration>,
    lease: Duration,
}

impl StartupFiles {
    pub fn of(items: Vec<PathBuf>, events: Vec<PathBuf>) -> Self {
        Self { items, events, ..Self::default() }
    }

    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(mut self, settings: &Settings, is_restart: bool) -> Result<StartupImports> {
        let item_format = match self.events.is_empty() && !self.items.is_empty() {
            true => (self.fields.take_id_field(), std::mem::take(&mut self.format)),
            false => Default::default(),
        };
        let (item_flags, event_flags) =
            ((self.item_fields, item_format), (self.fields, self.format));
        let (item_text, event_text) = (text_of(&item_flags), text_of(&event_flags));
        ensure!(
            event_text.is_empty() || !self.events.is_empty(),
            "the flags that say how a file is read are for --events, and some also for --items"
        );
        ensure!(
            item_text.is_empty() || !self.items.is_empty(),
            "--alias-field and --language are for --items"
        );
        let refresh_every = self.refresh_every.and_then(|every| every.0);
        ensure!(
            refresh_every.is_none() || !self.items.iter().any(|path| path == Path::new(STDIN)),
            "--refresh-every cannot read standard input again"
        );
        // A restart has imported its files already, and a pipe cannot be read twice.
        self.items.retain(|_| !is_restart || refresh_every.is_some());
        self.events.retain(|_| !is_restart);
        let ((item_fields, (id_field, item_format)), (fields, format)) = (item_flags, event_flags);
        let items = item_fields.import(item_format.for_files(self.items, settings), settings);
        let items = Import { id_field, replace: refresh_every.is_some(), ..items };
        let events = EventImport {
            files: format.for_files(self.events, settings),
            fields: fields.into(),
            kept_from: settings.events_kept_from(),
            weights: settings.policy().event_weights.unwrap_or_default(),
        };
        if !is_restart {
            items.files.check()?;
            events.files.check()?;
        }
        let (item_flags, event_flags, lease) = (item_text, event_text, settings.lease_time);
        Ok(StartupImports { items, events, item_flags, event_flags, refresh_every, lease })
    }
}

fn text_of<T: std::fmt::Debug + Default + PartialEq>(flags: &T) -> String {
    if *flags == T::default() { String::new() } else { format!("{flags:?}") }
}

impl StartupImports {
    pub fn is_empty(&self) -> bool {
        self.items.files.paths.is_empty() && self.events.files.paths.is_empty()
    }

    pub async fn run(self, database: &Database, dir: &DataDir) -> Result<()> {
        let Self { items, mut events, item_flags, event_flags, refresh_every, lease } = self;
        let has_events = !events.files.paths.is_empty();
        let imported = if refresh_every.is_some() || items.files.has_urls() {
            let feed = Feed { import: items, flags: item_flags, every: refresh_every, lease };
            feed::start(feed, has_events, database, dir).await
        } else {
            import_items(items, item_flags, database, dir).await
        };
        imported.map_err(|error| match has_events && format!("{error:#}").contains(" --") {
            true => anyhow!("{error:#}. Beside --events, pass such flags to `nextup import items`"),
            false => error,
        })?;
        if has_events {
            events.files.download(dir.path(), &show_import()).await?;
            let (files, import) = (events.files.clone(), events.run(database, dir, show_import()));
            match StartupImport::Events.if_changed(database, files, event_flags, import).await? {
                Some(imported) => tracing::info!("imported {}", describe_events(&imported)),
                None => tracing::info!("--events is as it was last imported"),
            }
        }
        process::trim_heap();
        Ok(())
    }
}

async fn import_items(
    items: Import,
    flags: String,
    database: &Database,
    dir: &DataDir,
) -> Result<()> {
    if !items.files.paths.is_empty() {
        let (files, import) = (items.files.clone(), items.run(database, dir, show_import()));
        match StartupImport::Items.if_changed(database, files, flags, import).await? {
            Some(imported) => tracing::info!("imported {}", describe_items(&imported)),
            None => tracing::info!("--items is as it was last imported"),
        }
    }
    Ok(())
}
