//! `nextup backup`.

use std::path::Path;

use anyhow::Result;

use super::import::show_import;
use super::output::Output;
use super::settings::Settings;
use crate::import;
use crate::jobs::{Backup, back_up};
use crate::store::{DataDir, Database};

pub async fn run(settings: &Settings, output: Output, folder: &Path) -> Result<()> {
    let (dir, target) = (settings.dir()?, DataDir::new(folder)?);
    let database = Database::open_existing(&dir).await?;
    let _no_imports = import::lock_imports(&database, &dir, &show_import()).await?;
    let backup = back_up(&database, &dir, &target).await?;
    let Backup { items, events, generations, warnings } = &backup;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    output.print(&backup, || {
        let path = target.path().display();
        format!("{path} holds {items} items, {events} events and the generations {generations:?}; serve it with --data-dir")
    })
}
