//! Intervals that hold however often they are looked at.
//!
//! They are confidence sequences from Robbins's normal mixture, with the variance estimated from
//! the users. So an interval is the usual one with more standard errors to each side: about 3.1 at
//! best, in place of 1.96.

use super::experiment::Metric;
use crate::catalog::{ArmSums, wilson};

/// The chance of ever naming a winner among equal arms.
const ERROR_RATE: f64 = 0.05;
/// The same for a warning about a split that is sound.
const SPLIT_ERROR_RATE: f64 = 0.001;
/// The mixture's weight, in users. The intervals are tightest at about eight times as many, and
/// widen only slowly from there on.
const MIXTURE_USERS: f64 = 300.0;
/// Below these, the mean is not near enough to normal: users in each arm, and users in both who
/// clicked or bought.
const LEAST_USERS: i64 = 30;
const LEAST_SUCCESSES: i64 = 20;

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    /// The control first.
    pub arms: &'a [ArmSums],
    pub metric: Metric,
}

impl Comparison<'_> {
    pub fn winner(self) -> Option<usize> {
        let others = 1..self.arms.len();
        let better =
            others.clone().filter(|&arm| self.difference(arm).is_some_and(|[low, _]| low > 0.0));
        let best = better.max_by(|&a, &b| {
            mean(&self.arms[a], self.metric).total_cmp(&mean(&self.arms[b], self.metric))
        });
        let is_worse = |arm| self.difference(arm).is_some_and(|[_, high]| high < 0.0);
        best.or(others.clone().all(is_worse).then_some(0))
    }

    /// That of one arm's mean.
    pub fn interval(self, arm: usize) -> [f64; 2] {
        let sums = &self.arms[arm];
        let (mean, users) = (mean(sums, self.metric), sums.users.max(1) as f64);
        let errors = standard_errors(users, ERROR_RATE);
        if self.metric != Metric::RevenuePerUser {
            return wilson(mean, users, errors);
        }
        let margin = errors * self.variance_of_mean(sums, &pooled(self.arms.iter())).sqrt();
        [(mean - margin).max(if mean < 0.0 { f64::MIN } else { 0.0 }), mean + margin]
    }

    /// That of an arm's mean less the control's. The error rate is divided among the arms.
    pub fn difference(self, arm: usize) -> Option<[f64; 2]> {
        let (control, other) = (&self.arms[0], &self.arms[arm]);
        let both = pooled([control, other].into_iter());
        let successes =
            if self.metric == Metric::ClickThrough { both.clickers } else { both.buyers };
        if control.users.min(other.users) < LEAST_USERS || successes < LEAST_SUCCESSES {
            return None;
        }
        let variance = self.variance_of_mean(control, &both) + self.variance_of_mean(other, &both);
        let errors = standard_errors(both.users as f64, ERROR_RATE / (self.arms.len() - 1) as f64);
        let (difference, margin) =
            (mean(other, self.metric) - mean(control, self.metric), errors * variance.sqrt());
        Some([difference - margin, difference + margin])
    }

    /// An arm that has not had a large order yet looks both poor and certain. So its users are taken
    /// to vary at least as much as all do.
    fn variance_of_mean(self, arm: &ArmSums, all: &ArmSums) -> f64 {
        variance(arm, self.metric).max(variance(all, self.metric)) / arm.users.max(1) as f64
    }
}

pub fn mean(sums: &ArmSums, metric: Metric) -> f64 {
    let total = match metric {
        Metric::ClickThrough => sums.clickers as f64,
        Metric::Conversion => sums.buyers as f64,
        // Adding and removing users leaves a trace of rounding.
        Metric::RevenuePerUser => (sums.revenue * 1e6).round() / 1e6 + 0.0,
    };
    total / sums.users.max(1) as f64
}

/// The arm whose number of users is furthest from its share, if chance does not explain that.
pub fn departs_from_shares(arms: &[ArmSums], shares: &[f64]) -> Option<usize> {
    let (users, total) = (pooled(arms.iter()).users as f64, shares.iter().sum::<f64>());
    let excess = |at: usize| {
        let (share, own) = (shares[at] / total, arms[at].users as f64);
        // The likelihood ratio, which unlike the variance also suits a small share.
        let part = |count: f64, share: f64| {
            if count > 0.0 { count * (count / (users * share)).ln() } else { 0.0 }
        };
        (2.0 * (part(own, share) + part(users - own, 1.0 - share))).sqrt()
    };
    let limit = standard_errors(users.max(1.0), SPLIT_ERROR_RATE / arms.len() as f64);
    (0..arms.len())
        .filter(|&at| excess(at) > limit)
        .max_by(|&a, &b| excess(a).total_cmp(&excess(b)))
}

fn variance(sums: &ArmSums, metric: Metric) -> f64 {
    let mean = mean(sums, metric);
    let squares = if metric == Metric::RevenuePerUser {
        sums.revenue_squares / sums.users.max(1) as f64
    } else {
        mean
    };
    (squares - mean * mean).max(0.0)
}

fn standard_errors(users: f64, error_rate: f64) -> f64 {
    let weight = users / MIXTURE_USERS;
    ((1.0 + weight.recip()) * ((1.0 + weight) / error_rate.powi(2)).ln()).sqrt()
}

pub fn pooled<'a>(arms: impl Iterator<Item = &'a ArmSums>) -> ArmSums {
    arms.fold(ArmSums::default(), |all, arm| ArmSums {
        users: all.users + arm.users,
        clickers: all.clickers + arm.clickers,
        buyers: all.buyers + arm.buyers,
        revenue: all.revenue + arm.revenue,
        revenue_squares: all.revenue_squares + arm.revenue_squares,
    })
}
