//! Events on their way in and out: files, routes, keys and settings.

use serde_json::{Value, json};

use crate::support::*;

fn items_of(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["item"].as_str().unwrap()).collect()
}

fn stored(server: &Server, user: &str) -> Vec<Value> {
    server.get(&format!("/v1/users/{user}"))["events"].as_array().unwrap().clone()
}

#[test]
fn a_log_is_read_by_its_usual_names_and_exported_in_a_form_that_import_reads() {
    let shop = Shop::of_colors();
    shop.write(
        "orders.csv",
        "id;Customer ID;SKU;Created at;Order ID;quantity\n\
         1;007;green;2026-01-02 10:00:00;A;5\n\
         1;007;red;1767225600;B;4\n\
         1;8;pink;1767225600500;C;1\n",
    );
    let imported = shop.json(&["import", "events", "orders.csv", "--type", "purchase"]);
    assert_eq!(
        [&imported["added"], &imported["users"], &imported["events_of_unknown_items"]],
        [3, 2, 1]
    );
    assert_eq!(imported["unused_columns"], json!(["id", "quantity"]));
    let event = |user, item, time, basket| json!({"user": user, "item": item, "time": time, "type": "purchase", "basket": basket});
    let expected = [
        event("007", "red", "2026-01-01T00:00:00Z", "B"),
        event("007", "green", "2026-01-02T10:00:00Z", "A"),
        event("8", "pink", "2026-01-01T00:00:00.5Z", "C"),
    ];
    assert_eq!(shop.export_events(), expected);

    assert_eq!(shop.import_events(expected.clone())["duplicates"], 3);
    let other = Shop::new();
    other.import_events(expected.clone());
    assert_eq!(other.export_events(), expected);
}

#[test]
fn a_bad_log_is_refused_whole_with_its_cause() {
    let shop = Shop::of_colors();
    for (content, flags, words) in [
        ("user,item,time\na,red,1\na,red,soon\n", &[][..], &["line 3", "soon", "RFC 3339"][..]),
        ("user,item,weight\na,red,1\na,red,NaN\n", &[], &["line 3", "weight"]),
        ("user,item\na,red\n,red\n", &[], &["line 3", "user"]),
        ("who,item\na,red\n", &[], &["--user-field", "who"]),
        ("user,item\na,red\n", &["--time-field", "when"], &["when", "--time-field"]),
        ("user,item\na,RED\n", &[], &["no event names an item", "RED"]),
    ] {
        shop.write("log.csv", content);
        shop.refuses(&[&["import", "events", "log.csv"], flags].concat(), words);
    }
    shop.write("log.csv", "user,item,time\na,red,1\na,blue,soon\n");
    shop.json(&["import", "events", "log.csv", "--skip-bad-rows", "--dry-run"]);
    assert_eq!(shop.export_events().len(), 0);
    assert_eq!(shop.json(&["import", "events", "log.csv", "--skip-bad-rows"])["skipped_rows"], 1);
    assert_eq!(items_of(&shop.export_events()), ["red"]);
}

#[test]
fn one_star_is_a_dislike_and_importing_again_corrects_what_was_stored() {
    let shop = Shop::of_numbers(50, 8);
    shop.write("ratings.csv", "userId,movieId,stars,timestamp\nfan,3,5,100\ncritic,3,1,100\n");
    let import =
        |flags: &[&str]| shop.text(&[&["import", "events", "ratings.csv"], flags].concat());
    import(&["--rating-field", "none", "--weight-field", "stars"]);
    let summary = import(&[]);
    for part in
        ["0 added", "2 corrected", "rating: stars", "scale 1-5 gave 1 likes, and 1 dislikes"]
    {
        assert!(summary.contains(part), "{summary}");
    }
    assert!(import(&["--rating-scale", "1-5"]).contains("2 stored already"));
    assert_eq!(shop.import_events(shop.export_events())["duplicates"], 2);

    let server = shop.serve(&["--model", "table", "--events", "ratings.csv"]).ready();
    let [fan, critic] = ["fan", "critic"].map(|user| server.recommended(json!({"user": user})));
    assert_ne!(fan, critic);
    assert!(fan.iter().chain(&critic).all(|item| item != "3"));
    assert_eq!(stored(&server, "critic")[0]["weight"], -1.0);
}

#[test]
fn a_purchase_that_is_sent_live_and_imported_counts_once_in_either_order() {
    let shop = Shop::new();
    shop.import([json!({"id": "mug", "aliases": ["MUG-S"]})]);
    let server = shop.serve(&[&TINY_ENCODER[..], &["--no-worker"]].concat());
    let send = |order: &str| {
        let event =
            json!({"user": "ann", "item": "mug", "type": "buy", "basket": order, "id": order});
        server.ok("POST", "/v1/events", json!([event]))["added"].count()
    };
    assert_eq!(send("A"), 1);
    shop.write("orders.csv", "user,sku,time,order_id\nann,MUG-S,100,A\nann,MUG-S,200,B\n");
    let import =
        || shop.json(&["import", "events", "orders.csv", "--type", "buy"])["added"].count();
    assert_eq!([import(), send("B"), send("B"), import()], [1, 0, 0, 0]);
    assert_eq!(stored(&server, "ann").len(), 2);
}

#[test]
fn a_server_reads_its_events_by_the_flags_of_an_import_and_again_when_those_change() {
    let shop = Shop::of_numbers(20, 4);
    shop.write("log.csv", "who,item,stars,time\nann,3,4,100\nann,5,2,soon\n");
    let weight = |scale| {
        let flags = ["--user-field", "who", "--skip-bad-rows", "--rating-scale", scale];
        let server =
            shop.serve(&[&["--model", "table", "--events", "log.csv"], &flags[..]].concat());
        server.ready().get("/v1/users/ann")["events"][0]["weight"].number()
    };
    assert_eq!([weight("1-4"), weight("1-9")], [1.5, -0.25]);
    shop.refuses(&["serve", "--skip-bad-rows"], &["are for --events"]);
}

#[test]
fn a_stored_event_counts_in_the_very_next_request() {
    let shop = Shop::of_numbers(50, 8);
    let server = shop.serve(&["--model", "table", "--event-weights", "buy=5,return=-1"]).ready();
    // The blend may learn an event between two requests, and the model does not.
    let page = |mut request: Value| {
        request["strategy"] = "model".into();
        server.recommend(request)["items"].clone()
    };
    let mut history = Vec::new();
    for (item, kind, weight) in [(3, "view", 1), (9, "buy", 5), (4, "return", -1), (7, "view", 1)] {
        server.ok("POST", "/v1/events", json!([{"user": 1, "item": item, "type": kind}]));
        history.push(json!({"id": item, "weight": weight}));
        assert_eq!(page(json!({"user": "1"})), page(json!({"history": history})));
    }
    assert_eq!(
        page(json!({"user": 1, "event_types": ["view"], "history": [20]})),
        page(json!({"history": [3, 7, 20], "exclude": [4]}))
    );
    server.ok("POST", "/v1/events", json!([{"user": 2, "item": 3, "weight": 0}]));
    let unknown = page(json!({"user": 2, "limit": 50}));
    assert_eq!((ids(&unknown).len(), &unknown[0]["source"]), (50, &json!("popular")));
    assert_eq!(server.status()["events"], 5);

    let buy_again = json!({"user": 1, "event_types": ["buy"], "only_seen": true});
    assert_eq!(server.recommended(buy_again.clone()), ["9"]);
    server.ok("POST", "/v1/events", json!([{"user": 1, "item": 9, "type": "return"}]));
    assert!(server.recommended(buy_again).is_empty());
}

#[test]
fn events_that_arrive_during_a_job_count_once_also_for_an_item_that_it_has_not_copied() {
    let shop = Shop::of_numbers(20, 4);
    let server = shop.serve(&["--model", "table"]).ready();
    let view = |item: &str, users| {
        let events = (0..users).map(|user: u32| json!({"user": user, "item": item}));
        server.ok("POST", "/v1/events", events.collect());
    };
    view("1", 5);
    let (pause, job) = (shop.pause_jobs_in("graph"), server.start_job(json!({})));
    server.job_when(job, |job| job["stage"] == "graph");
    server.ok("PUT", "/v1/items", json!([{"id": "new"}]));
    view("new", 4);
    view("2", 3);
    drop(pause);
    server.job_ends(job, "succeeded");
    assert_eq!(server.recommended(json!({"strategy": "popular", "limit": 3})), ["1", "new", "2"]);
}

#[test]
fn all_of_a_long_history_is_seen() {
    let shop = Shop::of_numbers(1300, 4);
    shop.import_events((3..1300).map(|item| json!({"user": "crawler", "item": item})));
    shop.reindex(&["--model", "table"]);
    let mut rest = ids(&shop.json(&["recommend", "--user", "crawler"])["items"]);
    rest.sort();
    assert_eq!(rest, ["0", "1", "2"]);
}

#[test]
fn an_array_of_events_is_all_or_nothing_and_an_id_is_stored_once() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    let good = json!({"user": "ann", "item": "red", "id": "e1"});
    for (bad, word) in [
        (json!({"user": "ann"}), "[1]: item"),
        (json!({"user": "ann", "item": "red", "when": 1}), "when"),
        (json!({"user": "ann", "item": "red", "time": 1e30}), "time"),
        (json!({"user": "ann", "item": "red", "weight": "3"}), "weight"),
    ] {
        server.call("POST", "/v1/events", json!([good, bad])).is_problem(400, word);
    }
    server.call("POST", "/v1/events", good.clone()).is_problem(400, "array");
    assert_eq!(stored(&server, "ann").len(), 0);

    let unnamed = json!({"user": "ann", "item": "blue", "time": 5});
    let added = server.ok("POST", "/v1/events", json!([good, good, unnamed, unnamed]));
    assert_eq!(added, json!({"added": 3, "duplicates": 1, "erased": 0}));
    assert_eq!(items_of(&stored(&server, "ann")), ["blue", "blue", "red"]);
    let first = server.get("/v1/users/ann?limit=2");
    let cursor = first["next_cursor"].as_str().unwrap();
    let rest = server.get(&format!("/v1/users/ann?cursor={cursor}"));
    assert_eq!(rest["events"][0]["id"], "e1");
    assert!(rest.has_null("next_cursor"));
}

#[test]
fn a_visitor_is_merged_in_the_order_of_time_and_a_user_is_erased() {
    let shop = Shop::of_colors();
    let event = |user, item, time| json!({"user": user, "item": item, "time": time});
    shop.import_events([event("ann", "red", 1), event("ann", "blue", 3), event("v", "green", 2)]);
    let server = shop.serve(&[]);
    for merged in [1, 0] {
        let reply = server.ok("POST", "/v1/users/ann/merge", json!({"from": "v"}));
        assert_eq!(reply["events_merged"], merged);
        assert_eq!(items_of(&stored(&server, "ann")), ["red", "green", "blue"]);
    }
    assert_eq!(server.ok("DELETE", "/v1/users/ann", Value::Null)["events_deleted"], 3);
    assert_eq!((stored(&server, "ann").len(), &server.status()["events"]), (0, &json!(0)));
}

#[test]
fn users_and_events_need_a_key_even_where_anonymous_requests_are_allowed() {
    let shop = Shop::of_colors().with("NEXTUP_API_KEY", "back-end");
    let server = shop.serve(&["--allow-anonymous"]);
    assert_eq!(server.send("POST", "/v1/recommend", None, "{}").status, 200);
    for (path, body) in [
        ("/v1/recommend", r#"{"user": "ann"}"#),
        ("/v1/events", "[]"),
        ("/v1/users/ann/merge", r#"{"from": "v"}"#),
    ] {
        server.send("POST", path, None, body).is_problem(401, "key");
        assert_eq!(server.send("POST", path, Some("back-end"), body).status, 200);
    }
    let batch = server.send("POST", "/v1/recommend/batch", None, r#"{"requests": [{"user": 1}]}"#);
    assert_eq!(batch.json["responses"][0]["error"]["status"], 401);
    server.send("GET", "/v1/users/ann", Some("back-end"), "").is_problem(403, "admin");
}

#[test]
fn retention_erases_old_events_and_keeps_those_with_no_time() {
    let shop = Shop::of_colors();
    let event = |item, time| json!({"user": "ann", "item": item, "time": time});
    let now = json!(jiff::Timestamp::now());
    shop.import_events([event("red", json!(1e9)), event("green", Value::Null), event("blue", now)]);
    let server = shop.serve(&["--event-retention", "30d"]);
    assert_eq!(items_of(&stored(&server, "ann")), ["green", "blue"]);
}
