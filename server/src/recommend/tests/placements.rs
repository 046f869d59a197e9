//! A placement's rules, and filters about the item in view.

use std::collections::HashSet;

use rand::prelude::*;
use serde_json::{Value, json};

use super::fixture::{Served, Shop, like};

const ITEMS: usize = 1500;

/// Items lie on an arc in the order of their numbers, which are their prices too.
fn arc() -> Served {
    let shop = Shop::on_a_circle((0..ITEMS).map(|id| 1.5 * (id as f32 / ITEMS as f32).sqrt()));
    let item = |id: usize| json!({"id": id.to_string(), "price": id, "brand": id % 3, "tags": [id % 5, id % 7]});
    Shop { items: (0..ITEMS).map(item).collect(), ..shop }.serve()
}

fn near_zero(shop: &Served, more: Value) -> Vec<usize> {
    let mut request = json!({"history": [0], "limit": 5});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    shop.page(request)
}

#[test]
fn pins_take_consecutive_places_and_obey_all_that_keeps_an_item_out() {
    let mut shop = arc();
    let pin = json!({"action": "pin", "items": ["gone", 900, 0, 901, 902, 3], "position": 2});
    shop.place(json!([pin, {"action": "block", "items": [901]}]), 0.0);
    assert_eq!(near_zero(&shop, json!({"limit": 7})), [1, 900, 902, 3, 2, 4, 5]);
    assert_eq!(near_zero(&shop, json!({"offset": 3, "limit": 3})), [3, 2, 4]);
    assert_eq!(
        near_zero(&shop, json!({"filter": {"price": {"$lt": 902}}, "exclude": [3]})),
        [1, 900, 2, 4, 5]
    );
    assert_eq!(near_zero(&shop, json!({"candidates": [902]})), [902]);
    assert_eq!(near_zero(&shop, json!({"group_by": "brand"})), [1, 900, 902, 3]);
    shop.put(900, None);
    assert_eq!(near_zero(&shop, json!({})), [1, 902, 3, 2, 4]);

    shop.place(json!([{"action": "pin", "items": [7, 8]}, {"action": "pin", "items": [8, 9], "position": 2}]), 0.0);
    assert_eq!(near_zero(&shop, json!({})), [7, 8, 9, 1, 2]);
}

#[test]
fn buried_items_come_after_all_others_and_keep_the_page_full() {
    let mut shop = arc();
    shop.put(ITEMS, Some(&json!({"id": ITEMS.to_string(), "price": 5000})));
    let cheap = json!({"price": {"$lt": 1498}});
    shop.place(json!([{"action": "bury", "filter": cheap}, {"action": "boost", "items": [2], "factor": 9}]), 0.0);
    assert_eq!(near_zero(&shop, json!({})), [1498, 1499, ITEMS, 2, 1]);
    assert_eq!(near_zero(&shop, json!({"fallback": false})), [1498, 1499, 2, 1, 3]);
}

#[test]
fn rules_hold_between_their_dates_and_a_bare_day_is_whole() {
    let mut shop = arc();
    let pin = json!({"action": "pin", "items": [900], "from": "2026-12-01", "until": "2026-12-25"});
    shop.place(
        json!([pin, {"action": "block", "items": [1], "until": "2026-12-25T12:00:00+01:00"}]),
        0.0,
    );
    let times = [
        "2026-11-30T23:59:59Z",
        "2026-12-01",
        "2026-12-25T10:59:59Z",
        "2026-12-25T23:59:59Z",
        "2026-12-26",
    ];
    let pages = times.map(|at| near_zero(&shop, json!({"at": at, "limit": 2})));
    assert_eq!(pages, [[2, 3], [900, 2], [900, 2], [900, 1], [1, 2]]);
}

#[test]
fn a_change_to_an_item_applies_to_the_very_next_request() {
    let mut shop = arc();
    shop.place(json!([{"action": "block", "filter": {"brand": 1}}]), 0.0);
    assert_eq!(near_zero(&shop, json!({"limit": 2})), [2, 3]);
    shop.put(ITEMS, Some(&json!({"id": ITEMS.to_string(), "brand": 1})));
    assert_eq!(near_zero(&shop, json!({"candidates": [ITEMS, 2]})), [2]);
}

#[test]
fn explain_names_the_rules_that_moved_an_item() {
    let mut shop = arc();
    let rules = json!([
        {"action": "pin", "items": [900], "name": "Tree"},
        {"action": "boost", "filter": {"brand": 2}, "factor": 2},
        {"action": "bury", "items": [5]},
    ]);
    shop.place(rules, 0.0);
    let items = shop.items(json!({"history": [0], "candidates": [1, 2, 5, 900], "explain": true}));
    let (boost, bury) =
        (json!({"index": 1, "action": "boost"}), json!({"index": 2, "action": "bury"}));
    assert_eq!(
        Vec::from_iter(items.iter().map(|item| item["explain"]["rules"].clone())),
        [
            json!([{"index": 0, "action": "pin", "name": "Tree"}]),
            json!([boost]),
            Value::Null,
            json!([boost, bury])
        ]
    );
    assert_eq!(
        (&items[0]["source"], &items[1]["explain"]["boost"]),
        (&json!("pinned"), &json!(2.0))
    );
}

#[test]
fn item_stands_for_the_last_of_the_history_in_any_filter() {
    let mut shop = arc();
    let passing = |shop: &Served, history: Value, filter: Value| {
        let mut page = shop.page(json!({"history": history, "filter": filter, "candidates": Vec::from_iter(40..60), "limit": 20}));
        page.sort_unstable();
        page
    };
    let band = json!({"price": {"$gt": {"$item": "price", "times": 0.96}, "$lt": {"$item": "price", "times": 1.1}}});
    assert_eq!(passing(&shop, json!([3, 50]), band.clone()), [49, 51, 52, 53, 54]);
    assert_eq!(
        passing(&shop, json!([{"id": 50, "time": 2}, {"id": 3, "time": 1}]), band.clone()).len(),
        5
    );
    assert_eq!(passing(&shop, json!([50, "unknown"]), band.clone()).len(), 0);
    assert_eq!(passing(&shop, json!([]), json!({"brand": {"$ne": {"$item": "brand"}}})).len(), 20);
    assert_eq!(
        passing(&shop, json!([6]), json!({"brand": {"$item": "tags"}})),
        [40, 43, 46, 49, 52, 55, 58]
    );
    for (filter, word) in
        [(json!({"$item": 1}), "$item takes"), (json!({"$item": "a", "plus": 1}), "plus")]
    {
        let error = shop.try_items(json!({"filter": {"price": filter}})).unwrap_err();
        assert!(error.to_string().contains(word), "{error}");
    }

    shop.place(json!([{"action": "block", "filter": {"brand": {"$item": "brand"}}}]), 0.0);
    assert_eq!(near_zero(&shop, json!({})), [1, 2, 4, 5, 7]);
    assert!(near_zero(&shop, json!({"history": [1]})).iter().all(|id| id % 3 != 1));
}

/// Random items in random groups, with events if it is to be a blend.
fn random_shop(has_events: bool) -> Served {
    let (shop, mut rng) = (Shop::random(3000, 8), StdRng::seed_from_u64(2));
    let item = |id: usize| json!({"id": id.to_string(), "a": rng.random_range(0..10), "b": rng.random_range(0..100)});
    let items = (0..3000).map(item).collect();
    let history = |_| Vec::from_iter((0..5).map(|_| like(rng.random_range(0..300))));
    Shop { items, ..shop }.with((0..300 * usize::from(has_events)).map(history)).serve()
}

#[test]
fn pages_under_all_kinds_of_rules_are_full_and_do_not_overlap() {
    let rules = json!([
        {"action": "pin", "items": [5, 6, 7], "position": 6},
        {"action": "boost", "filter": {"a": 1}, "factor": 3},
        {"action": "bury", "filter": {"b": {"$gte": 1}}},
        {"action": "block", "filter": {"a": 2}},
    ]);
    for (has_events, request) in
        [(false, json!({})), (true, json!({"diversity": 0.3})), (true, json!({"group_by": "b"}))]
    {
        let mut shop = random_shop(has_events);
        shop.place(rules.clone(), 0.2);
        let page = |number: usize| {
            let mut request = request.clone();
            (request["history"], request["limit"], request["offset"]) =
                (json!([1]), json!(7), json!(number * 7));
            shop.page(request)
        };
        assert_eq!(HashSet::<_>::from_iter((0..8).flat_map(page)).len(), 56, "{request}");
    }
}

#[test]
fn boosts_that_overlap_find_what_scoring_every_item_would() {
    let boost =
        |filter: Value, factor: f64| json!({"action": "boost", "filter": filter, "factor": factor});
    let rules = json!([
        boost(json!({"a": 1}), 1.2),
        boost(json!({"a": {"$gt": 5}}), 0.5),
        boost(json!({"b": {"$lt": 10}}), 1.3),
        boost(json!({"b": {"$lt": 3}}), 1.1),
        boost(json!({"id": 2999}), 1e6),
    ]);
    for has_events in [false, true] {
        let (mut shop, mut missed) = (random_shop(has_events), 0);
        shop.place(rules.clone(), 0.0);
        for seed in 0..15 {
            let [found, exact] =
                [false, true].map(|exact| shop.page(json!({"history": [seed], "exact": exact})));
            assert_eq!(found.contains(&2999), exact.contains(&2999));
            missed += exact.iter().filter(|id| !found.contains(id)).count();
        }
        assert!(missed <= 3, "{missed} of 150");
    }
}

#[test]
fn the_weakest_of_many_boosts_still_finds_its_items() {
    let mut shop = arc();
    let single = |n: i32| json!({"action": "boost", "items": [n], "factor": 5_f64.powi(n)});
    let far =
        json!({"action": "boost", "filter": {"price": {"$gte": 300, "$lt": 400}}, "factor": 2});
    shop.place([far].into_iter().chain((1..10).map(single)).collect(), 0.0);
    assert_eq!(near_zero(&shop, json!({"limit": 10}))[9], 300);
}

#[test]
fn exploring_among_groups_leaves_pages_full_and_apart() {
    let shop = Shop::random(1200, 4);
    // The newest items each have eight tags, most of which are alike.
    let tags = |id: usize| {
        if id < 1100 { vec![id] } else { Vec::from_iter((0..8).map(|n| n + 8 * (id % 40 / 38))) }
    };
    let items = (0..1200).map(|id| json!({"id": id.to_string(), "tags": tags(id)})).collect();
    let mut shop = Shop { items, ..shop }
        .with((0..30).flat_map(|id| (id..90).map(move |_| vec![like(id)])))
        .serve();
    shop.place(json!([]), 0.3);
    for user in 0..20 {
        let page = |offset| shop.page(json!({"user": user, "group_by": "tags", "offset": offset}));
        assert_eq!(HashSet::<_>::from_iter([0, 10].into_iter().flat_map(page)).len(), 20);
    }
}
