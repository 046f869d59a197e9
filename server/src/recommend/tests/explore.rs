//! Exploring, and a simulation of what it finds and what it costs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rand::prelude::*;
use serde_json::json;

use super::fixture::{Served, Shop, like};
use crate::catalog::{Trial, Trials};

const KNOWN: usize = 20;
const NEW: usize = 40;

/// The known items have 60 events or more, and the new ones none.
fn shop(explore: f64) -> Served {
    let histories = (0..KNOWN).flat_map(|item| (0..100 - 2 * item).map(move |_| vec![like(item)]));
    let mut shop = Shop::random(KNOWN + NEW, 2).with(histories).serve();
    shop.place(json!([]), explore);
    shop
}

#[test]
fn a_tenth_of_the_slots_go_to_items_with_few_chances_whatever_the_pages_size() {
    let shop = shop(0.1);
    for limit in [6, 10] {
        let pages = (0..200).map(|user| shop.items(json!({"user": user, "limit": limit})));
        let explored = Vec::from_iter(pages.flatten().filter(|item| item["source"] == "explore"));
        assert!(
            explored.len().abs_diff(20 * limit) <= 15 * usize::from(limit != 10),
            "{}",
            explored.len()
        );
        let ids = HashSet::<usize>::from_iter(
            explored.iter().map(|item| item["id"].as_str().unwrap().parse().unwrap()),
        );
        assert!(ids.len() > NEW * 3 / 4 && ids.iter().all(|&id| id >= KNOWN), "{ids:?}");
    }
    assert_eq!(shop.page(json!({"candidates": Vec::from_iter(0..10)})), Vec::from_iter(0..10));
    assert_eq!(
        shop.page(json!({"history": [1], "strategy": "together", "fallback": false})).len(),
        0
    );
}

/// Visitors see the ten most popular items. They click a known item one time in 25, and a new one
/// one time in 200, except the `good` one, which they click one time in 6. Returns the expected
/// clicks a page in each fifth of the visits, and the visit from which that item had earned its place.
fn simulate(explore: f64, good: Option<usize>, seed: u64) -> ([f64; 5], Option<usize>) {
    const VISITS: usize = 2500;
    let (mut shop, mut rng) = (shop(explore), StdRng::seed_from_u64(seed));
    let (mut trials, mut clicks, mut earned) = (BTreeMap::<String, Trial>::new(), [0.0; 5], None);
    for visit in 0..VISITS {
        for item in shop.items(json!({"user": visit, "strategy": "popular"})) {
            let id: usize = item["id"].as_str().unwrap().parse().unwrap();
            let appeal = if id < KNOWN {
                0.04
            } else if Some(id) == good {
                1.0 / 6.0
            } else {
                0.005
            };
            let is_clicked = rng.random_bool(appeal);
            clicks[visit * 5 / VISITS] += appeal * 5.0 / VISITS as f64;
            if is_clicked {
                shop.view(id, 0);
            }
            if item["source"] == "explore" {
                let trial = trials.entry(id.to_string()).or_default();
                (trial.shown, trial.clicked) =
                    (trial.shown + 1, trial.clicked + u32::from(is_clicked));
            } else if Some(id) == good {
                earned.get_or_insert(visit);
            }
        }
        if visit % 10 == 0 {
            shop.trials = Arc::new(Trials::of(trials.clone().into_iter().collect()));
        }
    }
    (clicks, earned)
}

/// With `--nocapture` it prints the figures of docs/placements.md.
#[test]
fn exploring_finds_a_good_new_item_and_costs_less_than_its_share() {
    let (without, never) = simulate(0.0, Some(KNOWN), 0);
    let (in_vain, _) = simulate(0.1, None, 0);
    println!("without: {without:.3?}\nwith no good item: {in_vain:.3?}");
    assert!(never.is_none() && in_vain.iter().all(|clicks| *clicks > 0.9 * without[0]));
    for seed in 0..5 {
        let (clicks, earned) = simulate(0.1, Some(KNOWN + 7 * seed as usize), seed);
        println!("with one: {clicks:.3?}, in the top ten from visit {earned:?}");
        assert!(earned.is_some() && clicks[4] > 1.2 * without[4]);
    }
}
