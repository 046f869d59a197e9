//! Generations and checkpoints in the object store, and their copies in the data dir.
//!
//! An object is named by its checksum, and the database says which make up a generation. So a
//! worker that has lost its lease can only add objects that nothing names.

mod download;
mod keys;
mod pin;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use keys::folder_of;
use tokio::time::timeout;

use self::keys::{GENERATIONS, MARKER, object_of};
use super::checksums::Hasher;
use super::{Checksums, MANIFEST};
use crate::error::{ErrorCode, api_bail};
use crate::store::{
    DataDir, Database, LockKind, NoSuchObject, Objects, blocking, files, is_outage,
    retry_in_outage, sql,
};

const TIME_TO_CHECK: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Archive {
    objects: Option<Objects>,
    database: Database,
    dir: DataDir,
}

impl Archive {
    pub fn new(database: &Database, dir: &DataDir) -> Result<Self> {
        let objects = dir.object_store().map(|url| Objects::new(url, database.installation()));
        Ok(Self { objects: objects.transpose()?, database: database.clone(), dir: dir.clone() })
    }

    pub fn objects(&self) -> Option<&Objects> {
        self.objects.as_ref()
    }

    /// Finds wrong settings at the start. An outage is no reason not to start.
    pub async fn check(&self) -> Result<()> {
        let Some(objects) = &self.objects else {
            let has_stored =
                sql("SELECT EXISTS (SELECT 1 FROM generations WHERE files IS NOT NULL)");
            if self.database.is_shared() && has_stored.value(&self.database).await? {
                bail!(
                    "this database keeps its generations in an object store; pass --object-store"
                );
            }
            return Ok(());
        };
        match timeout(TIME_TO_CHECK, probe(objects)).await {
            Ok(Err(error)) if !is_outage(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Keeps [`Objects::is_down`] up to date while nothing else uses the store.
    pub async fn probe(&self) -> Result<()> {
        let Some(objects) = &self.objects else { return Ok(()) };
        probe(objects).await
    }

    /// Copies these files of a job's folder to the store, waiting out an outage. `earlier` are
    /// those of its last checkpoint. Any other object of the same name is not trusted.
    pub async fn store(&self, id: i64, files: &Checksums, earlier: &Checksums) -> Result<()> {
        let Some(objects) = &self.objects else { return Ok(()) };
        retry_in_outage(|| objects.put(MARKER, self.database.installation().into())).await?;
        let root = self.dir.generation(id);
        let mut stored = HashSet::<_>::from_iter(earlier.iter().map(|(_, sum)| &sum.xxh3));
        for (name, checksum) in files.iter().filter(|(_, checksum)| checksum.bytes > 0) {
            if stored.insert(&checksum.xxh3) {
                let (path, object) = (root.join(name), object_of(id, checksum));
                let accept = |read: Hasher| checksum.require(&read.finish(), &path);
                retry_in_outage(|| objects.upload(&object, &path, Hasher::default(), accept))
                    .await?;
            }
        }
        Ok(())
    }

    /// Removes what only the job's checkpoints and chunks needed.
    pub async fn keep_only(&self, id: i64, files: &Checksums) -> Result<()> {
        let Some(objects) = &self.objects else { return Ok(()) };
        let (folder, kept) =
            (folder_of(id), HashSet::<_>::from_iter(files.iter().map(|(_, sum)| &sum.xxh3)));
        let (folders, names) = objects.list(&folder).await?;
        for name in names.iter().filter(|name| !kept.contains(name)) {
            objects.remove(&format!("{folder}/{name}")).await?;
        }
        for name in folders {
            objects.remove_folder(&format!("{folder}/{name}")).await?;
        }
        Ok(())
    }

    /// Makes sure that the data dir has a kept generation. False if the store has no copy of it.
    pub async fn fetch(&self, id: i64) -> Result<bool> {
        self.fetch_unless(id, true).await
    }

    /// Replaces a copy that is damaged.
    pub async fn fetch_again(&self, id: i64) -> Result<bool> {
        self.fetch_unless(id, false).await
    }

    /// Puts these files of a job in `folder`, in place of all that it holds.
    pub async fn restore(&self, id: i64, files: &Checksums, folder: &Path) -> Result<()> {
        let _lock = self.dir.lock(LockKind::Fetcher).await?;
        retry_in_outage(|| self.download(id, files, folder)).await
    }

    /// Removes the local folders that no generation, unfinished job or fetch has a use for, except
    /// those of `in_use`.
    pub async fn remove_local_garbage(&self, in_use: &[i64]) -> Result<()> {
        // Listing comes first, so whatever appears later is left alone.
        let folders = files::children(&self.dir.generations())?;
        let mut wanted = self.wanted().await?;
        wanted.extend(in_use);
        let id_of = |folder: &Path| folder.file_stem()?.to_str()?.parse::<i64>().ok();
        let mut unwanted =
            folders.into_iter().filter(move |f| id_of(f).is_some_and(|id| !wanted.contains(&id)));
        blocking(move || unwanted.try_for_each(|folder| files::remove_folder(&folder))).await
    }

    /// A worker that lost its job may have left some of it, here or in the store, after the job's
    /// own clean-up. Its copy of the events names users.
    pub async fn remove_leftovers(&self) -> Result<()> {
        let stored = sql("SELECT id, files FROM generations WHERE files IS NOT NULL");
        for (id, files) in stored.all::<(i64, String)>(&self.database).await? {
            let (files, folder): (Checksums, _) =
                (serde_json::from_str(&files)?, self.dir.generation(id));
            let is_listed =
                |child: &Path| files.iter().any(|(name, _)| folder.join(name).starts_with(child));
            for child in files::children(&folder).unwrap_or_default() {
                if child.is_dir() && !is_listed(&child) {
                    blocking(move || files::remove_folder(&child)).await?;
                }
            }
            self.keep_only(id, &files).await?;
        }
        Ok(())
    }

    pub async fn remove_stored_garbage(&self) -> Result<()> {
        let Some(objects) = &self.objects else { return Ok(()) };
        let (folders, wanted) = (objects.list(GENERATIONS).await?.0, self.wanted().await?);
        for id in
            folders.iter().filter_map(|name| name.parse().ok()).filter(|id| !wanted.contains(id))
        {
            objects.remove_folder(&folder_of(id)).await?;
        }
        let lapsed = sql("DELETE FROM pins WHERE until < (SELECT now FROM clock)");
        lapsed.execute(&self.database).await.map(drop)
    }

    /// One statement, so that nothing is missed as it goes from one table to the next.
    async fn wanted(&self) -> Result<Vec<i64>> {
        let wanted = sql("SELECT id FROM generations
            UNION SELECT id FROM jobs WHERE status IN ('queued', 'running')
            UNION SELECT generation FROM pins, clock WHERE until >= now");
        wanted.values(&self.database).await
    }

    async fn fetch_unless(&self, id: i64, trusts_copy: bool) -> Result<bool> {
        let folder = self.dir.generation(id);
        let files = sql("SELECT files FROM generations WHERE id = $1").bind(id);
        let files = files.values::<Option<String>>(&self.database).await?.pop().flatten();
        let Some(files) = files.filter(|_| self.objects.is_some()) else {
            if self.database.is_shared() && !folder.exists() {
                api_bail!(
                    NotFound,
                    "generation {id} is in another data dir; give every server and worker the same \
                     --object-store, and re-index"
                );
            }
            return Ok(false);
        };
        let files: Checksums = serde_json::from_str(&files)?;
        if trusts_copy && has_copy(&files, &folder).await? {
            return Ok(true);
        }
        let archive = self.clone();
        // A task of its own, so that a caller who gives up does not take the fetch with it.
        let fetching = tokio::spawn(async move {
            let _lock = archive.dir.lock(LockKind::Fetcher).await?;
            if !(trusts_copy && has_copy(&files, &folder).await?) {
                pin::during(&archive.database, id, archive.download(id, &files, &folder)).await?;
                let size = bytesize::ByteSize(files.bytes_of(""));
                tracing::info!("fetched generation {id}, {size}");
            }
            anyhow::Ok(())
        });
        fetching.await?.with_context(|| format!("cannot fetch generation {id}"))?;
        Ok(true)
    }

    async fn download(&self, id: i64, files: &Checksums, folder: &Path) -> Result<()> {
        let objects = self.objects.as_ref().context("pass --object-store")?;
        download::run(objects, &self.dir, id, files, folder).await
    }
}

/// A job that another worker completed may have left a folder of the same name, so the manifest
/// decides.
async fn has_copy(files: &Checksums, folder: &Path) -> Result<bool> {
    let (manifest, folder) = (files.only(&[MANIFEST]), folder.to_owned());
    match blocking(move || manifest.verify(&folder)).await {
        Err(error) if ErrorCode::of(&error) == ErrorCode::IntegrityCheck => Ok(false),
        verified => verified.map(|()| true),
    }
}

/// It reads an object, since the client reports a listing that is refused as it does an outage.
async fn probe(objects: &Objects) -> Result<()> {
    match objects.get(MARKER).await {
        Err(error) if !error.is::<NoSuchObject>() => Err(error),
        _ => Ok(()),
    }
}
