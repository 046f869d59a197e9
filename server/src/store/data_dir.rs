//! The layout of a data dir, and the locks that keep its processes apart.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fs_err::{self as fs, File};

use super::files;
use super::{DatabaseUrl, ObjectUrl};

const MEMBERSHIP: &str = "database.id";

/// With a database server and an object store, the folder is only a cache.
#[derive(Clone)]
pub struct DataDir {
    path: PathBuf,
    database_url: Option<DatabaseUrl>,
    object_store: Option<ObjectUrl>,
}

/// What only one process may do at a time.
#[derive(Clone, Copy)]
pub enum LockKind {
    Server,
    /// Starts workers.
    Supervisor,
    /// Runs a job, and removes what jobs left behind.
    Worker,
    Importer,
    Migrator,
    /// Copies generations from the object store.
    Fetcher,
}

/// Held until it is dropped or its process ends, in whatever way.
pub struct Lock {
    _file: File,
}

impl DataDir {
    pub fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).context("--data-dir is not a usable path")?;
        Ok(Self { path, database_url: None, object_store: None })
    }

    pub fn sharing(
        self,
        database_url: Option<DatabaseUrl>,
        object_store: Option<ObjectUrl>,
    ) -> Self {
        Self { database_url, object_store, ..self }
    }

    pub fn database_url(&self) -> Option<&DatabaseUrl> {
        self.database_url.as_ref()
    }

    pub fn object_store(&self) -> Option<&ObjectUrl> {
        self.object_store.as_ref()
    }

    pub fn has_database(&self) -> bool {
        self.database_url.is_some() || self.database().exists()
    }

    /// Identifies this data dir among those that share its database. Empty with SQLite.
    pub fn id(&self) -> Result<String> {
        Ok(self.membership()?.map(|(_, id)| id).unwrap_or_default())
    }

    /// What users know it by: the host's name, and the start of the id.
    pub fn name(&self) -> Result<String> {
        Ok(format!("{}/{:.6}", rustix::system::uname().nodename().to_string_lossy(), self.id()?))
    }

    /// A generation's id means something only in one database, so a data dir keeps to one.
    pub(super) fn require_engine(&self) -> Result<()> {
        let path = self.path.display();
        match &self.database_url {
            Some(_) if self.database().exists() => bail!(
                "{path} holds a catalogue of its own; with --database-url, choose another \
                 --data-dir, and move the catalogue with `nextup export` and `nextup import`"
            ),
            None if self.membership()?.is_some() => {
                bail!(
                    "{path} belongs to a PostgreSQL database; pass --database-url, or choose another --data-dir"
                )
            }
            _ => Ok(()),
        }
    }

    pub(super) fn belong_to(&self, installation: &str) -> Result<()> {
        match (&self.database_url, self.membership()?) {
            (Some(url), Some((earlier, _))) if earlier != installation => bail!(
                "{} belongs to another database than {url}; empty it, or choose another --data-dir",
                self.path.display()
            ),
            (Some(_), None) => {
                let line = format!("{installation} {:016x}", rand::random::<u64>());
                files::write_atomically(&self.path.join(MEMBERSHIP), line.as_bytes())
            }
            _ => Ok(()),
        }
    }

    fn membership(&self) -> Result<Option<(String, String)>> {
        let path = self.path.join(MEMBERSHIP);
        let line = path.exists().then(|| fs::read_to_string(&path)).transpose()?;
        Ok(line.and_then(|line| line.split_once(' ').map(|(of, id)| (of.into(), id.into()))))
    }

    pub fn create(&self) -> Result<()> {
        [self.generations(), self.imports(), self.path.join("locks")]
            .iter()
            .try_for_each(fs::create_dir_all)
            .with_context(|| format!("cannot use {} as --data-dir", self.path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("nextup.db")
    }

    /// The cache of encoded vectors.
    pub fn encoder_output(&self) -> PathBuf {
        self.path.join("encoded.db")
    }

    pub fn admin_key(&self) -> PathBuf {
        self.path.join("admin.key")
    }

    /// Where the running server notes how far it has followed the catalogue.
    pub fn server_position(&self) -> PathBuf {
        self.path.join("locks/server.position")
    }

    /// Where the running server notes its budget, which other commands then keep to.
    pub fn server_budget(&self) -> PathBuf {
        self.path.join("locks/server.budget")
    }

    pub fn imports(&self) -> PathBuf {
        self.path.join("imports")
    }

    pub fn generations(&self) -> PathBuf {
        self.path.join("generations")
    }

    pub fn generation(&self, id: i64) -> PathBuf {
        self.generations().join(id.to_string())
    }

    /// Where a generation lies until all of it is fetched.
    pub fn partial_generation(&self, id: i64) -> PathBuf {
        self.generations().join(format!("{id}.partial"))
    }

    pub fn try_lock(&self, kind: LockKind) -> Result<Option<Lock>> {
        let name = match kind {
            LockKind::Server => "server",
            LockKind::Supervisor => "supervisor",
            LockKind::Worker => "worker",
            LockKind::Importer => "importer",
            LockKind::Migrator => "migrator",
            LockKind::Fetcher => "fetcher",
        };
        let path = self.path.join("locks").join(name);
        let failed = || format!("cannot lock {}", path.display());
        let file = File::options().append(true).create(true).open(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }

    pub async fn lock(&self, kind: LockKind) -> Result<Lock> {
        loop {
            if let Some(lock) = self.try_lock(kind)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn has_server(&self) -> Result<bool> {
        Ok(self.try_lock(LockKind::Server)?.is_none())
    }
}
