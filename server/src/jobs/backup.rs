//! Copies a data dir, as it stands at one moment, into a folder that is itself a data dir.

use std::path::Path;

use anyhow::{Context, Result, bail};
use fs_err as fs;
use serde::Serialize;

use super::Queue;
use crate::catalog::Catalog;
use crate::generation::registry::Registry;
use crate::serving::integrity::{self, damage_in};
use crate::store::files::{self, AtPath};
use crate::store::{DataDir, Database, blocking};

/// A job may remove a generation while it is being copied, and the copy then starts again.
const TRIES: usize = 3;

#[derive(Serialize)]
pub struct Backup {
    pub items: i64,
    pub events: i64,
    pub generations: Vec<i64>,
    pub warnings: Vec<String>,
}

/// The folder appears whole or not at all. The caller keeps imports out meanwhile.
pub async fn back_up(database: &Database, dir: &DataDir, target: &DataDir) -> Result<Backup> {
    if database.is_shared() {
        bail!(
            "back PostgreSQL up with its own tools, such as pg_dump; docs/operations.md says how"
        );
    }
    let path = target.path();
    if path.exists() && !files::children(path)?.is_empty() {
        bail!("{} is not empty; name a new folder for the backup", path.display());
    }
    if [dir.generations(), dir.imports()].iter().any(|folder| path.starts_with(folder)) {
        bail!("{} is among the data dir's own files; name a folder elsewhere", path.display());
    }
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent)?;
    for _ in 0..TRIES {
        let folder =
            tempfile::Builder::new().prefix(".unfinished-backup").tempdir_in(parent).at(parent)?;
        if let Some(backup) = copy(database, dir, &DataDir::new(folder.path())?).await? {
            fs::rename(folder.path(), path).with_context(|| {
                format!("cannot make {}; name a new folder inside it", path.display())
            })?;
            files::sync(parent)?;
            return Ok(backup);
        }
    }
    bail!("jobs kept replacing the generations while they were copied; try again")
}

async fn copy(database: &Database, dir: &DataDir, target: &DataDir) -> Result<Option<Backup>> {
    database.copy_to(&target.database()).await?;
    let copied = Database::open(target).await?;
    let (queue, registry) = (Queue::new(&copied), Registry::new(&copied, target));
    // Their working files are not copied. One that has published has only to clean up.
    for job in queue.unfinished().await? {
        if queue.get(job).await?.generation.is_none() {
            queue.cancel(job).await?;
        }
    }
    let state = Catalog::new(&copied).state().await?;
    let mut backup = Backup {
        items: state.items,
        events: state.events,
        generations: Vec::new(),
        warnings: Vec::new(),
    };
    for record in registry.list().await? {
        let (id, from, to) = (record.id, dir.generation(record.id), target.generation(record.id));
        let verified = blocking(move || {
            if from.exists() {
                copy_folder(&from, &to)?;
            }
            damage_in(integrity::verify(&to, ""))
        });
        let verified = verified.await;
        let is_kept = Registry::new(database, dir).list().await?.iter().any(|kept| kept.id == id);
        match verified {
            Ok(None) => backup.generations.push(id),
            _ if !is_kept => return Ok(None),
            Ok(Some(damage)) => {
                backup.warnings.push(format!("generation {id} is damaged: {damage}"))
            }
            Err(error) => return Err(error),
        }
    }
    copied.close().await;
    if dir.admin_key().exists() {
        copy_file(&dir.admin_key(), &target.admin_key())?;
    }
    [target.database(), target.generations(), target.path().into()]
        .iter()
        .try_for_each(|path| files::sync(path))?;
    Ok(Some(backup))
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for child in files::children(from)? {
        let copy = to.join(child.strip_prefix(from)?);
        if child.is_dir() { copy_folder(&child, &copy) } else { copy_file(&child, &copy) }?;
    }
    files::sync(to)
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to)?;
    files::sync(to)
}
