//! Search, `text` and the blend's signal of words, on a generation and on the changes since.

use serde_json::{Value, json};

use super::fixture::{Served, Shop, like};
use crate::budget::Ledger;
use crate::recommend::lookup;
use crate::recommend::query::{Filters, Request};

fn titled(id: usize, title: &str) -> Value {
    json!({"id": id.to_string(), "title": title})
}

/// The vectors are the same for all, so that only words tell items apart.
fn shop(titles: &[&str]) -> Shop {
    let items = titles.iter().enumerate().map(|(id, title)| titled(id, title)).collect();
    Shop { items, ..Shop::on_a_circle(titles.iter().map(|_| 0.0)) }
}

/// The same items in the generation, and written over others since.
fn built_and_changed(shop: &Shop) -> [Served; 2] {
    let items = (0..shop.items.len()).map(|id| titled(id, "käse mug wh1000 東京")).collect();
    let stale =
        Shop { items, vectors: shop.vectors.clone(), histories: shop.histories.clone(), ..*shop };
    let mut changed = stale.serve();
    shop.items.iter().enumerate().for_each(|(id, item)| changed.put(id, Some(item)));
    [shop.serve(), changed]
}

fn search(shop: &Served, query: &str, limit: usize) -> (Vec<usize>, usize) {
    let filters = Filters::parse(&Request::default(), None).unwrap();
    let memory = &mut Ledger::new(u64::MAX).reserve("request", 0).unwrap();
    let found = json!(lookup::find(shop.selector(), &filters, query, limit, memory).unwrap());
    let id = |item: &Value| item["id"].as_str().unwrap().parse().unwrap();
    let ids = found["items"].as_array().unwrap().iter().map(id).collect();
    (ids, found["total"].as_u64().unwrap() as usize)
}

#[test]
fn an_exact_title_comes_before_closer_matches_and_those_before_popular_ones() {
    let mut shop =
        shop(&["Frischkäse", "Brot", "Käsekuchen", "Alter Käse", "Kase!", "Käse", "Hut"]);
    shop.items[1]["description"] = json!("<p>Gut mit <b>Käse</b></p>");
    let shop = shop.with((0..6).flat_map(|id| vec![vec![like(id)]; 6 - id]));
    for shop in built_and_changed(&shop) {
        assert_eq!(search(&shop, " KÄSE ", 9), (vec![5, 4, 3, 2, 1, 0], 6));
        assert_eq!(search(&shop, "kase", 2), (vec![4, 5], 6));
        assert_eq!(search(&shop, "kaese", 9), (vec![5, 3, 2, 1, 0], 5));
        assert_eq!(search(&shop, "k", 9), (vec![2, 3, 4, 5, 1], 5));
        assert_eq!(search(&shop, "käs alt", 9), (vec![3], 1));
        assert_eq!(search(&shop, "", 2), (vec![0, 1], 7));
    }
}

#[test]
fn codes_and_scripts_without_spaces_are_found_and_a_query_has_no_syntax() {
    let long = "word ".repeat(50);
    let titles = [
        "Sony WH-1000XM4",
        "Bose QC35II",
        "東京タワーの模型",
        "京都の茶",
        "ชาเขียวเย็น",
        "C++",
        "🙂",
        &long,
        "iPhone 15 sleeve, 500 ml (2026)",
        "Levi's 501, a 4 kit",
    ];
    for shop in built_and_changed(&shop(&titles)) {
        for (id, queries) in [
            (0, &["wh1000xm4", "WH-1000", "xm4", "(sony", "\"sony\" -wh*"][..]),
            (1, &["qc-35", "35ii", "1 bose"]),
            (2, &["東京", "たわー", "タワーの模型", "模 東京"]),
            (3, &["茶", "京都"]),
            (4, &["เขียว"]),
            (5, &["c++"]),
            (6, &["🙂"]),
            (7, &[&long]),
            (8, &["iphone15", "iPhone1", "500ml sleeve"]),
            (9, &["levis501"]),
        ] {
            queries.iter().for_each(|q| assert_eq!(search(&shop, q, 9), (vec![id], 1), "{q}"));
        }
        for query in [
            "sony OR bose",
            "title:sony",
            "*",
            "東都",
            "\0",
            "[a TO z]",
            "sleeve500",
            "ml2026",
            "s501",
            "a4",
            "4k",
        ] {
            assert_eq!(search(&shop, query, 9), (vec![], 0), "{query}");
        }
    }
}

#[test]
fn new_edited_and_deleted_items_count_at_once_in_search_text_and_the_blend() {
    // With more items than are all scored, the neighbour must first become a candidate.
    let titles = [&["Bergkäse", "Kräutertee", "Bergkäse alt"][..], &[""; 1100]].concat();
    let mut shop = Shop { items: shop(&titles).items, ..Shop::random(titles.len(), 64) }.serve();
    let answers = |shop: &Served| {
        let similar = shop.page(json!({"history": [0], "limit": 1}));
        let by_text = shop.page(json!({"text": "bergkaese", "exclude": [0], "fallback": false}));
        assert_eq!(by_text, similar);
        search(shop, "bergk", 9).1
    };
    assert_eq!((answers(&shop), shop.page(json!({"history": [0]}))[0]), (2, 2));
    shop.put(2, None);
    shop.put(5000, Some(&titled(5000, "Bergkäse")));
    assert_eq!((answers(&shop), shop.page(json!({"history": [0]}))[0]), (2, 5000));
    shop.put(5000, Some(&titled(5000, "Hut")));
    shop.put(1, Some(&titled(1, "Bergkäse")));
    assert_eq!((answers(&shop), shop.page(json!({"history": [0]}))[0]), (2, 1));
}

#[test]
fn words_count_and_are_explained_with_or_without_events_but_the_model_stays_alone() {
    let items = shop(&["Vollmilch", "Besen", "Frische Vollmilch", "Hut", "Ei"]).items;
    let shop = Shop { items, ..Shop::on_a_circle([0.0, 0.1, 0.5, 2.0, 3.0]) };
    let without_events = shop.serve();
    let score = |strategy| {
        let request = json!({"history": [0], "candidates": [1], "strategy": strategy});
        without_events.items(request)[0]["score"].clone()
    };
    assert_eq!(score("auto"), score("model"));
    for shop in [&without_events, &shop.with([vec![like(3), like(4)]]).serve()] {
        assert_eq!(shop.page(json!({"history": [0], "strategy": "model"})), [1, 2, 3, 4]);
        let items = shop.items(json!({"history": [0], "explain": true}));
        assert_eq!(items[0]["id"], "2");
        assert!(items[0]["explain"]["signals"]["words"].as_f64().unwrap() > 0.4, "{items:?}");
        assert_eq!(items[1]["explain"]["signals"].get("words"), None);
    }
}

#[test]
fn the_rare_words_of_a_text_count_most_beside_a_vector_or_a_history() {
    let items = shop(&["mug", "blue mug", "red mug", "Acme X200 jug", "jug"]).items;
    let shop = Shop { items, ..Shop::on_a_circle([0.0, 0.1, 0.2, 1.0, 0.3]) }.serve();
    let page = |request: Value| shop.page(request);
    assert_eq!(page(json!({"text": "mug x200", "fallback": false}))[0], 3);
    assert_eq!(page(json!({"text": "x200", "vector": [1, 0]})), [3, 0, 1, 2, 4]);
    assert_eq!(page(json!({"text": "acme", "history": [0]}))[0], 3);
    assert_eq!(page(json!({"text": "x200", "vector": [1, 0], "strategy": "model"}))[4], 3);
    assert_eq!(shop.items(json!({"text": "teapot"}))[0]["source"], "popular");
}

#[test]
fn a_code_is_found_with_or_without_its_punctuation() {
    let mut shop = shop(&["Sony WH-1000XM4", "Sony WH1000XM5", "Screw", "USBC cable"]);
    shop.items[2]["sku"] = json!("AB12345");
    for shop in built_and_changed(&shop) {
        for (id, query) in [(1, "WH-1000XM5"), (2, "AB-12345"), (2, "A-B12345"), (3, "usb-c")] {
            assert_eq!(search(&shop, query, 9), (vec![id], 1), "{query}");
        }
        let items = shop.items(json!({"text": "WH-1000XM5", "fallback": false}));
        let score = |place: usize| items[place]["score"].as_f64().unwrap();
        assert!(items[0]["id"] == "1" && score(0) > 2.0 * score(1), "{items:?}");
    }
}

#[test]
fn the_end_of_a_code_is_found_in_a_name_or_a_short_value_but_not_in_prose() {
    let mut shop = shop(&["Screw", "Nut", "Bolt"]);
    shop.items[0]["sku"] = json!("AB12345");
    shop.items[1]["aliases"] = json!(["CD678"]);
    shop.items[2]["description"] = json!("It fits the AB12345. ".repeat(4));
    for shop in built_and_changed(&shop) {
        assert_eq!(search(&shop, "12345", 9), (vec![0], 1));
        assert_eq!(search(&shop, "678", 9), (vec![1], 1));
    }
}

#[tokio::test]
async fn without_a_lexical_index_vectors_answer_until_one_is_built_in_the_background() {
    let mut shop = Shop::on_a_circle([0.0, 0.1, 1.0]);
    shop.items[2]["sku"] = json!("X200");
    let (shop, ledger) = (shop.serve(), Ledger::new(u64::MAX));
    let request = json!({"text": "x200", "vector": [1, 0]});
    assert_eq!(shop.page(request.clone()), [0, 1, 2]);

    let (generation, memory) = (&shop.generation, ledger.reserve("request", 0).unwrap());
    generation.start_indexing_words(&memory);
    // With no memory for a build of its own, this succeeds only by waiting for that one.
    generation.require_words(&Ledger::new(0).reserve("request", 0).unwrap()).await.unwrap();
    assert_eq!(shop.page(request), [2, 0, 1]);
}
