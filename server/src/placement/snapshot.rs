//! All placements and running experiments at one moment, checked and ready to be applied.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::definition::{Definition, Variant};
use super::experiment::Experiment;
use crate::catalog::item::count_values;
use crate::catalog::{Split, trust_browser_values};
use crate::error::{ApiError, api_bail, quoted};
use crate::generation::registry;
use crate::keyed::Keyed;
use crate::store::{On, Transaction, sql};

const MOST_PLACEMENTS: usize = 100;
/// A third of the least memory for requests, which is where it is held.
pub const MOST_SNAPSHOT_BYTES: u64 = 4 << 20;
/// A parsed value, beside its text.
const VALUE_BYTES: usize = 128;

#[derive(Default)]
pub struct Snapshot {
    pub placements: HashMap<String, Placement>,
    /// What it takes in memory.
    pub bytes: u64,
}

pub struct Placement {
    pub variant: Variant,
    pub experiment: Option<RunningExperiment>,
    pub is_public: bool,
    trusts_browser_values: bool,
}

pub struct RunningExperiment {
    pub name: String,
    pub split: Split,
    /// The control first.
    pub arms: Vec<(String, Variant)>,
}

impl Snapshot {
    /// Fails if any part cannot work.
    pub async fn read(on: impl Into<On<'_>>) -> Result<Self> {
        // One statement, so that both are of one moment. Experiments come last.
        let rows =
            sql("SELECT CAST(0 AS BIGINT) AS id, name, json FROM placement_versions WHERE is_live
            UNION ALL SELECT id, name, json FROM experiments WHERE stopped_at IS NULL ORDER BY 1");
        let rows: Vec<(i64, String, String)> = rows.all(on).await?;
        let (mut snapshot, mut texts) = (Self::default(), HashMap::new());
        for (id, name, json) in &rows {
            if *id == 0 {
                let definition: Definition = serde_json::from_str(json)?;
                let placement = Placement {
                    variant: snapshot.check(&definition)?,
                    experiment: None,
                    is_public: definition.public,
                    trusts_browser_values: definition.trust_browser_values,
                };
                snapshot.placements.insert(name.clone(), placement);
                texts.insert(name, json);
                continue;
            }
            let experiment: Experiment = serde_json::from_str(json)?;
            let placement = &experiment.placement.0;
            let Some(text) = texts.get(placement) else {
                api_bail!(Conflict, "the experiment {} runs on it; stop that first", quoted(name));
            };
            let (definition, mut arms) = (serde_json::from_str(text)?, Vec::new());
            for (arm, Keyed(changes)) in &experiment.arms {
                let place = |error: ApiError| {
                    error.within(format_args!("the experiment {}: arms.{arm}.", quoted(name)))
                };
                arms.push((
                    arm.clone(),
                    snapshot.check(&changes.over(&definition)).map_err(place)?,
                ));
            }
            let split = Split { experiment: *id as u32, shares: experiment.shares() };
            let running = Some(RunningExperiment { name: name.clone(), split, arms });
            snapshot
                .placements
                .get_mut(placement)
                .into_iter()
                .zip([running])
                .for_each(|(of, running)| of.experiment = running);
        }
        Ok(snapshot)
    }

    /// Ends a change to placements or experiments. It commits only if all of them can still work,
    /// and then the generations that they name are kept, and servers read them again.
    pub async fn commit(mut transaction: Transaction) -> Result<()> {
        let snapshot = Self::read(&mut transaction).await?;
        if snapshot.placements.len() > MOST_PLACEMENTS {
            api_bail!(TooLarge, "there may be {MOST_PLACEMENTS} placements; delete one first");
        }
        let (kept, mut holders) = (registry::list(&mut transaction).await?, BTreeMap::new());
        for (name, Placement { variant, experiment, .. }) in &snapshot.placements {
            let arms = experiment
                .iter()
                .flat_map(|of| of.arms.iter().map(|(_, arm)| ("experiment", &of.name, arm)));
            for (kind, name, variant) in arms.chain([("placement", name, variant)]) {
                let Some(generation) = &variant.defaults.generation else { continue };
                match registry::find(kept.clone(), &generation.0) {
                    Ok(record) => holders.insert(record.id, format!("the {kind} {}", quoted(name))),
                    Err(error) => api_bail!(
                        InvalidRequest,
                        "the {kind} {}: request.generation: {error}",
                        quoted(name)
                    ),
                };
            }
        }
        registry::hold(&mut transaction, &holders).await?;
        let trusting = snapshot.placements.iter().filter(|(_, one)| one.trusts_browser_values);
        let trusting = Vec::from_iter(trusting.map(|(name, _)| name.as_str()));
        trust_browser_values(&mut transaction, &trusting).await?;
        let stamp = sql("UPDATE state SET placements_stamp = $1").bind(rand::random::<i64>());
        stamp.execute(&mut transaction).await?;
        transaction.commit().await
    }

    pub fn explores(&self) -> bool {
        self.placements.values().any(|Placement { variant, experiment, .. }| {
            let arms = experiment.iter().flat_map(|of| of.arms.iter().map(|(_, arm)| arm));
            arms.chain([variant]).any(|variant| variant.merchandising.explore > 0.0)
        })
    }

    fn check(&mut self, definition: &Definition) -> Result<Variant, ApiError> {
        let json = serde_json::to_vec(definition).map_err(anyhow::Error::from)?;
        self.bytes +=
            (size_of::<Variant>() + json.len() + count_values(&json) * VALUE_BYTES) as u64;
        if self.bytes > MOST_SNAPSHOT_BYTES {
            api_bail!(
                TooLarge,
                "all placements and arms together may take 4 MiB of memory; shorten their lists of items"
            );
        }
        definition.check()
    }
}
