//! Served, clicked and click-through, by placement and generation.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn serve(server: &Server, request: Value) -> Value {
    server.recommend(request)["recommendation_id"].clone()
}

fn click(server: &Server, id: &Value, weight: i32) {
    server.ok(
        "POST",
        "/v1/events",
        json!([{"user": "ann", "item": "red", "weight": weight, "recommendation_id": id}]),
    );
}

fn counts(of: &Value) -> [u64; 2] {
    ["served", "clicked"].map(|name| of[name].count())
}

fn report(server: &Server) -> Vec<Value> {
    server.get("/v1/admin/placements")["placements"].as_array().unwrap().clone()
}

#[test]
fn a_click_is_credited_once_to_its_placement_and_generation() {
    let shop = Shop::of_colors();
    shop.reindex(&["--label", "canary", "--no-activate"]);
    let server = shop.serve(&[]).ready();
    let usual = [(); 4].map(|()| serve(&server, json!({"placement": "home"})));
    let canary = serve(&server, json!({"placement": "home", "generation": "canary"}));
    let similar =
        server.get("/v1/items/red/similar?placement=product")["recommendation_id"].clone();
    assert_eq!(
        server.call("GET", "/v1/items/none/similar?placement=product", Value::Null).status,
        404
    );
    serve(&server, json!({"placement": "product", "filter": {"price": 2}}));
    for (id, weight) in [
        (&usual[0], 1),
        (&usual[0], 1),
        (&usual[1], 0),
        (&usual[2], -1),
        (&canary, 1),
        (&json!("theirs"), 1),
    ] {
        click(&server, id, weight);
    }
    shop.import_events([json!({"user": "bob", "item": "blue", "recommendation_id": similar})]);

    let [home, product] = &report(&server)[..] else { panic!("{:?}", report(&server)) };
    assert_eq!((counts(home), counts(product)), ([5, 2], [1, 1]));
    assert_eq!(
        [counts(&home["generations"][0]), counts(&home["generations"][1])],
        [[1, 1], [4, 1]]
    );
    let [low, high] = [0, 1].map(|end| home["interval"][end].number());
    assert!(
        home["click_through"] == 0.4 && (0.11..0.12).contains(&low) && (0.76..0.77).contains(&high),
        "{home}"
    );
    let metrics = server.send("GET", "/metrics", None, "").text;
    assert!(
        metrics.contains(r#"nextup_placement_served{generation="1",placement="home"} 4"#),
        "{metrics}"
    );
    server.call("GET", "/v1/admin/placements?days=0", Value::Null).is_problem(400, "days");
}

#[test]
fn the_counts_outlive_the_server_and_a_click_may_come_after_a_restart() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]).ready();
    let id = serve(&server, json!({"placement": "home"}));
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    shop.text(&["recommend", "red", "--placement", "home"]);
    let uncounted = shop.json(&["recommend", "red"])["recommendation_id"].clone();
    let server = shop.serve(&[]).ready();
    click(&server, &uncounted, 1);
    click(&server, &id, 1);
    assert_eq!(Vec::from_iter(report(&server).iter().map(counts)), [[2, 1]]);
}

#[test]
fn the_number_of_placements_is_bounded_and_no_response_goes_uncounted() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]).ready();
    let requests = Vec::from_iter((0..300).map(|name| json!({"placement": name})));
    server.ok("POST", "/v1/recommend/batch", json!({"requests": requests}));
    let placements = report(&server);
    assert_eq!((placements.len(), &placements[0]["placement"]), (101, &json!("(other)")));
    assert_eq!(placements.iter().map(|one| counts(one)[0]).sum::<u64>(), 300);
}
