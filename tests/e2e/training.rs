//! `nextup train`: the job, and the sequence model that it gives a generation.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const ITEMS: usize = 19;

/// The model is a table that scatters the items on a circle. It also has the row `new`, which is 9's twin.
fn shop() -> Shop {
    let shop = Shop::new();
    shop.import((0..ITEMS).map(|id| json!({"id": id, "odd": id % 2 == 1})));
    write_model(&shop, "model", 0.0);
    shop
}

fn write_model(shop: &Shop, name: &str, turn: f32) {
    let vector = |id: usize| {
        let angle = (id.pow(5) % ITEMS) as f32 / ITEMS as f32 * std::f32::consts::TAU + turn;
        vec![angle.sin(), angle.cos()]
    };
    let rows = (0..ITEMS).map(|id| (id.to_string(), vector(id)));
    shop.write_table(name, "cosine", rows.chain([("new".into(), vector(9))]));
}

/// Each user keeps to a stride of their own, so it takes the last two items to tell the next.
fn strides(users: usize) -> impl Iterator<Item = Value> {
    (0..users).flat_map(|user| {
        let (start, stride) = (user % ITEMS, 1 + user / ITEMS % (ITEMS - 1));
        (0..6).map(move |step| json!({"user": user, "item": (start + step * stride) % ITEMS}))
    })
}

#[test]
fn a_model_that_wins_joins_the_blend_and_later_generations_keep_it() {
    let shop = shop();
    shop.import_events(strides(684));
    let server = shop.serve(&["--model", "model"]).ready();
    let ask = |history: Value, more: Value| {
        let mut request = json!({"history": history, "strategy": "sequence", "limit": 40});
        request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        server.call("POST", "/v1/recommend", request)
    };
    ask(json!([1]), json!({})).is_problem(400, "nextup train");
    let by_model = server.recommend(json!({"history": [0, 3, 6], "strategy": "model"}));

    let pause = shop.pause_jobs_in("train");
    let id = server.ok("POST", "/v1/admin/train", json!({}))["id"].count();
    server.job_when(id, |job| job["stage"] == "train");
    server.kill_worker();
    drop(pause);
    let job = server.job_ends(id, "succeeded");
    assert_eq!(
        (&job["kind"], &job["activated"]),
        (&json!("train"), &json!(true)),
        "{}",
        job["training"]["verdict"]
    );
    assert!(job["training"]["verdict"].as_str().unwrap().starts_with("The model joins the blend"));
    assert!(
        job["training"]["passes"].as_array().unwrap().len() > 2
            && job["cases"]["passed"].count() > 0
    );
    assert!(!shop.path(&format!("nextup-data/generations/{id}/log")).exists());

    let next = || {
        let histories = [[0, 3, 6], [2, 4, 6], [15, 1, 6]];
        ["sequence", "auto"].map(|strategy| {
            histories.map(|history| {
                server.recommended(json!({"history": history, "strategy": strategy})).remove(0)
            })
        })
    };
    assert_eq!(next(), [["9", "8", "11"]; 2]);
    let again = server.recommend(json!({"history": [0, 3, 6], "strategy": "model"}));
    assert_eq!(again["items"], by_model["items"]);
    let even = ask(json!([0, 3, 6]), json!({"filter": {"odd": false}, "fallback": false})).json;
    assert_eq!(ids(&even["items"]).len(), 8);

    let score_of_new = || {
        let page = ask(json!([0, 3, 6]), json!({"candidates": ["new"], "fallback": false})).json;
        page["items"][0]["score"].number()
    };
    server.ok("PUT", "/v1/items", json!([{"id": "new"}]));
    server.wait_until_nothing_is_pending();
    let at_once = score_of_new();
    assert_eq!(server.reindex(json!({}))["tuning"]["inherited"], true);
    assert_eq!(score_of_new(), at_once);

    // Other vectors of content say the same of the new item, through an adapter.
    write_model(&shop, "turned", 1.0);
    server.reindex(json!({"model": shop.path("turned"), "force": true}));
    assert!((score_of_new() - at_once).abs() < 0.05 * at_once.abs().max(1.0));
    assert_eq!(next(), [["9", "8", "11"]; 2]);
    server.ok("DELETE", "/v1/items/9", Value::Null);
    assert!(!ids(&ask(json!([0, 3, 6]), json!({})).json["items"]).contains(&"9".into()));

    let figures = shop.json(&["evaluate"]);
    assert!(figures["strategies"]["sequence"]["ndcg"].number() > 0.5, "{figures}");
    assert!(figures["note"].as_str().unwrap().contains("without the sequence model"));
}

#[test]
fn the_served_model_has_learnt_the_last_likes_and_the_measured_one_has_not() {
    let shop = shop();
    shop.import([json!({"id": "bare"})]);
    // It has no content, and only last likes name it.
    let ending = |user: usize| {
        [json!(0), json!(0), json!("bare")]
            .map(|item| json!({"user": format!("u{user}"), "item": item}))
    };
    shop.import_events(strides(684).chain((0..100).flat_map(ending)));
    let job = shop.json(&["train", "--model", "model"]);
    let kept = shop.reindex(&[]);
    for id in [&job["generation"], &kept["generation"]] {
        let knows_it = |fit: &str| {
            let ids = format!("nextup-data/generations/{id}/spaces/{fit}/model/items.ids");
            std::fs::read_to_string(shop.path(&ids)).unwrap().lines().any(|id| id == "bare")
        };
        assert_eq!(["sequence", "refitted"].map(knows_it), [false, true]);
    }
    let request = json!({"history": [0, 0], "strategy": "sequence"});
    assert_eq!(shop.serve(&[]).recommended(request)[0], "bare");
    let figures = shop.json(&["evaluate"]);
    assert_eq!(figures["cold_users"], 100);
    assert_eq!(figures["strategies"]["sequence"]["cold"]["recall"], 0.0, "{figures}");
}

#[test]
fn a_repair_keeps_the_model_and_a_reindex_drops_it_when_asked() {
    let shop = shop();
    shop.import_events(strides(160));
    let job = shop.json(&["train", "--model", "model", "--force"]);
    let folder = shop.path(&format!("nextup-data/generations/{}", job["generation"]));
    std::fs::remove_file(folder.join("behavior/popular.u32")).unwrap();
    let server = shop.serve(&[]);
    let repair = eventually("the repair", || {
        let job = server.get("/v1/admin/jobs")["jobs"][0].clone();
        (job["kind"] == "reindex" && job["status"] == "succeeded").then_some(job)
    });
    assert!(repair["stage_seconds"]["sequence"].is_number(), "{repair}");
    server.reindex(json!({"drop_sequence": true}));
    let request = json!({"history": [1], "strategy": "sequence"});
    server.call("POST", "/v1/recommend", request).is_problem(400, "nextup train");
}

#[test]
fn with_too_few_events_or_no_gain_the_job_succeeds_and_changes_nothing() {
    let (shop, mut rng) = (shop(), StdRng::seed_from_u64(0));
    shop.import_events(strides(20));
    let job = shop.json(&["train", "--model", "model"]);
    assert_eq!((&job["activated"], &job["generation"]), (&json!(false), &Value::Null));
    assert!(job["training"]["verdict"].as_str().unwrap().contains("too few events"));
    assert_eq!(shop.generation_folders(), ["1"]);

    let at_random = (0..1000)
        .map(|n| json!({"user": format!("u{}", n / 5), "item": rng.random_range(0..ITEMS)}));
    shop.import_events(Vec::from_iter(at_random));
    let job = shop.json(&["train"]);
    assert_eq!((&job["activated"], &job["generation"]), (&json!(false), &json!(3)), "{job}");
    assert!(job["training"]["verdict"].as_str().unwrap().contains("no clear gain"));
    assert_eq!(shop.json(&["recommend", "7"])["generation"], 1);
}

#[test]
fn a_job_whose_earlier_model_goes_away_ends_without_a_refit() {
    let shop = shop();
    shop.import_events(strides(684));
    shop.json(&["train", "--model", "model"]);
    shop.reindex(&["--drop-sequence", "--no-activate", "--label", "plain"]);
    let server = shop.serve(&[]).ready();
    let space =
        |id: u64, name: &str| shop.path(&format!("nextup-data/generations/{id}/spaces/{name}"));
    let run = |path: &str, request: Value, meanwhile: &dyn Fn()| {
        let pause = shop.pause_jobs_in("tune");
        let id = server.ok("POST", path, request)["id"].count();
        server.job_when(id, |job| job["stage"] == "tune");
        meanwhile();
        drop(pause);
        let job = server.job_ends(id, "succeeded");
        assert_eq!(["sequence", "refitted"].map(|name| space(id, name).exists()), [true, false]);
        (id, job)
    };

    let (kept, _) = run("/v1/admin/reindex", json!({"activate": false, "label": "kept"}), &|| {
        server.ok("POST", "/v1/admin/generations/plain/activate", Value::Null);
        server.kill_worker();
    });
    let (_, job) = run("/v1/admin/train", json!({}), &|| {
        std::fs::remove_file(space(kept, "sequence/model/weights.safetensors")).unwrap();
    });
    assert!(job["warnings"].to_string().contains("not refitted"), "{job}");
}

#[test]
fn the_model_stays_off_a_card_unless_cuda_is_asked_for() {
    let shop = shop().with_null_card().with("NULL_CUDA_CONTEXT_MIB", "100000");
    shop.import_events(strides(160));
    shop.json(&["train", "--model", "model", "--force", "--device", "cpu"]);
    let server = shop.serve(&[]).ready();
    let page = server.recommend(json!({"history": [1], "strategy": "sequence"}));
    assert_eq!(
        (&page["items"][0]["source"], &server.status()["problems"]),
        (&json!("personal"), &json!([]))
    );
    drop(server);
    shop.refuses(&["recommend", "1", "--device", "cuda"], &["the GPU is full"]);
}
