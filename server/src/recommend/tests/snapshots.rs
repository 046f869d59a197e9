//! What a snapshot of the overlay answers while the overlay changes.

use rand::prelude::*;
use serde_json::{Value, json};

use super::fixture::{DAY, Served, Shop, like};

const ITEMS: usize = 60;

fn item(id: usize, rng: &mut StdRng) -> Value {
    let words = ["mug", "kettle", "lamp", "chair"];
    let title = [*words.choose(rng).unwrap()].repeat(rng.random_range(1..300)).join(" ");
    let alias = format!("sku-{}", rng.random_range(0..10));
    json!({"id": id.to_string(), "title": title, "price": rng.random_range(0..4), "aliases": [alias]})
}

fn change(shop: &mut Served, rng: &mut StdRng) {
    let id = rng.random_range(0..ITEMS + 20);
    match rng.random_range(0..4) {
        0 => shop.put(id, None),
        1 => shop.view(id, rng.random_range(0..DAY)),
        _ => shop.put(id, Some(&item(id, rng))),
    }
    if let Some(&row) = shop.overlay.unencoded_rows().last().filter(|_| rng.random()) {
        let (key, vector) = (shop.overlay.input(row).unwrap().key, rng.random::<[f32; 4]>());
        shop.overlay.supply(row, key, Some(&vector)).unwrap();
    }
}

fn answers(shop: &Served) -> [Vec<Value>; 4] {
    let requests = [
        json!({"history": ["1", "2", "sku-3"], "strategy": "model"}),
        json!({"history": ["4", "sku-5"], "filter": {"price": {"$lt": 2}}}),
        json!({"text": "lamp"}),
        json!({"strategy": "popular"}),
    ];
    requests.map(|mut request| {
        request["fields"] = json!(["title", "price", "aliases"]);
        shop.items(request)
    })
}

#[test]
fn a_snapshot_answers_the_same_whatever_is_written_or_given_up_after_it() {
    let mut rng = StdRng::seed_from_u64(1);
    let items = (0..ITEMS).map(|id| item(id, &mut rng)).collect();
    let histories = (0..ITEMS).map(|id| vec![like(id), like(id * 7 % ITEMS)]);
    let mut shop = Shop { items, ..Shop::random(ITEMS, 4) }.with(histories).serve();
    let mut snapshots = Vec::new();
    for round in 0..6 {
        let (before, answered) = (shop.overlay.clone(), answers(&shop));
        (0..40).for_each(|_| change(&mut shop, &mut rng));
        if round % 3 == 1 {
            // As after an error, no request has seen these changes.
            shop.overlay = before.clone();
        } else {
            assert_ne!(answers(&shop), answered);
        }
        snapshots.push((before, answered));
    }
    for (snapshot, answered) in snapshots {
        shop.overlay = snapshot;
        assert_eq!(answers(&shop), answered);
    }
}
