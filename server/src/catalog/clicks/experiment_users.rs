//! Each user's arm and outcome in the running experiments. The sums by arm are kept in step, so a
//! result reads no user.

use std::collections::BTreeMap;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::user_hash::{UserHash, UserKey};
use crate::store::{Database, Param, Transaction, sql};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArmId {
    /// Never 0.
    pub experiment: u32,
    /// Its place among the arms. The control's is 0.
    pub arm: u8,
}

/// How an experiment divides its users.
pub struct Split {
    pub experiment: u32,
    pub shares: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, sqlx::FromRow)]
pub struct ArmSums {
    pub users: i64,
    pub clickers: i64,
    pub buyers: i64,
    pub revenue: f64,
    /// Of each user's revenue.
    pub revenue_squares: f64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Outcome {
    /// False until the user has been served.
    pub is_counted: bool,
    pub clicked: bool,
    pub bought: bool,
    pub revenue: f64,
}

/// An experiment, and a user.
pub type Key = (u32, UserKey);
type Row = Option<(u8, Outcome)>;

/// Some rows, as they were read and as they are to be.
pub struct ExperimentUsers(BTreeMap<Key, [Row; 2]>);

impl Split {
    pub(super) async fn of_running(transaction: &mut Transaction) -> Result<Vec<Self>> {
        let running = sql("SELECT id, shares FROM experiments WHERE stopped_at IS NULL");
        let split = |(id, shares): (i64, String)| {
            Ok(Self { experiment: id as u32, shares: serde_json::from_str(&shares)? })
        };
        running.all(transaction).await?.into_iter().map(split).collect()
    }

    /// The stored one, which may be a visitor's, or else the one that the user's id draws.
    pub async fn arm_of(&self, database: &Database, user: &str) -> Result<ArmId> {
        let (experiment, user) = (self.experiment, UserHash::of(user).key());
        let stored =
            sql("SELECT arm FROM experiment_users WHERE experiment = $1 AND user_key = $2");
        let stored: Option<(i64,)> = stored.bind(experiment).bind(user).optional(database).await?;
        Ok(ArmId { experiment, arm: stored.map_or_else(|| self.draw(user), |(arm,)| arm as u8) })
    }

    pub(super) fn draw(&self, user: UserKey) -> u8 {
        let hash = xxh3_64_with_seed(&user.to_le_bytes(), self.experiment.into());
        let mut left = hash as f64 / u64::MAX as f64 * self.shares.iter().sum::<f64>();
        let passed = self.shares.iter().take_while(|&&share| {
            left -= share;
            left >= 0.0
        });
        passed.count().min(self.shares.len().saturating_sub(1)) as u8
    }
}

impl ArmSums {
    /// One for each of so many arms.
    pub async fn read(database: &Database, experiment: u32, arms: usize) -> Result<Vec<Self>> {
        let stored = sql("SELECT arm, users, clickers, buyers, revenue, revenue_squares
            FROM experiment_arms WHERE experiment = $1");
        let mut all = vec![Self::default(); arms];
        for (arm, users, clickers, buyers, revenue, revenue_squares) in
            stored.bind(experiment).all::<(i64, _, _, _, _, _)>(database).await?
        {
            let sums = Self { users, clickers, buyers, revenue, revenue_squares };
            all.get_mut(arm as usize).into_iter().for_each(|slot| *slot = sums);
        }
        Ok(all)
    }

    fn add(&mut self, outcome: Outcome, sign: i64) {
        let sign = sign * i64::from(outcome.is_counted);
        self.users += sign;
        self.clickers += sign * i64::from(outcome.clicked);
        self.buyers += sign * i64::from(outcome.bought);
        self.revenue += sign as f64 * outcome.revenue;
        self.revenue_squares += sign as f64 * outcome.revenue.powi(2);
    }
}

impl Outcome {
    pub const SERVED: Self = Self { is_counted: true, clicked: false, bought: false, revenue: 0.0 };

    pub fn and(self, other: Self) -> Self {
        Self {
            is_counted: self.is_counted || other.is_counted,
            clicked: self.clicked || other.clicked,
            bought: self.bought || other.bought,
            revenue: self.revenue + other.revenue,
        }
    }
}

impl ExperimentUsers {
    /// Only these rows can then be changed, and only while their experiment runs.
    pub async fn read(
        transaction: &mut Transaction,
        keys: impl IntoIterator<Item = Key>,
    ) -> Result<Self> {
        let mut rows = BTreeMap::from_iter(keys.into_iter().map(|key| (key, [None; 2])));
        if !rows.is_empty() {
            let running = Split::of_running(transaction).await?;
            rows.retain(|key, _| running.iter().any(|split| split.experiment == key.0));
        }
        for keys in Vec::from_iter(rows.keys().copied()).chunks(ROWS_PER_STATEMENT) {
            let stored = sql("SELECT experiment, user_key, arm, is_counted, clicked, bought, revenue FROM (VALUES")
                .rows(keys.iter().map(|&(experiment, user)| [experiment.into(), user.into()]))
                .push(") AS wanted CROSS JOIN experiment_users")
                .push(" WHERE experiment = column1 AND user_key = column2")
                .kept_if([1, ROWS_PER_STATEMENT].contains(&keys.len()));
            for (experiment, user, arm, is_counted, clicked, bought, revenue) in
                stored.all::<(i64, _, i64, _, _, _, _)>(&mut *transaction).await?
            {
                let outcome = Outcome { is_counted, clicked, bought, revenue };
                rows.insert((experiment as u32, user), [Some((arm as u8, outcome)); 2]);
            }
        }
        Ok(Self(rows))
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.get(&key).is_some_and(|[_, row]| row.is_some())
    }

    /// A user who is counted keeps the arm. Any other takes this one.
    pub fn add(&mut self, key: Key, arm: u8, more: Outcome) {
        self.0.entry(key).and_modify(|[_, row]| {
            *row = match *row {
                Some((own, outcome)) if outcome.is_counted || !more.is_counted => {
                    Some((own, outcome.and(more)))
                }
                uncounted => Some((arm, uncounted.unwrap_or_default().1.and(more))),
            };
        });
    }

    pub fn take(&mut self, key: Key) -> Row {
        self.0.get_mut(&key)?[1].take()
    }

    pub async fn write(mut self, transaction: &mut Transaction) -> Result<()> {
        self.0.retain(|_, [before, after]| before != after);
        let (mut sums, mut kept) = (BTreeMap::<ArmId, ArmSums>::new(), Vec::new());
        for (&(experiment, user), &[before, after]) in &self.0 {
            for (row, sign) in [(before, -1), (after, 1)] {
                let Some((arm, outcome)) = row else { continue };
                sums.entry(ArmId { experiment, arm }).or_default().add(outcome, sign);
            }
            if let Some(row) = after {
                kept.push((experiment, user, row));
            } else {
                let delete =
                    sql("DELETE FROM experiment_users WHERE experiment = $1 AND user_key = $2");
                delete.bind(experiment).bind(user).execute(&mut *transaction).await?;
            }
        }
        for rows in kept.chunks(ROWS_PER_STATEMENT) {
            let values = rows.iter().map(|&(experiment, user, (arm, outcome))| {
                let Outcome { is_counted, clicked, bought, revenue } = outcome;
                let (experiment, arm) = (Param::from(experiment), u32::from(arm).into());
                [
                    experiment,
                    user.into(),
                    arm,
                    is_counted.into(),
                    clicked.into(),
                    bought.into(),
                    revenue.into(),
                ]
            });
            let upsert = sql("INSERT INTO experiment_users
                (experiment, user_key, arm, is_counted, clicked, bought, revenue) VALUES");
            let upsert = upsert.rows(values).push(" ON CONFLICT (experiment, user_key) DO UPDATE
                SET arm = excluded.arm, is_counted = excluded.is_counted, clicked = excluded.clicked,
                    bought = excluded.bought, revenue = excluded.revenue");
            let is_usual = [1, ROWS_PER_STATEMENT].contains(&rows.len());
            upsert.kept_if(is_usual).execute(&mut *transaction).await?;
        }
        for (ArmId { experiment, arm }, more) in sums {
            let upsert = sql("INSERT INTO experiment_arms AS sums
                (experiment, arm, users, clickers, buyers, revenue, revenue_squares)
                VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (experiment, arm) DO UPDATE
                SET users = sums.users + $3, clickers = sums.clickers + $4, buyers = sums.buyers + $5,
                    revenue = sums.revenue + $6, revenue_squares = sums.revenue_squares + $7");
            let upsert = upsert.bind(experiment).bind(u32::from(arm)).bind(more.users);
            let upsert = upsert.bind(more.clickers).bind(more.buyers).bind(more.revenue);
            upsert.bind(more.revenue_squares).execute(&mut *transaction).await?;
        }
        Ok(())
    }
}
