//! Placements and experiments, over HTTP and from the commands.

use serde_json::{Value, json};

use crate::support::*;

const HOME: &str = "/v1/admin/placements/home";
const TRIAL: &str = "/v1/admin/experiments/trial";

/// Items "0" to "29", each priced at its number.
fn shop() -> Shop {
    let shop = Shop::of_numbers(30, 4);
    shop.import((0..30).map(|id| json!({"id": id, "price": id})));
    shop.reindex(&["--model", "table"]);
    shop
}

#[test]
fn every_way_to_ask_obeys_a_placement_and_an_export_carries_it() {
    let shop = shop();
    shop.import_events([json!({"user": "ann", "item": 29})]);
    let server = shop.serve(&[]).ready();
    let request =
        json!({"limit": 3, "filter": {"price": {"$lt": 5}}, "exclude": [0], "fields": ["price"]});
    let rules = json!([{"action": "pin", "items": [4]}, {"action": "bury", "items": [1]}, {"action": "block", "items": [2]}]);
    server.ok("PUT", HOME, json!({"request": request, "rules": rules, "public": false}));

    let expected = ["4", "3", "1"];
    assert_eq!(server.recommended(json!({"placement": "home"})), expected);
    assert_eq!(ids(&server.get("/v1/items/9/similar?placement=home&user=ann")["items"]), expected);
    assert_eq!(
        ids(&shop.lines(&["recommend", "--all-users", "--placement", "home"])[0]["items"]),
        expected
    );
    let narrower =
        json!({"placement": "home", "filter": {"price": {"$ne": 4}}, "exclude": [3], "limit": 9});
    assert_eq!(server.recommended(narrower), ["1"]);
    assert_eq!(
        ids(
            &server.get("/v1/items/9/similar?candidates=5,6,x&exclude=%5B6%5D&explain=true")["items"]
        ),
        ["5"]
    );

    let requests = json!([{"candidates": [3]}, {"limit": 0}, {"placement": "home"}, {"limit": 30}]);
    let pages =
        server.ok("POST", "/v1/recommend/batch", json!({"requests": requests, "distinct": true}));
    assert_eq!(ids(&pages["responses"][2]["items"]), ["4", "1"]);
    assert_eq!(ids(&pages["responses"][3]["items"]).len(), 27);

    let copy = self::shop();
    copy.write("placements.jsonl", shop.text(&["export", "placements"]));
    assert_eq!(
        copy.json(&["import", "placements", "placements.jsonl"]),
        json!({"rows": 1, "changed": 1})
    );
    assert_eq!(ids(&copy.json(&["recommend", "--placement", "home"])["items"]), expected);
    copy.write(
        "placements.jsonl",
        r#"{"name": "a"} {"name": "b", "request": {"group_by": "colour"}}"#,
    );
    copy.refuses(
        &["import", "placements", "placements.jsonl"],
        &["nothing was imported", "\"b\"", "colour"],
    );
    assert_eq!(copy.lines(&["export", "placements"]).len(), 1);
    copy.write("placements.jsonl", r#"{"name": "a", "request": {"generation": "gone"}}"#);
    copy.text(&["import", "placements", "placements.jsonl"]);
    assert_eq!(copy.lines(&["export", "placements"])[0]["request"], json!({}));
}

#[test]
fn two_editors_cannot_overwrite_each_other_and_a_preview_changes_nothing() {
    let shop = shop().with("NEXTUP_API_KEY", "api-key");
    let server = shop.serve(&["--allow-anonymous"]).ready();
    let pin = json!([{"action": "pin", "items": [7], "from": "2100-12-01"}]);
    let mut read = server.ok("PUT", HOME, json!({"rules": pin}));
    read["request"] = json!({"limit": 1, "user": "ann"});
    server.ok("PUT", HOME, read.clone());
    server.call("PUT", HOME, read).is_problem(409, "version 2");
    let key = format!("Bearer {ADMIN_KEY}");
    server
        .send_with("DELETE", HOME, &[("authorization", &key), ("if-match", "\"1\"")], "")
        .is_problem(412, "version 2");
    assert_eq!(server.call("GET", HOME, Value::Null).headers["etag"], "\"2\"");
    // A user that the placement names needs a key, as any other does.
    server.send("POST", "/v1/recommend", None, r#"{"placement": "home"}"#).is_problem(401, "key");

    let preview = |body| ids(&server.ok("POST", &format!("{HOME}/preview"), body)["items"]);
    assert_eq!(preview(json!({"at": "2100-12-24"})), ["7"]);
    assert_eq!(preview(json!({"definition": {"request": {"candidates": [3]}}})), ["3"]);
    assert_eq!(server.get("/v1/admin/placements")["placements"], json!([]));
    assert_eq!(
        server.ok("POST", &format!("{HOME}/restore"), json!({"version": 1}))["request"],
        json!({})
    );
    assert_eq!(server.get(&format!("{HOME}/versions?limit=2"))["next_cursor"], "2");
}

#[test]
fn an_experiment_keeps_its_users_and_its_generation_and_finds_the_arm_that_earns() {
    let shop = shop().with("NEXTUP_API_KEY", "api-key");
    let server = shop.serve(&[]).ready();
    server.ok("PUT", HOME, json!({"request": {"limit": 2}, "explore": 0.5}));
    let arms = json!({"a": {"share": 50}, "b": {"share": 50, "request": {"generation": 1}}});
    server.ok("PUT", TRIAL, json!({"placement": "home", "arms": arms, "metric": "conversion"}));
    for _ in 0..2 {
        server.reindex(json!({}));
    }
    eventually("the swap", || (server.recommend(json!({}))["generation"] == 3).then_some(()));
    server.call("DELETE", "/v1/admin/generations/1", Value::Null).is_problem(409, "trial");

    let requests = json!({"requests": Vec::from_iter((0..200).map(|user| json!({"placement": "home", "user": user})))});
    let ask = |server: &Server| {
        server.ok("POST", "/v1/recommend/batch", requests.clone())["responses"]
            .as_array()
            .unwrap()
            .clone()
    };
    let (pages, mut events) = (ask(&server), Vec::new());
    for (user, page) in pages.iter().enumerate() {
        assert_eq!(page["generation"], if page["arm"] == "b" { 1 } else { 3 });
        let item = &page["items"][0]["id"];
        events.push(
            json!({"user": user, "item": item, "recommendation_id": page["recommendation_id"]}),
        );
        events.extend(
            (page["arm"] == "b")
                .then(|| json!({"user": user, "item": item, "type": "purchase", "value": 2.5})),
        );
    }
    assert_eq!(server.recommend(json!({"placement": "home"}))["arm"], "a");
    server.ok("POST", "/v1/events", json!(events));
    drop(server);

    let server = shop.serve(&[]).ready();
    let arms_of =
        |pages: &[Value]| Vec::from_iter(pages.iter().map(|page| page["arm"].present().clone()));
    assert_eq!(arms_of(&ask(&server)), arms_of(&pages));
    server.ok("POST", "/v1/users/ann/merge", json!({"from": 0}));
    assert_eq!(
        server.recommend(json!({"placement": "home", "user": "ann"}))["arm"],
        pages[0]["arm"]
    );
    server.ok("DELETE", "/v1/users/1", Value::Null);
    let result = server.get(TRIAL);
    let (a, b) = (&result["arms"]["a"], &result["arms"]["b"]);
    assert_eq!(a["users"].count() + b["users"].count(), 199);
    let figures = |arm: &Value| {
        ["click_through", "conversion", "revenue_per_user"].map(|name| arm[name].number())
    };
    assert_eq!((figures(a), figures(b)), ([1.0, 0.0, 0.0], [1.0, 1.0, 2.5]));
    assert_eq!((&result["winner"], &result["warnings"]), (&json!("b"), &json!([])));
    let report = &server.get("/v1/admin/placements")["placements"][0];
    assert_eq!(
        (report["users"].count(), report["revenue"].number()),
        (199, (events.len() - 200) as f64 * 2.5)
    );

    let has_sales = |key| server.send("GET", "/metrics", key, "").text.contains("revenue");
    assert_eq!([None, Some("api-key")].map(has_sales), [false, true]);
    server.ok("POST", &format!("{TRIAL}/stop"), json!({"keep": "b"}));
    let page = server.recommend(json!({"placement": "home", "user": "new"}));
    assert_eq!((&page["generation"], page.get("arm")), (&json!(1), None));
    assert_eq!(server.get("/v1/admin/experiments")["experiments"][0]["arms"], result["arms"]);
    server.ok("DELETE", TRIAL, Value::Null);
    server.ok("DELETE", HOME, Value::Null);
    server.ok("DELETE", "/v1/admin/generations/1", Value::Null);
}

#[test]
fn an_export_of_orders_earns_a_placement_its_revenue_once_and_less_refunds() {
    let shop = shop();
    let server = shop.serve(&[]).ready();
    let page = server.recommend(json!({"placement": "home", "user": "ann", "candidates": [3]}));
    let (now, id) = (jiff::Timestamp::now(), &page["recommendation_id"]);
    server.ok(
        "POST",
        "/v1/events",
        json!([{"user": "ann", "item": 3, "recommendation_id": id, "time": now}]),
    );
    let revenue_after = |lines: &str, flags: &[&str]| {
        shop.write("orders.csv", format!("order_id,email,sku,date,unit_price,qty\n{lines}"));
        shop.text(&[&["import", "events", "orders.csv", "--type", "purchase"], flags].concat());
        let report = &server.get("/v1/admin/placements")["placements"][0];
        (report["daily"][0]["revenue"].number(), report["conversion"].number())
    };
    let order = format!("1,ann,3,{},9.50,2\n1,ann,4,{0},100,1\n", now.strftime("%F"));
    assert_eq!(revenue_after(&order, &["--value-field", "none"]), (0.0, 1.0));
    assert_eq!(revenue_after(&order, &[]), (19.0, 1.0));
    let cancelled = order.replace("9.50,2", "9.50,0");
    assert_eq!(revenue_after(&cancelled, &[]).0, 0.0);
    assert_eq!(revenue_after(&format!("{order}2,ann,3,{now},9.50,-1\n"), &[]), (9.5, 1.0));
}
