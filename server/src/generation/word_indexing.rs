//! Gives a generation that was built without a lexical index one that lasts while it is open.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::OwnedMutexGuard;

use super::Generation;
use crate::budget::Reservation;
use crate::store::blocking;
use crate::words::{self, LEAST_WRITER_BYTES};

impl Generation {
    /// Starts the build, unless one is under way. Its memory is reserved beside `memory`.
    pub fn start_indexing_words(self: &Arc<Self>, memory: &Reservation) {
        if let Ok(turn) = self.words.building.clone().try_lock_owned()
            && let Ok(memory) = memory.beside(LEAST_WRITER_BYTES)
        {
            let generation = self.clone();
            tokio::task::spawn_blocking(move || {
                if let Err(error) = generation.index_words(turn, memory) {
                    tracing::warn!("{error:#}");
                }
            });
        }
    }

    /// Waits for the build that is under way, or for one of its own, which outlasts this future.
    pub async fn require_words(self: &Arc<Self>, memory: &Reservation) -> Result<()> {
        let turn = self.words.building.clone().lock_owned().await;
        if self.words.has_index() {
            return Ok(());
        }
        let (generation, memory) = (self.clone(), memory.beside(LEAST_WRITER_BYTES)?);
        blocking(move || generation.index_words(turn, memory)).await
    }

    fn index_words(&self, _turn: OwnedMutexGuard<()>, _memory: Reservation) -> Result<()> {
        if self.words.has_index() {
            return Ok(());
        }
        // Under this name, what a crash leaves is cleaned up with the generation.
        let (name, parent) =
            (format!("{}.words", self.id), self.folder.parent().unwrap_or(&self.folder));
        let folder = tempfile::Builder::new().prefix(&name).tempdir_in(parent)?;
        let items = (0..self.items.rows()).map(|row| self.items.item(row));
        let index = words::index_only(folder.path(), items, &self.manifest.settings.text_fields);
        _ = self.words.index.set(index.context("cannot index the generation's words")?);
        Ok(())
    }
}
