//! The layout of a data dir, and the locks that keep its processes apart.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

/// What only one process may do at a time.
#[derive(Clone, Copy)]
pub enum Role {
    Server,
    /// Starts workers.
    Supervisor,
    /// Runs a job, and removes what jobs left behind.
    Worker,
    Importer,
    Migrator,
}

/// Held until it is dropped or its process ends, in whatever way.
pub struct Lock {
    _file: File,
}

impl DataDir {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path).context("--data-dir is not a usable path")?))
    }

    pub fn create(&self) -> Result<()> {
        [self.generations(), self.imports(), self.0.join("locks")]
            .iter()
            .try_for_each(fs::create_dir_all)
            .with_context(|| format!("cannot use {} as --data-dir", self.0.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("nextup.db")
    }

    pub fn encoder_output(&self) -> PathBuf {
        self.0.join("encoded.db")
    }

    pub fn admin_key(&self) -> PathBuf {
        self.0.join("admin.key")
    }

    /// Where the running server notes how far it has followed the catalogue.
    pub fn server_position(&self) -> PathBuf {
        self.0.join("locks/server.position")
    }

    /// Where the running server notes its budget, which other commands then keep to.
    pub fn server_budget(&self) -> PathBuf {
        self.0.join("locks/server.budget")
    }

    pub fn imports(&self) -> PathBuf {
        self.0.join("imports")
    }

    pub fn generations(&self) -> PathBuf {
        self.0.join("generations")
    }

    pub fn generation(&self, id: i64) -> PathBuf {
        self.generations().join(id.to_string())
    }

    pub fn try_lock(&self, role: Role) -> Result<Option<Lock>> {
        let name = match role {
            Role::Server => "server",
            Role::Supervisor => "supervisor",
            Role::Worker => "worker",
            Role::Importer => "importer",
            Role::Migrator => "migrator",
        };
        let path = self.0.join("locks").join(name);
        let failed = || format!("cannot lock {}", path.display());
        let file = File::options().append(true).create(true).open(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }

    pub async fn lock(&self, role: Role) -> Result<Lock> {
        loop {
            if let Some(lock) = self.try_lock(role)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn has_server(&self) -> Result<bool> {
        Ok(self.try_lock(Role::Server)?.is_none())
    }
}
