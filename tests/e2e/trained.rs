//! What `auto` adds to a model that has a score of its own.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const ITEMS: usize = 1200;
const TRAINED_UNTIL: usize = 1_000_000;

/// The model puts the items on a circle, so it expects an item's neighbors next.
fn shop_with_model() -> Shop {
    let shop = Shop::new();
    shop.import((0..ITEMS).map(|id| json!({"id": id})));
    let angle = |id: usize| id as f32 / ITEMS as f32 * std::f32::consts::TAU;
    shop.write_table(
        "model",
        "dot",
        (0..ITEMS).map(|id| (id.to_string(), vec![angle(id).sin(), angle(id).cos()])),
    );
    shop.edit("model/bundle.toml", "[item]", &format!("trained_until = {TRAINED_UNTIL}\n[item]"));
    shop
}

/// Each of 600 users goes from one of 40 items to the item `step` further on.
fn journeys(name: &'static str, step: usize, time: usize) -> impl Iterator<Item = Value> {
    (0..600).flat_map(move |user| {
        let visit =
            move |item: usize| json!({"user": format!("{name}{user}"), "item": item, "time": time});
        [visit(user % 40 * 10), visit(user % 40 * 10 + step)]
    })
}

fn pages(server: &Server) -> [Value; 2] {
    ["auto", "model"].map(|strategy| {
        server.recommend(json!({"history": [100], "strategy": strategy}))["items"].clone()
    })
}

#[test]
fn behavior_is_added_only_once_events_after_the_training_show_a_gain() {
    let shop = shop_with_model();
    shop.import_events(journeys("early", 500, TRAINED_UNTIL - 1));
    let server = shop.serve(&["--model", "model"]).ready();
    assert_eq!(server.job_ends(1, "succeeded")["tuning"]["ranker"], "model");
    let [auto, model] = pages(&server);
    assert_eq!(auto, model);

    shop.import_events(journeys("late", 500, TRAINED_UNTIL + 1).take(900));
    assert_eq!(server.reindex(json!({}))["tuning"]["ranker"], "model_and_behavior");
    assert_eq!(pages(&server)[0][0]["id"], "600");
    assert_eq!(pages(&server)[1], model);
    let figures = shop.json(&[
        "evaluate",
        "--split",
        "time",
        "--cutoff",
        &jiff::Timestamp::from_second(TRAINED_UNTIL as i64).unwrap().to_string(),
    ]);
    assert_eq!(figures["tuning"]["ranker"], "model", "{figures}");
}

#[test]
fn later_events_that_the_model_foretells_leave_its_score_alone() {
    let shop = shop_with_model();
    shop.import_events(journeys("early", 500, TRAINED_UNTIL - 1));
    shop.import_events(journeys("late", 1, TRAINED_UNTIL + 1));
    let server = shop.serve(&["--model", "model"]).ready();
    let tuning = &server.job_ends(1, "succeeded")["tuning"];
    assert_eq!((&tuning["ranker"], &tuning["examples"]), (&json!("model"), &json!(600)));
    let [auto, model] = pages(&server);
    assert_eq!(auto, model);
}

#[test]
fn behavior_covers_the_items_that_the_model_has_no_vector_for() {
    let shop = shop_with_model();
    shop.import([json!({"id": "novel"})]);
    shop.import_events(
        (0..5).flat_map(|user| {
            ["100", "novel", "900"].map(|item| json!({"user": user, "item": item}))
        }),
    );
    let server = shop.serve(&["--model", "model"]).ready();
    let [auto, model] = pages(&server).map(|page| ids(&page));
    assert!(auto[..3].contains(&"novel".into()) && !model.contains(&"novel".into()), "{auto:?}");
    assert_eq!(
        Vec::from_iter(auto.iter().filter(|id| *id != "novel")),
        Vec::from_iter(&model[..9])
    );
    assert_eq!(server.recommended(json!({"history": ["novel"]}))[0], "900");
}

#[test]
fn the_scale_and_the_link_apply_and_a_ranker_sees_the_best_of_a_large_catalogue() {
    let shop = shop_with_model();
    shop.edit("model/bundle.toml", "kind = 'dot'", "kind = 'dot'\nscale = 2\nlink = 'sigmoid'");
    shop.reindex(&["--model", "model"]);
    let score = shop.json(&["recommend", "7"])["items"][0]["score"].number();
    assert!((score - 1.0 / (1.0 + (-2.0f64).exp())).abs() < 1e-4, "{score}");

    shop.edit("model/bundle.toml", "scale = 2", "scale = 100");
    shop.reindex(&["--model", "model"]);
    let saturated = shop.json(&["recommend", "7", "--limit", "2"]);
    assert!(ids(&saturated["items"]).iter().all(|id| id == "6" || id == "8"), "{saturated}");

    let shop = Shop::of_bundle("recstudio-dcn");
    shop.import((0..ITEMS).map(|id| json!({"id": id, "price": id % 97})));
    let server = shop.serve(&["--model", "bundle"]).ready();
    let page = |extra: Value| {
        server.recommend(json!({"user": "u100", "limit": 300, "exact": extra}))["items"].clone()
    };
    let (retrieved, exact) = (page(Value::Null), page(true.into()));
    assert_eq!((ids(&retrieved).len(), &retrieved[299]["source"]), (300, &json!("personal")));
    let given = json!({"user": "u100", "limit": 300, "candidates": ids(&shop.export().into())});
    assert_eq!(server.recommend(given)["items"], exact);
    assert!(exact[299]["score"].number() > retrieved[299]["score"].number());
}

#[test]
fn the_beam_is_tuned_on_the_models_own_queries() {
    const DIM: usize = 48;
    let (shop, mut rng) = (Shop::new(), StdRng::seed_from_u64(1));
    // Items differ mostly in two numbers, and users care about all the others.
    let mut table = |name: &str, rows: usize, first_two: f32| {
        let mut number = |at| rng.random_range(-1.0..1.0) * if at < 2 { first_two } else { 1.0 };
        shop.write_table(
            name,
            "cosine",
            (0..rows).map(|id| (id.to_string(), (0..DIM).map(&mut number).collect())),
        );
    };
    table("model", 6000, 30.0);
    table("model/users", 100, 0.0);
    shop.import((0..6000).map(|id| json!({"id": id})));
    let beam = || {
        let id = shop.reindex(&["--model", "model"])["id"].clone();
        let manifest =
            std::fs::read(shop.path(&format!("nextup-data/generations/{id}/generation.json")));
        serde_json::from_slice::<Value>(&manifest.unwrap()).unwrap()["summary"]["ef"].count()
    };
    let for_items = beam();
    let users = "[user]\nkind = 'table'\nids = 'users/items.ids'\nvectors = 'users/items.npy'";
    shop.edit("model/bundle.toml", "[score]", &format!("{users}\n[score]"));
    assert!(beam() > 2 * for_items, "{for_items}");
}
