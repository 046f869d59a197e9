//! `nextup evaluate`, and the check that holds worse settings back.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const ITEMS: usize = 300;
const USERS: usize = 300;
const SPLITS: [&[&str]; 2] = [&[], &["--cutoff", "1970-01-01T00:00:03Z"]];

/// Each user has four events, a second apart. `follow` gives a step's item from the one before.
fn evaluated(follow: impl Fn(usize, usize, &mut StdRng) -> usize) -> [Value; 2] {
    let shop = Shop::of_numbers(ITEMS, 8);
    shop.import_events((0..USERS).flat_map(|user| {
        let (mut item, mut rng) = (user, StdRng::seed_from_u64(user as u64));
        [0, 1, 2, 3].map(|step| {
            item = follow(step, item, &mut rng) % ITEMS;
            json!({"user": user, "item": item, "time": step})
        })
    }));
    shop.reindex(&["--model", "table"]);
    SPLITS.map(|split| shop.json(&[&["evaluate"], split].concat()))
}

fn ndcg(evaluation: &Value, strategy: &str) -> f64 {
    evaluation["strategies"][strategy]["ndcg"].number()
}

#[test]
fn a_habit_in_the_known_events_is_found_by_behavior_and_by_the_blend() {
    let [by_user, by_time] = evaluated(|_, item, _| item + 1);
    assert_eq!(
        [&by_user["events_in_tables"], &by_time["events_in_tables"]],
        [2 * USERS, 3 * USERS]
    );
    for evaluation in [by_user, by_time] {
        assert_eq!(evaluation["users"], USERS);
        assert!(evaluation["tuning"]["ndcg"].number() > 0.9, "{evaluation}");
        assert!(
            ndcg(&evaluation, "auto").min(ndcg(&evaluation, "behavior")) > 0.95,
            "{evaluation}"
        );
        assert!(ndcg(&evaluation, "model").max(ndcg(&evaluation, "popular")) < 0.1, "{evaluation}");
    }
}

#[test]
fn held_out_events_reach_neither_the_tables_nor_the_tuning() {
    let ending_with = |last: fn(usize) -> usize| {
        evaluated(|step, item, rng| if step == 3 { last(item) } else { rng.random_range(0..ITEMS) })
    };
    // Only the last events show the habit, and only they make item 0 a bestseller.
    for (habit, bestseller) in ending_with(|item| item + 1).iter().zip(ending_with(|_| 0)) {
        assert!(ndcg(habit, "auto").max(ndcg(habit, "behavior")) < 0.1, "{habit}");
        assert!(habit["tuning"]["loss"].is_f64());
        assert_eq!(habit["tuning"].present(), &bestseller["tuning"]);
        for (strategy, scores) in habit["strategies"].as_object().unwrap() {
            assert_eq!(
                scores["coverage"].present(),
                &bestseller["strategies"][strategy]["coverage"]
            );
        }
    }
}

/// Each user keeps to three items that no one else has met, so only `good` can tell the last.
fn shop_of_trios(users: usize) -> Shop {
    let (shop, mut rng) = (Shop::of_numbers(users * 3, 16), StdRng::seed_from_u64(3));
    let trio = |user: usize| {
        let vector = Vec::from_iter((0..16).map(|_| rng.random_range(-1.0..1.0)));
        [0, 1, 2].map(|step| ((user * 3 + step).to_string(), vector.clone()))
    };
    shop.write_table("good", "cosine", Vec::from_iter((0..users).flat_map(trio)));
    shop.import_events((0..users * 3).map(|item| json!({"user": item / 3, "item": item})));
    shop
}

#[test]
fn cold_items_have_figures_of_their_own() {
    let shop = shop_of_trios(200);
    // A guest's order is no user.
    shop.import_events([0, 3, 6].map(|item| json!({"item": item, "basket": "A"})));
    shop.refuses(&["evaluate"], &["no generation"]);
    shop.reindex(&["--model", "good"]);
    let evaluation = shop.json(&["evaluate", "-k", "1"]);
    let cold = |strategy: &str| evaluation["strategies"][strategy]["cold"]["recall"].clone();
    assert_eq!([&evaluation["users"], &evaluation["cold_users"]], [200, 200]);
    assert_eq!(["auto", "model", "behavior"].map(cold), [1.0, 1.0, 0.0]);
    assert!(shop.text(&["evaluate"]).contains("may have seen the held-out events"));
    shop.refuses(&["evaluate", "--split", "time"], &["no event has a time"]);
    assert_eq!(shop.generation_folders(), ["1"]);
}

#[test]
fn worse_settings_are_held_back_and_better_ones_published() {
    let shop = shop_of_trios(300);
    shop.reindex(&["--model", "table"]);
    assert_eq!(shop.reindex(&["--model", "good"])["comparison"]["outcome"], "passed");
    assert!(shop.reindex(&[]).has_null("comparison"));

    let server = shop.serve(&[]);
    let job = server.job_ends(server.start_job(json!({"model": "table"})), "failed");
    assert_eq!(job["error"]["code"], "quality_check");
    let detail = job["error"]["detail"].as_str().unwrap();
    assert!(detail.contains("from 1.0000 to 0.0") && detail.contains("may have seen"), "{detail}");
    assert_eq!(server.status()["generation"], 3);
    assert_eq!(server.recommend(json!({"generation": 4}))["generation"], 4);
    server.reindex(json!({"model": "table", "force": true}));
    assert_eq!(server.status()["generation"], 5);
}

#[test]
fn with_too_few_users_the_comparison_is_skipped() {
    let shop = shop_of_trios(40);
    shop.reindex(&["--model", "good"]);
    let job = shop.reindex(&["--model", "table"]);
    assert_eq!(
        (&job["comparison"]["outcome"], &job["activated"]),
        (&json!("skipped"), &json!(true))
    );
}

/// Each user buys one trio every week, and after it one item at random.
fn shop_of_baskets() -> Shop {
    let (shop, mut rng) = (Shop::of_numbers(ITEMS, 8), StdRng::seed_from_u64(1));
    // An evaluation reads the events itself, so the generation can do without a ranker.
    shop.reindex(&["--model", "table"]);
    let mut events = Vec::new();
    for (user, week) in (0..100).flat_map(|user| (0..10).map(move |week| (user, week))) {
        let strays = [(); 4].map(|()| rng.random_range(0..ITEMS));
        let trio = [0, 1, 2].map(|at| user * 3 + at);
        let lines = trio.iter().chain(&strays[..if week < 9 { 4 } else { 0 }]);
        events.extend(lines.map(
            |item| json!({"user": user, "item": item, "time": week * 604_800, "basket": week}),
        ));
    }
    shop.import_events(events);
    shop
}

#[test]
fn baskets_are_completed_by_covisits_and_predicted_by_repurchases() {
    let shop = shop_of_baskets();
    let evaluate =
        |task| shop.json(&["evaluate", "--task", task, "--cutoff", "1970-03-01", "-k", "3"]);
    let recall = |of: &Value, method: &str| of["strategies"][method]["recall"].number();
    let (completion, next) = (evaluate("basket-completion"), evaluate("next-basket"));
    for evaluation in [&completion, &next] {
        assert_eq!([&evaluation["users"], &evaluation["events_in_tables"]], [100, 100 * 9 * 7]);
    }
    assert!(
        recall(&completion, "together") > 0.95 && recall(&completion, "popular") < 0.1,
        "{completion}"
    );
    assert!((0.001..0.1).contains(&recall(&next, "bestsellers")), "{next}");
    assert!(recall(&next, "only_seen") > 0.95 && recall(&next, "most_frequent") > 0.95, "{next}");
    assert!(recall(&next, "most_recent").max(recall(&next, "popular")) < 0.1, "{next}");
    // Later views do not move the cutoff past the last basket.
    shop.import_events((0..1000).map(|user| json!({"user": user, "item": 0, "time": 10_000_000})));
    assert!(shop.text(&["evaluate", "--task", "next-basket"]).contains("buy again"));
}

#[test]
fn a_task_on_baskets_needs_baskets_and_a_split_by_time() {
    let shop = Shop::of_numbers(10, 4);
    shop.import_events((0..30).map(|at| json!({"user": at % 3, "item": at % 10, "time": at})));
    shop.reindex(&["--model", "table"]);
    shop.refuses(&["evaluate", "--task", "basket-completion"], &["--basket-field"]);
    shop.refuses(&["evaluate", "--task", "next-basket", "--split", "leave-one-out"], &["by time"]);
}
