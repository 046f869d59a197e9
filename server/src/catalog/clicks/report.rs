//! What each placement served and earned, in all, by generation and by day.

use std::collections::HashMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use utoipa::ToSchema;

use super::sums::{DAY_MILLIS, OVERFLOW, UNNAMED, today};
use crate::store::{Database, Sql, sql, timestamp};

const LISTED_GENERATIONS: usize = 10;
/// Standard errors to each side of a 95% interval.
const CONFIDENCE: f64 = 1.96;
const NAME: &str = "COALESCE(placements.name, CASE WHEN counts.code = $2 THEN $3 ELSE $4 END)";

#[derive(Serialize, ToSchema)]
#[schema(as = Placement)]
pub struct PlacementReport {
    /// `(none)` for requests that name none, and `(other)` for names past the limit.
    pub placement: String,
    #[serde(flatten)]
    pub total: Rate,
    #[serde(flatten)]
    pub sales: Sales,
    /// The newest ten, and all that are kept.
    pub generations: Vec<GenerationRate>,
    /// Oldest first. A day on which it served nothing is left out.
    pub daily: Vec<DayReport>,
}

#[derive(Serialize, ToSchema)]
pub struct GenerationRate {
    pub generation: i64,
    #[serde(flatten)]
    pub rate: Rate,
}

#[derive(Serialize, ToSchema)]
pub struct DayReport {
    /// In UTC. Clicks and purchases count on the day of their response.
    pub day: Date,
    #[serde(flatten)]
    pub rate: Rate,
    #[serde(flatten)]
    pub sales: Sales,
}

#[derive(Serialize, ToSchema)]
pub struct Rate {
    /// Responses that had an item.
    pub served: i64,
    /// Those of them of which an item was clicked.
    pub clicked: i64,
    pub click_through: f64,
    /// Wilson's 95% confidence interval of `click_through`.
    pub interval: [f64; 2],
}

#[derive(Serialize, ToSchema)]
pub struct Sales {
    /// The distinct users that its requests named.
    pub users: i64,
    /// Those of them who made a purchase that is credited to it.
    pub buyers: i64,
    pub conversion: f64,
    /// The lines of orders that are credited to it, also after requests that named no user.
    pub purchases: i64,
    /// The sum of their values, less refunds.
    pub revenue: f64,
}

#[derive(sqlx::FromRow)]
struct DayRow {
    name: String,
    day: i64,
    served: i64,
    clicked: i64,
    purchases: i64,
    revenue: f64,
    users: i64,
    last_users: i64,
    buyers: i64,
    last_buyers: i64,
}

pub(super) async fn read(database: &Database, days: u32) -> Result<Vec<PlacementReport>> {
    let within = |text: String| -> Sql {
        sql(text).bind(today() - i64::from(days)).bind(UNNAMED.0).bind(UNNAMED.1).bind(OVERFLOW.1)
    };
    let by_generation = within(format!("SELECT name, generation, served, clicked FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY name ORDER BY generation DESC) AS place FROM (
                SELECT {NAME} AS name, generation,
                    CAST(SUM(served) AS BIGINT) AS served, CAST(SUM(clicked) AS BIGINT) AS clicked
                FROM placement_counts AS counts LEFT JOIN placements ON placements.code = counts.code
                WHERE day > $1 GROUP BY 1, 2
            ) AS summed
        ) AS placed WHERE place <= {LISTED_GENERATIONS} OR generation IN (SELECT id FROM generations)
        ORDER BY generation DESC"));
    let mut generations = HashMap::<String, Vec<_>>::new();
    for (name, generation, served, clicked) in by_generation.all(database).await? {
        generations
            .entry(name)
            .or_default()
            .push(GenerationRate { generation, rate: Rate::of(served, clicked) });
    }
    let counts = ["served", "clicked", "purchases", "users", "last_users", "buyers", "last_buyers"]
        .map(|column| format!("CAST(SUM({column}) AS BIGINT) AS {column}"))
        .join(", ");
    let by_day = within(format!("SELECT {NAME} AS name, day, SUM(revenue) AS revenue, {counts} FROM (
            SELECT day, code, served, clicked, purchases, revenue,
                0 AS users, 0 AS last_users, 0 AS buyers, 0 AS last_buyers
            FROM placement_counts WHERE day > $1
            UNION ALL SELECT day, code, 0, 0, 0, 0, users, last_users, buyers, last_buyers
            FROM placement_user_counts WHERE day > $1
        ) AS counts LEFT JOIN placements ON placements.code = counts.code GROUP BY 1, 2 ORDER BY 1, 2"));
    let by_day: Vec<DayRow> = by_day.all(database).await?;

    let placement = |days: &[DayRow]| {
        let sum = |of: fn(&DayRow) -> i64| days.iter().map(of).sum();
        let (users, buyers) = (sum(|day| day.last_users), sum(|day| day.last_buyers));
        let revenue = days.iter().map(|day| day.revenue).sum();
        PlacementReport {
            placement: days[0].name.clone(),
            total: Rate::of(sum(|day| day.served), sum(|day| day.clicked)),
            sales: Sales::of(users, buyers, sum(|day| day.purchases), revenue),
            generations: generations.remove(&days[0].name).unwrap_or_default(),
            daily: days.iter().map(DayRow::report).collect(),
        }
    };
    let mut placements = Vec::from_iter(by_day.chunk_by(|a, b| a.name == b.name).map(placement));
    placements.sort_by_key(|placement| -placement.total.served);
    Ok(placements)
}

impl DayRow {
    fn report(&self) -> DayReport {
        DayReport {
            day: TimeZone::UTC.to_datetime(timestamp(self.day * DAY_MILLIS)).date(),
            rate: Rate::of(self.served, self.clicked),
            sales: Sales::of(self.users, self.buyers, self.purchases, self.revenue),
        }
    }
}

impl Sales {
    fn of(users: i64, buyers: i64, purchases: i64, revenue: f64) -> Self {
        // Sums of cents are not exact in binary.
        let revenue = (revenue * 1e6).round() / 1e6 + 0.0;
        Self { users, buyers, conversion: buyers as f64 / users.max(1) as f64, purchases, revenue }
    }
}

impl Rate {
    fn of(served: i64, clicked: i64) -> Self {
        // A click may be stored before the response is, or after a crash lost the count of it.
        let trials = served.max(clicked).max(1) as f64;
        let share = clicked as f64 / trials;
        Self { served, clicked, click_through: share, interval: wilson(share, trials, CONFIDENCE) }
    }
}

/// Wilson's interval of a share, so many standard errors to each side.
pub fn wilson(share: f64, trials: f64, errors: f64) -> [f64; 2] {
    let weight = errors * errors / trials;
    let center = (share + weight / 2.0) / (1.0 + weight);
    let margin = (weight * (share * (1.0 - share) + weight / 4.0)).sqrt() / (1.0 + weight);
    [(center - margin).max(0.0).min(share), (center + margin).min(1.0).max(share)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        let rounded =
            |served, clicked| Rate::of(served, clicked).interval.map(|end| (end * 1e4).round());
        assert_eq!(rounded(100, 10), [552.0, 1744.0]);
        assert_eq!(rounded(20, 0), [0.0, 1611.0]);
        assert_eq!(rounded(0, 3)[1], 1e4);
    }
}
