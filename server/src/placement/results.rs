//! An experiment with its figures.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::experiment::{Arm, Experiment, Metric};
use super::statistics::{Comparison, departs_from_shares, mean};
use crate::catalog::ArmSums;
use crate::keyed::Keyed;
use crate::store::timestamp;

#[derive(sqlx::FromRow)]
pub struct StoredExperiment {
    pub id: i64,
    pub name: String,
    pub json: String,
    pub started_at: i64,
    pub stopped_at: Option<i64>,
    pub kept: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Experiment)]
pub struct ExperimentReport {
    pub name: String,
    pub placement: String,
    pub metric: Metric,
    pub status: ExperimentStatus,
    pub started_at: Timestamp,
    pub stopped_at: Option<Timestamp>,
    /// The arm that became the placement.
    pub kept: Option<String>,
    /// The best of the arms that beat the control by `metric`, or the control if it beats all others.
    pub winner: Option<String>,
    /// Reasons to distrust the figures.
    pub warnings: Vec<String>,
    /// A JSON reader may lose the order of `arms`.
    pub control: String,
    #[schema(value_type = std::collections::BTreeMap<String, ArmReport>)]
    pub arms: IndexMap<String, ArmReport>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExperimentStatus {
    Running,
    Stopped,
}

#[derive(Serialize, ToSchema)]
pub struct ArmReport {
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub arm: Arm,
    pub users: i64,
    /// The share of the users who clicked.
    pub click_through: f64,
    /// The share of the users who made a purchase that is credited to the placement.
    pub conversion: f64,
    pub revenue_per_user: f64,
    /// At 95%. They hold however often you look.
    pub intervals: Intervals,
    /// The same for its `metric` less the control's. Null for the control, and while there is too
    /// little to compare.
    pub difference: Option<[f64; 2]>,
}

#[derive(Serialize, ToSchema)]
pub struct Intervals {
    pub click_through: [f64; 2],
    pub conversion: [f64; 2],
    pub revenue_per_user: [f64; 2],
}

impl ExperimentReport {
    pub fn of(stored: StoredExperiment, experiment: Experiment, sums: &[ArmSums]) -> Self {
        let name = |arm: usize| experiment.arms.get_index(arm).map(|(name, _)| name.clone());
        let comparison = Comparison { arms: sums, metric: experiment.metric };
        let shares = experiment.shares();
        let warnings = departs_from_shares(sums, &shares).and_then(|arm| {
            let users: i64 = sums.iter().map(|sums| sums.users).sum();
            Some(format!(
                "the split departs from the shares: the arm {} has {:.1}% of the users, and should have {:.1}%. \
                 Requests of one arm may be failing, or a cache may be answering them",
                name(arm)?,
                100.0 * sums[arm].users as f64 / users as f64,
                100.0 * shares[arm] / shares.iter().sum::<f64>(),
            ))
        });
        let (winner, control) = (comparison.winner().and_then(name), name(0).unwrap_or_default());
        let report = |(at, (name, Keyed(arm))): (usize, (String, Keyed<Arm>))| {
            let interval = |metric| Comparison { metric, ..comparison }.interval(at);
            let report = ArmReport {
                arm,
                users: sums[at].users,
                click_through: mean(&sums[at], Metric::ClickThrough),
                conversion: mean(&sums[at], Metric::Conversion),
                revenue_per_user: mean(&sums[at], Metric::RevenuePerUser),
                intervals: Intervals {
                    click_through: interval(Metric::ClickThrough),
                    conversion: interval(Metric::Conversion),
                    revenue_per_user: interval(Metric::RevenuePerUser),
                },
                difference: comparison.difference(at).filter(|_| at > 0),
            };
            (name, report)
        };
        Self {
            name: stored.name,
            placement: experiment.placement.0,
            metric: experiment.metric,
            status: stored
                .stopped_at
                .map_or(ExperimentStatus::Running, |_| ExperimentStatus::Stopped),
            started_at: timestamp(stored.started_at),
            stopped_at: stored.stopped_at.map(timestamp),
            kept: stored.kept,
            winner,
            warnings: Vec::from_iter(warnings),
            control,
            arms: experiment.arms.into_iter().enumerate().map(report).collect(),
        }
    }
}
