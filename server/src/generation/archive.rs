//! Generations and checkpoints in the object store, and their copies in the data dir.
//!
//! An object is named by its checksum, and the database says which make up a generation. So a
//! worker that has lost its lease can only add objects that nothing names.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::checksums::{Checksum, Hasher};
use super::{Checksums, MANIFEST, MODEL, Manifest};
use crate::error::{ErrorCode, api_bail};
use crate::store::files::{self, AtPath};
use crate::store::{
    DataDir, Database, LockKind, NoSuchObject, Objects, blocking, is_outage, retry_in_outage, sql,
};

/// With it, a missing object is damage. Without it, this is some other store.
const MARKER: &str = "nextup";
const GENERATIONS: &str = "generations";
/// In a partial folder, what it is to hold.
const LISTING: &str = "fetching.json";
const PIN_MILLIS: i64 = 60_000;
const RENEW_PIN_EVERY: Duration = Duration::from_secs(5);
const TIME_TO_CHECK: Duration = Duration::from_secs(10);
const TRIES_FOR_A_FILE: usize = 2;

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

    /// Keeps [`Objects::is_down`] true to the facts while nothing else uses the store.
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
        // A job that another worker completed may have left a folder of the same name.
        let is_here = move |files: &Checksums, folder: &Path| {
            trusts_copy && files.verify_part(folder, MANIFEST).is_ok()
        };
        if !is_here(&files, &folder) {
            let archive = self.clone();
            // A task of its own, so that a caller who gives up does not take the fetch with it.
            let fetching = tokio::spawn(async move {
                let _lock = archive.dir.lock(LockKind::Fetcher).await?;
                if !is_here(&files, &folder) {
                    archive.pinned(id, archive.download(id, &files, &folder)).await?;
                    tracing::info!(
                        "fetched generation {id}, {}",
                        bytesize::ByteSize(files.bytes_of(""))
                    );
                }
                anyhow::Ok(())
            });
            fetching.await?.with_context(|| format!("cannot fetch generation {id}"))?;
        }
        Ok(true)
    }

    /// A pin is taken under the write lock, so either before its generation is forgotten or never.
    async fn pinned(&self, id: i64, work: impl Future<Output = Result<()>>) -> Result<()> {
        let (mut transaction, pin) =
            (self.database.write().await?, format!("{:032x}", rand::random::<u128>()));
        let taking = sql(
            "INSERT INTO pins (id, generation, until) SELECT $1, id, now + $3 FROM generations, clock WHERE id = $2",
        );
        if taking.bind(&pin).bind(id).bind(PIN_MILLIS).execute(&mut transaction).await? == 0 {
            api_bail!(NotFound, "it is no longer kept");
        }
        transaction.commit().await?;
        let renewing = async {
            loop {
                tokio::time::sleep(RENEW_PIN_EVERY).await;
                let renewal =
                    sql("UPDATE pins SET until = (SELECT now FROM clock) + $2 WHERE id = $1");
                // While the database is away, nothing cleans up either.
                _ = renewal.bind(&pin).bind(PIN_MILLIS).execute(&self.database).await;
            }
        };
        let outcome = tokio::select! { outcome = work => outcome, never = renewing => never };
        _ = sql("DELETE FROM pins WHERE id = $1").bind(&pin).execute(&self.database).await;
        outcome
    }

    /// After a failure, a second call goes on where the first stopped.
    async fn download(&self, id: i64, files: &Checksums, folder: &Path) -> Result<()> {
        let (objects, partial) = (
            self.objects.as_ref().context("pass --object-store")?,
            self.dir.partial_generation(id),
        );
        let (dir, wanted, staging) = (self.dir.clone(), files.clone(), partial.clone());
        blocking(move || prepare(&dir, &wanted, &staging)).await?;
        for (name, checksum) in files.iter() {
            let (path, object) = (partial.join(name), object_of(id, checksum));
            for tries in 1.. {
                match objects.download(&object, checksum.bytes, &path).await {
                    Err(error) if error.is::<NoSuchObject>() => {
                        return Err(missing(objects, error).await);
                    }
                    downloaded => downloaded?,
                }
                let (read, expected) = (path.clone(), checksum.clone());
                if blocking(move || {
                    files::sync(&read).and_then(|()| Ok(Checksum::of(&read)? == expected))
                })
                .await?
                {
                    break;
                }
                fs::remove_file(&path).at(&path)?;
                if tries == TRIES_FOR_A_FILE {
                    api_bail!(
                        IntegrityCheck,
                        "the object store's copy of {name} has changed since it was written"
                    );
                }
            }
        }
        let folder = folder.to_owned();
        blocking(move || {
            files::remove_folder(&folder)?;
            fs::remove_file(partial.join(LISTING)).at(&partial)?;
            fs::rename(&partial, &folder).at(&folder)
        })
        .await
    }
}

/// Where the objects of a generation or a job lie.
pub fn folder_of(id: i64) -> String {
    format!("{GENERATIONS}/{id}")
}

fn object_of(id: i64, checksum: &Checksum) -> String {
    format!("{}/{}", folder_of(id), checksum.xxh3)
}

/// It reads an object, since the client reports a listing that is refused as it does an outage.
async fn probe(objects: &Objects) -> Result<()> {
    match objects.get(MARKER).await {
        Err(error) if !error.is::<NoSuchObject>() => Err(error),
        _ => Ok(()),
    }
}

async fn missing(objects: &Objects, error: anyhow::Error) -> anyhow::Error {
    match objects.get(MARKER).await {
        Ok(_) => ErrorCode::IntegrityCheck.because(error).into(),
        Err(other) if other.is::<NoSuchObject>() => {
            let advice =
                "check --object-store, or if it is lost, run `nextup reindex --model MODEL`";
            ErrorCode::NotFound
                .because(format!("the object store has nothing of this database; {advice}"))
                .into()
        }
        Err(other) => other,
    }
}

/// Makes the folders, and links the files of a model that another generation has already.
fn prepare(dir: &DataDir, files: &Checksums, partial: &Path) -> Result<()> {
    let (note, listing) = (partial.join(LISTING), serde_json::to_vec(files)?);
    if fs::read(&note).is_ok_and(|earlier| earlier == listing) {
        return Ok(());
    }
    files::recreate_folder(partial)?;
    if let Some(free) = files::free_bytes(partial).filter(|&free| free < files.bytes_of("")) {
        let (needed, free) = (bytesize::ByteSize(files.bytes_of("")), bytesize::ByteSize(free));
        bail!("it takes {needed} of disk, but {} has {free} free", dir.path().display());
    }
    let others = files::children(&dir.generations())?.into_iter();
    let others = Vec::from_iter(
        others.filter_map(|other| Some((Manifest::read(&other).ok()?.checksums, other))),
    );
    for (name, checksum) in files.iter() {
        let path = partial.join(name);
        fs::create_dir_all(path.parent().unwrap_or(partial)).at(&path)?;
        let identical = others.iter().find(|(theirs, _)| {
            Path::new(name).starts_with(MODEL) && theirs.get(name) == Some(checksum)
        });
        // A link that fails only costs a download.
        _ = identical.map(|(_, other)| fs::hard_link(other.join(name), &path));
    }
    fs::write(&note, listing).at(&note)
}
