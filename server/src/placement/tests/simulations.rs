//! Experiments on simulated users, looked at every day. With `--nocapture` they print the figures
//! of docs/placements.md.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::catalog::ArmSums;
use crate::placement::Metric;
use crate::placement::statistics::{Comparison, departs_from_shares};

const DAYS: usize = 30;

/// From 0 to 1. Without optimisation, `rand` takes ten times as long.
fn uniform(seed: u64) -> impl FnMut() -> f64 {
    let mut count = 0_u64;
    move || {
        count += 1;
        ((xxh3_64_with_seed(&count.to_le_bytes(), seed) >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }
}

/// Two equal arms as they stand after each day. Users' activity has a Pareto tail, so that a few
/// make most of the clicks and orders, and the values of orders are log-normal.
fn equal_arms(seed: u64, share: f64) -> Vec<[ArmSums; 2]> {
    let (mut random, mut days) = (uniform(seed), vec![[ArmSums::default(); 2]; DAYS]);
    for _ in 0..2000 {
        let (arm, first_day) = (usize::from(random() > share), random() * (DAYS - 1) as f64);
        let clicks_a_day = (0.01 * random().powf(-1.0 / 1.1)).min(5.0);
        days[first_day as usize][arm].users += 1;
        let (mut day, mut clicks, mut spent) = (first_day, 0, 0.0);
        loop {
            day -= random().ln() / clicks_a_day;
            let Some(sums) = days.get_mut(day as usize).map(|arms| &mut arms[arm]) else { break };
            clicks += 1;
            sums.clickers += i64::from(clicks == 1);
            if random() < 0.2 {
                let normal =
                    (-2.0 * random().ln()).sqrt() * (std::f64::consts::TAU * random()).cos();
                let value = 30.0 * (1.2 * normal).exp();
                sums.buyers += i64::from(spent == 0.0);
                sums.revenue += value;
                sums.revenue_squares += (spent + value).powi(2) - f64::powi(spent, 2);
                spent += value;
            }
        }
    }
    for day in 1..DAYS {
        days[day] = [0, 1].map(|arm| {
            crate::placement::statistics::pooled([&days[day - 1][arm], &days[day][arm]].into_iter())
        });
    }
    days
}

#[test]
fn among_1000_tests_of_equal_arms_at_most_5_in_100_ever_name_a_winner() {
    for share in [0.5, 0.9] {
        let (mut winners, mut warnings) = ([0; 3], 0);
        for seed in 0..1000 {
            let days = equal_arms(seed, share);
            for (count, metric) in winners.iter_mut().zip([
                Metric::ClickThrough,
                Metric::Conversion,
                Metric::RevenuePerUser,
            ]) {
                *count += usize::from(
                    days.iter().any(|arms| Comparison { arms, metric }.winner().is_some()),
                );
            }
            warnings += usize::from(
                days.iter().any(|arms| departs_from_shares(arms, &[share, 1.0 - share]).is_some()),
            );
        }
        println!(
            "the control has {share}: winners by each metric {winners:?}, warnings {warnings}"
        );
        assert!(winners.iter().all(|&count| count <= 50) && warnings <= 3);
    }
}

#[test]
fn a_lift_from_5_to_6_in_100_is_found() {
    let users_it_took = |seed| {
        let (mut random, mut arms) = (uniform(seed), [ArmSums::default(); 2]);
        for day in 1..=150 {
            for _ in 0..1000 {
                let arm = usize::from(random() > 0.5);
                arms[arm].users += 1;
                arms[arm].clickers += i64::from(random() < [0.05, 0.06][arm]);
            }
            if let Some(winner) =
                (Comparison { arms: &arms, metric: Metric::ClickThrough }).winner()
            {
                assert_eq!(winner, 1);
                return day * 1000;
            }
        }
        panic!("no winner with seed {seed}")
    };
    let mut users = Vec::from_iter((0..200).map(users_it_took));
    users.sort_unstable();
    println!("users: half by {}, four in five by {}, all by {}", users[99], users[159], users[199]);
    assert!(users[159] <= 40_000);
}

#[test]
fn the_control_wins_only_over_all_others_and_a_skewed_split_is_noticed() {
    let arms = |all: &[(i64, i64)]| {
        Vec::from_iter(all.iter().map(|&(users, clickers)| ArmSums {
            users,
            clickers,
            ..ArmSums::default()
        }))
    };
    let winner = |all| Comparison { arms: &arms(all), metric: Metric::ClickThrough }.winner();
    assert_eq!(winner(&[(500, 200), (500, 50), (500, 40)]), Some(0));
    assert_eq!(winner(&[(500, 200), (500, 50), (500, 190)]), None);
    assert_eq!(winner(&[(500, 50), (500, 190), (500, 200)]), Some(2));
    assert_eq!([winner(&[(0, 0), (0, 0)]), winner(&[(9, 0), (9, 9)])], [None; 2]);
    let departs = |all| departs_from_shares(&arms(all), &[1.0, 1.0]).is_some();
    assert!(
        departs(&[(5500, 0), (4500, 0)])
            && !departs(&[(5100, 0), (4900, 0)])
            && !departs(&[(0, 0), (0, 0)])
    );
}
