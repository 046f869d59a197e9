//! Which generations exist, and the pointer to the active one.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use nextup_model::ModelSource;
use serde::Serialize;
use utoipa::ToSchema;

use super::archive::Archive;
use super::{Checksums, Summary};
use crate::error::{ApiError, api_bail, quoted};
use crate::store::{self, DataDir, Database, On, Transaction, blocking, files, sql};

#[derive(Clone)]
pub struct Registry {
    database: Database,
    dir: DataDir,
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct Pointer {
    pub active_generation: Option<i64>,
    pub activations: i64,
    /// Set by a rollback, and cleared when someone re-indexes or activates a newer generation. Until
    /// then no automatic build activates.
    pub rolled_back: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Generation)]
pub struct GenerationRecord {
    pub id: i64,
    pub label: Option<String>,
    pub active: bool,
    pub automatic: bool,
    pub created_at: Timestamp,
    pub revision: i64,
    #[serde(flatten)]
    pub summary: Summary,
    // Its place in the order of activations.
    /// Whether it is active or ever has been. Only going back to such a one is a rollback.
    #[serde(rename = "was_active", serialize_with = "is_some")]
    #[schema(value_type = bool)]
    pub activation: Option<i64>,
}

fn is_some<S: serde::Serializer>(value: &Option<i64>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(value.is_some())
}

pub struct NewGeneration<'a> {
    pub id: i64,
    pub label: Option<&'a str>,
    pub automatic: bool,
    pub revision: i64,
    pub summary: &'a Summary,
    /// Those in the object store.
    pub files: Option<&'a Checksums>,
}

impl Registry {
    pub fn new(database: &Database, dir: &DataDir) -> Self {
        Self { database: database.clone(), dir: dir.clone() }
    }

    pub async fn pointer(&self) -> Result<Pointer> {
        pointer(&self.database).await
    }

    /// Newest first.
    pub async fn list(&self) -> Result<Vec<GenerationRecord>> {
        list(&self.database).await
    }

    /// `name` is an id or a label.
    pub async fn find(&self, name: &str) -> Result<GenerationRecord> {
        Ok(find(self.list().await?, name)?)
    }

    /// Makes `name` the active generation, if `check` finds it usable.
    pub async fn activate(
        &self,
        name: &str,
        check: impl FnOnce(&super::Generation) -> Result<()> + Send + 'static,
    ) -> Result<GenerationRecord> {
        let GenerationRecord { id, .. } = self.find(name).await?;
        let folder = self.dir.generation(id);
        // A machine that only sends the command has no use for a copy. Each replica checks its own.
        if folder.exists() || self.dir.object_store().is_none() {
            Archive::new(&self.database, &self.dir)?.fetch(id).await?;
            blocking(move || {
                let generation = super::Generation::open(id, &folder)?;
                generation.manifest.checksums.verify_lengths(&folder)?;
                check(&generation)
            })
            .await?;
        }

        let mut transaction = self.database.write().await?;
        let record = find(list(&mut transaction).await?, &id.to_string())?;
        let before = pointer(&mut transaction).await?;
        if !record.active {
            // An older generation that has never been active is a canary being promoted.
            let goes_back = record.activation.is_some() && before.active_generation > Some(id);
            let goes_forward = before.active_generation < Some(id);
            let rolled_back = goes_back || before.rolled_back && !goes_forward;
            point_at(&mut transaction, id, rolled_back).await?;
        }
        transaction.commit().await?;
        Ok(GenerationRecord { active: true, ..record })
    }

    /// Activates `id` in place of a damaged generation, unless the pointer has moved since `seen`.
    pub async fn fall_back(&self, seen: Pointer, id: i64) -> Result<bool> {
        let mut transaction = self.database.write().await?;
        let is_kept = list(&mut transaction).await?.iter().any(|record| record.id == id);
        let applies = is_kept && pointer(&mut transaction).await?.activations == seen.activations;
        if applies {
            point_at(&mut transaction, id, seen.rolled_back).await?;
        }
        transaction.commit().await?;
        Ok(applies)
    }

    pub async fn delete(&self, name: &str) -> Result<GenerationRecord> {
        let mut transaction = self.database.write().await?;
        let record = find(list(&mut transaction).await?, name)?;
        if record.active {
            api_bail!(Conflict, "generation {} is being served; activate another first", record.id);
        }
        if let Some((_, holder)) =
            held(&mut transaction).await?.iter().find(|held| held.0 == record.id)
        {
            api_bail!(
                Conflict,
                "{holder} names generation {}; change or end that first",
                record.id
            );
        }
        forget(&mut transaction, record.id).await?;
        transaction.commit().await?;
        let folder = self.dir.generation(record.id);
        blocking(move || files::remove_folder(&folder)).await?;
        Ok(record)
    }

    /// Forgets the generations that are no longer kept. Their folders are then garbage. The files
    /// of the others become read-only, which must wait until no job can resume writing them.
    pub async fn prune(&self) -> Result<()> {
        let mut transaction = self.database.write().await?;
        let records = list(&mut transaction).await?;
        let (mut expired, held) = (expired(&records), held(&mut transaction).await?);
        expired.retain(|id| held.iter().all(|(held, _)| held != id));
        for &id in &expired {
            forget(&mut transaction, id).await?;
        }
        transaction.commit().await?;
        let kept = records.iter().filter(|record| !expired.contains(&record.id));
        let folders = Vec::from_iter(kept.map(|record| self.dir.generation(record.id)));
        blocking(move || {
            folders.iter().for_each(|folder| write_protect(folder));
            Ok(())
        })
        .await
    }
}

/// Makes the files of a published generation read-only, since writing to a mapped file changes
/// answers and truncating one raises SIGBUS. Folders stay writable, so that they can be removed.
///
/// A file's hard links are only ever in other generations. Symbolic links, which could lead to the
/// user's own files, are not followed.
pub fn write_protect(path: &Path) {
    const WRITE_BITS: u32 = 0o222;
    // Some file systems have no modes, and the generation is as good without.
    let Ok(metadata) = fs_err::symlink_metadata(path) else { return };
    let mode = metadata.permissions().mode();
    if metadata.is_dir() {
        files::children(path).unwrap_or_default().iter().for_each(|child| write_protect(child));
    } else if metadata.is_file() && mode & WRITE_BITS != 0 {
        _ = fs_err::set_permissions(path, PermissionsExt::from_mode(mode & !WRITE_BITS));
    }
}

/// The active generation of a data dir that need not exist, and is then not made.
pub async fn active_in(dir: &DataDir) -> Result<Option<i64>> {
    if !dir.has_database() {
        return Ok(None);
    }
    Ok(Registry::new(&Database::open(dir).await?, dir).pointer().await?.active_generation)
}

pub async fn pointer(on: impl Into<On<'_>>) -> Result<Pointer> {
    sql("SELECT active_generation, activations, rolled_back FROM state").one(on).await
}

pub async fn insert(transaction: &mut Transaction, record: NewGeneration<'_>) -> Result<()> {
    let row =
        sql("INSERT INTO generations (id, label, automatic, revision, summary, files, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7)");
    (row.bind(record.id).bind(record.label).bind(record.automatic).bind(record.revision))
        .bind(serde_json::to_string(record.summary)?)
        .bind(record.files.map(serde_json::to_string).transpose()?)
        .bind(store::now_millis())
        .execute(transaction)
        .await
        .map(drop)
}

pub async fn point_at(transaction: &mut Transaction, id: i64, rolled_back: bool) -> Result<()> {
    let moved = sql(
        "UPDATE state SET active_generation = $1, activations = activations + 1, rolled_back = $2",
    );
    moved.bind(id).bind(rolled_back).execute(&mut *transaction).await?;
    let noted =
        sql("UPDATE generations SET activation = (SELECT activations FROM state) WHERE id = $1");
    noted.bind(id).execute(transaction).await.map(drop)
}

/// A label stands where an id does, also in a path.
pub fn check_label(label: &str) -> Result<(), ApiError> {
    let plain = label.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !plain || label.len() > 64 || label.chars().all(|c| c.is_ascii_digit() || c == '.') {
        let expected = "up to 64 letters, digits, '-', '_' or '.', and not a number";
        api_bail!(InvalidRequest, "label must be {expected}; got {}", quoted(label));
    }
    Ok(())
}

/// From now on these generations are kept, each for the holder that its text describes.
pub async fn hold(transaction: &mut Transaction, holders: &BTreeMap<i64, String>) -> Result<()> {
    sql("DELETE FROM held_generations").execute(&mut *transaction).await?;
    for (&generation, holder) in holders {
        let insert = sql("INSERT INTO held_generations (generation, holder) VALUES ($1, $2)");
        insert.bind(generation).bind(holder).execute(&mut *transaction).await?;
    }
    Ok(())
}

async fn held(transaction: &mut Transaction) -> Result<Vec<(i64, String)>> {
    sql("SELECT generation, holder FROM held_generations").all(transaction).await
}

/// Newest first.
pub async fn list(on: impl Into<On<'_>>) -> Result<Vec<GenerationRecord>> {
    type Row = (i64, Option<String>, bool, bool, i64, i64, String, Option<i64>);
    let rows =
        sql("SELECT id, label, COALESCE(id = active_generation, FALSE), automatic, created_at,
                generations.revision, summary, activation
         FROM generations, state ORDER BY id DESC");
    let record =
        |(id, label, active, automatic, created_at, revision, summary, activation): Row| {
            let (created_at, summary) =
                (store::timestamp(created_at), serde_json::from_str(&summary)?);
            Ok(GenerationRecord {
                id,
                label,
                active,
                automatic,
                created_at,
                revision,
                summary,
                activation,
            })
        };
    rows.all(on).await?.into_iter().map(record).collect()
}

pub fn find(records: Vec<GenerationRecord>, name: &str) -> Result<GenerationRecord, ApiError> {
    let is_named = |record: &&GenerationRecord| {
        record.label.as_deref() == Some(name) || name.parse() == Ok(record.id)
    };
    let Some(record) = records.iter().find(is_named) else {
        let kept: Vec<_> = records.iter().map(|record| record.id).collect();
        api_bail!(
            NotFound,
            "no generation has the id or label {}; those kept are {kept:?}",
            quoted(name)
        );
    };
    Ok(record.clone())
}

async fn forget(transaction: &mut Transaction, id: i64) -> Result<()> {
    sql("DELETE FROM generations WHERE id = $1").bind(id).execute(transaction).await.map(drop)
}

/// Kept are the two newest, the last two that were active, and those with a label. So are the two
/// newest that someone built by hand and has not activated: canaries, which only builds by hand
/// push out. Nor does an automatic build push out the last other model that was active.
fn expired(newest_first: &[GenerationRecord]) -> Vec<i64> {
    let mut activated: Vec<_> =
        newest_first.iter().filter(|record| record.activation.is_some()).collect();
    activated.sort_by_key(|record| std::cmp::Reverse(record.activation));
    let other_model = activated.first().filter(|active| active.automatic).and_then(|active| {
        let mut earlier =
            activated.iter().filter(|record| record.summary.model != ModelSource::None);
        earlier.find(|record| record.summary.has_other_model_than(&active.summary)).copied()
    });
    let by_hand = newest_first.iter().filter(|record| !record.automatic).take(2);
    let kept: Vec<i64> = (newest_first.iter().take(2))
        .chain(activated.into_iter().take(2))
        .chain(other_model)
        .chain(newest_first.iter().filter(|record| record.label.is_some()))
        .chain(by_hand.filter(|record| record.activation.is_none()))
        .map(|record| record.id)
        .collect();
    newest_first.iter().map(|record| record.id).filter(|id| !kept.contains(id)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Generations 1, 2 and so on, each activated in turn, by their models and whether they are automatic.
    fn expired_of(builds: &[(&str, bool)]) -> Vec<i64> {
        let record = |(id, &(fingerprint, automatic)): (i64, &(&str, bool))| {
            let summary = json!({
                "model": "/bundle", "model_fingerprint": fingerprint, "device": "cpu", "items": 1,
                "items_without_vector": 0, "dim": 1, "metric": "dot", "ef": 1, "recall": 1, "disk_bytes": 0,
                "whitened": false, "events": 0, "tuning": crate::generation::Tuning::default(),
            });
            let (summary, created_at) =
                (serde_json::from_value(summary).unwrap(), Timestamp::UNIX_EPOCH);
            GenerationRecord {
                id,
                label: None,
                active: false,
                automatic,
                created_at,
                revision: 1,
                summary,
                activation: Some(id),
            }
        };
        let mut records = Vec::from_iter((1..).zip(builds).map(record));
        records.reverse();
        expired(&records)
    }

    #[test]
    fn only_a_build_by_hand_pushes_out_the_last_other_model() {
        let builds =
            [("a", false), ("a", true), ("b", false), ("b", true), ("b", true), ("b", false)];
        assert_eq!(expired_of(&builds[..5]), [3, 1]);
        assert_eq!(expired_of(&builds), [4, 3, 2, 1]);
    }
}
