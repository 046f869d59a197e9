//! The summary of a long history against a reading of all of it.

use parking_lot::Mutex;
use rand::prelude::*;
use serde_json::{Value, json};

use super::fixture::*;
use crate::budget::Ledger;
use crate::catalog::{EventWeights, HistoryRow};
use crate::recommend::query::{HistoryQuery, LongHistory, UserHistory};
use crate::store::Scratch;

const ITEMS: usize = 40;

/// With a `depth` that holds all of the events, only the latest are used.
fn history(events: &[HistoryRow], types: &Value, depth: usize) -> UserHistory {
    let (user, weights) = (String::new(), EventWeights::default());
    let query = HistoryQuery {
        user,
        types: serde_json::from_value(types.clone()).unwrap(),
        weights,
        depth,
    };
    let mut memory = Ledger::new(u64::MAX).reserve("request", 0).unwrap();
    let scratch = Scratch::new(&std::env::temp_dir(), 0);
    let mut summary = LongHistory::new(&query, &scratch, memory.beside(0).unwrap()).unwrap();
    summary.add(events).unwrap();
    summary.add(&events[..10]).unwrap();
    let latest = summary.latest_events(&mut memory).unwrap();
    assert!(latest.count() <= 2 * depth);
    UserHistory { latest, summary: (depth < events.len()).then(|| Mutex::new(summary).into()) }
}

fn page(served: &Served, mut request: Value, history: UserHistory) -> Vec<String> {
    (request["user"], request["limit"]) = ("guest".into(), 100.into());
    let items = served.try_items_for(request, history).unwrap();
    let mut ids = Vec::from_iter(items.iter().map(|item| item["id"].as_str().unwrap().to_owned()));
    ids.sort();
    ids
}

#[test]
fn a_summary_keeps_the_same_items_off_a_page_as_the_whole_history_does() {
    let (mut shop, mut rng) = (Shop::random(ITEMS, 4), StdRng::seed_from_u64(1));
    (0..ITEMS).for_each(|id| shop.items[id]["aliases"] = json!([format!("alias-{id}")]));
    let served = shop.serve();
    for _ in 0..10 {
        let mut event = |arrival| {
            let item = format!(
                "{}{}",
                ["", "alias-"].choose(&mut rng).unwrap(),
                rng.random_range(0..ITEMS + 3)
            );
            let kind = ["view", "purchase"].choose(&mut rng).map(|kind| kind.to_string());
            (
                rng.random_range(0..30),
                arrival,
                item,
                None,
                kind,
                [1.0, 1.0, -1.0, 0.0].choose(&mut rng).copied(),
            )
        };
        let events = Vec::from_iter((0..90).map(&mut event));
        for types in [json!(null), json!(["purchase"])] {
            for mut request in [
                json!({}),
                json!({"exclude_seen": false}),
                json!({"exclude_seen": false, "history": ["1", "2", "3", {"id": "4", "weight": -1}]}),
                json!({"only_seen": true}),
            ] {
                request["event_types"] = types.clone();
                let [whole, summed_up] = [100, 5]
                    .map(|depth| page(&served, request.clone(), history(&events, &types, depth)));
                assert!((1..ITEMS).contains(&whole.len()));
                assert_eq!(summed_up, whole, "{request}");
            }
        }
    }
}

#[test]
fn a_summary_follows_the_names_that_come_and_go() {
    let mut served = Shop::random(3, 4).serve();
    let names = ["sku", "7"].into_iter().chain(["0"; 10]);
    let events =
        Vec::from_iter((0..).zip(names).map(|(at, name)| (at, at, name.into(), None, None, None)));
    let summary = history(&events, &Value::Null, 1).summary;
    let shown = |served: &Served| {
        page(served, json!({}), UserHistory { summary: summary.clone(), ..UserHistory::default() })
    };
    assert_eq!(shown(&served), ["1", "2"]);
    served.put(7, Some(&json!({"id": "7"})));
    assert_eq!(shown(&served), ["1", "2"]);
    served.put(1, Some(&json!({"id": "1", "aliases": ["sku"]})));
    assert_eq!(shown(&served), ["2"]);
    served.put(1, Some(&json!({"id": "1"})));
    assert_eq!(shown(&served), ["1", "2"]);
}

#[test]
fn a_like_of_another_type_undoes_a_dislike_however_long_ago_it_was() {
    let first = [("1", "purchase", -1.0), ("1", "view", 1.0)];
    let events = (0..).zip(first.into_iter().chain([("0", "view", 1.0); 10]));
    let event = |(at, (item, kind, weight)): (i64, (&str, &str, f64))| {
        (at, at, item.into(), None, Some(kind.into()), Some(weight))
    };
    let (types, served) = (json!(["purchase"]), Shop::random(3, 4).serve());
    let history = history(&Vec::from_iter(events.map(event)), &types, 2);
    assert_eq!(page(&served, json!({"event_types": types}), history), ["0", "1", "2"]);
}
