//! Starts, reads and stops experiments.

use anyhow::Result;

use super::definition::{check_name, to_json};
use super::editor::{self, Editor};
use super::experiment::Experiment;
use super::results::{ExperimentReport, StoredExperiment};
use super::snapshot::Snapshot;
use crate::catalog::ArmSums;
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::keyed::Keyed;
use crate::store::{Database, On, now_millis, sql};

const MOST_EXPERIMENTS: i64 = 200;
const ROWS: &str = "SELECT id, name, json, started_at, stopped_at, kept FROM experiments";

#[derive(Clone)]
pub struct Experiments {
    database: Database,
}

impl Experiments {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    pub async fn get(&self, name: &str) -> Result<ExperimentReport> {
        self.report(find(&self.database, name).await?).await
    }

    /// The running ones first, and then the newest. It leaves out the first `skip`.
    pub async fn list(
        &self,
        placement: Option<&str>,
        skip: u32,
        limit: u32,
    ) -> Result<Vec<ExperimentReport>> {
        let rows = sql(format!(
            "{ROWS} WHERE name IS NOT NULL AND ($3 OR placement = $4)
            ORDER BY stopped_at IS NOT NULL, started_at DESC, id LIMIT $1 OFFSET $2"
        ));
        let rows = rows.bind(limit).bind(skip).bind(placement.is_none()).bind(placement);
        self.reports(rows.all(&self.database).await?).await
    }

    pub async fn running(&self) -> Result<Vec<ExperimentReport>> {
        self.reports(sql(format!("{ROWS} WHERE stopped_at IS NULL")).all(&self.database).await?)
            .await
    }

    /// Sending the same again changes nothing.
    pub async fn start(&self, name: &str, mut experiment: Experiment) -> Result<ExperimentReport> {
        check_name(name, "an experiment's name")?;
        experiment.fix_times();
        experiment.check()?;
        let (json, placement) = (to_json(&experiment)?, &experiment.placement.0);
        let no_placement = || {
            ErrorCode::InvalidRequest.because(format!(
                "placement: none is saved under the name {}; save it first",
                quoted(placement)
            ))
        };
        let saved = editor::live(&self.database, placement).await?.ok_or_else(no_placement)?;
        for (arm, Keyed(changes)) in &experiment.arms {
            let checked =
                Editor::new(&self.database).variant_of(&changes.over(&saved.definition)).await;
            checked.map_err(|error| ApiError::from(error).within(format_args!("arms.{arm}.")))?;
        }

        let mut transaction = self.database.write().await?;
        let same_name = sql(format!("{ROWS} WHERE name = $1")).bind(name);
        match same_name.optional::<StoredExperiment>(&mut transaction).await? {
            Some(same) if same.json == json && same.stopped_at.is_none() => {
                drop(transaction);
                return self.report(same).await;
            }
            Some(_) => api_bail!(
                Conflict,
                "the experiment {} exists, and a change would spoil its figures; delete it, or choose another name",
                quoted(name)
            ),
            None => {}
        }
        let placements = Snapshot::read(&mut transaction).await?.placements;
        if let Some(other) = &placements.get(placement).ok_or_else(no_placement)?.experiment {
            api_bail!(
                Conflict,
                "the experiment {} runs on that placement; stop it first",
                quoted(&other.name)
            );
        }
        let count: i64 = sql("SELECT COUNT(name) FROM experiments").value(&mut transaction).await?;
        if count >= MOST_EXPERIMENTS {
            api_bail!(TooLarge, "{MOST_EXPERIMENTS} experiments are on record; delete one first");
        }
        let insert = sql("INSERT INTO experiments (id, name, json, shares, started_at, placement)
                VALUES ($1, $2, $3, $4, $5, $6)");
        let insert = insert.bind(rand::random::<u32>().max(1)).bind(name).bind(json);
        let insert = insert.bind(serde_json::to_string(&experiment.shares())?).bind(now_millis());
        insert.bind(placement).execute(&mut transaction).await?;
        Snapshot::commit(transaction).await?;
        self.get(name).await
    }

    /// Its figures stay as they are. The arm to `keep` becomes the placement.
    pub async fn stop(&self, name: &str, keep: Option<&str>) -> Result<ExperimentReport> {
        let mut transaction = self.database.write().await?;
        let stored = find(&mut transaction, name).await?;
        let is_repeat =
            stored.stopped_at.is_some() && (keep.is_none() || keep == stored.kept.as_deref());
        if is_repeat {
            drop(transaction);
            return self.report(stored).await;
        }
        if let Some(kept) = &stored.kept {
            api_bail!(
                Conflict,
                "it has ended with the arm {} kept; restore a version of the placement to undo that",
                quoted(kept)
            );
        }
        let Experiment { placement, arms, .. } = serde_json::from_str(&stored.json)?;
        if let Some(keep) = keep {
            let Some(Keyed(arm)) = arms.get(keep) else {
                api_bail!(
                    InvalidRequest,
                    "keep must be one of {:?}, not {}",
                    Vec::from_iter(arms.keys()),
                    quoted(keep)
                );
            };
            let Some(saved) = editor::live(&mut transaction, &placement.0).await? else {
                api_bail!(Conflict, "its placement {} has been deleted", quoted(&placement.0));
            };
            editor::write(&mut transaction, &placement.0, Some(&arm.over(&saved.definition)), None)
                .await?;
        }
        let stop = sql(
            "UPDATE experiments SET stopped_at = COALESCE(stopped_at, $2), kept = $3 WHERE id = $1",
        );
        stop.bind(stored.id).bind(now_millis()).bind(keep).execute(&mut transaction).await?;
        Snapshot::commit(transaction).await?;
        self.get(name).await
    }

    /// A server then removes its users, a few at a time.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let mut transaction = self.database.write().await?;
        let id = find(&mut transaction, name).await?.id;
        let delete = sql(
            "UPDATE experiments SET name = NULL, stopped_at = COALESCE(stopped_at, $2) WHERE id = $1",
        );
        delete.bind(id).bind(now_millis()).execute(&mut transaction).await?;
        Snapshot::commit(transaction).await
    }

    async fn reports(&self, rows: Vec<StoredExperiment>) -> Result<Vec<ExperimentReport>> {
        let mut reports = Vec::new();
        for stored in rows {
            reports.push(self.report(stored).await?);
        }
        Ok(reports)
    }

    async fn report(&self, stored: StoredExperiment) -> Result<ExperimentReport> {
        let experiment: Experiment = serde_json::from_str(&stored.json)?;
        let sums = ArmSums::read(&self.database, stored.id as u32, experiment.arms.len()).await?;
        Ok(ExperimentReport::of(stored, experiment, &sums))
    }
}

async fn find(on: impl Into<On<'_>>, name: &str) -> Result<StoredExperiment> {
    let found = sql(format!("{ROWS} WHERE name = $1")).bind(name).optional(on).await?;
    Ok(found.ok_or_else(|| {
        ErrorCode::NotFound.because(format!("there is no experiment {}", quoted(name)))
    })?)
}
