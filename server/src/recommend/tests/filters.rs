//! Filters and paging, against a reference that looks at every item's JSON.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::prelude::*;
use serde_json::{Value, json};

use super::fixture::{Served, Shop, like};
use crate::budget::Ledger;
use crate::filter::Parser;
use crate::recommend::selector::Selector;

const ATTRIBUTES: [&str; 4] = ["brand", "price", "added", "mixed"];

fn value(attribute: &str, rng: &mut StdRng) -> Value {
    let number = rng.random_range(-3..4);
    match (attribute, rng.random_range(0..4)) {
        ("brand", _) | ("mixed", 0) => json!(["a", "A", "b", "1", ""].choose(rng)),
        ("price", 0) | ("mixed", 1) => json!(number),
        ("price", _) => json!(f64::from(number) / 2.0),
        ("added", 0) => json!(format!("2026-01-0{}T02:00:00+02:00", number + 4)),
        ("added", _) | ("mixed", 2) => json!(format!("2026-01-0{}T00:00:00Z", number + 4)),
        _ => json!(number > 0),
    }
}

fn values(attribute: &str, rng: &mut StdRng) -> Value {
    (0..rng.random_range(0..4)).map(|_| value(attribute, rng)).collect()
}

fn item(id: usize, rng: &mut StdRng) -> Value {
    let mut item = json!({"id": id.to_string()});
    for attribute in ATTRIBUTES {
        match rng.random_range(0..5) {
            0 => {}
            1 => item[attribute] = values(attribute, rng),
            _ => item[attribute] = value(attribute, rng),
        }
    }
    item
}

fn filter(depth: usize, rng: &mut StdRng) -> Value {
    let attribute = *ATTRIBUTES.choose(rng).unwrap();
    let ordered = *["price", "added"].choose(rng).unwrap();
    let mut among = |names: &[&'static str]| *names.choose(rng).unwrap();
    let (comparison, membership, junction) =
        (among(&["$lt", "$lte", "$gt", "$gte"]), among(&["$in", "$nin"]), among(&["$and", "$or"]));
    match rng.random_range(0..if depth == 0 { 6 } else { 10 }) {
        0 => json!({attribute: value(attribute, rng)}),
        1 => json!({attribute: {"$ne": value(attribute, rng)}}),
        2 => json!({attribute: {membership: values(attribute, rng)}}),
        3 => json!({attribute: {"$exists": rng.random::<bool>()}}),
        4 => json!({ordered: {comparison: value(ordered, rng), "$ne": value(ordered, rng)}}),
        5 => json!({"mixed": {comparison: value("price", rng)}, "brand": {"$ne": "b"}}),
        6 => json!({"$not": filter(depth - 1, rng)}),
        _ => json!({junction: [filter(depth - 1, rng), filter(depth - 1, rng)]}),
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    let by_time = time(a).zip(time(b)).map(|(a, b)| a.cmp(&b));
    by_time.or_else(|| a.as_f64()?.partial_cmp(&b.as_f64()?))
}

fn satisfies(found: &Value, operator: &str, operand: &Value) -> bool {
    let elements = found.as_array().cloned().unwrap_or_else(|| vec![found.clone()]);
    let any =
        |test: fn(Ordering) -> bool| elements.iter().any(|x| order(x, operand).is_some_and(test));
    match operator {
        "$eq" => elements.contains(operand) || any(Ordering::is_eq),
        "$ne" => !satisfies(found, "$eq", operand),
        "$in" => operand.as_array().unwrap().iter().any(|one| satisfies(found, "$eq", one)),
        "$nin" => !satisfies(found, "$in", operand),
        "$exists" => *operand == !found.is_null(),
        "$lt" => any(Ordering::is_lt),
        "$lte" => any(Ordering::is_le),
        "$gt" => any(Ordering::is_gt),
        _ => any(Ordering::is_ge),
    }
}

fn passes(item: &Value, filter: &Value) -> bool {
    filter.as_object().unwrap().iter().all(|(key, value)| match (key.as_str(), value) {
        ("$and", Value::Array(parts)) => parts.iter().all(|part| passes(item, part)),
        ("$or", Value::Array(parts)) => parts.iter().any(|part| passes(item, part)),
        ("$not", part) => !passes(item, part),
        (_, Value::Object(all)) => {
            all.iter().all(|(name, operand)| satisfies(&item[key], name, operand))
        }
        _ => satisfies(&item[key], "$eq", value),
    })
}

/// Items with events, of which some were changed, added or deleted after the generation was built.
fn changed_shop(count: usize, rng: &mut StdRng) -> (Served, BTreeMap<usize, Value>) {
    let mut items = BTreeMap::from_iter((0..count).map(|id| (id, item(id, rng))));
    let history = |_| (0..4).map(|_| like(rng.random_range(0..count / 4))).collect();
    let shop = Shop { items: items.values().cloned().collect(), ..Shop::random(count, 8) };
    let mut shop = shop.with((0..200).map(history)).serve();
    for id in (0..count + 40).step_by(7) {
        items.insert(id, item(id, rng));
        shop.put(id, items.get(&id));
    }
    for id in (3..count).step_by(count / 10) {
        items.remove(&id);
        shop.put(id, None);
    }
    (shop, items)
}

#[test]
fn a_filter_passes_the_items_that_the_reference_does() {
    let mut rng = StdRng::seed_from_u64(4);
    let (shop, items) = changed_shop(200, &mut rng);
    for _ in 0..400 {
        let filter = filter(3, &mut rng);
        let expected = items.iter().filter(|(_, item)| passes(item, &filter)).map(|(id, _)| id);
        let mut found = shop.page(json!({"filter": filter, "limit": 1000}));
        found.sort();
        assert_eq!(Vec::from_iter(&found), Vec::from_iter(expected), "{filter}");
    }
}

#[test]
fn pages_are_full_and_together_hold_each_passing_item_once() {
    let mut rng = StdRng::seed_from_u64(5);
    let (shop, items) = changed_shop(1800, &mut rng);
    for strategy in ["auto", "model", "behavior", "together", "popular"].repeat(3) {
        let (filter, seen) = (filter(2, &mut rng), rng.random_range(0..400));
        let passing = items.iter().filter(|(id, item)| **id != seen && passes(item, &filter));
        let mut expected = BTreeSet::from_iter(passing.map(|(id, _)| *id));
        let mut request = json!({"history": [seen], "filter": filter, "strategy": strategy});
        match rng.random_range(0..4) {
            0 => request["exact"] = true.into(),
            1 => request["boost"] = json!([{"filter": {"brand": "a"}, "factor": 3}]),
            2 => request["diversity"] = 0.3.into(),
            _ => {}
        }
        let (mut offset, mut limit) = (0, 1);
        while !expected.is_empty() {
            (request["offset"], request["limit"]) = (offset.into(), limit.into());
            let page = shop.page(request.clone());
            assert_eq!(page.len(), expected.len().min(limit), "{request}");
            assert!(page.iter().all(|id| expected.remove(id)), "{request}");
            (offset, limit) = (offset + limit, rng.random_range(limit..=limit * 5).min(1000));
        }
    }
}

#[test]
fn an_exact_page_is_a_slice_of_the_unfiltered_ranking_without_the_failing_items() {
    let mut rng = StdRng::seed_from_u64(6);
    let (shop, items) = changed_shop(1100, &mut rng);
    for strategy in ["auto", "model"] {
        let mut request =
            json!({"history": [8, 9], "strategy": strategy, "exact": true, "limit": 1000});
        let ranking = shop.page(request.clone());
        for _ in 0..20 {
            let (filter, offset) = (filter(1, &mut rng), rng.random_range(0..30));
            let passing = ranking.iter().filter(|id| passes(&items[id], &filter));
            let expected = Vec::from_iter(passing.skip(offset).take(10).copied());
            (request["filter"], request["offset"], request["limit"]) =
                (filter, offset.into(), 10.into());
            assert_eq!(shop.page(request.clone())[..expected.len()], expected, "{request}");
        }
    }
}

#[test]
fn a_bad_filter_is_refused_with_its_fault() {
    let (shop, deep) = (
        Shop::random(3, 2).serve(),
        (0..9).fold(json!({"a": 1}), |inner, _| json!({"$not": inner})),
    );
    for (filter, word) in [
        (json!({"price": {"$near": 1}}), "$near"),
        (json!({"price": {"$in": 1}}), "list"),
        (json!({"price": {"$lt": "cheap"}}), "number"),
        (json!({"price": null}), "$exists"),
        (json!({"$or": {"price": 1}}), "list"),
        (json!("price"), "object"),
        (deep, "nested"),
    ] {
        let error = shop.try_items(json!({"filter": filter})).unwrap_err().to_string();
        assert!(error.contains(word), "{error}");
    }
}

#[test]
fn the_last_day_and_a_databases_spelling_are_dates() {
    let dates = ["9999-12-31", "9999-12-31T23:59:59Z", "2099-12-31 10:00:00 +0100", "2000-01-01"];
    let items = (0..4).zip(dates).map(|(id, date)| json!({"id": id.to_string(), "expires": date}));
    let shop = Shop { items: items.collect(), ..Shop::random(4, 2) }.serve();
    assert_eq!(shop.page(json!({"filter": {"expires": {"$gt": "now"}}})).len(), 3);
}

#[test]
fn an_alias_means_the_first_item_that_has_it_now() {
    let mut shop = Shop::random(4, 2);
    let many = Vec::from_iter((0..3000).map(|number| format!("sku-{number}")));
    shop.items[1]["aliases"] = json!(many);
    shop.items[2]["aliases"] = json!(["sku-7", "own"]);
    let mut served = shop.serve();
    let seen = |served: &Served, names: &[String]| {
        BTreeSet::from_iter(served.page(json!({"history": names, "only_seen": true})))
    };
    assert_eq!(seen(&served, &many), [1].into());
    served.put(1, Some(&json!({"id": "1", "aliases": ["sku-8"]})));
    served.put(3, Some(&json!({"id": "3", "aliases": ["sku-9", "own"]})));
    assert_eq!(seen(&served, &many), [1, 2, 3].into());
    assert_eq!(seen(&served, &["own".into(), "sku-10".into()]), [2].into());
}

#[test]
fn the_kept_rows_of_a_filter_follow_every_write_and_are_not_taken_for_anothers() {
    let mut shop = Shop::random(1500, 2);
    (0..1500).for_each(|id| shop.items[id]["price"] = id.into());
    let mut served = shop.serve();
    let passing = |served: &Served, filter: Value| {
        let request = json!({"filter": filter, "candidates": ["0", "1", "1498", "1499"]});
        let pages = [(); 3].map(|()| BTreeSet::from_iter(served.page(request.clone())));
        assert!(pages.iter().all(|page| *page == pages[0]));
        Vec::from_iter(pages[0].iter().copied())
    };
    let from = |least| json!({"price": {"$gte": least}});
    assert_eq!(passing(&served, from(1)), [1, 1498, 1499]);
    assert_eq!(passing(&served, from(2)), [1498, 1499]);
    assert_eq!(passing(&served, json!({"$not": from(2)})), [0, 1]);
    for changes in [1, 200] {
        (0..changes)
            .for_each(|id| served.put(id, Some(&json!({"id": id.to_string(), "price": 9}))));
        assert!(passing(&served, from(2)).contains(&0));
        served.put(0, Some(&json!({"id": "0", "price": 0})));
        assert!(!passing(&served, from(2)).contains(&0));
    }
    served.put(1499, None);
    assert_eq!(passing(&served, from(2)), [1, 1498]);
}

#[test]
fn kept_rows_serve_every_snapshot_however_many_writes_lie_between() {
    let mut rng = StdRng::seed_from_u64(7);
    let (mut shop, _) = changed_shop(300, &mut rng);
    let mut parser = Parser::new(Timestamp::now(), None);
    let filters = [(); 8].map(|()| parser.parse("filter", &filter(1, &mut rng)).unwrap());
    let memory = Ledger::new(u64::MAX).reserve("request", 0).unwrap();
    let mut snapshots = Vec::new();
    for writes in [0, 0, 1, 31, 1, 40, 0, 500, 3, 90] {
        for id in Vec::from_iter((0..writes).map(|_| rng.random_range(0..400))) {
            shop.put(id, Some(&item(id, &mut rng)));
        }
        let anew = filters.each_ref().map(|filter| shop.overlay.select(filter));
        snapshots.push((shop.overlay.clone(), anew));
        for (overlay, anew) in snapshots.iter().rev() {
            for (filter, anew) in filters.iter().zip(anew) {
                let kept = Selector { overlay, ..shop.selector() }.select(filter, &memory);
                assert!(kept.iter().eq(anew.iter()), "after {writes} writes");
            }
        }
    }
}
