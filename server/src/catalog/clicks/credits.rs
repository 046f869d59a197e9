//! What the events of one transaction add to the tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::experiment_users::{ArmId, ExperimentUsers, Outcome};
use super::placement_users::{Days, PlacementUsers};
use super::recommendation_id::ResponseId;
use super::sums::{self, CountKey, DAY_MILLIS, Sums};
use super::trials::{self, Trial};
use crate::catalog::erasure::tombstones::{TimeSource, Tombstones};
use crate::catalog::user_hash::{UserHash, UserKey};
use crate::store::Transaction;

#[derive(Default)]
pub struct Credits {
    pub sums: BTreeMap<CountKey, Sums>,
    pub trials: BTreeMap<String, Trial>,
    outcomes: BTreeMap<Source, Outcome>,
}

/// A user who acted on a response.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    user: UserHash,
    key: CountKey,
    arm: Option<ArmId>,
    /// Whether the response was for this very user. Anyone else may be about to log in as that
    /// user, or may have followed a shared link. What such a one does is kept, and counts once the
    /// placement has served that user.
    is_own: bool,
}

impl Credits {
    pub fn add_click(&mut self, user: &str, id: &ResponseId) {
        if id.arm.is_some() {
            self.add_outcome(user, id, Outcome { clicked: true, ..Outcome::default() });
        }
    }

    /// `is_new` is false for a refund, and for a change in a purchase's value.
    pub fn add_purchase(&mut self, user: &str, id: &ResponseId, is_new: bool, revenue: f64) {
        let sums = self.sums.entry(id.key).or_default();
        (sums.purchases, sums.revenue) =
            (sums.purchases + i64::from(is_new), sums.revenue + revenue);
        self.add_outcome(user, id, Outcome { bought: is_new, revenue, ..Outcome::default() });
    }

    /// For a purchase or a refund that turns out to be the copy of a credited one.
    pub fn take_back(&mut self, user: &str, id: &ResponseId, revenue: f64) {
        self.add_purchase(user, id, false, -revenue);
        self.sums.entry(id.key).or_default().purchases -= i64::from(revenue >= 0.0);
    }

    pub async fn write(self, transaction: &mut Transaction) -> Result<()> {
        sums::add(transaction, self.sums).await?;
        trials::add(transaction, &self.trials).await?;

        let users =
            Vec::from_iter(BTreeSet::from_iter(self.outcomes.keys().map(|source| source.user)));
        let tombstones = Tombstones::of_hashes(transaction, &users).await?;
        let in_days = self.outcomes.iter().filter(|(_, outcome)| outcome.bought);
        // A visitor may go on with a page from before the login.
        let heir = |source: &Source| {
            let heir = tombstones.heir(source.user, source.key.day * DAY_MILLIS, TimeSource::Live);
            heir.flatten().map(|heir| UserHash::of(heir).key())
        };
        let both = |source: &Source| [source.user.key()].into_iter().chain(heir(source));
        let owner = |source: &Source, has_row: &dyn Fn(UserKey) -> bool| {
            heir(source).filter(|_| !has_row(source.user.key())).unwrap_or(source.user.key())
        };

        let keys = in_days
            .clone()
            .flat_map(|(source, _)| both(source).map(|user| (user, source.key.code)));
        let mut users = PlacementUsers::read(transaction, Vec::from_iter(keys)).await?;
        for (source @ Source { key, is_own, .. }, _) in in_days {
            let user = owner(source, &|user| users.has((user, key.code)));
            users.add((user, key.code), Days::on(key.day, *is_own, true));
        }
        users.write(transaction).await?;

        let in_arms = Vec::from_iter(
            self.outcomes
                .iter()
                .filter_map(|(source, outcome)| Some((source, source.arm?, *outcome))),
        );
        let keys = in_arms
            .iter()
            .flat_map(|(source, id, _)| both(source).map(|user| (id.experiment, user)));
        let mut users = ExperimentUsers::read(transaction, Vec::from_iter(keys)).await?;
        for (source, id, outcome) in in_arms {
            let user = owner(source, &|user| users.has((id.experiment, user)));
            users.add(
                (id.experiment, user),
                id.arm,
                Outcome { is_counted: source.is_own, ..outcome },
            );
        }
        users.write(transaction).await
    }

    fn add_outcome(&mut self, user: &str, id: &ResponseId, more: Outcome) {
        if id.has_user() {
            let user = UserHash::of(user);
            let source = Source { user, key: id.key, arm: id.arm, is_own: id.is_for(user.key()) };
            let outcome = self.outcomes.entry(source).or_default();
            *outcome = outcome.and(more);
        }
    }
}
