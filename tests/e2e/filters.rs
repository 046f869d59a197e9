//! Filters and paging, against a reference that looks at every item's JSON.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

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
fn changed_shop(count: usize, rng: &mut StdRng) -> (Shop, Server, BTreeMap<String, Value>) {
    let (shop, mut items) = (Shop::of_numbers(count + 20, 8), BTreeMap::new());
    items.extend((0..count + 20).map(|id| (id.to_string(), item(id, rng))));
    shop.import(items.values().cloned());
    let events = (0..800).map(|n| json!({"user": n / 4, "item": rng.random_range(0..count / 4)}));
    shop.import_events(events);
    let server = shop.serve(&["--model", "table"]).ready();
    let changed = Vec::from_iter((0..count + 40).step_by(7).map(|id| item(id, rng)));
    server.ok("PUT", "/v1/items", json!(changed));
    items.extend(changed.into_iter().map(|item| (item["id"].as_str().unwrap().into(), item)));
    for id in (3..count).step_by(count / 10).map(|id| id.to_string()) {
        server.ok("DELETE", &format!("/v1/items/{id}"), Value::Null);
        items.remove(&id);
    }
    server.wait_until_nothing_is_pending();
    (shop, server, items)
}

#[test]
fn a_filter_passes_the_items_that_the_reference_does() {
    let mut rng = StdRng::seed_from_u64(4);
    let (_shop, server, items) = changed_shop(200, &mut rng);
    for _ in 0..400 {
        let filter = filter(3, &mut rng);
        let expected = items.iter().filter(|(_, item)| passes(item, &filter)).map(|(id, _)| id);
        let mut found = server.recommended(json!({"filter": filter, "limit": 1000}));
        found.sort();
        assert_eq!(Vec::from_iter(&found), Vec::from_iter(expected), "{filter}");
    }
}

#[test]
fn pages_are_full_and_together_hold_each_passing_item_once() {
    let mut rng = StdRng::seed_from_u64(5);
    let (_shop, server, items) = changed_shop(1800, &mut rng);
    for strategy in ["auto", "model", "behavior", "together", "popular"].repeat(3) {
        let (filter, seen) = (filter(2, &mut rng), rng.random_range(0..400).to_string());
        let passing = items.iter().filter(|(id, item)| **id != seen && passes(item, &filter));
        let mut expected = BTreeSet::from_iter(passing.map(|(id, _)| id.clone()));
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
            let page = server.recommended(request.clone());
            assert_eq!(page.len(), expected.len().min(limit), "{request}");
            assert!(page.iter().all(|id| expected.remove(id)), "{request}");
            (offset, limit) = (offset + limit, rng.random_range(limit..=limit * 5).min(1000));
        }
    }
}

#[test]
fn an_exact_page_is_a_slice_of_the_unfiltered_ranking_without_the_failing_items() {
    let mut rng = StdRng::seed_from_u64(6);
    let (_shop, server, items) = changed_shop(1100, &mut rng);
    for strategy in ["auto", "model"] {
        let mut request =
            json!({"history": [8, 9], "strategy": strategy, "exact": true, "limit": 1000});
        let ranking = server.recommended(request.clone());
        for _ in 0..20 {
            let (filter, offset) = (filter(1, &mut rng), rng.random_range(0..30));
            let passing = ranking.iter().filter(|id| passes(&items[*id], &filter));
            let expected = Vec::from_iter(passing.skip(offset).take(10).cloned());
            (request["filter"], request["offset"], request["limit"]) =
                (filter, offset.into(), 10.into());
            assert_eq!(
                server.recommended(request.clone())[..expected.len()],
                expected,
                "{request}"
            );
        }
    }
}

#[test]
fn the_standing_filter_binds_every_page_and_dates_count_from_now() {
    let shop = Shop::of_numbers(5, 4);
    let ago = |hours| Timestamp::now().checked_sub(SignedDuration::from_hours(hours)).unwrap();
    let times = [json!(ago(1)), json!(ago(71).as_second()), json!(ago(73)), json!("2020-01-01")];
    shop.import((0..).zip(times).map(|(id, time)| json!({"id": id, "published": time})));
    shop.reindex(&["--model", "table"]);
    shop.refuses(&["serve", "--filter", r#"{"publised": 1}"#], &["publised"]);
    shop.refuses(&["serve", "--filter", r#"{"published": {"$gt": "3d"}}"#], &["now-3d"]);

    let server = shop.serve(&["--filter", r#"{"published": {"$gt": "now-3d"}}"#]);
    let sorted = |request| BTreeSet::from_iter(server.recommended(request));
    assert_eq!(sorted(json!({})), ["0", "1"].map(String::from).into());
    let page = server.recommend(json!({"history": [3], "filter": {"id": {"$ne": 1}}}));
    assert_eq!(
        (ids(&page["items"]), &page["items"][0]["source"]),
        (vec!["0".into()], &json!("personal"))
    );
    assert_eq!(ids(&server.get("/v1/items/4/similar?filter=%7B%22id%22:1%7D")["items"]), ["1"]);
}

#[test]
fn a_bad_filter_is_a_problem_that_names_its_fault() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    let deep = (0..9).fold(json!({"price": 1}), |inner, _| json!({"$not": inner}));
    for (filter, status, word) in [
        (json!({"prise": 1}), 400, "prise"),
        (json!({"price": {"$near": 1}}), 400, "$near"),
        (json!({"price": {"$in": 1}}), 400, "list"),
        (json!({"price": {"$lt": "cheap"}}), 400, "number"),
        (json!({"price": null}), 400, "$exists"),
        (json!({"$or": {"price": 1}}), 400, "list"),
        (json!("price"), 400, "object"),
        (deep, 413, "nested"),
    ] {
        server.call("POST", "/v1/recommend", json!({"filter": filter})).is_problem(status, word);
    }
    server.ok("PATCH", "/v1/items/red", json!({"sale": true}));
    server.ok("PATCH", "/v1/items/red", json!({"sale": null}));
    assert_eq!(server.recommended(json!({"filter": {"sale": true}})).len(), 0);
}
